"""The `data:` section of an experiment."""

import re
from typing import Annotated, Literal

from pydantic import AfterValidator, BeforeValidator, PositiveInt

from soundfold.corpus.clocks import format_pattern, parse_zone
from soundfold.settings import Settings

ABSENT_LABELS = ("absence", "absent", "background", "negative", "negatives", "no call", "noise")
UNKNOWN_LABELS = ("?", "uncertain", "unknown", "unsure")


def _pattern(text: str) -> str:
    try:
        groups = re.compile(text).groups
    except re.error as error:
        raise ValueError(f"{text!r} is not a regular expression: {error}") from error
    if not groups:
        raise ValueError(f"{text!r} needs brackets around the part to keep, as in '^([^_]+)_'")
    return text


def _encoding(name: str) -> str:
    try:
        b"a".decode(name, errors="replace")
    except LookupError as error:
        raise ValueError(f"{name!r} is not a text encoding such as utf-8, cp1252 or utf-16") from error
    return name


def _zone(text: str) -> str:
    parse_zone(text)
    return text


def _time_format(text: str) -> str:
    format_pattern(text)
    return text


Names = Annotated[
    tuple[str, ...], BeforeValidator(lambda value: (value,) if isinstance(value, str | int) else value)
]
"""A list, or one name alone."""
Pattern = Annotated[str, AfterValidator(_pattern)]
Column = Literal[False] | str | None
"""A column's name; `false` says that there is none, and nothing leaves it to be recognised."""


class ColumnSettings(Settings):
    """Which column of the annotation tables holds what."""

    file: Column = None
    """The recording's name or path."""
    folder: Column = None
    """The recording's folder or whole path, where `file` is only its name."""
    end_file: Column = None
    """The recording in which the call ends."""
    label: Literal[False] | Names | None = None
    """Several columns are joined with spaces."""
    classes: Literal[False] | Names | None = None
    """Columns of 0 and 1, each named for a label."""
    status: Column = None
    """Present, absent or unknown."""
    start: Column = None
    """Seconds, h:mm:ss or a date-time."""
    end: Column = None
    duration: Column = None
    date: Column = None
    """The day, where `start` and `end` are times of day."""
    offset: Column = None
    """Seconds into the file, where `start` runs on across files."""
    start_sample: Column = None
    """The same in samples."""
    end_sample: Column = None
    low: Column = None
    """Hertz, or kilohertz if the column's name says so."""
    high: Column = None
    channel: Column = None
    """Counted from 1."""
    score: Column = None
    site: Column = None
    group: Column = None
    """Recordings with one value here stay together in every split. It is never guessed."""
    split: Column = None
    """Train, val or test."""


class DataSettings(Settings):
    """Where the corpus is, and how to read what cannot be recognised."""

    root: str | None = None
    """The folder or fsspec URL that holds the audio and its annotations."""
    layout: Literal["auto", "plain", "atbfl", "biodcase", "tables", "folders", "l48"] = "auto"
    annotations: Names = ()
    """The tables to read: paths, folders or patterns such as `*/final/*.txt` below the root, or URLs."""
    columns: ColumnSettings = ColumnSettings()
    encoding: Annotated[str, AfterValidator(_encoding)] = "utf-8"
    decimal: Literal["point", "comma"] | None = None
    """Needed only where a table does not show what 1,234 means."""
    date_order: Literal["dmy", "mdy"] | None = None
    """Needed only where a table does not show what 01/02/2024 means."""

    label: str | None = None
    """The label of rows that have none."""
    label_pattern: Pattern | None = None
    """Takes that label from the table's path, or from the recording's where there are no tables."""
    aliases: dict[str, str] = {}  # noqa: RUF012 (pydantic copies defaults)
    """A label as it was written -> the label that was meant."""
    absent_labels: Names = ABSENT_LABELS
    """Labels which say that no class is there."""
    unknown_labels: Names = UNKNOWN_LABELS
    """Labels which say that any class may be there."""
    classes: dict[str, Names] | None = None
    """Class -> the labels that count. By default each label is a class."""
    unlisted: Literal["absent", "unknown"] | None = None
    """What holds for a class that a recording's rows do not mention."""
    reviewed: str | None = None
    """`all`, `rows`, or a table of stretches. By default, the recordings that the tables cover."""

    block_by: Literal["site", "site-year", "month", "day"] = "site"
    site_pattern: Pattern | None = None
    """Takes the site from the recording's path."""
    group_pattern: Pattern | None = None
    """Takes from a clip's path the recording that it was cut from."""
    exclude: Names = ()
    """Blocks, sites, site-years or folders to leave out."""

    deployments: str | None = None
    """A table of time zones, channels and dates in the water."""
    timezone: Annotated[str, AfterValidator(_zone)] = "UTC"
    """Of the times in file names, where neither the name nor a deployment gives one."""
    time_format: Annotated[str, AfterValidator(_time_format)] | None = None
    """How a recording's path spells its start, such as `%d%m%y_%H%M%S`."""
    channel: PositiveInt | None = None
    """Counted from 1. By default, the one that the deployment or the annotations name."""

    skip_unreadable: bool = False
    """Go on without audio that cannot be read."""
    skip_bad_rows: bool = False
    """Go on without rows that cannot be placed. Their class becomes unknown in their recording."""
