"""Reads the tables that a layout picks, and keeps what each says about the audio that it covers."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import pandas as pd

from soundfold import storage
from soundfold.corpus.columns import count_known, find_columns, holds_scores
from soundfold.corpus.listing import REMOTE_THREADS, Entry
from soundfold.corpus.names import captured, name_of, some
from soundfold.corpus.problems import Problems
from soundfold.corpus.rows import MAX_ROWS, Rows, read_rows, to_frame
from soundfold.corpus.settings import ColumnSettings, DataSettings
from soundfold.corpus.tables import Table, TableError, open_tables
from soundfold.errors import UserError

DEFAULT_LABEL = "call"
FOLDERS = "(folders)"
"""Stands for the table where labels come from the folders of the audio."""

_MOST_GRADES = 3  # People grade their confidence coarsely, and detectors finely.


@dataclass(frozen=True)
class Source:
    """A file to read, and what the layout knows of it."""

    entry: Entry
    certain: bool = True
    """False for a file that was only found, and may hold something else."""
    label: str | None = None
    """The label of all its rows."""
    covers: str | None = None
    """The folder all of whose audio it reviews; the root is empty text."""
    guess_labels: bool = True


@dataclass(frozen=True)
class TableFacts:
    """How one table was read."""

    file: str
    url: str
    n_rows: int
    names_files: bool
    """False if the table's name, or its date-times, must tell the recording."""
    covers: str | None = None
    label: str | None = None
    """Set where the table is about this label alone, and so reviews no other."""
    unlabelled: bool = False
    only_rows: bool = False
    """It gives 0 or 1 for each row, and says nothing of other time."""
    from_detector: bool = False
    """Its rows are a detector's finds, so whoever checked them may have heard nothing else."""
    raven: bool = False
    may_run_on: bool = False
    """Raven's times, with nothing to say whether they start again in each file."""


@dataclass
class Reading:
    """The rows of all tables, with the columns of `rows.ROW_DEFAULTS`."""

    rows: pd.DataFrame
    tables: dict[str, TableFacts]
    unread: list[str] = field(default_factory=list)
    """Files that could be tables, and were passed over."""


def read_sources(
    sources: Sequence[Source], settings: DataSettings, problems: Problems, *, trust_scores: bool = False
) -> Reading:
    parts: list[Rows] = []
    tables: dict[str, TableFacts] = {}
    doubts: list[tuple[str, TableError]] = []
    choices: dict[str, str] = {}
    n_rows = 0
    for source, opened in zip(sources, _open_all(sources, settings), strict=True):
        file = source.entry.file
        sheets, errors = ([], [(file, opened)]) if isinstance(opened, TableError) else (opened, [])
        for sheet in sheets:
            name = f"{file}#{sheet.sheet}" if sheet.sheet else file
            try:
                rows, tables[name], choice = _read_table(
                    sheet, source, settings, trust_scores or source.certain
                )
            except TableError as error:
                errors.append((name, error))
                continue
            parts.append(rows | {"table": np.full(len(rows["row"]), name, dtype=object)})
            choices.setdefault(choice, name)
            if (n_rows := n_rows + len(rows["row"])) > MAX_ROWS:
                raise UserError(
                    f"The tables hold over {MAX_ROWS:,} rows, the limit. Read fewer with data.annotations."
                )
        for name, failure in errors:
            if not failure.doubtful or (source.certain and len(errors) >= len(sheets)):
                problems.add("unreadable table", str(failure), name, failure.row)
            elif len(errors) >= len(sheets):
                doubts.append((name, failure))
    for name, doubt in doubts:
        problems.add("not a table of calls", str(doubt), name, doubt.row, fatal=not tables)
    for choice, name in choices.items():
        if choice:
            problems.note("choice of labels", choice, name)
    return Reading(to_frame(parts), tables)


def _open_all(sources: Sequence[Source], settings: DataSettings) -> Iterator[list[Table] | TableError]:
    def open_one(source: Source) -> list[Table] | TableError:
        try:
            return open_tables(source.entry, partial(count_known, settings.columns), settings.encoding)
        except TableError as error:
            return error

    if all(storage.is_local(source.entry.url) for source in sources):
        yield from map(open_one, sources)
        return
    with ThreadPoolExecutor(REMOTE_THREADS) as pool:
        yield from pool.map(open_one, sources)


def _read_table(
    table: Table, source: Source, settings: DataSettings, trusted: bool
) -> tuple[Rows, TableFacts, str]:
    """The rows, how they were read, and any choice that the user should know of."""
    file = source.entry.file
    from_name = captured(settings.label_pattern, file) if settings.label_pattern else None
    fallback = source.label or from_name or settings.label
    wanted: ColumnSettings = settings.columns
    if source.label:
        wanted = wanted.model_copy(update={"label": False})
    columns = find_columns(table, wanted, has_label=bool(fallback), guess=source.guess_labels)
    rows = read_rows(table, columns, settings, has_label=bool(fallback))
    count, roles = len(rows["row"]), columns.roles
    has_own = bool(columns.labels or columns.classes)
    if count and not has_own and not fallback and settings.label_pattern:
        raise TableError(
            f"It has no labels, and data.label_pattern {settings.label_pattern!r} is not in its path."
        )
    if not has_own:
        rows["label"] = np.full(count, fallback or DEFAULT_LABEL, dtype=object)
    elif fallback:
        rows["label"][rows["label"] == ""] = fallback
    scored = "score" in rows and len(set(rows["score"][rows["score"] % 1 > 0])) > _MOST_GRADES
    if scored and not trusted:
        raise TableError(
            f"Its column {table.header[roles['score']]!r} suggests a detector's output, which is no truth. "
            "List the tables that a person checked in data.annotations."
        )
    flagged = "status" in roles and table.header[roles["status"]].lower() != "status"
    facts = TableFacts(
        file=file,
        url=source.entry.url,
        n_rows=count,
        names_files="file" in roles,
        covers=source.covers,
        label=source.label or (None if has_own else from_name),
        unlabelled=bool(count) and not has_own and not fallback,
        only_rows=bool(columns.classes) or flagged,
        from_detector=(scored and source.covers is None)
        or any(holds_scores(table, at) for at in columns.labels),
        raven="selection" in roles,
        may_run_on={"selection", "file"} <= roles.keys() and not {"offset", "start_sample"} & roles.keys(),
    )
    choice = ""
    if columns.passed_over:
        others = some([table.header[at] for at in columns.passed_over])
        choice = (
            f"Labels come from the column {table.header[columns.labels[0]]!r}, and not from {others}. "
            "To change that, or to join several, set data.columns.label."
        )
    return rows, facts, choice


def recording_named_by(table_file: str) -> str:
    """The stem of the recording that a table is named after, as far as the name alone tells."""
    name = name_of(table_file)
    lower = name.lower()
    ends = [lower.find(mark) for mark in (".table.", ".birdnet.", ".selections.", "_label", ".label")]
    return name[: min((end for end in ends if end > 0), default=name.rfind("."))]
