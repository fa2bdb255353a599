import numpy as np
import pytest

from soundfold.scoring.calls import call_metrics


def measured(flagged, calls, labels=None, most_joined=3, start=None, length=10):
    """Half an hour of windows, which lie end to end unless `start` says otherwise."""
    start = np.arange(len(flagged)) * length if start is None else np.array(start)
    labels = np.int8([0] * len(flagged) if labels is None else labels)
    spans = tuple(np.array(calls, np.int64).reshape(-1, 2).T)
    return call_metrics(np.array(flagged, bool), labels, (start, start + length), spans, 0.5, most_joined)


@pytest.mark.parametrize(("most_joined", "detections"), [(1, 7), (3, 3), (None, 1)])
def test_adjacent_windows_join_up_to_the_limit(most_joined, detections):
    assert measured([1] * 7, [], most_joined=most_joined)["fp_per_hour"] == 2 * detections


def test_windows_of_different_recordings_never_join():
    assert measured([1, 1], [], start=[0, 12])["fp_per_hour"] == 4


def test_one_detection_finds_every_call_that_it_overlaps():
    metrics = measured([1, 1, 0, 1, 0], [(2, 3), (19, 25), (42, 44)])
    assert (metrics["recall"], metrics["precision"], metrics["f1"]) == pytest.approx((2 / 3, 1 / 2, 4 / 7))


def test_a_call_that_only_touches_a_detection_is_missed():
    assert measured([0, 1, 0], [(5, 10), (20, 25)])["recall"] == 0


def test_a_detection_in_unreviewed_audio_is_neither_true_nor_false():
    metrics = measured([1, 0, 1, 1], [(2, 4)], labels=[1, 0, -1, -1])
    assert (metrics["precision"], metrics["fp_per_hour"]) == (1, 0)


def test_firing_all_the_time_scores_well_and_shows_in_the_time_flagged():
    metrics = measured([1] * 9, [(2, 4)], most_joined=None)
    assert (metrics["f1"], metrics["time_flagged"]) == (1, 1)


def test_silence_scores_zero():
    assert set(measured([0, 0], [(2, 4)]).values()) == {0}


def test_a_block_without_calls_or_without_negatives_has_no_precision():
    no_calls, no_negatives = measured([1, 0], []), measured([1], [(2, 4)], labels=[1])
    assert np.isnan([no_calls[name] for name in ("precision", "recall", "f1")]).all()
    assert np.isnan([no_negatives[name] for name in ("precision", "f1", "fp_per_hour")]).all()
    assert (no_calls["fp_per_hour"], no_negatives["recall"]) == (2, 1)


@pytest.mark.parametrize("seed", range(30))
def test_overlapping_windows_agree_with_counting_sample_by_sample(seed):
    rng = np.random.default_rng(seed)
    flagged, start = rng.random(40) < 0.4, np.arange(40) * rng.choice([2, 5, 10])
    calls = [(at, at + rng.integers(1, 12)) for at in rng.integers(0, start[-1], 5)]
    detections = []
    for row in np.flatnonzero(flagged):
        if not (detections and detections[-1][-1] == row - 1 and len(detections[-1]) < 3):
            detections.append([])
        detections[-1].append(row)
    heard = [set(range(start[rows[0]], start[rows[-1]] + 10)) for rows in detections]
    hits = np.array([[bool(samples & set(range(*call))) for call in calls] for samples in heard])

    metrics = measured(flagged, calls, start=start)
    assert metrics["recall"] == hits.any(axis=0).mean()
    assert metrics["precision"] == hits.any(axis=1).mean()
    assert metrics["time_flagged"] == len(set().union(*heard)) / (start[-1] + 10)
