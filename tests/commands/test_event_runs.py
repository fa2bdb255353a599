"""The default model from a run to detections with their own times."""

import numpy as np
import onnxruntime
import pandas as pd
import pytest
import soundfile

import soundfold
from tests.report.reading import Page


@pytest.fixture(scope="module")
def trial(traced_run):
    return traced_run.path("trials", traced_run.trials["trial"].iloc[0])


def test_detections_score_by_time_as_the_runs_events_did(traced_run, trial, tmp_path):
    root = traced_run.manifest.corpus.root
    soundfold.predict(trial, root, out=tmp_path)

    scores = soundfold.score(f"{root}/annotations.csv", tmp_path, rule="time", iou=0.3).table

    recorded = traced_run.trials.query("level == 'event'").iloc[0]
    assert scores.set_index("scope").at["site-1", "f1"] == pytest.approx(recorded["f1"], abs=0.02)
    assert recorded["f1"] > 0.7


def test_the_exported_frames_score_highest_inside_calls(traced_run, trial, tmp_path):
    root = traced_run.manifest.corpus.root
    calls = pd.read_csv(f"{root}/annotations.csv").query("file == 'site-1/recording-001.wav'")
    soundfold.export(trial, out=tmp_path / "model.onnx")

    samples, _ = soundfile.read(f"{root}/site-1/recording-001.wav", dtype="float32")
    _, start_s, frames = onnxruntime.InferenceSession(tmp_path / "model.onnx").run(
        None, {"waveform": samples}
    )

    time_s = start_s[:, None] + (np.arange(32) + 0.5) * 0.256
    inside = sum((call.start_s < time_s) & (time_s < call.end_s) for call in calls.itertuples()) > 0
    assert frames[:, 0][inside].mean() > 0.6 > 0.2 > frames[:, 0][~inside].mean()


def test_the_report_tells_the_recipe_and_the_event_score(traced_run):
    page = Page(traced_run)
    assert "mixed with a call-free window 50% of the time" in page.text("Methods")
    assert "highest IoU in time, if at least 0.3" in page.text("Methods")


def test_it_can_be_explained(traced_run, tmp_path):
    soundfold.explain(traced_run.url, out=tmp_path, top=1, embeddings=0)
    assert (tmp_path / "hits.png").stat().st_size > 10_000
