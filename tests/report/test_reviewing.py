import base64
import io
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import soundfile
from plotly import graph_objects

from soundfold.corpus.reading import read_corpus
from soundfold.corpus.settings import DataSettings
from soundfold.detect.bundle import load_detector
from soundfold.errors import UserError
from soundfold.experiment.loading import load
from soundfold.features.timeline import ABSENT, PRESENT, UNKNOWN
from soundfold.features.windows import index_windows
from soundfold.report import clips
from soundfold.report.reviewing import BEST, DAILY, SAMPLE, Review
from tests.report.predicted import predicted


@pytest.fixture(scope="module")
def found(finished_run, tmp_path_factory):
    folder, model = predicted(finished_run, tmp_path_factory.mktemp("review"))
    return folder, load_detector(model)


@pytest.fixture
def review(found, tmp_path):
    return Review(*found, str(tmp_path))


def test_the_best_detection_comes_first_and_only_once(review, found):
    first = review.waiting(BEST)[0]
    assert review.detections["score"][first] == found[0].detections["score"].max()
    review.judge(first, "yes")
    review.judge(first, "no")
    assert first not in review.waiting(BEST)
    assert review.verdicts.read()["present"].tolist() == ["yes"]


def test_a_sample_visits_every_band_of_scores_before_any_twice(review):
    n_bands = len(review.tally())
    for _ in range(n_bands):
        review.judge(review.waiting(SAMPLE)[0], "no")
    assert n_bands > 3
    assert review.tally()["no"].tolist() == [1] * n_bands


def test_a_day_goes_on_to_its_next_best_until_one_is_confirmed(review):
    seen = []
    for verdict in ["no", "yes"] * 6:
        seen.append(review.waiting(DAILY)[0])
        review.judge(seen[-1], verdict)
    assert sorted(seen) == list(review.detections.groupby(["recorder", "day"]).head(2).index)
    assert not len(review.waiting(DAILY))


def test_a_review_goes_on_after_a_restart_and_can_still_undo(review, found):
    for place, verdict in enumerate(["yes", "no", "unsure"]):
        review.judge(place, verdict)
    again = Review(*found, review.out)
    assert again.waiting(BEST)[0] == 3
    assert [again.take_back() for _ in range(4)] == [2, 1, 0, None]


@pytest.mark.parametrize("copy", [False, True], ids=["by its experiment", "as the corpus's annotations.csv"])
def test_verdicts_load_as_a_corpus_in_which_unreviewed_time_is_unknown(review, tmp_path, copy):
    rows = review.detections.drop_duplicates("file")
    rows = rows[rows["end_s"] - rows["start_s"] > 10].head(3)
    for place, verdict in zip(rows.index, ["yes", "no", "unsure"], strict=True):
        review.judge(place, verdict)
    experiment = load(tmp_path / "verdicts.yaml")
    if copy:
        shutil.copy(
            review.verdicts.url, shutil.copytree(experiment.data.root, tmp_path / "copy") / "annotations.csv"
        )
    corpus = read_corpus(DataSettings(root=str(tmp_path / "copy")) if copy else experiment.data)
    assert not [problem for problem in corpus.problems if problem.fatal]
    windows = index_windows(corpus, review.detector.features, experiment.labels)
    file = corpus.recordings["file"].to_numpy()[windows.recording]
    start_s, end_s = windows.span_s(np.arange(len(windows)))
    expected = np.full(len(windows), UNKNOWN)
    for row, label in zip(rows.itertuples(), [PRESENT, ABSENT], strict=False):
        expected[(file == row.file) & (start_s > row.start_s - 0.01) & (end_s < row.end_s + 0.01)] = label
    assert {PRESENT, ABSENT} < set(expected)
    assert windows.labels[:, 0].tolist() == expected.tolist()


def test_a_marked_call_is_saved_in_place_of_the_whole_detection(review):
    start_s = review.detections["start_s"][0]
    review.judge(0, "yes", (start_s + 1, start_s + 3))
    assert review.verdicts.read().loc[0, ["start_s", "end_s"]].tolist() == [start_s + 1, start_s + 3]
    assert review.judged()[0] == "yes"


def test_a_review_goes_on_after_a_spreadsheet_has_saved_its_table(review):
    review.judge(0, "yes")
    review.verdicts.read().assign(Remarks="faint").to_csv(
        review.verdicts.url, sep=";", index=False, encoding="utf-8-sig"
    )
    review.judge(1, "no")
    assert review.judged()[:2].tolist() == ["yes", "no"]
    assert review.verdicts.read()["Remarks"].tolist() == ["faint", ""]


def test_a_table_that_is_not_the_reviews_is_never_written_over(review):
    Path(review.verdicts.url).write_text(theirs := "file;label\na.wav;call\n")
    with pytest.raises(UserError, match="no column 'start_s'"):
        review.judge(0, "yes")
    assert Path(review.verdicts.url).read_text() == theirs


def test_a_low_tone_is_drawn_in_its_place_and_sped_up_into_hearing(found, tmp_path):
    detector, time_s = found[1], np.arange(1000 * 600) / 1000
    tone = np.sin(2 * np.pi * 50 * time_s) * (np.abs(time_s - 404) < 1)
    audio = np.column_stack([0 * tone, tone]) + np.random.default_rng(0).normal(0, 0.05, (len(tone), 2))
    soundfile.write(tmp_path / "tone.wav", audio, 1000, "FLOAT")
    clip = clips.cut_clip(detector, str(tmp_path / "tone.wav"), 1, detector.classes[0], 400, 412)
    bins, frames = np.nonzero(clip.levels > 0.9)
    assert bins.mean() * 125 / len(clip.levels) == pytest.approx(50, abs=4)
    loud_s = np.linspace(*clip.shown_s, clip.levels.shape[1])[frames]
    assert loud_s.mean() == pytest.approx(404, abs=0.5)
    assert graph_objects.Figure(clips.clip_figure(clip)).data
    sound, rate = soundfile.read(io.BytesIO(base64.b64decode(clips.sound_url(clip).partition(",")[2])))
    assert np.abs(np.fft.rfft(sound)).argmax() * rate / len(sound) == pytest.approx(8 * 50, abs=2)


def test_a_recording_shorter_than_a_window_has_a_clip(found, tmp_path):
    soundfile.write(tmp_path / "short.wav", np.zeros(500), 250)
    clip = clips.cut_clip(found[1], str(tmp_path / "short.wav"), 0, found[1].classes[0], 0, 2)
    assert np.isfinite(clip.saliency).all()
    assert clip.levels.shape == clip.saliency.shape == (32, 7)


@pytest.mark.parametrize(("high_hz", "speed"), [(125, 8), (4000, 1), (96_000, 1 / 8)])
def test_only_sound_outside_hearing_changes_speed(found, high_hz, speed):
    assert clips.playback_speed(replace(found[1].features.frames, high_hz=high_hz)) == speed
