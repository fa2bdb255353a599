"""Tables about recordings rather than calls: the species that could be there, or what the place is like.

Each row belongs to the recordings that its `file`, `block` or `site` column names.
"""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from soundfold import storage
from soundfold.corpus.cells import decimal_mark, parse_numbers
from soundfold.corpus.listing import list_files
from soundfold.corpus.matching import Matcher
from soundfold.corpus.names import fold, some
from soundfold.corpus.records import Corpus
from soundfold.corpus.settings import DataSettings
from soundfold.corpus.tables import TableError, open_tables
from soundfold.errors import UserError, suggestion

Mask = NDArray[np.bool_]

KEYS = ("file", "filename", "recording", "block", "site")
LABELS = ("label", "species", "speciescode", "class")

_QUANTITY = re.compile(r"[-+]?\d+([.,]\d+( |$)| )")
"""A number with a unit or an unclear decimal mark, which must not pass for a category."""


@dataclass(frozen=True)
class Cells:
    url: str
    columns: dict[str, list[str]]
    """By the column's name, without its case and punctuation."""
    rows: list[int]
    separator: str

    def first_of(self, names: tuple[str, ...]) -> str:
        if (name := next((name for name in names if name in self.columns), None)) is None:
            raise UserError(f"{self.url} needs a column called {' or '.join(names)}.")
        return name


def open_table(url: str, names: tuple[str, ...], encoding: str) -> Cells:
    """The first table of a file, whose header is the row with the most of these names."""
    entries = list_files(url)
    if [entry.url for entry in entries] != [storage.absolute(url)]:
        raise UserError(f"{url} is a folder. Name one table.")
    try:
        table = open_tables(entries[0], lambda row: sum(fold(cell) in names for cell in row), encoding)[0]
        columns = {fold(name): table.cells(at) for at, name in enumerate(table.header) if name}
    except TableError as error:
        reason = f"No row names its columns, such as {' or '.join(names)}." if error.doubtful else error
        raise UserError(f"{url}{f', row {error.row}' if error.row else ''}: {reason}") from error
    cells = Cells(url, columns, list(table.rows), table.separator)
    cells.first_of(names)
    return cells


def locate(corpus: Corpus, name: str) -> str | None:
    """A table's URL. As with annotations, a relative path is looked for below the corpus's root first."""
    places = [name] if "://" in name else [storage.join(corpus.root, name), name]
    return next((url for url in map(storage.absolute, places) if storage.exists(url)), None)


def read_species(url: str, corpus: Corpus, settings: DataSettings) -> Mask:
    """Shape (recordings, classes): what the table allows. Where it has no row, it allows everything."""
    cells = open_table(url, KEYS + LABELS, settings.encoding)
    row_key, recording_key = _keys(cells, corpus)
    class_ids: dict[str, set[int]] = {}
    for at, name in enumerate(corpus.classes):
        labels = {name, *(settings.classes or {}).get(name, ())}
        for label in labels | {written for written, meant in settings.aliases.items() if meant in labels}:
            class_ids.setdefault(fold(label), set()).add(at)
    # The last row is for what has no key: recordings without rows, and rows of other recordings.
    allowed = np.zeros((max(row_key.max(), recording_key.max()) + 2, len(corpus.classes)), dtype=bool)
    covered, written = np.zeros(len(allowed), dtype=bool), cells.columns[cells.first_of(LABELS)]
    for key, cell in zip(row_key.tolist(), written, strict=True):
        covered[key] |= bool(cell) and key >= 0
        for label in {cell, *re.split("[;,|]", cell)}:
            allowed[key, list(class_ids.get(fold(label), ()))] = True

    calls = corpus.calls[~corpus.calls["unknown"]]
    heard = np.unique(calls["class_id"][covered[recording_key[calls["recording"]]]])
    if unnamed := [corpus.classes[at] for at in heard if not allowed[:, at].any()]:
        raise UserError(
            f"{url} never names {some(unnamed)}, though the recordings that it covers hold such calls. "
            f"{suggestion(unnamed[0], set(written))} Add rows, or give other spellings in data.aliases."
        )
    return np.asarray((allowed | ~covered[:, None])[recording_key])


def read_context(url: str, corpus: Corpus, settings: DataSettings) -> pd.DataFrame:
    """A row for each recording, with a column of numbers or of text for each of the table's others."""
    cells = open_table(url, KEYS, settings.encoding)
    row_key, recording_key = _keys(cells, corpus)
    key, columns = cells.first_of(KEYS), {}
    for name, texts in cells.columns.items():
        mark = {"point": ".", "comma": ",", None: decimal_mark(texts, cells.separator)}[settings.decimal]
        numbers, faults = parse_numbers(texts, mark)
        numeric = 2 * len(faults) < len(texts) or all(_QUANTITY.match(texts[at]) for at in faults)
        if faults and numeric:
            at = min(faults)
            raise UserError(f"{url}, row {cells.rows[at]}: {texts[at]!r} under {name} {faults[at]}.")
        if name != key and any(texts):
            columns[name] = pd.Series([*map(fold, texts)], dtype="str") if faults else pd.Series(numbers)
    if not columns:
        raise UserError(f"{url} has no column besides {key} to predict species from.")
    table = pd.DataFrame(columns).set_index(row_key)[row_key >= 0]
    if (repeated := table.index.duplicated()).any():
        row = np.array(cells.rows)[row_key >= 0][repeated][0]
        raise UserError(f"{url}, row {row}: an earlier row has the same {key}. Keep one.")
    return table.reindex(recording_key).reset_index(drop=True)


def _keys(cells: Cells, corpus: Corpus) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """A number for each row and each recording, which is equal where they belong together.

    A row gets -1 if the corpus lacks what it names: such tables often cover more than one study does.
    """
    column, recordings = cells.first_of(KEYS), corpus.recordings
    written = cells.columns[column]
    if "" in written:
        raise UserError(f"{cells.url}, row {cells.rows[written.index('')]}: it names no {column}.")
    if column in ("block", "site"):
        recording_key, names = pd.factorize(recordings[column].map(fold))
        row_key = names.get_indexer(pd.Index([*map(fold, written)], dtype="str"))
    else:
        matcher, recording_key = Matcher(recordings["file"].tolist()), np.arange(len(recordings))
        found = {name: matcher.find("", name) for name in set(written)}
        for name, answer in found.items():
            if "could be any of" in str(answer):
                raise UserError(f"{cells.url}, row {cells.rows[written.index(name)]}: {answer}")
        row_key = np.array([at if isinstance(at := found[name], int) else -1 for name in written])
    if not (row_key >= 0).any():
        example = recordings[column if column in recordings else "file"].iloc[0]
        raise UserError(f"No row of {cells.url} names a {column} of the corpus, such as {example!r}.")
    return row_key, recording_key
