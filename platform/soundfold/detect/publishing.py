"""Writes every table of a prediction from the saved scores, in one pass whose memory does not grow with them."""

from collections import Counter
from collections.abc import Collection
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TextIO

import numpy as np
import pandas as pd
from pyarrow import parquet

from soundfold import storage
from soundfold.corpus.writing import to_csv
from soundfold.detect import folder as names
from soundfold.detect import formats
from soundfold.detect.bundle import Detector
from soundfold.detect.detections import Part, find_detections, parts
from soundfold.detect.folder import PredictionFolder
from soundfold.detect.presence import KEYS, hourly_counts, presence_tables
from soundfold.detect.saved import SavedScores
from soundfold.detect.settings import Format


@dataclass(frozen=True)
class Published:
    recordings: pd.DataFrame
    """The rows of the archive that were scored, with `sample_rate` and `length_s`."""
    detections: dict[str, int]
    """How many each class has."""


def publish(
    detector: Detector,
    archive: pd.DataFrame,
    saved: SavedScores,
    folder: PredictionFolder,
    wanted: Collection[Format],
) -> Published:
    """`archive.problem` is empty text for each recording that has scores, of which there is at least one."""
    scored = archive[archive["problem"] == ""]
    scored = scored.assign(stem=_stems(scored["file"].tolist()))
    dated = bool(scored["start_utc_s"].notna().any())
    heard, hourly, counts = [], [], Counter(dict.fromkeys(detector.classes, 0))
    with ExitStack() as stack:
        writer = _Writer(folder, stack)
        for part in parts(detector, scored, saved):
            found = formats.described(find_detections(detector, part), part.recordings, detector.classes)
            writer.add_rows(names.DETECTIONS, formats.plain_table(found, dated=dated))
            if "biodcase" in wanted and dated:
                writer.add_rows(names.BIODCASE, formats.biodcase_table(found))
            if "raven" in wanted:
                writer.add_raven(part, found)
            if "audacity" in wanted:
                writer.add_audacity(part, found)
            if "scores" in wanted:
                by_window = detector.task.window_scores(part.scores, len(detector.classes))
                writer.add_scores(replace(part, scores=by_window), detector.classes)
            heard.append(part.recordings[["sample_rate", "length_s"]])
            hourly.append(hourly_counts(found))
            counts.update(found["label"].value_counts().to_dict())
        scored = scored.join(pd.concat(heard))
        by_hour, min_count = pd.concat(hourly).groupby(KEYS).sum(), detector.scoring.min_count
        for level, name in names.PRESENCE.items():
            for table in presence_tables(scored, by_hour, detector.classes, level, min_count):
                writer.add_rows(name, table)
        writer.add_rows(names.RECORDINGS, _recordings_table(archive, scored))
        writer.add_rows(names.UNREADABLE, archive.loc[archive["problem"] != "", ["file", "problem"]])
    record = {
        "thresholds": dict(zip(detector.classes, detector.thresholds, strict=True)),
        "scoring": detector.scoring.model_dump(include={"most_joined", "min_count"}),
    }
    folder.finish(writer.written, record)
    return Published(scored, dict(counts))


class _Writer:
    """Each table appears whole when `stack` closes, or not at all."""

    def __init__(self, folder: PredictionFolder, stack: ExitStack) -> None:
        self._folder, self._stack = folder, stack
        self._texts: dict[str, TextIO] = {}
        self._parquet: parquet.ParquetWriter | None = None
        self._n_selections, self._offset_s = 0, 0.0
        self.written: list[str] = []

    def add_rows(self, name: str, table: pd.DataFrame) -> None:
        header, _, rows = to_csv(table).partition("\n")
        self._text(name, f"{header}\n").write(rows)

    def add_raven(self, part: Part, found: pd.DataFrame) -> None:
        rows, combined = list(formats.raven_rows(found)), self._text(names.RAVEN, formats.RAVEN_HEADER)
        tables = []
        for own, length_s in zip(_by_recording(part, found), part.recordings["length_s"], strict=True):
            tables.append(formats.RAVEN_HEADER + formats.raven_lines(rows[own]))
            combined.write(formats.raven_lines(rows[own], self._n_selections + own.start, self._offset_s))
            self._offset_s += length_s
        self._n_selections += len(rows)
        self._write_each("raven/{}.Table.1.selections.txt", part, tables)

    def add_audacity(self, part: Part, found: pd.DataFrame) -> None:
        lines = list(formats.audacity_lines(found))
        self._write_each("audacity/{}.txt", part, ["".join(lines[own]) for own in _by_recording(part, found)])

    def add_scores(self, part: Part, classes: tuple[str, ...]) -> None:
        if self._parquet is None:
            writer = parquet.ParquetWriter(self._new(names.SCORES), formats.SCORES_SCHEMA, compression="zstd")
            self._parquet = self._stack.enter_context(writer)
        self._parquet.write_table(formats.scores_table(part, classes))

    def _write_each(self, pattern: str, part: Part, texts: list[str]) -> None:
        files = [pattern.format(stem) for stem in part.recordings["stem"]]
        tables = zip(map(self._folder.path, files), texts, strict=True)
        storage.each(self._folder.url, lambda table: storage.write(*table), tables)
        self.written += files

    def _text(self, name: str, header: str) -> TextIO:
        if name not in self._texts:
            self._texts[name] = self._stack.enter_context(
                self._new(name).open("w", encoding="utf-8", newline="")
            )
            self._texts[name].write(header)
        return self._texts[name]

    def _new(self, name: str) -> Path:
        self.written.append(name)
        return self._stack.enter_context(storage.writing(self._folder.path(name)))


def _by_recording(part: Part, found: pd.DataFrame) -> list[slice]:
    bounds = np.searchsorted(found["recording"], np.arange(len(part.recordings) + 1)).tolist()
    return list(map(slice, bounds, bounds[1:]))


def _stems(files: list[str]) -> list[str]:
    """Each path without its suffix, unless that would give two recordings one table."""
    files = [
        file.replace("://", "/").lstrip("/") for file in files
    ]  # Audio in several stores shares no folder.
    stems = [file.rpartition(".")[0] for file in files]
    uses = Counter(map(str.casefold, stems))
    return [stem if uses[stem.casefold()] == 1 else file for stem, file in zip(stems, files, strict=True)]


def _recordings_table(archive: pd.DataFrame, scored: pd.DataFrame) -> pd.DataFrame:
    return archive[["file", "url", "recorder"]].assign(
        start_utc=formats.utc_text(archive["start_utc_s"]),
        length_s=scored["length_s"],
        sample_rate=scored["sample_rate"].astype("Int64"),
        channel=archive["channel"] + 1,
        problem=archive["problem"],
    )
