"""What each release stored opens whole today. The release itself is taken from git's history, and writes it."""

import os
import subprocess

import numpy as np
import pandas as pd
import pytest

import soundfold
from soundfold.results.folder import RunFolder
from tests.support import REPOSITORY, TINY, command

pytestmark = pytest.mark.slow

RELEASES = {"0.1.0": "54e96b7"}


@pytest.mark.parametrize("release", RELEASES)
def test_a_run_its_frames_and_its_model_are_used_as_they_are(release, tmp_path, ray_running):
    archive = subprocess.run(
        ["git", "archive", RELEASES[release], "platform"], cwd=REPOSITORY, capture_output=True
    )
    if archive.returncode:
        pytest.skip("this copy of the repository lacks its history")
    subprocess.run(["tar", "-x"], input=archive.stdout, cwd=tmp_path, check=True)

    def released(*arguments):
        ended = command(*arguments, cwd=tmp_path, env=os.environ | {"PYTHONPATH": str(tmp_path / "platform")})
        assert ended.returncode == 0, ended.stderr

    run, model = tmp_path / "run", tmp_path / "model"
    released("run", "demo", *TINY, "folds.test=[site-1]", "--out", run)
    released("train", run, "--out", model)
    audio, trials = (old := RunFolder.open(run)).manifest.corpus.root, old.trials
    released("predict", model, audio, "--out", "found")
    scores = pd.read_parquet(tmp_path / "found/scores.parquet")["score"]
    assert "mix_noise" not in (run / "experiment.yaml").read_text()

    def stamps():
        patterns = "run/**/weights.safetensors", "run/frames/**/*.*"
        return {path: path.stat().st_mtime_ns for pattern in patterns for path in tmp_path.glob(pattern)}

    before = stamps()
    soundfold.write_report(run)
    pd.testing.assert_frame_equal(soundfold.run(run).trials, trials)
    soundfold.train(run, out=tmp_path / "again")
    assert stamps() == before
    assert not (run / "history").exists()
    assert soundfold.predict(model, audio, out=tmp_path / "found").scores["score"].equals(scores)
    np.testing.assert_allclose(
        soundfold.predict(model, audio, out=tmp_path / "new").scores["score"], scores, atol=0.02
    )
