"""Turns the columns of one table into rows of labels, seconds and hertz.

A corpus may have thousands of small tables, so this works on lists and arrays. One frame is made of them all
at the end.
"""

import re
import unicodedata
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from soundfold.corpus import cells
from soundfold.corpus.cells import HERTZ, IN_FILE, LOCAL, MISSING, SECONDS, UTC, Floats
from soundfold.corpus.clocks import date_order
from soundfold.corpus.columns import NO, YES, Columns, unit_of, without_scores
from soundfold.corpus.names import fold, name_of
from soundfold.corpus.settings import DataSettings
from soundfold.corpus.tables import Table, TableError, names_audio
from soundfold.corpus.writing import unguard

MAX_ROWS = 10_000_000

Rows = dict[str, NDArray[Any]]
"""Columns of one length. `to_frame` supplies those that are left out."""

ROW_DEFAULTS: dict[str, object] = {
    "table": "",
    "row": 0,
    "file": "",  # the recording as the table names it
    "path": "",  # the same with all that the table says of its folder
    "end_file": "",
    "label": "",
    "status": "",
    "start_s": np.nan,  # NaN for a whole file
    "end_s": np.nan,
    "clock": IN_FILE,  # what those are counted from
    "start_sample": np.nan,  # where given, `start_s` may run on from earlier files
    "end_sample": np.nan,
    "low_hz": np.nan,
    "high_hz": np.nan,
    "channel": np.nan,
    "score": np.nan,
    "site": "",
    "group": "",
    "split": "",
    "fault": "",  # why the row cannot be used
}

_STATUSES = {
    "": "",
    **dict.fromkeys((*YES, "present"), "present"),
    **dict.fromkeys((*NO, "absent"), "absent"),
    **dict.fromkeys(("?", "unknown", "unsure", "uncertain", "na", "n/a", "nan"), "unknown"),
}
_NUMERIC = ("start", "end", "duration", "offset", "low", "high", "score")
_PRINTED_TO_S = 0.002  # Raven prints offsets to three or four decimals, and begin times to nine.


def read_rows(table: Table, columns: Columns, settings: DataSettings, *, has_label: bool) -> Rows:
    """One row for each call, or for each cell of the columns of 0 and 1."""
    reader = _Reader(table, columns, settings)
    rows: Rows = {"row": np.array(table.rows, dtype=np.int64), "fault": reader.fault}
    reader.check_widths()
    rows |= reader.files() | reader.times() | reader.band() | reader.labels(has_label) | reader.details()
    keep = reader.filled()
    if {"selection", "view", "start"} <= columns.roles.keys():
        keep &= reader.one_view(rows)
    if not keep.all():
        rows = {name: values[keep] for name, values in rows.items()}
    if "start" not in columns.roles and settings.columns.start is None:
        reader.check_whole_files()
    return reader.melt(rows, keep) if columns.classes else rows


def to_frame(parts: Sequence[Rows]) -> pd.DataFrame:
    frame = {}
    for name, default in ROW_DEFAULTS.items():
        dtype = object if isinstance(default, str) else type(default)
        pieces = [part[name] if name in part else np.full(len(part["row"]), default, dtype) for part in parts]
        values = np.concatenate([np.empty(0, dtype), *pieces])
        frame[name] = pd.Series(values, dtype="str" if dtype is object else dtype)
    rows = pd.DataFrame(frame)
    return rows.assign(**{name: unguard(rows[name]) for name in ("file", "path", "label")})


def tidy(text: str) -> str:
    return " ".join(unicodedata.normalize("NFC", text).split())


def _texts(values: Sequence[str]) -> NDArray[np.object_]:
    return np.array(values, dtype=object)


