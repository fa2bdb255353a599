"""Opens text, Excel and Parquet tables as columns of text, and finds the row that names them."""

import csv
import io
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import timedelta
from itertools import islice, zip_longest

from soundfold import storage
from soundfold.corpus.listing import AUDIO_SUFFIXES, Entry

MAX_TABLE_BYTES = 500_000_000
MAX_TABLE_CELLS = 100_000_000
MOST_TITLE_ROWS = 30

EXCEL_SUFFIXES = frozenset({".ods", ".xls", ".xlsb", ".xlsm", ".xlsx"})
TABLE_SUFFIXES = EXCEL_SUFFIXES | {".csv", ".parquet", ".tab", ".tsv", ".txt"}

Recognise = Callable[[Sequence[str]], int]
"""Counts the cells of a row that are names of columns."""

_AUDIO_ENDINGS = tuple(AUDIO_SUFFIXES)
_AUDACITY_LINE = re.compile(r"\s*-?\d+([.,]\d+)?\t-?\d+([.,]\d+)?(\t[^\t]*)?\s*")
_FOOTERS = ("total", "totals", "grand total", "sum", "```")
_AUDACITY_HEADER = ("start_s", "end_s", "label", "low_hz", "high_hz")
_ENCODING_ADVICE = "Save it as UTF-8, or set data.encoding (Excel and Raven also write cp1252 and utf-16)."


class TableError(Exception):
    """A whole table cannot be read. It is `doubtful` if the file may hold something other than calls."""

    def __init__(self, message: str, row: int | None = None, *, doubtful: bool = False) -> None:
        super().__init__(message)
        self.row, self.doubtful = row, doubtful


@dataclass(frozen=True)
class Table:
    sheet: str
    """Empty unless the file has several."""
    header: tuple[str, ...]
    columns: Sequence[Sequence[str]]
    """At least as many as the header names; more if some row is too long."""
    rows: Sequence[int]
    """Each row's number as an editor shows it."""
    separator: str = ""

    def cells(self, column: int) -> list[str]:
        cells = [cell.strip() for cell in self.columns[column]]
        text = "".join(cells)
        if "\N{REPLACEMENT CHARACTER}" in text:
            at = next(at for at, cell in enumerate(cells) if "\N{REPLACEMENT CHARACTER}" in cell)
            raise TableError(f"{cells[at]!r} is in another encoding. {_ENCODING_ADVICE}", self.rows[at])
        return [cell.replace("\0", "").strip() for cell in cells] if "\0" in text else cells


def names_audio(cell: str) -> bool:
    return cell.strip().lower().endswith(_AUDIO_ENDINGS)


def open_tables(entry: Entry, recognise: Recognise, encoding: str) -> list[Table]:
    """The file's table, or one for each sheet that has a header."""
    if entry.size_bytes > MAX_TABLE_BYTES:
        raise TableError(f"It is over the limit of {MAX_TABLE_BYTES // 10**6} MB for a table. Split it.")
    try:
        data = storage.read(entry.url)
    except PermissionError:
        data = None
    if data is None:
        raise TableError("It cannot be opened. Check its permissions, or where the link leads.")
    if entry.suffix == ".parquet":
        return [_parquet(data)]
    if entry.suffix in EXCEL_SUFFIXES:
        return _excel(data, recognise)
    return [_text(data.decode(encoding, errors="replace").removeprefix("\ufeff"), recognise)]


def _text(text: str, recognise: Recognise) -> Table:
    if not text.strip():
        raise TableError("It is empty. To say that no call was found, keep the header row.", doubtful=True)
    if text.count("\0", 0, 200) > min(len(text), 200) // 4:
        raise TableError(f"It is UTF-16, or is not text. {_ENCODING_ADVICE}")
    lines = io.StringIO(text, newline=None).readlines()
    first = next(line for line in lines if line.strip())
    if _AUDACITY_LINE.fullmatch(first):
        return _audacity(lines)
    top = [line[:100_000] for line in lines[:MOST_TITLE_ROWS]]
    headers = {
        mark: _find_header((next(_reader([line], mark)) for line in top), recognise)
        for mark in "\t,;|"
        if mark == "," or any(mark in line for line in top)
    }
    separator = max(headers, key=lambda mark: headers[mark][0])
    (known, _), at = headers[separator]
    if not known:
        begins = next((at for at, line in enumerate(top) if _AUDACITY_LINE.fullmatch(line)), None)
        if begins is not None and not any("\t" in line.strip() for line in top[:begins]):
            return _audacity(["\n"] * begins + lines[begins:])
        raise _no_header(first)
    return _table("", _split(lines[at:], separator, at), separator)


def _reader(lines: Iterable[str], separator: str, *, strict: bool = False) -> "csv._reader":  # type: ignore[name-defined]
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)


