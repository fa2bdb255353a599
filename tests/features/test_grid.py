import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from soundfold.features.boxes import END, HIGH, LABEL, LOW, START, grid_boxes, unknown_time
from soundfold.features.deriving import derive
from soundfold.features.frames import log_power
from soundfold.features.grid import grid_to_hz, grid_to_time, hz_to_grid, time_to_grid
from soundfold.features.settings import FeatureSettings, LabelSettings
from soundfold.features.windows import index_windows
from soundfold.samples import to_samples
from tests.features.made_up import made_up

QUICK = settings(max_examples=60, deadline=None, derandomize=True)
SHARE = st.floats(0, 1)


@st.composite
def any_features(draw):
    rate = draw(st.sampled_from([250, 1000, 22050, 192_000]))
    asked = FeatureSettings(
        sample_rate=rate,
        window_s=draw(st.integers(2000, 40_000)) / rate,
        n_fft=draw(st.sampled_from([1000, 1024, 2048])),
        low_hz=draw(st.floats(0, 0.15)) * rate,
        high_hz=draw(st.floats(0.3, 0.5)) * rate,
        n_mels=draw(st.sampled_from([None, 16, 24])),
    )
    return derive(asked, None)


@QUICK
@given(any_features(), SHARE, SHARE)
def test_seconds_and_hertz_come_back_from_the_grid(features, when, where):
    spec = features.frames
    seconds = when * features.as_settings().window_s
    x = time_to_grid(features, to_samples(seconds, spec.sample_rate))
    assert 0 <= x <= 1
    assert grid_to_time(features, np.float32(x)) / spec.sample_rate == pytest.approx(
        seconds, abs=0.501 / spec.sample_rate
    )
    hz = spec.low_hz + where * (spec.high_hz - spec.low_hz)
    y = hz_to_grid(spec, hz)
    assert -1 / spec.n_bins <= y <= 1 + 1 / spec.n_bins
    assert grid_to_hz(spec, np.float32(y)) == pytest.approx(hz, abs=1e-6 * spec.high_hz)


@QUICK
@given(any_features(), st.floats(0.05, 0.95))
def test_a_tone_is_loudest_in_the_bin_where_the_grid_puts_it(features, y):
    spec = features.frames
    wanted = int(y * spec.n_bins)
    hz = float(grid_to_hz(spec, (wanted + 0.5) / spec.n_bins))
    tone = torch.sin(2 * torch.pi * hz / spec.sample_rate * torch.arange(spec.n_fft))
    assert log_power(tone, spec)[0].argmax() == wanted


def boxes_in(corpus, row, shift=0, partial="unknown"):
    features = derive(FeatureSettings(sample_rate=250, window_s=8, n_fft=250, stft_hop=25), None)
    windows = index_windows(corpus, features, LabelSettings(partial=partial))
    return grid_boxes(windows, *windows.span(np.array([row]), shift))


def test_a_box_moves_with_a_shifted_window():
    corpus = made_up([20], [(0, 6, 8)], band=(24.5, 49.5))
    assert boxes_in(corpus, 1)[0, START:].tolist() == pytest.approx([0.25, 0.5, 0.2, 0.4, 1])
    assert boxes_in(corpus, 1, shift=-10)[0, [START, END]].tolist() == [0.375, 0.625]


@pytest.mark.parametrize(("partial", "labels"), [("unknown", [-1]), ("present", [1]), ("absent", [])])
def test_a_cut_box_is_a_call_if_half_of_it_is_left(partial, labels):
    assert boxes_in(made_up([20], [(0, 7, 9)]), 0, partial=partial)[0, [START, END, LABEL]].tolist() == [
        0.875,
        1,
        1,
    ]
    assert boxes_in(made_up([20], [(0, 7.5, 9)]), 0, partial=partial)[:, LABEL].tolist() == labels


def test_a_box_without_a_band_spans_it_and_one_without_height_gets_a_bin():
    assert boxes_in(made_up([8], [(0, 1, 2)]), 0)[0, [LOW, HIGH]] == pytest.approx([0, 1], abs=0.005)
    ((low, high),) = boxes_in(made_up([8], [(0, 1, 2)], band=(50, 50)), 0)[:, [LOW, HIGH]]
    assert (low, high) == pytest.approx((50 / 125, 51 / 125))


def test_unreviewed_time_and_calls_at_no_known_time_are_unknown():
    corpus = made_up(
        [20] * 4, [(2, None, None)], reviewed=[(0, 2, 5), (0, 4, 9), (2, None, None), (3, None, None)]
    )
    windows = index_windows(corpus, derive(FeatureSettings(window_s=8), corpus), LabelSettings())
    marks, origin = unknown_time(windows), windows.timeline.origin
    recording = windows.timeline.recording_at(marks.start)
    found = zip(
        recording, (marks.start - origin[recording]) / 250, (marks.end - origin[recording]) / 250, strict=True
    )
    assert sorted(found) == [(0, 0, 2), (0, 9, 20), (1, 0, 20), (2, 0, 20)]
