import shutil
from collections import Counter
from pathlib import Path

import pytest

import soundfold
from soundfold.experiment.settings import TrackingSettings
from soundfold.experiment.trials import FoldKey
from soundfold.report.stability import WINDOW_AP
from soundfold.tracking.database import Database
from soundfold.tracking.following import SideBySide
from soundfold.tracking.reading import Reader
from soundfold.tracking.tracker import Tracker
from soundfold.tracking.tree import DESCRIPTION, PARENT, search
from tests.report.simulated import copied, simulate, undo


def client_of(folder):
    from mlflow import MlflowClient  # After soundfold, which switches its telemetry off.

    return MlflowClient(Database.of(folder).uri)


def runs_of(folder):
    client = client_of(folder)
    experiment = client.get_experiment_by_name("soundfold").experiment_id
    return {run.info.run_name: run for run in search(client, [experiment], "")}


def artifacts_of(folder, run):
    return {artifact.path for artifact in client_of(folder).list_artifacts(run.info.run_id)}


def replayed(folder):
    tracker = Tracker(folder, TrackingSettings())
    tracker.replay()
    assert tracker.close() is None
    return runs_of(folder)


@pytest.fixture(scope="module")
def runs(finished_run):
    return runs_of(finished_run)


def test_the_tree_is_run_variant_block_fold(runs):
    assert Counter(run.data.tags["level"] for run in runs.values()) == {
        "run": 1,
        "variant": 2,
        "test_block": 6,
        "fold": 12,
    }
    assert {run.info.status for run in runs.values()} == {"FINISHED"}
    line = ["fold 1, site-2, min-max", "site-2, min-max", "min-max", "demo"]
    assert [runs[name].data.tags[PARENT] for name in line[:-1]] == [
        runs[name].info.run_id for name in line[1:]
    ]


def test_parents_carry_the_summarys_means_and_deviations(runs, finished_run):
    summary = finished_run.summary.query("variant == 'min-max' and level == 'window' and metric == 'ap'")
    for scope, name, key in [
        ("site-1", "site-1, min-max", "window_ap"),
        ("macro", "min-max", "window_ap"),
        ("micro", "min-max", "micro/window_ap"),
    ]:
        metrics = runs[name].data.metrics
        assert [metrics[key], metrics[f"{key}_std"]] == summary.set_index("scope").loc[
            scope, ["mean", "std"]
        ].tolist()
    assert runs["demo"].data.metrics["window_ap"] == pytest.approx(
        finished_run.table("choice")["ap"].iloc[-1]
    )
    assert {"parameters", "inference_s"} < runs["min-max"].data.metrics.keys()


def test_a_fold_has_its_settings_curves_and_checkpoint(runs, finished_run):
    fold = runs["fold 0, site-1, noise-floor"]
    assert fold.data.params["features.normalize"] == "floor"
    assert fold.data.tags["data_fingerprint"] == finished_run.manifest.data_fingerprint
    assert [
        point.step for point in client_of(finished_run).get_metric_history(fold.info.run_id, "val_loss")
    ] == [1, 2, 3]
    assert artifacts_of(finished_run, fold) == {"weights.safetensors"}


def test_figures_tables_and_verdicts_hang_on_the_run_and_each_variant(runs, finished_run):
    assert {"report.html", "stability.png", "summary.csv"} < artifacts_of(finished_run, runs["demo"])
    assert {"stability.png", "summary.csv", "trials.csv"} <= artifacts_of(finished_run, runs["min-max"])
    assert runs["demo"].data.tags[DESCRIPTION].startswith("Use noise-floor")
    assert runs["noise-floor"].data.tags["on_these_sites"] == finished_run.table("comparison")["verdict"][0]


def test_running_a_copy_again_adds_nothing_and_leaves_the_original_alone(runs, finished_run, tmp_path):
    folder = copied(finished_run, tmp_path / "a #1 copy%41?")
    soundfold.run(folder.url)
    again = runs_of(folder)
    assert [(run.info.run_id, run.info.status) for run in again.values()] == [
        (run.info.run_id, "FINISHED") for run in runs.values()
    ]
    assert len(client_of(folder).get_metric_history(again["demo"].info.run_id, "window_ap")) == 1
    assert all(run.info.artifact_uri.startswith(Path(folder.url).as_uri()) for run in again.values())
    assert runs_of(finished_run)["demo"].info.artifact_uri == runs["demo"].info.artifact_uri


def test_the_tree_is_rebuilt_from_the_folder_alone(runs, finished_run, tmp_path):
    folder = copied(finished_run, tmp_path / "run")
    for name in ("frames", "mlartifacts"):
        shutil.rmtree(folder.path(name))
    Path(folder.path("mlflow.db")).unlink()
    rebuilt = replayed(folder)
    assert rebuilt.keys() == runs.keys()
    for name, run in runs.items():
        assert rebuilt[name].data.metrics == pytest.approx(run.data.metrics)
        assert rebuilt[name].data.params == run.data.params
        assert artifacts_of(folder, rebuilt[name]) == artifacts_of(finished_run, run)


def test_a_failed_trial_marks_its_parents_until_it_has_run(finished_run, tmp_path):
    folder = simulate(finished_run, tmp_path / "run", blocks=["north"])
    undo(folder, "failed", lambda trials: (trials["variant"] == "b") & (trials["inner_fold"] == 0))
    runs = replayed(folder)
    failed = {name for name, run in runs.items() if run.info.status == "FAILED"}
    assert failed == {"fold 0, north, b", "north, b", "b", "simulated"}
    assert "MemoryError" in runs["fold 0, north, b"].data.tags["error"]
    assert "window_ap" not in runs["b"].data.metrics

    shutil.rmtree(folder.path("trials"))
    shutil.rmtree(folder.path("audio"))
    mended = replayed(simulate(finished_run, folder.url, blocks=["north"]))
    assert {run.info.run_id: run.info.status for run in mended.values()} == {
        run.info.run_id: "FINISHED" for run in runs.values()
    }
    assert "error" not in mended["fold 0, north, b"].data.tags


def test_a_snapshot_gives_back_the_runs_scores(finished_run):
    reader = Reader(Database.of(finished_run).uri)
    stability = SideBySide([reader.snapshot(run) for run in reader.runs()]).stability(WINDOW_AP)
    summary = finished_run.summary.query("level == 'window' and metric == 'ap' and scope == 'macro'")
    assert stability.scope("macro").to_numpy() == pytest.approx(summary[["mean", "std"]].to_numpy())
    assert (stability.roles.recommended, stability.roles.reference) == ("noise-floor", "min-max")


def test_trials_that_have_not_ended_keep_their_block_without_a_mean(finished_run, tmp_path):
    folder = simulate(finished_run, tmp_path, variants=["a"])
    undo(folder, "pending", lambda trials: (trials["test_block"] == "south") & (trials["inner_fold"] == 1))
    tracker = Tracker(folder, TrackingSettings())
    tracker.replay()
    tracker.progressed(FoldKey("a", "south", 1, 0), "id", [{"epoch": 1, "train_loss": 0.5, "val_loss": 0.6}])
    assert tracker.close() is None
    reader = Reader(tracker.uri)
    snapshot = reader.snapshot(reader.runs()[0])
    assert snapshot.places["status"].tolist() == ["done"] * 3 + ["pending"]
    assert reader.history(snapshot.places["run_id"][3]) == [{"epoch": 1, "train_loss": 0.5, "val_loss": 0.6}]
    means = SideBySide([snapshot]).stability(WINDOW_AP).spread.loc["a", "mean"]
    assert means.dropna().index.tolist() == ["north"]