def _split(lines: list[str], separator: str, before: int) -> list[tuple[int, tuple[str, ...]]]:
    """Rows are tuples, which the garbage collector soon stops visiting. It would visit a million lists often."""
    if separator == "\t" and not any(
        re.search(r'(^|\t)"[^\t]*"(\t|$)', line) for line in lines if '"' in line
    ):
        # Raven quotes nothing, so a quotation mark in a note must not swallow the rows after it.
        return [
            (number, tuple(line.rstrip("\n").split("\t"))) for number, line in enumerate(lines, before + 1)
        ]
    reader, rows, number = _reader(lines, separator, strict=True), [], before + 1
    try:
        for row in reader:
            rows.append((number, tuple(row)))
            number = before + reader.line_num + 1
    except csv.Error as error:
        raise TableError(f"A quotation mark is not closed where its cell ends ({error}).", number) from error
    return rows


def _find_header(rows: Iterable[Sequence[str]], recognise: Recognise) -> tuple[tuple[float, int], int]:
    """How well the best row does as a header, and its position."""
    merits: dict[int, tuple[float, int]] = {}
    above = None
    for at, row in enumerate(islice(rows, MOST_TITLE_ROWS)):
        if any(map(names_audio, row)):
            # Columns with names that we do not know still stand above the first name of a recording.
            if above is not None:
                merits[above] = (merits[above][0] + 0.5, merits[above][1])
            above = None
        elif "".join(row).strip():
            above, merits[at] = at, (recognise(row), len(row))
            if merits[at][0] >= 3:
                break
    best = max(merits, key=merits.__getitem__, default=0)
    return merits.get(best, (0, 0)), best


def _no_header(first: str) -> TableError:
    return TableError(
        f"No row names the columns of a table of calls; it begins {first.strip()[:80]!r}. Add a header such "
        "as file,label,start_s,end_s, or name yours with data.columns.file, label, start and end.",
        doubtful=True,
    )


def _table(sheet: str, numbered: Sequence[tuple[int, Sequence[str]]], separator: str = "") -> Table:
    """From the header and the rows below it. Tables that were pasted together repeat their header."""
    header = numbered[0][1]
    body = [(number, row) for number, row in numbered[1:] if row != header and "".join(row).strip()]
    if body and next(cell for cell in body[-1][1] if cell.strip()).strip(" :").lower() in _FOOTERS:
        body.pop()
    _check_size(len(body), max(len(row) for _, row in numbered))
    columns = [column[1:] for column in zip_longest(header, *(row for _, row in body), fillvalue="")]
    names = tuple(name.strip() for name in header)
    return Table(sheet, names, columns, [number for number, _ in body], separator)


def _check_size(rows: int, columns: int) -> None:
    if rows * columns > MAX_TABLE_CELLS:
        raise TableError(
            f"Its {rows:,} rows of {columns:,} columns are over {MAX_TABLE_CELLS:,} cells. Split it."
        )


def _audacity(lines: list[str]) -> Table:
    """A label is a line of start, end and text. A line that begins with a backslash gives its band."""
    rows: list[tuple[int, list[str]]] = [(0, list(_AUDACITY_HEADER))]
    for number, line in enumerate(lines, 1):
        cells = line.rstrip().split("\t")
        if cells[0].strip() == "\\" and len(rows[-1][1]) == 3:
            rows[-1][1].extend(cells[1:])
        elif line.strip():
            rows.append((number, [*cells, "", ""][:2] + [" ".join(cells[2:])]))  # noqa: RUF005
    return _table("", rows)


def _excel(data: bytes, recognise: Recognise) -> list[Table]:
    import python_calamine

    try:
        book = python_calamine.CalamineWorkbook.from_filelike(io.BytesIO(data))
        sheets = {name: book.get_sheet_by_name(name, load_merged_cells=False) for name in book.sheet_names}
    except python_calamine.CalamineError as error:
        raise TableError(f"It is damaged, locked or not a workbook ({error}). Save it again.") from error
    tables, first = [], ""
    for name, sheet in sheets.items():
        _check_size(*(last + 1 for last in sheet.end or (0, 0)))
        rows = [list(_texts(row)) for row in sheet.to_python(skip_empty_area=False)]
        (known, _), at = _find_header(rows, recognise)
        first = first or ",".join(rows[0] if rows else [])
        if known:
            tables.append(_table(name if len(sheets) > 1 else "", list(enumerate(rows, 1))[at:]))
    if not tables:
        raise _no_header(first)
    return tables


def _parquet(data: bytes) -> Table:
    import pyarrow.parquet

    try:
        file = pyarrow.parquet.ParquetFile(io.BytesIO(data))
        _check_size(file.metadata.num_rows, file.metadata.num_columns)
        table = file.read()
    except (pyarrow.ArrowException, OSError) as error:
        raise TableError(f"It is damaged or is not Parquet ({error}). Write it again.") from error
    columns = [list(_texts(column.to_pylist())) for column in table.columns]
    return Table("", tuple(table.column_names), columns, range(1, table.num_rows + 1))


def _texts(values: Iterable[object]) -> Iterator[str]:
    for value in values:
        if isinstance(value, timedelta):
            yield f"{value.total_seconds()} s"
        elif isinstance(value, float):
            yield "" if value != value else str(value).removesuffix(".0")
        else:
            yield "" if value is None else str(value)