class _Reader:
    def __init__(self, table: Table, columns: Columns, settings: DataSettings) -> None:
        self.table, self.columns, self.roles, self.settings = table, columns, columns.roles, settings
        self.text = {role: table.cells(at) for role, at in self.roles.items()}
        self.label_cells = [table.cells(at) for at in columns.labels]
        self.fault = np.full(len(table.rows), "", dtype=object)
        numeric = (cell for role in _NUMERIC for cell in self.text.get(role, ()))
        marks = {"point": ".", "comma": ","}
        self.mark = (
            marks[settings.decimal] if settings.decimal else cells.decimal_mark(numeric, table.separator)
        )

    def name(self, role: str) -> str:
        return self.table.header[self.roles[role]]

    def blame(self, where: NDArray[np.bool_], message: str) -> None:
        if where.any():
            self.fault[where & (self.fault == "")] = message

    def blame_cells(self, role: str, faults: cells.Faults) -> None:
        for at, reason in faults.items():
            self.fault[at] = (
                self.fault[at] or f"{self.name(role)} is {self.text[role][at]!r}, which {reason}."
            )

    def numbers(self, role: str, units: dict[str, float] | None = None) -> Floats:
        if role not in self.roles:
            return np.full(len(self.fault), np.nan)
        scale = (units or {}).get(unit_of(role, self.name(role)), 1.0)
        values, faults = cells.parse_numbers(self.text[role], self.mark, units, scale)
        if role not in ("score", "channel"):  # People also fill these with words, which harms no call.
            self.blame_cells(role, faults)
        return values

    def check_widths(self) -> None:
        for column in self.table.columns[len(self.table.header) :]:
            self.blame(
                np.array([bool(cell.strip()) for cell in column], dtype=bool),
                "It has more cells than the header. Quote any text or decimal comma that holds the separator.",
            )

    def filled(self) -> NDArray[np.bool_]:
        """Rows that say something, unlike a row of units or the empty half of two joined tables."""
        keep = np.ones(len(self.fault), dtype=bool)
        telling = [self.text[role] for role in ("start", "end", "file") if role in self.roles]
        for at in (at for at, cell in enumerate(telling[0]) if cell.lower() in MISSING):
            keep[at] = any(column[at].lower() not in MISSING for column in telling + self.label_cells)
        if len(keep) and "start" in self.roles and self.fault[0]:
            units = [fold(self.text[role][0]) for role in _NUMERIC if role in self.roles]
            keep[0] &= not all((SECONDS | HERTZ).get(unit) == 1 for unit in units if unit)
        return keep

    def files(self) -> Rows:
        if "file" not in self.roles:
            return {}
        files = [cell.replace("\\", "/") for cell in self.text["file"]]
        if "dataset" in self.roles and "start" in self.roles and fold(self.name("start")) == "startdatetime":
            # Two BioDCASE datasets can hold one file name.
            pairs = zip(self.text["dataset"], files, strict=True)
            files = [
                f"{dataset}/{file}" if dataset and file and "/" not in file else file
                for dataset, file in pairs
            ]
        paths = files
        if "folder" in self.roles:
            pairs = zip(self.text["folder"], files, strict=True)
            whole = {pair: _whole_path(*pair) for pair in set(pairs)}
            paths = [whole[pair] for pair in zip(self.text["folder"], files, strict=True)]
            files = [file or name_of(path) for file, path in zip(files, paths, strict=True)]
        self.blame(_texts(files) == "", f"{self.name('file')} is empty.")
        return {"file": _texts(files), "path": _texts(paths)}

    def moments(self, role: str, order: str | None) -> tuple[Floats, NDArray[np.int8]]:
        texts, name = self.text[role], self.name(role)
        if "date" in self.roles:
            pairs = zip(self.text["date"], texts, strict=True)
            timed = re.compile(r"\d\d?:\d\d:[^:]+" if "file" in self.roles else r"\d\d?:.+")
            texts = [
                f"{day.split('T')[0].removesuffix(' 00:00:00')} {time}"
                if day and timed.fullmatch(time)
                else time
                for day, time in pairs
            ]
        values, clocks, faults = cells.parse_times(
            texts, self.mark, order, SECONDS.get(unit_of(role, name), 1)
        )
        self.blame_cells(role, faults)
        if "datetime" in fold(name):
            stopwatch = np.array([":" in text for text in texts], dtype=bool) & (clocks == IN_FILE)
            self.blame(stopwatch, f"{name} has lost its date, as happens in spreadsheets.")
        if "utc" in fold(name):
            clocks[clocks == LOCAL] = UTC
        return values, clocks

    def times(self) -> Rows:
        if "start" not in self.roles:
            return {}
        dated = (cell for role in ("date", "start", "end") for cell in self.text.get(role, ()))
        order = self.settings.date_order or date_order(dated)
        start, clock = self.moments("start", order)
        if "end" in self.roles:
            end, end_clock = self.moments("end", order)
            counted = (clock == IN_FILE) & ~np.isnan(start)
            epoch = cells.day_number_epoch(start[counted], end[counted])
            if epoch and not unit_of("start", self.name("start")):
                start[counted], end[counted] = ((days[counted] - epoch) * 86_400 for days in (start, end))
                clock[counted] = end_clock[counted] = LOCAL
            if "date" in self.roles:
                end[(clock != IN_FILE) & (start - end > 43_200)] += 86_400  # It ends after midnight.
            # Where only one of them has a zone, the other is on the same clock if the length is plausible.
            plausible = (clock != IN_FILE) & (end_clock != IN_FILE) & (end - start < 1800)
            mixed = (clock != end_clock) & ~plausible & ~np.isnan(start + end)
            self.blame(mixed, "Its start and end are spelled in different ways.")
        else:
            end = start + self.numbers("duration", SECONDS)
        self.blame(np.isnan(start) != np.isnan(end), "It has only one of a start and an end.")
        if "selection" in self.roles:
            self.blame(np.isnan(start), "It has no start and no end.")
        for at in np.flatnonzero((end <= start) & (self.fault == "")):
            order_of = "where it starts" if end[at] == start[at] else "before it starts"
            self.fault[at] = f"It ends {order_of}, at {self.text['start'][at]}. A call needs a length."
        rows: Rows = {"start_s": start, "end_s": end, "clock": clock}
        if "file" in self.roles and "offset" in self.roles:
            offset = self.numbers("offset", SECONDS)
            self.blame(np.isnan(offset) & ~np.isnan(start), f"{self.name('offset')} is empty.")
            moved = np.abs(offset - start) > _PRINTED_TO_S
            rows["start_s"], rows["end_s"] = np.where(moved, [offset, offset + (end - start)], [start, end])
            clock[:] = IN_FILE
        elif "file" in self.roles and "start_sample" in self.roles:
            rows |= {role: self.numbers(role) for role in ("start_sample", "end_sample")}
            self.blame(np.isnan(rows["start_sample"]), f"{self.name('start_sample')} is empty.")
            clock[:] = IN_FILE
        return rows

    def band(self) -> Rows:
        low, high = self.numbers("low", HERTZ), self.numbers("high", HERTZ)
        # Audacity writes -1 for an open edge, and several programs write 0 to 0 for no band.
        low[low == -1], high[high == -1] = np.nan, np.nan
        none = (low == 0) & (high == 0)
        low[none], high[none] = np.nan, np.nan
        for at in np.flatnonzero((low > high) & (self.fault == "")):
            self.fault[at] = f"Its low frequency, {low[at]:g} Hz, is above its high one, {high[at]:g} Hz."
        self.blame(high <= 0, "Its high frequency is not above 0 Hz.")
        return {"low_hz": np.maximum(low, 0), "high_hz": high}

    def labels(self, has_label: bool) -> Rows:
        rows: Rows = {}
        if self.label_cells:
            columns = [without_scores(column, always=has_label) for column in self.label_cells]
            written = columns[0] if len(columns) == 1 else list(map(" ".join, zip(*columns, strict=True)))
            tidied = {label: re.sub(r"^(\d+)\.0$", r"\1", tidy(label)) for label in set(written)}
            rows["label"] = _texts([tidied[label] for label in written])
        if "status" in self.roles:
            # Where the column is called status, present is its default. An empty 0 or 1 says nothing.
            blank = "" if fold(self.name("status")) == "status" else "unknown"
            rows["status"] = self.statuses(self.roles["status"], self.fault, blank)
        return rows

    def statuses(self, column: int, fault: NDArray[np.object_], blank: str) -> NDArray[np.object_]:
        written, known = self.table.cells(column), _STATUSES | {"": blank}
        meant = {cell: known.get(cell.lower().rstrip("."), "!") for cell in set(written)}
        statuses = _texts([meant[cell] for cell in written])
        for at in np.flatnonzero(statuses == "!"):
            statuses[at] = "unknown"
            fault[at] = fault[at] or (
                f"{self.table.header[column]} is {written[at]!r}, and not present, absent, unknown, 1 or 0. "
                "If the column means something else, set data.columns.status=false."
            )
        return statuses

    def details(self) -> Rows:
        rows: Rows = {role: self.numbers(role) for role in ("score", "channel") if role in self.roles}
        for role in {"site", "group", "split", "end_file"} & self.roles.keys():
            tidied = {cell: tidy(cell).replace("\\", "/") for cell in set(self.text[role])}
            rows[role] = _texts([tidied[cell] for cell in self.text[role]])
        return rows

    def one_view(self, rows: Rows) -> NDArray[np.bool_]:
        """Raven repeats a selection for each view and channel. The spectrogram's row has the true band."""
        views, keep = self.text["view"], np.ones(len(self.fault), dtype=bool)
        channels = self.text.get("channel", views)
        if len(set(views)) < 2 and len(set(channels)) < 2:
            return keep
        numbers = cells.parse_numbers(self.text["selection"], ".")[0]
        times = (np.nan_to_num(values).tolist() for values in (numbers, rows["start_s"], rows["end_s"]))
        parts = (*times, self.text.get("file", [""] * len(views)))
        kept: dict[tuple[object, ...], int] = {}
        for at, selection in enumerate(zip(*parts, strict=True)):
            first = kept.setdefault(selection, at)
            if (views[first], channels[first]) == (views[at], channels[at]):
                continue
            better = views[first].lower().startswith("wave") and not views[at].lower().startswith("wave")
            winner, loser = (at, first) if better else (first, at)
            kept[selection], keep[loser] = winner, False
            if "channel" in rows and rows["channel"][winner] != rows["channel"][loser]:
                rows["channel"][winner] = np.nan
            if "label" in rows:
                labels = rows["label"][[winner, loser]]
                if all(labels) and fold(labels[0]) != fold(labels[1]):
                    self.fault[winner] = f"Its views have two labels, {labels[0]!r} and {labels[1]!r}."
                rows["label"][winner] = labels[0] or labels[1]
        return keep

    def check_whole_files(self) -> None:
        """A file that has one label many times, with numbers that differ, has times that we did not find."""
        keys = list(zip(self.text["file"], *self.label_cells, strict=True))
        if len(set(keys)) == len(keys):
            return
        for name, column in zip(self.table.header, self.table.columns, strict=False):
            numeric = all(re.fullmatch(r"[\d.,: ]*", cell) for cell in column)
            if numeric and len(set(zip(keys, column, strict=True))) > 1.1 * len(set(keys)):
                raise TableError(
                    f"It repeats files with different values of {name!r}. If columns hold times, name them with "
                    "data.columns.start and end; if rows label whole files, set data.columns.start=false."
                )

    def melt(self, rows: Rows, keep: NDArray[np.bool_]) -> Rows:
        count, classes = len(rows["row"]), self.columns.classes
        if count * len(classes) > MAX_ROWS:
            raise TableError(f"Its cells of 0 and 1 are over the limit of {MAX_ROWS:,}. List only the calls.")
        statuses = np.stack([self.statuses(at, self.fault, "unknown")[keep] for at in classes], axis=1)
        rows["fault"] = self.fault[keep]
        melted = {name: np.repeat(values, len(classes)) for name, values in rows.items()}
        labels = _texts([tidy(self.table.header[at]) for at in classes])
        return melted | {"label": np.tile(labels, count), "status": statuses.ravel()}


def _whole_path(folder: str, file: str) -> str:
    folder = folder.replace("\\", "/")
    if not names_audio(folder):
        return f"{folder}/{file}" if file and "/" not in file and folder.lower() not in MISSING else file
    return folder if not file or ("/" not in file and name_of(folder).lower() == file.lower()) else file
