"""Reads runs back from MLflow, finished or not, as the tables that the figures are drawn from."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote

import pandas as pd

from soundfold import storage
from soundfold.errors import UserError
from soundfold.report.learning import History
from soundfold.report.style import Roles
from soundfold.results.scorebook import METRICS
from soundfold.tracking.tree import KEY, PARENT, ROOT, search

if TYPE_CHECKING:
    from mlflow.entities import Run

SQLITE = "sqlite:///"

_STATUSES = {"FINISHED": "done", "FAILED": "failed", "RUNNING": "running"}


@dataclass(frozen=True)
class TrackedRun:
    run_id: str
    experiment_id: str
    key: str
    name: str
    status: str
    started: datetime
    data_fingerprint: str
    task: str


@dataclass(frozen=True)
class Snapshot:
    """A run as MLflow has it now."""

    run: TrackedRun
    roles: Roles
    places: pd.DataFrame
    """`variant, test_block, inner_fold, repeat, status, run_id` for every planned trial, and its metrics
    under MLflow's keys. `status` is `done`, `failed`, `running` or `pending`."""


class Reader:
    def __init__(self, uri: str) -> None:
        from mlflow import MlflowClient

        if (
            uri.startswith(SQLITE) and not Path(unquote(uri.removeprefix(SQLITE))).is_file()
        ):  # MLflow would make one.
            raise UserError(f"There is no database at {uri}. An absolute path follows four slashes.")
        self._uri = uri
        with self._asking():
            self._client = MlflowClient(uri)

    def runs(self) -> list[TrackedRun]:
        """Those that soundfold wrote, from the newest back."""
        with self._asking():
            experiments = [experiment.experiment_id for experiment in self._client.search_experiments()]
            roots = list(search(self._client, experiments, f"tags.level = 'run' AND tags.`{KEY}` != ''"))
        return [
            TrackedRun(
                run.info.run_id,
                run.info.experiment_id,
                run.data.tags[KEY],
                run.info.run_name,
                run.info.status.lower(),
                datetime.fromtimestamp(run.info.start_time / 1000),
                run.data.tags["data_fingerprint"],
                run.data.params.get("task", "presence"),
            )
            for run in reversed(roots)
        ]

    def snapshot(self, tracked: TrackedRun) -> Snapshot:
        children: dict[str, list[Run]] = {}
        with self._asking():
            for run in search(self._client, [tracked.experiment_id], f"tags.`{ROOT}` = '{tracked.key}'"):
                children.setdefault(run.data.tags.get(PARENT, ""), []).append(run)
        rows, roles, seen = [], dict[str, str](), Counter[str]()
        for variant in children.get(tracked.run_id, []):
            # A variant whose settings were edited is another run of the same name.
            seen[name := variant.data.tags["variant"]] += 1
            name += f" #{seen[name]}" if seen[name] > 1 else ""
            roles |= dict.fromkeys(filter(None, variant.data.tags.get("role", "").split(", ")), name)
            for block in children.get(variant.info.run_id, []):
                place = {"variant": name, "test_block": block.data.tags["test_block"]}
                folds = _folds(children.get(block.info.run_id, []), int(block.data.tags["trials"]))
                rows += [place | fold for fold in folds]
        columns = ["variant", "test_block", "inner_fold", "repeat", "status", "run_id", "epoch"]
        places = pd.DataFrame(
            rows, columns=list(dict.fromkeys([*columns, *(key for row in rows for key in row)]))
        )
        return Snapshot(tracked, Roles(**roles), places)

    def history(self, run_id: str) -> History:
        """A trial's losses so far."""
        with self._asking():
            train, val = (
                {point.step: point.value for point in self._client.get_metric_history(run_id, key)}
                for key in ("train_loss", "val_loss")
            )
        return [
            {"epoch": step, "train_loss": train[step], "val_loss": val[step]}
            for step in sorted(train.keys() & val)
        ]

    @contextmanager
    def _asking(self) -> Iterator[None]:
        from mlflow.exceptions import MlflowException

        try:
            yield
        except MlflowException as error:
            raise UserError(storage.redacted(f"Cannot read MLflow at {self._uri}: {error}")) from None


def as_trials(places: pd.DataFrame) -> pd.DataFrame:
    """A snapshot's places in the form of `trials.csv`, with the mean over classes standing as the one class."""
    levels = dict.fromkeys(
        key.partition("_")[0] for key in places if key.endswith(("_ap", "_f1")) and "/" not in key
    )
    names = places[["variant", "test_block", "inner_fold", "repeat"]].assign(
        **{"class": "", "calls": (places["status"] == "done").map({True: 1.0})}
    )
    parts = [
        names.assign(level=level, **{name: places.get(f"{level}_{name}", float("nan")) for name in METRICS})
        for level in levels
        if level != "val"
    ]
    return pd.concat(parts, ignore_index=True) if parts else pd.DataFrame()


def _folds(runs: list["Run"], n_planned: int) -> list[dict[str, Any]]:
    """The newest run of each fold, and a stand-in for each that has not begun."""
    newest = {(int(run.data.tags["inner_fold"]), int(run.data.tags["repeat"])): run for run in runs}
    begun = [
        {"inner_fold": fold, "repeat": repeat, "status": _STATUSES.get(run.info.status, "pending")}
        | {"run_id": run.info.run_id, **run.data.metrics}
        for (fold, repeat), run in sorted(newest.items())
    ]
    waiting = range(n_planned - len(begun))
    return begun + [{"inner_fold": -1 - at, "repeat": 0, "status": "pending"} for at in waiting]
