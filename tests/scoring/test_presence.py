import numpy as np
import pytest

from soundfold.features.deriving import derive
from soundfold.features.settings import FeatureSettings, LabelSettings
from soundfold.features.windows import index_windows
from soundfold.scoring.presence import effort
from soundfold.scoring.settings import ScoringSettings
from soundfold.scoring.tasks import PresenceTask
from soundfold.scoring.truth import Truth
from soundfold.scoring.windows import class_curves
from tests.support import write_corpus

FILES = ["a/20240101_005930.wav", "a/20240101_050000.wav", "a/20240102_000000.wav", "b/20240101_050000.wav"]


def metrics(root, files, flagged, **settings):
    """Minutes of audio in 10 s windows, with one call 45 s into the first. `flagged` numbers windows."""
    audio = {file: np.random.default_rng(at).normal(0, 0.1, 6000) for at, file in enumerate(files)}
    corpus = write_corpus(root, audio, [(files[0], "call", 45, 46)], rate=100)
    features = derive(FeatureSettings(sample_rate=100, window_s=10, hop_s=10, stft_hop=50), None)
    windows = index_windows(corpus, features, LabelSettings())
    scores = np.full((len(windows), 1), 0.1, dtype=np.float32)
    scores[flagged, 0] = np.linspace(0.9, 0.6, len(flagged))
    truth = Truth.of(windows, np.arange(len(windows)), corpus.classes, corpus.recordings)
    rows = PresenceTask(ScoringSettings(**settings)).metrics(
        truth, scores, [0.5], class_curves(windows.labels, scores)
    )
    return {row["level"]: row for row in rows}


def test_false_alarms_cost_more_by_day_than_by_hour(tmp_path):
    levels = metrics(tmp_path, FILES, [13, 4, 19])
    assert [levels["hour"][name] for name in ("recall", "time_flagged", "chance_ap", "ap")] == [
        1,
        0.6,
        0.2,
        0.5,
    ]
    assert [levels["day"][name] for name in ("recall", "time_flagged", "chance_ap")] == [
        1,
        1,
        pytest.approx(1 / 3),
    ]


def test_a_recording_that_passes_the_hour_is_in_two_hours(tmp_path):
    levels = metrics(tmp_path, FILES, [1])
    assert (levels["hour"]["recall"], levels["day"]["recall"]) == (0, 1)


def test_a_minimum_count_is_of_detections_and_not_windows(tmp_path):
    levels = metrics(tmp_path, FILES, [4, 6, 13, 14, 15], min_count=2)
    assert (levels["hour"]["time_flagged"], levels["day"]["precision"], levels["day"]["recall"]) == (0, 1, 1)


def test_undated_recordings_have_their_own_hours_and_no_days(tmp_path):
    levels = metrics(tmp_path, ["a/x.wav", "a/y.wav", "b/z.wav"], [0, 7])
    assert (levels["hour"]["precision"], levels["hour"]["recall"]) == (0.5, 1)
    assert np.isnan([levels["day"][name] for name in ("ap", "recall", "time_flagged")]).all()


def test_effort_is_the_time_that_any_recording_covers():
    rng = np.random.default_rng(0)
    start = rng.integers(0, 500, 20)
    end, heard = start + rng.integers(1, 40, 20), np.zeros(600)
    for first, stop in zip(start, end, strict=True):
        heard[first:stop] = 1
    periods, seconds = effort(start.astype(float), end.astype(float), 10)
    assert periods.tolist() == list(range(start.min() // 10, -(-end.max() // 10)))
    assert seconds.tolist() == heard.reshape(-1, 10).sum(axis=1)[periods].tolist()


def test_a_wrong_date_does_not_fill_decades_with_empty_rows():
    assert effort(np.array([0, 1.8e9]), np.array([60, 1.8e9 + 60]), 3600)[0].tolist() == [0, 500_000]
