"""Small runs to do harm to, and what to check of them afterwards."""

import json
import os
from collections import Counter
from pathlib import Path

import pandas as pd

from tests.cluster.services import Program
from tests.support import COMMAND, TINY

TROUBLED = f"{Path(__file__).with_name('troubled.py')}:Troubled"


def experiment(folder, test=("site-1",), variants=None, **loss):
    """The arguments for two trials of each variant and test block, with the troubled loss."""
    folder.mkdir(parents=True, exist_ok=True)
    settings = {
        "folds": {"test": list(test)},
        "features": {"sample_rate": 250, "normalize": "floor"},
        "loss": {"name": TROUBLED, "diary": str(folder / "diary"), **loss},
        "sweep": {"variants": variants or {"plain": {}}},
    }
    (folder / "small.yaml").write_text(json.dumps(settings))
    return [str(folder / "small.yaml"), *TINY]


def diary(folder):
    """A row for each epoch that a worker began."""
    text = (folder / "diary").read_text() if (folder / "diary").exists() else ""
    columns = ["label", "trial", "epoch", "rank", "pid", "home", "gpus", "time"]
    return pd.DataFrame([json.loads(line) for line in text.split("\n")[:-1]], columns=columns)


def start(folder, *arguments, variables=None):
    log = folder / f"run-{len(list(folder.glob('run-*.log')))}.log"
    return Program([*COMMAND, "run", *arguments], log, env=os.environ | (variables or {}))


def scores(run, variant=None):
    """The table of trials without their ids, which differ with the troubled loss's settings."""
    trials = run.trials
    trials = trials[trials["variant"] == variant].drop(columns="variant") if variant else trials
    assert len(trials)
    assert (trials["status"] == "done").all()
    return trials.drop(columns="trial").reset_index(drop=True)


def check_mlflow(uri, run):
    """One finished MLflow run for each node of the tree, with each epoch logged once, and nothing else."""
    from mlflow import MlflowClient

    client = MlflowClient(uri)
    experiment_id = client.get_experiment_by_name(run.experiment.tracking.experiment).experiment_id
    found = client.search_runs([experiment_id], max_results=5000)
    trials = run.trials.drop_duplicates(["variant", "test_block", "inner_fold", "repeat"])
    assert Counter(one.data.tags["level"] for one in found) == {
        "run": 1,
        "variant": trials["variant"].nunique(),
        "test_block": len(trials.drop_duplicates(["variant", "test_block"])),
        "fold": len(trials),
    }
    assert {one.info.status for one in found} == {"FINISHED"}
    ids = {one.info.run_id for one in found}
    assert sum(one.data.tags.get("mlflow.parentRunId") not in ids for one in found) == 1
    folds = [one for one in found if one.data.tags["level"] == "fold"]
    assert sorted(one.data.tags["trial"] for one in folds) == sorted(trials["trial"])
    for fold in folds:
        steps = sorted(point.step for point in client.get_metric_history(fold.info.run_id, "train_loss"))
        assert steps == list(range(1, int(fold.data.params["train.epochs"]) + 1))
        assert "window_ap" in fold.data.metrics
    return client, folds
