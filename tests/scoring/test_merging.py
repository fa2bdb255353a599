import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from soundfold.features.boxes import CLASS, END, HIGH, LABEL, LOW, START, WINDOW, grid_boxes
from soundfold.features.deriving import derive
from soundfold.features.settings import FeatureSettings, LabelSettings
from soundfold.features.windows import index_windows
from soundfold.scoring import merging
from soundfold.scoring.box_truth import in_seconds
from soundfold.scoring.merging import merge, window_scores
from tests.features.made_up import made_up


def seen(calls, hop_s=4, bands=None, partial="unknown", lengths_s=(60, 60), n_mels=None):
    """Windows of 8 s, and the boxes that a faultless model would give for each."""
    corpus = made_up(list(lengths_s), calls, band=tuple(np.array(bands or [(30, 60)] * len(calls), float).T))
    asked = FeatureSettings(sample_rate=250, window_s=8, hop_s=hop_s, n_fft=250, stft_hop=25, n_mels=n_mels)
    windows = index_windows(corpus, derive(asked, None), LabelSettings(partial=partial))
    boxes = np.zeros((len(windows), 1, 8, 6), np.float32)
    for row in grid_boxes(windows, *windows.span(np.arange(len(windows)))):
        own = boxes[int(row[WINDOW]), 0]
        own[own[:, 5].argmin()] = [*row[[START, LOW, END, HIGH, CLASS]], 0.9 * (row[LABEL] == 1)]
    return windows, boxes


def merged(windows, boxes):
    """Rows of recording, start_s, end_s, low_hz, high_hz and score."""
    found = merge(windows, np.arange(len(windows)), boxes)
    return np.column_stack([*vars(in_seconds(windows, found.marks)).values(), found.score])


@settings(max_examples=120, deadline=None, derandomize=True)
@given(
    st.floats(0, 30),
    st.floats(0.3, 29),
    st.sampled_from(
        [(1, "unknown"), (2, "unknown"), (4, "unknown"), (4, "present"), (6.5, "present"), (8, "present")]
    ),
    st.sampled_from([None, 24]),
)
def test_a_call_of_any_length_and_place_is_reported_once_in_its_seconds_and_hertz(
    start_s, length_s, how, n_mels
):
    windows, boxes = seen([(1, start_s, start_s + length_s)], how[0], partial=how[1], n_mels=n_mels)
    (found,) = merged(windows, boxes)
    assert found[:5] == pytest.approx([1, start_s, start_s + length_s, 30, 60], abs=0.06)
    assert found[5] > 0.6


@pytest.mark.parametrize("hop_s", [4, 8])
@pytest.mark.parametrize("seed", range(10))
def test_a_call_on_a_boundary_gives_one_detection_though_the_boxes_are_rough(hop_s, seed):
    windows, boxes = seen([(0, 15, 17)], hop_s)
    assert np.count_nonzero(boxes[..., 5]) >= 2
    boxes[..., :4] += np.random.default_rng(seed).uniform(-0.02, 0.02, boxes[..., :4].shape)
    (found,) = merged(windows, boxes)
    assert found[1:3] == pytest.approx([15, 17], abs=0.17)


@pytest.mark.parametrize("hop_s", [4, 8])
def test_simultaneous_calls_in_different_bands_stay_apart(hop_s):
    found = merged(*seen([(0, 15, 17)] * 2, hop_s, bands=[(20, 40), (70, 100)]))
    assert np.allclose(found[np.argsort(found[:, 3]), 1:5], [[15, 17, 20, 40], [15, 17, 70, 100]], atol=0.01)


def test_calls_in_close_succession_stay_apart():
    calls = [(0, start_s, start_s + 1.4) for start_s in np.arange(3, 50, 1.5)]
    assert np.allclose(merged(*seen(calls))[:, :3], calls, atol=0.01)


def test_calls_at_the_ends_of_neighbouring_recordings_stay_apart():
    calls = [(0, 58, 60), (1, 0, 2)]
    assert np.allclose(merged(*seen(calls))[:, :3], calls)


def test_boxes_of_different_classes_stay_apart():
    windows, boxes = seen([(0, 13, 15)] * 2)
    boxes[:, :, 1, 4] = 1
    assert merge(windows, np.arange(len(windows)), boxes).marks.class_id.tolist() == [0, 1]
    assert window_scores(boxes, 3)[3].tolist() == pytest.approx([0.9, 0.9, 0])


def test_a_glimpse_at_an_edge_is_outvoted_by_the_window_that_hears_it_all():
    windows, boxes = seen([(1, 1, 2)])
    boxes[2, 0, 0] = [0.95, 0.2, 1, 0.5, 0, 0.9]
    assert merged(windows, boxes)[:, 0].tolist() == [1]


def test_an_ensembles_score_is_the_mean_of_its_members():
    windows, boxes = seen([(0, 13, 15)])
    (found,) = merged(windows, np.concatenate([boxes, boxes, np.zeros_like(boxes)], axis=1))
    assert found[5] == pytest.approx(0.6)


def test_no_detection_passes_the_end_of_a_short_recording():
    windows, boxes = seen([(0, 1, 2)], lengths_s=[3])
    boxes[0, 0, :2] = [[0.25, 0.2, 0.7, 0.5, 0, 0.9], [0.5, 0.2, 0.7, 0.5, 0, 0.9]]
    assert merged(windows, boxes)[:, 1:3].tolist() == [[2, 3]]


def test_no_boxes_give_no_detections():
    windows, boxes = seen([(0, 1, 2)])
    assert not len(merged(windows, 0 * boxes))


def test_detections_do_not_depend_on_how_many_windows_are_linked_at_once(monkeypatch):
    windows, boxes = seen([(0, start_s, start_s + 9) for start_s in range(1, 50, 11)], hop_s=2)
    whole = merged(windows, boxes)
    monkeypatch.setattr(merging, "PAIRS_AT_ONCE", 7)
    assert np.array_equal(merged(windows, boxes), whole)
