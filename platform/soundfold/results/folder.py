"""The run folder. `docs/run-folder.md` describes what is in it."""

import json
import os
import re
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from soundfold import storage
from soundfold.corpus.listing import RUN_MARKER
from soundfold.corpus.writing import from_csv, to_csv
from soundfold.errors import UserError
from soundfold.experiment.loading import EXPERIMENT_FILE, Source, dump, is_run, load
from soundfold.experiment.settings import Experiment
from soundfold.hashing import digest
from soundfold.results.lease import Lease
from soundfold.results.manifest import Manifest

FORMAT = 1
MANIFEST = "manifest.json"
TABLES = (
    *("trials", "summary", "efficiency", "comparison", "effects", "variance", "choice"),
    *("ensembles", "search", "random_split", "proxies"),
    *("confusion", "anchors", "calls", "detections", "biodcase"),
)
NAME_COLUMNS = (
    "variant",
    "test_block",
    "class",
    "scope",
    "block",
    "reference",
    "value",
    "trial",
    "file",
    "label",
    "detected",
)

_JOB_FOLDER = re.compile(r".*/runtime_resources/working_dir_files/[^/]+")
"""Where `ray job submit --working-dir` unpacks a job, under a new name each time, and deletes it after."""
_TRACKING_VARIABLES = (
    "MLFLOW_TRACKING_USERNAME and MLFLOW_TRACKING_PASSWORD, MLFLOW_TRACKING_TOKEN, or PGPASSWORD"
)


def is_temporary(url: str) -> bool:
    """Whether this goes when the job ends."""
    return _JOB_FOLDER.match(url) is not None


def _database(uri: str | None) -> str | None:
    return storage.absolute(uri.removeprefix("sqlite:///")) if uri and uri.startswith("sqlite:///") else None


@dataclass(frozen=True)
class RunFolder:
    url: str
    _leases: list[Lease] = field(default_factory=list, init=False, repr=False, compare=False)

    @classmethod
    def choose(
        cls, experiment: Experiment, source: Source, out: str | os.PathLike[str] | None
    ) -> "RunFolder":
        """`out`, the run folder that the settings came from, or a lasting folder that they come back to."""
        storage.refuse_credentials(experiment.tracking.uri or "", _TRACKING_VARIABLES)
        if out is None and is_run(source):
            out = str(source)
        if out is None:
            home = os.environ.get("SOUNDFOLD_RUNS") or "~/soundfold-runs"
            name = re.sub(r"[^\w.+-]+", "-", experiment.name)
            root = _JOB_FOLDER.sub("", experiment.data.root or "")
            out = storage.join(home, f"{name}-{digest(root)[:6]}" if root else name)
        url = storage.absolute(out)
        kept = {"--out": url, "store": experiment.store, "tracking.uri": _database(experiment.tracking.uri)}
        for name, place in kept.items():
            if place and is_temporary(place):
                raise UserError(f"{name} is in the job's temporary folder. Give an absolute path or a URL.")
        return cls(url)

    @classmethod
    def open(cls, url: str | os.PathLike[str]) -> "RunFolder":
        """A folder that a run has been started in."""
        folder = cls(storage.absolute(url))
        if not folder._marker():
            raise UserError(f"{url} is no run folder: it has no {RUN_MARKER}.")
        return folder

    def path(self, *parts: str) -> str:
        return storage.join(self.url, *parts)

    def store(self, experiment: Experiment) -> str:
        return experiment.store or self.path("frames")

    @contextmanager
    def claimed(self) -> Iterator[None]:
        """Creates the folder if need be, and keeps other drivers out of it."""
        with Lease(self.url) as lease:
            if not self._marker():
                self._write_marker({"format": FORMAT, "id": uuid.uuid4().hex, "decided": {}})
            storage.remove_abandoned(self.url)
            self._leases.append(lease)
            try:
                yield
            finally:
                self._leases.clear()

    def check_claim(self) -> None:
        """Raises if the folder has passed to another driver."""
        for lease in self._leases:
            lease.check()

    def decided(self, key: str) -> dict[str, Any]:
        """What was derived from the corpus and the hardware when these settings first ran here."""
        return dict(self._marker().get("decided", {}).get(key, {}))

    def remember(self, key: str, decided: Mapping[str, Any]) -> None:
        marker = self._marker()
        self._write_marker(marker | {"decided": marker["decided"] | {key: decided}})

    def begin(self, experiment: Experiment, manifest: Manifest) -> None:
        """Makes this the folder's current run. The tables of other settings or data move to `history`."""
        old = storage.read_json(self.path(MANIFEST))
        if old is None or old["key"] != manifest.key:
            shelf = self.path("history", f"{len(storage.names(self.path('history'))) + 1:03}")
            tables = [f"tables/{name}" for name in storage.names(self.path("tables"))]
            for name in (
                *(f"{name}.csv" for name in TABLES),
                *tables,
                "report.html",
                EXPERIMENT_FILE,
                MANIFEST,
            ):
                if (data := storage.read(self.path(name))) is not None:
                    storage.write(storage.join(shelf, name), data)
                    storage.remove(self.path(name))
        storage.write(self.path(EXPERIMENT_FILE), dump(experiment))
        storage.write(self.path(MANIFEST), manifest.model_dump_json(indent=1))

    def write_table(self, name: str, table: pd.DataFrame) -> None:
        assert name in TABLES
        self.check_claim()
        storage.write(self.path(f"{name}.csv"), to_csv(table))

    def table(self, name: str) -> pd.DataFrame:
        """One of `TABLES`; empty if the run has none of that name."""
        return from_csv(storage.read(self.path(f"{name}.csv")), NAME_COLUMNS)

    @property
    def id(self) -> str:
        """Stays the same when the folder is moved."""
        return str(self._marker()["id"])

    @property
    def experiment(self) -> Experiment:
        return load(self.path(EXPERIMENT_FILE))

    @property
    def manifest(self) -> Manifest:
        if (data := storage.read(self.path(MANIFEST))) is None:
            raise UserError(f"The run in {self.url} stopped before it had planned any trial. Start it again.")
        return Manifest.model_validate_json(data)

    @property
    def trials(self) -> pd.DataFrame:
        return self.table("trials")

    @property
    def summary(self) -> pd.DataFrame:
        return self.table("summary")

    def _marker(self) -> dict[str, Any]:
        marker = storage.read_json(self.path(RUN_MARKER)) or {}
        if marker and not (isinstance(marker, dict) and {"format", "id"} <= marker.keys()):
            raise UserError(f"{self.path(RUN_MARKER)} is another program's file. Give another --out.")
        if marker.get("format", FORMAT) > FORMAT:
            raise UserError(f"{self.url} was written by a newer soundfold. Upgrade to open it.")
        return marker

    def _write_marker(self, marker: Mapping[str, Any]) -> None:
        storage.write(self.path(RUN_MARKER), json.dumps(marker, indent=1))
