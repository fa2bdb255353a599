"""The folder that `soundfold predict` writes. `docs/detecting.md` describes what is in it."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import pandas as pd

from soundfold import storage
from soundfold.corpus.writing import from_csv
from soundfold.detect.saved import SavedScores
from soundfold.errors import UserError
from soundfold.results.lease import Lease

FORMAT = 1
MARKER, WORK, INT8 = "prediction.json", ".work", "int8.onnx"
DETECTIONS, RECORDINGS, UNREADABLE = "detections.csv", "recordings.csv", "unreadable.csv"
RAVEN, BIODCASE, SCORES = "detections.selections.txt", "biodcase.csv", "scores.parquet"
PRESENCE = {"hour": "presence_by_hour.csv", "day": "presence_by_day.csv"}
OUTPUTS = (
    DETECTIONS,
    RECORDINGS,
    UNREADABLE,
    RAVEN,
    BIODCASE,
    SCORES,
    *PRESENCE.values(),
    "raven",
    "audacity",
)

_TEXT_COLUMNS = ("file", "url", "label", "class", "recorder", "problem")


@dataclass(frozen=True)
class PredictionFolder:
    url: str

    @classmethod
    def open(cls, url: str | os.PathLike[str]) -> "PredictionFolder":
        folder = cls(storage.absolute(url))
        if not folder._marker():
            raise UserError(f"{url} holds no predictions: it has no {MARKER}.")
        return folder

    def path(self, *parts: str) -> str:
        return storage.join(self.url, *parts)

    @contextmanager
    def claimed(self, model: str, scoring_id: str, sources: list[str]) -> Iterator[SavedScores]:
        """Keeps the folder to this process, model and audio. Other results are never replaced or mixed in."""
        saved = SavedScores(self.path(WORK, "scores"))
        with Lease(self.path(WORK)):
            if (marker := self._marker()) and saved.keys():
                self._require_same(marker, scoring_id, sources)
            marker = {"format": FORMAT, "model": model, "scoring_id": scoring_id, "audio": sources}
            storage.write(self.path(MARKER), json.dumps(marker, indent=1))
            yield saved

    def finish(self, written: list[str], record: dict[str, Any]) -> None:
        """Removes what an earlier attempt wrote and this one did not, and notes how the tables were made."""
        listing = self.path(WORK, "written.json")
        for name in set(storage.read_json(listing) or ()).difference(written):
            if name.partition("/")[0] in OUTPUTS and ".." not in name.split("/"):
                storage.remove(self.path(name))
        # What a killed attempt had half written. The second dot spares the lease, which is being renewed.
        for partial in Path(self.url).rglob(".[!.]*.partial") if storage.is_local(self.url) else ():
            partial.unlink(missing_ok=True)
        storage.write(listing, json.dumps(sorted(written)))
        storage.write(self.path(MARKER), json.dumps(self._marker() | record, indent=1))

    @property
    def detections(self) -> pd.DataFrame:
        return self._table(DETECTIONS)

    @property
    def recordings(self) -> pd.DataFrame:
        """Every file that was listed. Those with a `problem` were not scored."""
        return self._table(RECORDINGS)

    @property
    def scores(self) -> pd.DataFrame:
        fs, path = storage.filesystem(self.path(SCORES))
        return pd.read_parquet(path, filesystem=fs)

    def presence(self, level: Literal["hour", "day"]) -> pd.DataFrame:
        """Empty if no recording has a start time."""
        return self._table(PRESENCE[level])

    def _table(self, name: str) -> pd.DataFrame:
        return from_csv(storage.read(self.path(name)), _TEXT_COLUMNS)

    def _marker(self) -> dict[str, Any]:
        marker = storage.read_json(self.path(MARKER)) or {}
        if marker and not (isinstance(marker, dict) and {"format", "scoring_id"} <= marker.keys()):
            raise UserError(f"{self.path(MARKER)} is another program's file. Give another --out.")
        if marker.get("format", FORMAT) > FORMAT:
            raise UserError(f"{self.url} was written by a newer soundfold. Upgrade to open it.")
        return marker

    def _require_same(self, marker: dict[str, Any], scoring_id: str, sources: list[str]) -> None:
        if marker["scoring_id"] != scoring_id:
            raise UserError(
                f"{self.url} holds the scores of another model or precision ({marker['model']} as it was "
                "then). Give another --out."
            )
        folders = tuple(storage.join(source, "") for source in sources)
        for old in sorted(set(marker["audio"]).difference(sources)):
            if not old.startswith(folders) and storage.exists(old):
                raise UserError(
                    f"{self.url} holds the detections in {old}, which the new tables would leave out. "
                    "Name that audio too, or give another --out."
                )
