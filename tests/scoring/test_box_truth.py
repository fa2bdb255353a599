from dataclasses import replace

import numpy as np
import pytest

from soundfold.features.deriving import derive
from soundfold.features.settings import FeatureSettings, LabelSettings
from soundfold.features.timeline import Marks
from soundfold.features.windows import index_windows
from soundfold.scoring.box_truth import BoxTruth
from soundfold.scoring.merging import Detections
from soundfold.scoring.settings import ScoringSettings
from tests.features.made_up import made_up

CALLS = [(0, 10, 12), (0, 20, 22), (1, 10, 12), (1, 20, 22), (1, 30, 32)]
FOUND = [  # recording, start_s, end_s, class, score
    (0, 10, 12, 0, 0.9),
    (0, 10.1, 12, 0, 0.8),  # a duplicate
    (1, 10, 11.3, 0, 0.7),  # IoU 0.65
    (1, 30, 32, 0, 0.6),  # the wrong class
    (1, 50, 52, 0, 0.55),  # in unreviewed time
    (0, 20, 22, 0, 0.2),
]


@pytest.fixture
def windows():
    """The last call is of a second class, and the second recording is reviewed for its first 40 s."""
    corpus = made_up([60, 60], CALLS, reviewed=[(0, 0, 60), (1, 0, 40)], band=(30, 60))
    corpus = replace(corpus, classes=("a", "b"), calls=corpus.calls.assign(class_id=[0, 0, 0, 0, 1]))
    return index_windows(corpus, derive(FeatureSettings(sample_rate=250, window_s=8), None), LabelSettings())


def truth_of(windows, rows=None):
    return BoxTruth.of(windows, np.arange(len(windows)) if rows is None else rows, ScoringSettings())


def detections(windows, rows=FOUND):
    recording, start_s, end_s, class_id, score = np.array(rows).reshape(-1, 5).T
    origin = windows.timeline.origin[recording.astype(int)]
    start, end = (origin + np.rint(250 * edge).astype(int) for edge in (start_s, end_s))
    band = np.full(len(start), 30.0), np.full(len(start), 60.0)
    return Detections(Marks(start, end, class_id.astype(int), *band), np.float32(score))


def test_metrics_are_those_worked_by_hand(windows):
    truth, found = truth_of(windows), detections(windows)
    assert truth.labels(found).tolist() == [1, 0, 1, 0, -1, 1]
    first, second = truth.metrics(found, [0.5, 0.5], truth.curves(found), [2.0, 2.0])
    strict = (1 + 2 / 5) / 4
    ap = (1 + 2 / 3 + 3 / 5) / 4
    expected = {"ap": ap, "map": (6 * ap + 3 * strict) / 9, "precision": 0.5, "recall": 0.5, "calls": 4}
    expected |= {"fp_per_hour": 1, "fp_per_hour_r75": 1}
    assert {name: first[name] for name in expected} == pytest.approx(expected)
    assert np.isnan(first["fp_per_hour_r80"])
    assert (second["ap"], second["recall"], second["fp_per_hour"]) == (0, 0, 0)


def test_the_confusion_matrix_counts_each_call_and_each_detection_once(windows):
    counts = truth_of(windows).confusion(detections(windows).reaching([0.5, 0.5]))
    assert counts.tolist() == [[2, 0, 2], [1, 0, 0], [1, 0, 0]]


def test_a_threshold_is_found_without_any_false_detection_and_not_without_any_detection(windows):
    perfect, silent = truth_of(windows).curves(detections(windows, FOUND[:1]))
    assert perfect.best_f1_threshold() == pytest.approx(0.9)
    assert np.isnan(silent.best_f1_threshold())


def test_a_call_that_a_split_mostly_leaves_out_is_no_miss(windows):
    assert len(truth_of(windows, np.array([1])).calls) == 1  # 4 to 12 s
    shifted = replace(windows, start_frame=np.maximum(windows.start_frame - 24, 0))
    assert len(truth_of(shifted, np.array([1])).calls) == 0


def test_resampled_ap_is_that_of_the_other_recordings(windows):
    resampled = truth_of(windows).resampled([detections(windows)], np.array([0, 1]), 2)
    assert resampled.ap[0].tolist() == pytest.approx([(0.5 + 0) / 2, (1 + 2 / 3) / 2])
