"""Says which recording each row of two tables is about, without the audio to settle it."""

import re
from collections import defaultdict
from dataclasses import dataclass

import numpy as np
import pandas as pd

from soundfold.corpus.names import fold, folder_of, is_container, path_parts, some
from soundfold.corpus.tables import names_audio
from soundfold.errors import UserError
from soundfold.features.timeline import Indices

_FOREIGN = re.compile(r"[a-zA-Z]:|/|\.\./|~|\w+://")


@dataclass(frozen=True)
class _Name:
    stem: str
    """Without the format, since audio is often converted after it was annotated."""
    stated: tuple[str, ...]
    """The folders of a relative path, which are meant."""
    incidental: tuple[str, ...]
    """Those above the table, or in another machine's path, which may or may not say where the audio is."""

    @classmethod
    def of(cls, table: str, file: str) -> "_Name":
        *folders, name = file.split("/")
        stated, incidental = ([], folders) if _FOREIGN.match(file) else (folders, folder_of(table).split("/"))
        stem = "".join(path_parts(name.rpartition(".")[0] if names_audio(name) else name))
        return cls(stem, _telling(stated), _telling(incidental))


def pair_recordings(truth: pd.DataFrame, detections: pd.DataFrame) -> tuple[Indices, Indices, list[str]]:
    """A number for the recording of each row, given `table` and `file`, and the outermost folder of each number.

    Two names are one recording if the folders of one are among those of the other. Two sites often hold
    files of one name, so a name that fits several recordings is an error.
    """
    coded = [_distinct(rows) for rows in (truth, detections)]
    places = [_places(names, others) for (_, names), (_, others) in zip(coded, coded[::-1], strict=True)]
    by_stem: dict[str, dict[frozenset[str], str]] = defaultdict(dict)
    for (_, names), own in zip(coded, places, strict=True):
        for name, folders in zip(names, own, strict=True):
            by_stem[name.stem].setdefault(frozenset(map(fold, folders)), "/".join([*folders, name.stem]))
    numbers: dict[tuple[str, frozenset[str]], int] = {}
    blocks: list[str] = []
    sides = []
    for (codes, names), own in zip(coded, places, strict=True):
        found = []
        for name, folders in zip(names, own, strict=True):
            key = name.stem, _fullest(frozenset(map(fold, folders)), by_stem[name.stem])
            if key not in numbers:
                numbers[key] = len(blocks)
                blocks.append("")
            found.append(numbers[key])
            blocks[found[-1]] = blocks[found[-1]] or next(iter(folders), "")
        sides.append(np.array(found, dtype=np.int64)[codes])
    # A library keeps each site's tables in its folder, which a detector's table need not mention.
    for number, table in truth["table"].groupby(sides[0]).first().items():
        blocks[number] = blocks[number] or next(iter(_telling(folder_of(table).split("/"))), "")
    return sides[0], sides[1], blocks


def _distinct(rows: pd.DataFrame) -> tuple[Indices, list[_Name]]:
    (table, tables), (file, files) = (pd.factorize(rows[column]) for column in ("table", "file"))
    codes, pairs = pd.factorize(table * len(files) + file)
    tables, files = list(tables), list(files)
    return codes, [_Name.of(tables[pair // len(files)], files[pair % len(files)]) for pair in pairs.tolist()]


def _places(names: list[_Name], others: list[_Name]) -> list[tuple[str, ...]]:
    """An incidental folder counts if the other table knows it too, or if it tells two namesakes apart."""
    known = {fold(folder) for name in others for folder in (*name.incidental, *name.stated)}
    shared: dict[str, set[str]] = {}
    for name in names:
        shared.setdefault(name.stem, set(name.incidental)).intersection_update(name.incidental)
    return [
        (
            *(one for one in name.incidental if fold(one) in known or one not in shared[name.stem]),
            *name.stated,
        )
        for name in names
    ]


def _fullest(folders: frozenset[str], namesakes: dict[frozenset[str], str]) -> frozenset[str]:
    fuller = [other for other in namesakes if folders <= other]
    fullest = [one for one in fuller if not any(one < other for other in fuller)]
    if len(fullest) > 1:
        raise UserError(
            f"The recording {namesakes[folders]!r} could be any of {some([namesakes[one] for one in fullest], 3)}. "
            "Give its folder in both tables."
        )
    return fullest[0]


def _telling(folders: list[str]) -> tuple[str, ...]:
    return tuple(folder for folder in folders if folder.strip(".") and not is_container(folder))
