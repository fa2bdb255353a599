"""Numbers and times in cells, in the spellings that spreadsheets of any country give them."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from contextlib import suppress

import numpy as np
from numpy.typing import NDArray

from soundfold.corpus.clocks import epoch_s, parse_datetime

Floats = NDArray[np.float64]
Faults = dict[int, str]
"""A cell's position -> the end of the sentence "The cell ..."."""

MISSING = frozenset({"", "-", "<na>", "n/a", "na", "nan", "nat", "none", "null"})
SECONDS = {
    **dict.fromkeys(("s", "sec", "secs", "second", "seconds"), 1.0),
    **dict.fromkeys(("ms", "msec", "milliseconds"), 1e-3),
    **dict.fromkeys(("min", "mins", "minutes"), 60.0),
}
HERTZ = {"hz": 1.0, "hertz": 1.0, "khz": 1e3}

IN_FILE, LOCAL, UTC = 0, 1, 2
"""What a time is counted from: its file's start, or 1970 on the recorder's clock or in UTC."""

_LARGEST = 1e12
_NUMBER = re.compile(r"([-+]?[\d.,' ]*\d[.,]?)(e[-+]?\d+)? ?([a-z]*)")
_AMBIGUOUS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
_WHOLE_PART = re.compile(r"[-+]?(\d*|\d{1,3}([.,' ]\d{3})+)")
_STOPWATCH = re.compile(r"(?:(\d+):)?(\d+):([0-5]\d(?:[.,]\d+)?)")
_DAY_NUMBERS = ((25_569, 73_000), (719_529, 767_000))  # 1970 to 2099, in Excel and in MATLAB
_LONGEST_CALL_DAYS = 0.02


def decimal_mark(cells: Iterable[str], separator: str) -> str | None:
    """The mark that a table's numbers show, or None where 1,234 and 1.234 could mean two things."""
    text = "\n".join(cells)
    if "," not in text and separator != ";":
        return "."
    numbers = filter(None, map(_NUMBER.fullmatch, set(text.lower().split("\n"))))
    marks = {_own_mark(found[1]) for found in numbers if not _AMBIGUOUS.fullmatch(found[1])} - {None}
    return marks.pop() if len(marks) == 1 else None


def parse_numbers(
    cells: Sequence[str], mark: str | None, units: dict[str, float] | None = None, scale: float = 1.0
) -> tuple[Floats, Faults]:
    """NaN where a cell is empty or at fault. A unit in a cell overrules the column's `scale`.

    >>> parse_numbers(["1.234,5", "2 kHz", ""], ",", HERTZ)[0].tolist()
    [1234.5, 2000.0, nan]
    """
    if mark == ".":
        with suppress(ValueError):
            values = np.array([float(cell or "nan") for cell in cells]) * scale
            if not (np.abs(values) > _LARGEST).any():
                return values, {}
    values, faults = np.full(len(cells), np.nan), {}
    for at, cell in enumerate(cells):
        try:
            values[at] = _number(cell, mark, units or {}, scale)
        except ValueError as error:
            faults[at] = str(error)
    return values, faults


def parse_times(
    cells: Sequence[str], mark: str | None, order: str | None, scale: float = 1.0
) -> tuple[Floats, NDArray[np.int8], Faults]:
    """Seconds, and what each is counted from. Cells hold numbers, h:mm:ss or date-times."""
    clocks = np.full(len(cells), IN_FILE, dtype=np.int8)
    spelled = [":" in cell or "T" in cell[8:9] or cell[4:8:3] == "--" for cell in cells]
    numbers = ["" if is_spelled else cell for cell, is_spelled in zip(cells, spelled, strict=True)]
    values, faults = parse_numbers(numbers, mark, SECONDS, scale)
    for at in np.flatnonzero(spelled).tolist():
        if found := _STOPWATCH.fullmatch(cells[at]):
            values[at] = 3600 * int(found[1] or 0) + 60 * int(found[2]) + float(found[3].replace(",", "."))
            continue
        try:
            time = parse_datetime(cells[at], order)
            values[at], clocks[at] = epoch_s(time), UTC if time.tzinfo else LOCAL
        except ValueError as error:
            faults[at] = str(error)
    return values, clocks, faults


def day_number_epoch(start: Floats, end: Floats) -> int | None:
    """The number of 1 January 1970, if these are date-times that a program wrote as counts of days."""
    for first, last in _DAY_NUMBERS:
        if len(start) and ((first < start) & (start < last) & (end - start < _LONGEST_CALL_DAYS)).all():
            return first
    return None


def _number(cell: str, mark: str | None, units: dict[str, float], scale: float) -> float:
    text = unicodedata.normalize("NFKC", cell).lower().replace("\N{MINUS SIGN}", "-")
    if text in MISSING:
        return np.nan
    found = _NUMBER.fullmatch(text)
    if not found or (found[3] and found[3] not in units):
        raise ValueError("is not a number")
    digits = found[1]
    if not _AMBIGUOUS.fullmatch(digits):
        mark = _own_mark(digits)
    elif mark is None:
        raise ValueError("may have a decimal mark or a thousands mark; set data.decimal to point or comma")
    whole, _, fraction = digits.partition(mark) if mark else (digits, "", "")
    if not _WHOLE_PART.fullmatch(whole) or not (fraction or "0").isdecimal():
        raise ValueError("is not a number")
    value = float(re.sub("[.,' ]", "", whole) + f".{fraction}{found[2] or ''}") * units.get(found[3], scale)
    if abs(value) > _LARGEST:
        raise ValueError("is too large")
    return value


def _own_mark(digits: str) -> str | None:
    """The decimal mark is the last one, unless that one repeats and so parts thousands."""
    marks = re.findall("[.,]", digits)
    if not marks:
        return None
    return str(marks[-1]) if marks.count(marks[-1]) == 1 else ".,".replace(marks[-1], "")
