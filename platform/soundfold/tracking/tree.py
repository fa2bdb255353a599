"""MLflow's runs as a tree of keyed nodes. Writing a node twice changes nothing, so any write may be retried."""

import math
import os
import time
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory

from soundfold import storage

os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")
os.environ.setdefault("MLFLOW_MODEL_CATALOG_URI", "")
os.environ.setdefault("MLFLOW_LOGGING_LEVEL", "ERROR")
os.environ.setdefault("MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT", "true")
os.environ.setdefault("MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR", "false")

KEY, ROOT, STATE = "soundfold.key", "soundfold.root", "soundfold.state"
MAX_PARAM_LENGTH = 6000


@dataclass(frozen=True)
class Node:
    key: str
    name: str
    parent: "Node | None"
    params: dict[str, str] = field(default_factory=dict)
    tags: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Update:
    """All that a node should hold. A later update of a node takes the place of one that still waits."""

    node: Node
    status: str = "RUNNING"
    state: str = ""
    """A digest of the rest. A node that has ended in this state is left alone."""
    history: list[dict[str, float]] = field(default_factory=list)
    metrics: dict[str, float] = field(default_factory=dict)
    tags: dict[str, str] = field(default_factory=dict)
    artifacts: list[str] = field(default_factory=list)
    """The URLs of files."""


@dataclass
class _Known:
    run_id: str
    status: str = "RUNNING"
    state: str = ""
    epoch: int = 0


class Tree:
    def __init__(self, uri: str, experiment: str, artifacts: str | None, root_key: str) -> None:
        """Finds what an earlier attempt at the same run has written."""
        from mlflow import MlflowClient

        self._client, self._root_key = MlflowClient(uri), root_key
        found = self._client.get_experiment_by_name(experiment)
        self._experiment = (
            found.experiment_id if found else self._client.create_experiment(experiment, artifacts)
        )
        self._known: dict[str, _Known] = {}
        query, token = f"tags.`{ROOT}` = '{root_key}'", None
        while True:
            page = self._client.search_runs([self._experiment], query, max_results=200, page_token=token)
            for run in page:
                tags, epoch = run.data.tags, int(run.data.metrics.get("epoch", 0))
                self._known[tags[KEY]] = _Known(run.info.run_id, run.info.status, tags.get(STATE, ""), epoch)
            if not (token := page.token):
                break

    def write(self, update: Update) -> None:
        from mlflow.entities import Metric, Param, RunTag

        known = self._find_or_create(update.node)
        if update.state and (known.state, known.status) == (update.state, update.status):
            return
        now = int(time.time() * 1000)
        epochs = [record for record in update.history if record["epoch"] > known.epoch]
        points = [(key, value, int(record["epoch"])) for record in epochs for key, value in record.items()]
        points += [(key, value, 0) for key, value in update.metrics.items()]
        self._upload(known.run_id, update.artifacts)
        self._client.log_batch(
            known.run_id,
            [Metric(key, value, now, step) for key, value, step in points if math.isfinite(value)],
            [
                Param(key, value[:MAX_PARAM_LENGTH])
                for key, value in update.node.params.items()
                if not known.epoch
            ],
            [RunTag(key, value) for key, value in (update.tags | {STATE: update.state}).items()],
        )
        known.epoch, known.state = known.epoch + len(epochs), update.state
        self._set_status(known, update.status)

    def abandon(self) -> None:
        """Ends every run that is still open, such as those of an attempt that was killed."""
        for known in self._known.values():
            if known.status == "RUNNING":
                self._set_status(known, "KILLED")

    def _find_or_create(self, node: Node) -> _Known:
        if node.key not in self._known:
            tags = node.tags | {KEY: node.key, ROOT: self._root_key}
            if node.parent is not None:
                tags["mlflow.parentRunId"] = self._find_or_create(node.parent).run_id
            run = self._client.create_run(self._experiment, tags=tags, run_name=node.name[:250])
            self._known[node.key] = _Known(run.info.run_id)
        return self._known[node.key]

    def _set_status(self, known: _Known, status: str) -> None:
        if status != "RUNNING":
            self._client.set_terminated(known.run_id, status)
        elif known.status != status:
            self._client.update_run(known.run_id, status)
        known.status = status

    def _upload(self, run_id: str, urls: list[str]) -> None:
        for url in filter(storage.exists, urls):
            if storage.is_local(url):
                self._client.log_artifact(run_id, url)
                continue
            with TemporaryDirectory(prefix="soundfold-") as folder:
                fs, path = storage.filesystem(url)
                fs.get_file(path, copy := str(Path(folder, Path(path).name)))
                self._client.log_artifact(run_id, copy)
