import numpy as np
import pytest
from sklearn import metrics as sklearn

from soundfold.scoring.windows import Curve, class_curves, mean_average_precision, window_metrics


def drawn(seed):
    """Labels of both kinds, and scores that are full of ties for some seeds."""
    rng = np.random.default_rng(seed)
    positive = np.append(rng.random(rng.integers(1, 200)) < rng.uniform(0.02, 0.9), [True, False])
    scores = 0.3 * positive + 0.7 * rng.random(len(positive))
    return positive, scores.round(rng.choice([0, 1, 2, 7])).astype(np.float32)


def curve(labels, scores):
    return Curve.of(np.array(labels, bool), np.float32(scores))


VAL = curve([1, 1, 0], [0.9, 0.6, 0.1])


def measured(labels, scores, threshold=0.5, val=VAL):
    return window_metrics(np.array(labels, bool), np.float32(scores), 2.0, threshold, val)


def defined(metrics):
    return {name for name, value in metrics.items() if not np.isnan(value)} - {"threshold", "val_ap"}


@pytest.mark.parametrize("seed", range(25))
def test_metrics_agree_with_scikit_learn(seed):
    positive, scores = drawn(seed)
    ours = measured(positive, scores)
    at_threshold = sklearn.precision_recall_fscore_support(
        positive, scores >= 0.5, average="binary", zero_division=0
    )
    assert ours["ap"] == pytest.approx(sklearn.average_precision_score(positive, scores))
    assert (ours["precision"], ours["recall"], ours["f1"]) == pytest.approx(at_threshold[:3])
    false_rate, recall, _ = sklearn.roc_curve(positive, scores, drop_intermediate=False)
    for percent in (75, 80, 85, 90):
        alarms = false_rate[recall >= percent / 100][0] * (~positive).sum()
        assert ours[f"fp_per_hour_r{percent}"] == pytest.approx(alarms / 2)


@pytest.mark.parametrize("seed", range(25))
def test_no_threshold_has_a_better_f1_than_the_chosen_one(seed):
    positive, scores = drawn(seed)
    precision, recall, _ = sklearn.precision_recall_curve(positive, scores)
    best = np.max(2 * precision * recall / np.maximum(precision + recall, 1e-12))
    threshold = Curve.of(positive, scores).best_f1_threshold()
    assert sklearn.f1_score(positive, scores >= threshold) == pytest.approx(best)


def test_the_threshold_lies_between_the_scores_that_it_parts():
    assert curve([1, 0], [0.75, 0.25]).best_f1_threshold() == 0.5
    for low in np.float32([0.5, 0.50000006]):
        high = np.nextafter(low, np.float32(1))
        assert curve([1, 0], [high, low]).best_f1_threshold() == high


def test_a_right_ranking_has_ap_one_however_low_the_scores():
    metrics = measured([1, 0], [0.4, 0.3])
    assert (metrics["ap"], metrics["recall"], metrics["precision"], metrics["f1"]) == (1, 0, 0, 0)


def test_equal_scores_earn_chance_ap():
    metrics = measured([1, 0, 0, 0], [0.5] * 4)
    assert metrics["ap"] == metrics["chance_ap"] == 0.25


def test_recall_of_exactly_ninety_percent_is_enough():
    assert measured([1] * 9 + [0, 1], np.linspace(1, 0, 11))["fp_per_hour_r90"] == 0


def test_a_threshold_from_validation_gets_what_it_gets_on_the_test_block():
    metrics = measured([1, 0, 0, 0, 1], [0.9, 0.7, 0.55, 0.4, 0.2])
    assert (metrics["recall_v90"], metrics["fp_per_hour_v90"]) == (0.5, 0.5)
    assert (metrics["fp_per_hour"], metrics["fp_per_hour_r90"]) == (1, 1.5)


def test_a_block_without_calls_has_only_false_alarms():
    metrics = measured([0, 0, 0], [0.9, 0.55, 0.1])
    assert defined(metrics) == {"fp_per_hour", "fp_per_hour_v90"}
    assert metrics["fp_per_hour"] == 1


def test_a_block_without_negatives_has_only_recall():
    assert defined(measured([1, 1], [0.9, 0.1])) == {"recall", "recall_v90"}


def test_a_block_without_known_labels_has_no_metrics():
    assert defined(measured([], [])) == set()


def test_validation_without_calls_gives_no_threshold():
    val = curve([0, 0], [0.3, 0.2])
    metrics = measured([1, 0], [0.9, 0.1], val=val)
    assert np.isnan([val.best_f1_threshold(), metrics["val_ap"], metrics["recall_v90"]]).all()


def test_mean_ap_leaves_out_unknown_labels_and_classes_without_calls():
    labels = np.int8([[-1, 0, 0], [1, 1, 0], [0, -1, 0]])
    scores = np.float32([[0.9] * 3, [0.5] * 3, [0.1] * 3])
    curves = class_curves(labels, scores)
    assert mean_average_precision(curves) == 0.75
    assert np.isnan(mean_average_precision(curves[2:]))
