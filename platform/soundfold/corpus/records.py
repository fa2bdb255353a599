"""What reading a corpus gives. Every later stage starts from these tables."""

from dataclasses import dataclass

import pandas as pd

EVERY_CLASS = -1
"""The `class_id` of a row that holds for all classes."""


@dataclass(frozen=True)
class Problem:
    """Something wrong with the data. A fatal problem stops a run before it trains."""

    kind: str
    message: str
    file: str | None = None
    row: int | None = None
    fatal: bool = True
    count: int = 1
    """More than one where this stands for many that are not listed."""

    def __str__(self) -> str:
        place = ", ".join(filter(None, [self.file, f"row {self.row}" if self.row else None]))
        return f"{place}: {self.message}" if place else self.message


@dataclass(frozen=True)
class Corpus:
    """Recordings, the calls in them, and the time in which no call means that none is there.

    Times are samples at the recording's own rate, with `0 <= start_samples < end_samples <= n_samples`.
    """

    root: str
    classes: tuple[str, ...]
    """Sorted names. A `class_id` is a position here."""

    recordings: pd.DataFrame
    """One row for each readable recording, sorted by `file`. A `recording` is a position here.

    - `file`: the path below the root; `url`: the whole address.
    - `block`: what is held out as one; `site`: where it was recorded.
    - `group`: recordings that no split may part. By default each is its own group.
    - `split`: `train`, `val` or `test` where the data say so, otherwise empty text.
    - `sample_rate`, `n_samples`, `channel` (from 0).
    - `stamp`: a digest that changes when the file does, and costs no reading of audio.
    - `start_utc`: a time in the zone UTC; NaT where it is not known.
    """

    calls: pd.DataFrame
    """`recording, class_id, start_samples, end_samples, low_hz, high_hz, unknown, whole_file`, sorted.

    Frequencies are NaN where a call spans the band. `unknown` marks time in which the class may or may
    not be present; only such a row may have the class `EVERY_CLASS`. A `whole_file` row spans its
    recording and says that the call is somewhere in it.
    """

    reviewed: pd.DataFrame
    """`recording, class_id, start_samples, end_samples`: stretches in which every call was marked.

    Stretches may overlap each other and calls. Outside them, time without a call is unknown.
    """

    problems: tuple[Problem, ...] = ()
