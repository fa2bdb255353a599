"""What a section of the report is made of. All text here is plain: the template escapes it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from soundfold.report.style import Figure


@dataclass(frozen=True)
class Text:
    text: str
    style: Literal["plain", "lead", "aside", "quote"] = "plain"


@dataclass(frozen=True)
class Points:
    """A list under a heading. Cautions stand out."""

    title: str
    lines: Sequence[str]
    caution: bool = False


@dataclass(frozen=True)
class Plot:
    figure: Figure


@dataclass(frozen=True)
class Rows:
    """A table of formatted cells."""

    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    words: Sequence[int] = (0,)
    """The columns that align left."""
    strong: int | None = None
    """A row to stress."""


@dataclass(frozen=True)
class Card:
    title: str
    lines: Sequence[str]
    images: Mapping[str, str]
    """Data URLs by caption."""
    top: str
    bottom: str
    """The ends of the images' vertical axis."""


@dataclass(frozen=True)
class Cards:
    title: str
    cards: Sequence[Card]


@dataclass(frozen=True)
class Menu:
    """Shows one of its options at a time."""

    label: str
    options: Mapping[str, Sequence["Part"]]


Part = Text | Points | Plot | Rows | Cards | Menu


def counted(count: int, noun: str, plural: str = "") -> str:
    """
    >>> counted(1, "block"), counted(1200, "class", "classes")
    ('1 block', '1,200 classes')
    """
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def listed(names: Sequence[object], most: int = 6) -> str:
    """
    >>> listed(["a", "b", "c"]), listed(["a", "b", "c"], most=1)
    ('a, b and c', 'a and 2 more')
    """
    *first, last = [*map(str, names[:most]), *([f"{len(names) - most:,} more"] if len(names) > most else [])]
    return f"{', '.join(first)} and {last}" if first else last
