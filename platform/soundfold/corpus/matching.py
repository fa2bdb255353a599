"""Finds the recording that a row, or a table's own name, stands for. It opens no audio."""

import re
from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import pandas as pd

from soundfold.corpus.cells import IN_FILE
from soundfold.corpus.names import fold, folder_of, is_container, name_of, path_parts, some, stem_of
from soundfold.corpus.sources import Reading
from soundfold.corpus.tables import names_audio

NO_AUDIO = -1

_GREENWICH_EXTRA = 17  # The ATBFL tables of Greenwich give each file's name this many more characters.
_FOREIGN = re.compile(r"[a-zA-Z]:|/|\.\./|~")


class Matcher:
    """Answers with a position in `files`, or with the reason why there is none.

    Tables hold other machines' paths, so a recording is found by its name. Every folder that the row or the
    table's own path mentions must agree: two sites often hold files of one name.
    """

    def __init__(self, files: Sequence[str], *, atbfl: bool = False) -> None:
        self.files, self._atbfl = files, atbfl
        self._exact = {file: at for at, file in enumerate(files)}
        self._by_stem: dict[tuple[str, str], list[int]] = defaultdict(list)
        self._places: dict[str, frozenset[str]] = {}
        self._holders = {""}
        for at, file in enumerate(files):
            if (folder := folder_of(file)) not in self._places:
                self._places[folder] = frozenset(_places(folder.split("/")))
                self._holders.update(folder[: step.end()] for step in re.finditer("/", folder))
            for place in ("", *self._places[folder]):
                self._by_stem[_stem(path_parts(file)[-1]), place].append(at)
        self._known = frozenset().union(*self._places.values())

    def scope(self, table: str) -> str:
        """The nearest folder above a table that holds audio."""
        folder = folder_of(table)
        while folder not in self._holders:
            folder = folder_of(folder[:-1])
        return folder

    def hints(self, table: str) -> set[str]:
        """The folders of audio that a table's own path mentions."""
        return set(_places([*folder_of(table).split("/"), stem_of(table)])) & self._known

    def is_named_for_a_folder(self, table: str) -> bool:
        return fold(stem_of(table)) in self._known

    def near(self, table: str) -> list[int]:
        """The recordings that a table could be about."""
        scope, hints = self.scope(table), self.hints(table)
        return [at for at, file in enumerate(self.files) if self._fits(file, scope, hints)]

    def find(self, table: str, written: str) -> int | str:
        for file in (folder_of(table) + written, written):
            if file in self._exact:
                return self._exact[file]
        *folders, name = path_parts(written) or [""]
        places, foreign = _places(folders), bool(_FOREIGN.match(written))
        hints = set(places) & self._known
        if places and not foreign and self._known:
            hints.add(places[-1])
        stems = [_stem(name), *([_stem(name)[:-_GREENWICH_EXTRA]] if self._atbfl else [])]
        found = next(filter(None, (self._candidates(table, stem, hints) for stem in stems)), [])
        if not found and foreign and self.scope(table):
            found = self._candidates(table, stems[0], set())
        if len(found) > 1:
            found = _best(
                found, [_shared_ending(path_parts(self.files[at]), [*folders, name]) for at in found]
            )
        if len(found) == 1:
            return found[0]
        if found:
            options = some([self.files[at] for at in found[:4]], 3)
            return f"{written!r} could be any of {options}. Give its folder too, or put the table beside its audio."
        others = self._by_stem.get((stems[0], ""))
        elsewhere = f", though {self.files[others[0]]!r} has that name" if others else ""
        return f"There is no recording {written!r}{elsewhere}."

    def namesake(self, table: str) -> int | str:
        """The recording with the longest name that the table's name begins with."""
        name = path_parts(table)[-1]
        # After a separator and a digit the name goes on: rec_2.txt is not about rec.wav.
        for end in reversed([mark.start() for mark in re.finditer(r"[._ -](?!\d)", name)]):
            found = self._candidates(table, name[:end], set())
            if len(found) > 1:
                found = _best(found, [folder_of(self.files[at]) == folder_of(table) for at in found])
            if len(found) > 1:
                options = some([self.files[at] for at in found[:4]], 3)
                return f"It could be about any of {options}. Put it beside its audio, or in a folder named as that is."
            if found:
                return found[0]
        return (
            "It names no file, and no recording's name begins its own. Rename it, or add a column of files."
        )

    def _candidates(self, table: str, stem: str, hints: set[str]) -> list[int]:
        if (stem, "") not in self._by_stem:
            return []
        scope = self.scope(table)
        # A table called after a site is about that site, unless that is also its recording's name.
        hints = hints | self.hints(folder_of(table) if fold(stem_of(table)) == fold(stem) else table)
        pool = min((self._by_stem.get((stem, hint), []) for hint in ("", *hints)), key=len)
        return [at for at in pool if self._fits(self.files[at], scope, hints)]

    def _fits(self, file: str, scope: str, hints: set[str]) -> bool:
        return file.startswith(scope) and hints <= self._places[folder_of(file)]


def match_rows(reading: Reading, matcher: Matcher, namesakes: dict[str, int | str]) -> pd.DataFrame:
    """Adds `audio` and `end_audio`, positions in the matcher's files, and `missing`, the reason for none.

    A row with a date-time and no file has neither a position nor a reason: its time will place it.
    """
    rows = reading.rows
    codes, pairs = pd.MultiIndex.from_frame(rows[["table", "path"]]).factorize()
    found = [
        matcher.find(reading.tables[table].file, path)
        if reading.tables[table].names_files
        else namesakes[table]
        for table, path in pairs
    ]
    audio = np.array([NO_AUDIO if isinstance(at, str) else at for at in found], dtype=np.int64)[codes]
    missing = np.array([at if isinstance(at, str) else "" for at in found], dtype=object)[codes]
    missing[(rows["path"] == "") & (rows["clock"] != IN_FILE) & (audio == NO_AUDIO)] = ""
    end_audio = np.full(len(rows), NO_AUDIO)
    crossing = np.flatnonzero(
        (rows["end_file"] != "") & (rows["end_file"] != rows["file"]) & (audio != NO_AUDIO)
    )
    for at, (table, end_file) in zip(
        crossing, rows.iloc[crossing][["table", "end_file"]].to_numpy(), strict=True
    ):
        end = matcher.find(
            reading.tables[table].file, folder_of(matcher.files[audio[at]]) + name_of(end_file)
        )
        end_audio[at] = end if isinstance(end, int) and end != audio[at] else NO_AUDIO
    return rows.assign(audio=audio, end_audio=end_audio, missing=pd.Series(missing, rows.index, dtype="str"))


def _stem(name: str) -> str:
    """Without its format, since audio is often converted after it was annotated."""
    return name.rpartition(".")[0] if names_audio(name) else name


def _places(folders: Sequence[str]) -> list[str]:
    return [fold(folder) for folder in folders if folder not in ("", "..") and not is_container(folder)]


def _shared_ending(steps: list[str], others: list[str]) -> int:
    same_name = steps[-1] == others[-1]
    pairs = zip(reversed(steps[:-1]), reversed(others[:-1]), strict=False)
    return same_name + 2 * next(
        (at for at, (a, b) in enumerate(pairs) if a != b), min(len(steps), len(others)) - 1
    )


def _best(found: list[int], merits: Sequence[int]) -> list[int]:
    most = max(merits)
    return [at for at, merit in zip(found, merits, strict=True) if merit == most]
