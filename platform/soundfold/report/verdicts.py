"""An analyst's verdicts on detections, kept as a table of annotations that a run can train on."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Literal

import pandas as pd
from filelock import FileLock

from soundfold import storage
from soundfold.corpus.listing import Entry
from soundfold.corpus.tables import TableError, open_tables
from soundfold.corpus.writing import to_csv, unguard
from soundfold.errors import UserError
from soundfold.hashing import digest

Verdict = Literal["yes", "no", "unsure"]
VERDICTS: tuple[Verdict, ...] = ("yes", "no", "unsure")

COLUMNS = [
    "file",
    "label",
    "start_s",
    "end_s",
    "low_hz",
    "high_hz",
    "present",
    "detected_from_s",
    "detected_to_s",
]
"""A corpus takes a table with the column `present` to speak of its rows alone, so all other time stays
unknown wherever the table is copied to. With `status`, that time would count as free of calls."""
DETECTION = ["file", "label", "detected_from_s", "detected_to_s"]
"""The columns that say which detection a row is about."""

_TEXT = ["file", "label", "present"]
_NUMBERS = [name for name in COLUMNS if name not in _TEXT]


@dataclass(frozen=True)
class Verdicts:
    """The file is the only state. Each change reads it afresh and replaces it whole before it returns."""

    url: str

    def read(self) -> pd.DataFrame:
        """From the oldest verdict on."""
        try:
            table = self._as_text()
            if missing := [name for name in COLUMNS if name not in table]:
                raise ValueError(f"it has no column {missing[0]!r}")
            numbers = table[_NUMBERS].apply(pd.to_numeric, errors="coerce").astype(float)
            table = table.assign(**numbers, **table[_TEXT].apply(unguard))
            table["present"] = table["present"].str.lower()
            for name in COLUMNS:
                good = table[name].isin(VERDICTS) if name == "present" else table[name].notna()
                if not good.all():
                    wanted = "yes, no or unsure" if name == "present" else "a number with a decimal point"
                    raise ValueError(f"in row {good.idxmin()}, {name} is not {wanted}")
        except (ValueError, TableError) as error:
            raise UserError(
                f"Cannot go on with {self.url}: {error}. Mend it, or give another --out."
            ) from None
        return table.reset_index(drop=True)

    def add(self, row: dict[str, object]) -> None:
        """A detection's first verdict stands until it is taken back, so a key pressed twice changes nothing."""
        with self._locked():
            table = pd.concat([self.read(), pd.DataFrame([row])], ignore_index=True)
            again = (table[DETECTION].round(3) == table[DETECTION].round(3).iloc[-1]).all(axis=1).sum() > 1
            if not again:
                storage.write(self.url, to_csv(table))

    def take_back(self) -> pd.DataFrame:
        """Removes the last verdict, and gives it as a table, which is empty if there was none."""
        with self._locked():
            if len(table := self.read()):
                storage.write(self.url, to_csv(table.iloc[:-1]))
            return table.iloc[-1:]

    def _as_text(self) -> pd.DataFrame:
        """By row number. It is read as any table of annotations is, since a spreadsheet may have saved it."""
        if not (size_bytes := storage.size(self.url)):
            return pd.DataFrame(columns=COLUMNS, dtype="str")
        entry = Entry(self.url, self.url, size_bytes, "")
        (table,) = open_tables(
            entry, lambda cells: sum(cell.strip().lower() in COLUMNS for cell in cells), "utf-8"
        )
        names = [name.lower() if name.lower() in COLUMNS else name for name in map(str.strip, table.header)]
        return pd.DataFrame(
            {name: table.cells(at) for at, name in enumerate(names) if name}, table.rows, dtype="str"
        )

    @contextmanager
    def _locked(self) -> Iterator[None]:
        """Against other tabs and dashboards on this machine."""
        storage.cache_folder().mkdir(parents=True, exist_ok=True)
        with FileLock(storage.cache_folder() / f"{digest(self.url)}.lock"):
            yield
