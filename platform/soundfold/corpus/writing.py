"""Tables that are safe to open in a spreadsheet, and that read back as they were written."""

import io
from collections.abc import Iterable

import pandas as pd

_NEEDS_GUARD = r"^('*[=+\-@\t\r])"


def to_csv(frame: pd.DataFrame) -> str:
    """CSV in which text that a spreadsheet would run as a formula has an apostrophe before it.

    >>> to_csv(pd.DataFrame({"label": ["=1+1", "NA"], "gain_db": [-3.0, None]}))
    "label,gain_db\\n'=1+1,-3.0\\nNA,\\n"
    """
    texts = frame.select_dtypes(include=["object", "string", "category"])
    guarded = frame.assign(**{name: _guard(column) for name, column in texts.items()})
    return str(
        guarded.to_csv(index=False, header=list(_guard(frame.columns.to_series())), lineterminator="\n")
    )


def from_csv(data: bytes | None, text_columns: Iterable[str]) -> pd.DataFrame:
    """What `to_csv` wrote; empty without data. `text_columns` stay text even where they look like numbers."""
    if not data:
        return pd.DataFrame()
    kinds = dict.fromkeys(text_columns, "str")
    table = pd.read_csv(io.BytesIO(data), dtype=kinds, keep_default_na=False, na_values=[""])
    return table.assign(**{column: unguard(table[column]) for column in table.select_dtypes("str")})


def _guard(column: pd.Series) -> pd.Series:
    text = column.astype("str")
    return text.str.replace(_NEEDS_GUARD, r"'\1", regex=True)


def unguard(text: pd.Series) -> pd.Series:
    """Text as it was before `to_csv` wrote it."""
    return text.str.replace(_NEEDS_GUARD.replace("^", "^'"), r"\1", regex=True)
