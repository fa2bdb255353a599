"""MLflow's runs as a tree of keyed nodes. Writing a node twice changes nothing, so any write may be retried."""

import math
import os
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING
from urllib.request import url2pathname

from soundfold import storage
from soundfold.tracking.views import experiment_tags

if TYPE_CHECKING:
    from mlflow import MlflowClient
    from mlflow.entities import Run

os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")
os.environ.setdefault("MLFLOW_MODEL_CATALOG_URI", "")
os.environ.setdefault("MLFLOW_LOGGING_LEVEL", "ERROR")
os.environ.setdefault("MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT", "true")
os.environ.setdefault("MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR", "false")

KEY, ROOT, STATE = "soundfold.key", "soundfold.root", "soundfold.state"
PARENT, DESCRIPTION, COLOUR = "mlflow.parentRunId", "mlflow.note.content", "mlflow.runColor"
MAX_PARAM_LENGTH, MAX_TAG_LENGTH, MAX_NAME_LENGTH = 6000, 5000, 250
PAGE_RUNS = 500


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
    status: str | None = "RUNNING"
    """None only makes sure that the node is there."""
    state: str = ""
    """A digest of the rest. A node that is in this state already has only its status set."""
    history: list[dict[str, float]] = field(default_factory=list)
    metrics: dict[str, float] = field(default_factory=dict)
    tags: dict[str, str] = field(default_factory=dict)
    artifacts: list[str] = field(default_factory=list)
    """The URLs of files."""
    documents: Callable[[], Mapping[str, bytes | str]] = dict
    """More artifacts by name, which are made only if they are needed."""


@dataclass
class _Known:
    run_id: str
    artifact_uri: str
    status: str
    params: set[str]
    metrics: dict[str, float]
    tags: dict[str, str]

    @classmethod
    def of(cls, run: "Run") -> "_Known":
        info, data = run.info, run.data
        return cls(info.run_id, info.artifact_uri, info.status, set(data.params), data.metrics, data.tags)


def search(client: "MlflowClient", experiments: list[str], query: str) -> Iterator["Run"]:
    """Every run that matches, from the oldest on."""
    token, order = None, ["attributes.start_time ASC"]
    while True:
        page = client.search_runs(experiments, query, max_results=PAGE_RUNS, order_by=order, page_token=token)
        yield from page
        if not (token := page.token):
            return


class Tree:
    def __init__(self, uri: str, experiment: str, artifacts: str | None, root_key: str) -> None:
        """Finds what an earlier attempt at the same run has written."""
        from mlflow import MlflowClient

        self._client, self._root_key, self._own_artifacts = MlflowClient(uri), root_key, artifacts
        found = self._client.get_experiment_by_name(experiment)
        self._experiment = (
            found.experiment_id
            if found
            else self._client.create_experiment(experiment, artifacts, experiment_tags())
        )
        runs = search(self._client, [self._experiment], f"tags.`{ROOT}` = '{root_key}'")
        self._known = {run.data.tags[KEY]: _Known.of(run) for run in runs}

    def write(self, update: Update) -> None:
        known = self._find_or_create(update.node)
        if update.status is None:
            return
        if not update.state or update.state != known.tags.get(STATE):
            self._upload(known, update)
            self._log(known, update)
        self._set_status(known, update.status)

    def abandon(self) -> None:
        """Ends every run that is still open, such as those of an attempt that was killed."""
        for known in self._known.values():
            if known.status == "RUNNING":
                self._set_status(known, "KILLED")

    def _find_or_create(self, node: Node) -> _Known:
        if node.key not in self._known:
            tags = _cut(node.tags) | {KEY: node.key, ROOT: self._root_key}
            if node.parent is not None:
                tags[PARENT] = self._find_or_create(node.parent).run_id
            run = self._client.create_run(self._experiment, tags=tags, run_name=node.name[:MAX_NAME_LENGTH])
            self._known[node.key] = _Known.of(run)
        return self._known[node.key]

    def _log(self, known: _Known, update: Update) -> None:
        """Sends only what is new: a metric sent twice would become a curve, and a parameter cannot change."""
        from mlflow.entities import Metric, Param, RunTag

        now = int(time.time() * 1000)
        epochs = [record for record in update.history if record["epoch"] > known.metrics.get("epoch", 0)]
        points = [(key, value, int(record["epoch"])) for record in epochs for key, value in record.items()]
        points += [
            (key, value, 0) for key, value in update.metrics.items() if value != known.metrics.get(key)
        ]
        params = {key: value for key, value in update.node.params.items() if key not in known.params}
        tags = _cut(update.tags) | ({STATE: update.state} if update.state else {})
        self._client.log_batch(
            known.run_id,
            [Metric(key, value, now, step) for key, value, step in points if math.isfinite(value)],
            [Param(key, value[:MAX_PARAM_LENGTH]) for key, value in params.items()],
            [RunTag(key, value) for key, value in tags.items() if value and key != STATE],
        )
        for key, value in tags.items():
            if not value and known.tags.get(key):
                self._client.delete_tag(known.run_id, key)
        if update.state:  # Last, as a long batch is sent in parts and any of them can fail.
            self._client.set_tag(known.run_id, STATE, update.state)
        known.metrics |= {key: value for key, value, _ in points}
        known.params |= params.keys()
        known.tags |= tags

    def _set_status(self, known: _Known, status: str) -> None:
        if status == known.status:
            return
        if status == "RUNNING":
            self._client.update_run(known.run_id, status)
        else:
            self._client.set_terminated(known.run_id, status)
        known.status = status

    def _upload(self, known: _Known, update: Update) -> None:
        urls, documents = list(filter(storage.exists, update.artifacts)), update.documents()
        if not (urls or documents):
            return
        with TemporaryDirectory(prefix="soundfold-") as folder:
            for url in urls:
                if not self._link(known, url):
                    fs, path = storage.filesystem(url)
                    fs.get_file(path, str(Path(folder, Path(path).name)))
            for name, data in documents.items():
                storage.write(storage.join(folder, name), data)
            self._client.log_artifacts(known.run_id, folder)

    def _link(self, known: _Known, url: str) -> bool:
        """Gives a file a second name in a local store, where a copy of every checkpoint would double the folder."""
        if self._own_artifacts and storage.is_local(url) and known.artifact_uri.startswith("file://"):
            link = Path(url2pathname(known.artifact_uri.removeprefix("file://")), Path(url).name)
            link.parent.mkdir(parents=True, exist_ok=True)
            link.unlink(missing_ok=True)
            with suppress(OSError):  # Not every disk has hard links.
                link.hardlink_to(url)
                return True
        return False


def _cut(tags: Mapping[str, str]) -> dict[str, str]:
    return {key: value[:MAX_TAG_LENGTH] for key, value in tags.items()}
