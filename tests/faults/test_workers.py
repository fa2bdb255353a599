"""One run in which each variant's workers meet another trouble."""

from pathlib import Path

import pytest
from pandas.testing import assert_frame_equal

import soundfold
from soundfold.results.folder import RunFolder
from tests.faults.runs import diary, experiment, scores

TROUBLES = {"plain": None, "killed": "killed", "crowded": "memory", "nan": "nan", "bug": "bug"}


def troubled_run(folder, troubles, *overrides):
    variants = {name: {"loss.label": name, "loss.trouble": trouble} for name, trouble in troubles.items()}
    with pytest.raises(soundfold.TrialsFailed) as failure:
        soundfold.run(*experiment(folder, variants=variants), *overrides, out=folder / "out")
    return RunFolder.open(folder / "out"), diary(folder), str(failure.value)


def errors(run, variant):
    trials = run.trials[run.trials["variant"] == variant]
    assert set(trials["status"]) == {"failed"}
    return [Path(run.path("trials", trial, "error.txt")).read_text() for trial in trials["trial"].unique()]


def epochs_begun(lines, label):
    """By the first worker of each trial."""
    own = lines[(lines["label"] == label) & (lines["rank"] == 0)]
    return own.groupby("trial")["epoch"].agg(list).tolist()


@pytest.fixture(scope="module")
def troubled(ray_running, tmp_path_factory):
    return troubled_run(tmp_path_factory.mktemp("troubled"), TROUBLES)


@pytest.mark.parametrize("variant", ["killed", "crowded"])
def test_a_trial_that_loses_its_worker_or_its_memory_resumes_and_scores_the_same(troubled, variant):
    run, lines, _ = troubled
    assert epochs_begun(lines, variant) == [[1, 2, 2, 3]] * 2
    assert_frame_equal(scores(run, variant), scores(run, "plain"), check_exact=True)


@pytest.mark.parametrize(("variant", "said"), [("nan", "Lower train.lr"), ("bug", "A bug in the loss.")])
def test_an_error_that_would_come_again_fails_its_trial_alone_and_is_not_retried(troubled, variant, said):
    run, lines, message = troubled
    assert epochs_begun(lines, variant) == [[1, 2]] * 2
    assert all(said in error.splitlines()[-1] for error in errors(run, variant))
    assert message.startswith("4 of the trials failed.")


@pytest.mark.slow
def test_a_trial_that_never_fits_in_memory_is_given_up_with_the_mend(ray_running, tmp_path):
    troubles = {"plain": None, "crowded": "memory", "killed": "killed"}
    overrides = "loss.times=99", "loss.epochs=[1]", "cluster.retries=1"
    run, lines, message = troubled_run(tmp_path, troubles, *overrides)
    assert epochs_begun(lines, "crowded") == epochs_begun(lines, "killed") == [[1, 1]] * 2
    assert all("ran out of memory in 2 attempt(s)" in error for error in errors(run, "crowded"))
    assert "train.batch_size" in message
    assert len(scores(run, "plain"))


@pytest.mark.slow
def test_two_workers_on_gloo_resume_when_one_is_killed_and_tell_the_cause_when_one_raises(
    ray_running, tmp_path
):
    troubles = {name: TROUBLES[name] for name in ("plain", "killed", "bug")}
    run, lines, _ = troubled_run(tmp_path, troubles, "cluster.workers_per_trial=2", "train.precision=float32")
    assert lines[lines["label"] == "plain"].groupby("trial")["pid"].nunique().tolist() == [2, 2]
    assert_frame_equal(scores(run, "killed"), scores(run, "plain"), check_exact=True)
    assert all(error.splitlines()[-1] == "ValueError: A bug in the loss." for error in errors(run, "bug"))
    assert scores(run, "plain").query("level == 'window'")["ap"].min() > 0.6

    # The workers shared the scoring. One process with the same weights must find the same, for each window.
    check_scored_once(run, run.trials.query("variant == 'plain'")["trial"].iloc[0])


def check_scored_once(run, trial):
    import numpy as np
    import pandas as pd
    import torch

    from soundfold.detect.bundle import load_detector

    predicted = pd.read_parquet(run.path("trials", trial, "predictions.parquet")).query("split == 'test'")
    windows = soundfold.windows(run.url).filter(lambda row: row["block"] == "site-1").take_all()
    assert sorted(zip(predicted["file"], predicted["start_s"], strict=True)) == sorted(
        (row["file"], row["start_s"]) for row in windows
    )
    model = load_detector(run.path("trials", trial), trust=True).build()
    with torch.no_grad():
        alone = model(
            torch.from_numpy(np.stack([row["inputs"] for row in windows]))[:, None]
        ).logits.sigmoid()
    by_window = predicted.set_index(["file", "start_s"])["score"]
    shared = [by_window[row["file"], row["start_s"]] for row in windows]
    np.testing.assert_allclose(shared, alone[:, 0], atol=1e-4)
