import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from soundfold.errors import UserError
from soundfold.features.deriving import derive
from soundfold.features.settings import FeatureSettings
from tests.features.made_up import made_up
from tests.features.stored import index, inputs, noise, store_windows
from tests.support import write_corpus


def labels(corpus, **options):
    return index(corpus, **options).labels[:, 0].tolist()


def test_a_reviewed_file_without_calls_is_negative_and_counts_as_effort():
    windows = index(made_up([10]), window_s=5, hop_s=5)
    assert windows.labels.tolist() == [[0], [0]]
    assert windows.reviewed_hours(np.arange(2)) * 3600 == pytest.approx([10])


def test_overlapping_windows_do_not_count_effort_twice():
    windows = index(made_up([61, 3]), window_s=8, hop_s=2)
    assert windows.reviewed_hours(np.arange(len(windows))) * 3600 == pytest.approx([64])


def test_only_the_window_that_holds_the_call_is_positive():
    assert labels(made_up([9], [(0, 4, 5)]), window_s=3, hop_s=3) == [0, 1, 0]


@pytest.mark.parametrize(("partial", "label"), [("unknown", -1), ("present", 1), ("absent", 0)])
def test_a_small_piece_of_a_call_is_labelled_as_asked(partial, label):
    assert labels(made_up([9], [(0, 2.6, 4.6)]), window_s=3, hop_s=3, partial=partial) == [label, 1, 0]


def test_a_call_much_longer_than_a_window_makes_the_windows_that_it_fills_positive():
    assert labels(made_up([15], [(0, 1, 10)]), window_s=3, hop_s=3) == [1, 1, 1, -1, 0]


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.floats(0, 19.7), st.sampled_from([2.5, 5]))
def test_a_short_call_anywhere_gives_a_positive_window(start_s, hop_s):
    assert 1 in labels(made_up([20.1], [(0, start_s, start_s + 0.3)]), window_s=5, hop_s=hop_s)


@pytest.mark.parametrize(
    ("extra_samples", "covering", "dropping"),
    [(-26, 2, 1), (-1, 2, 1), (0, 2, 2), (1, 2, 2), (25, 2, 2), (26, 3, 2)],
)
def test_a_tail_of_more_than_a_frame_earns_a_window(extra_samples, covering, dropping):
    corpus, features = made_up([10 + extra_samples / 250]), {"window_s": 5, "hop_s": 5, "stft_hop": 25}
    assert len(index(corpus, **features)) == covering
    assert len(index(corpus, **features, tail="drop")) == dropping


def test_a_short_file_gets_one_padded_window(tmp_path):
    corpus = write_corpus(tmp_path / "corpus", {"a/1.wav": noise(2)}, [("a/1.wav", "call", 0.5, 1)])
    windows = index(corpus, window_s=5, stft_hop=25, normalize="minmax")
    (window,) = inputs(store_windows(corpus, windows, tmp_path / "store"))
    assert window[:, :20].any(axis=0).all()
    assert not window[:, 20:].any()
    assert [part.tolist() for part in windows.span_s(np.array([0]))] == [[0], [2]]


def test_unreviewed_time_is_unknown_and_no_effort():
    windows = index(made_up([12], [(0, 9.5, 10.5)], reviewed=[(0, 0, 4)]), window_s=3, hop_s=3)
    assert windows.labels[:, 0].tolist() == [0, -1, -1, 1]
    assert windows.reviewed_hours(np.arange(4)) * 3600 == pytest.approx([6])


def test_a_label_for_a_whole_long_file_does_not_make_its_windows_positive():
    corpus = made_up([3, 9], [(0, None, None), (1, None, None)])
    assert labels(corpus, window_s=3, hop_s=3) == [1, -1, -1, -1]


def test_a_call_after_nineteen_hours_is_placed_to_the_sample():
    corpus = made_up([70_100], [(0, 70_000.25, 70_000.5)], rate=48_000)
    windows = index(corpus, sample_rate=1000, window_s=0.25, hop_s=0.25, stft_hop=125)
    positive = np.flatnonzero(windows.labels == 1)
    assert [part.tolist() for part in windows.span_s(positive)] == [[70_000.25], [70_000.5]]


def test_shifts_stay_inside_the_recording_and_within_reach():
    windows = index(made_up([30, 5, 11]), window_s=8, normalize="minmax")
    rows = np.repeat(np.arange(len(windows)), 200)
    shifts = windows.random_shifts(rows, np.random.default_rng(0))
    (start, end), (first, last) = windows.span(rows, shifts), windows.reach(rows)
    assert shifts.min() < 0 < shifts.max()
    assert (first <= start).all()
    assert (end <= last).all()
    assert (windows.timeline.recording_at(start) == windows.recording[rows]).all()


def test_features_are_derived_from_the_calls_band_and_length():
    corpus = made_up([600], [(0, 10, 13), (0, 50, 54)], rate=48_000, band=(30, 100))
    derived = derive(FeatureSettings(), corpus).as_settings()
    assert (derived.sample_rate, derived.window_s, derived.hop_s) == (250, 16, 8)
    assert derive(derived, None).as_settings() == derived


@pytest.mark.parametrize(
    ("features", "message"),
    [
        ({"sample_rate": 250, "high_hz": 200}, "Nyquist"),
        ({"sample_rate": 1000, "high_hz": 200}, "Nyquist frequency of site-0/0.wav"),
        ({"sample_rate": 250, "low_hz": 110}, "outside the features' band"),
        ({"window_s": 4, "hop_s": 8}, "calls between windows"),
        ({"window_s": 10_000, "stft_hop": 1}, "over the limit"),
    ],
)
def test_features_that_cannot_work_are_refused(features, message):
    with pytest.raises(UserError, match=message):
        derive(FeatureSettings(**features), made_up([60], [(0, 1, 2)], band=(30, 100)))
