"""The ways in which a corpus is laid out. Each is recognised from a listing, and reads it into rows.

To add one, write its two functions, put it in `LAYOUTS` and add its name to `DataSettings.layout`.
"""

import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from functools import cached_property

import numpy as np

from soundfold import storage
from soundfold.corpus import atbfl
from soundfold.corpus.listing import Entry, list_files
from soundfold.corpus.names import captured, fold, folder_of, is_container, is_date, mentioned, stem_of
from soundfold.corpus.problems import Problems
from soundfold.corpus.rows import to_frame
from soundfold.corpus.settings import DataSettings
from soundfold.corpus.sources import FOLDERS, Reading, Source, TableFacts, read_sources
from soundfold.corpus.tables import TABLE_SUFFIXES
from soundfold.errors import UserError, suggestion

_PROSE = re.compile(r"readme|licen[cs]e|copying|citation|changelog|config$|requirements$|md5|checksum")
_DEPLOYMENTS = re.compile(r"deployments?(info)?")
_CONTEXT = re.compile(r"possible|listed|context")
"""Tables for weak-label regimes, which hold no calls."""
_STRETCHES = re.compile(r"reviewed|effort")
_BIODCASE_TABLE = re.compile(r"(.*/|)annotations/([^/]+)\.csv", re.IGNORECASE)


@dataclass(frozen=True)
class Tree:
    """The files below a root, sorted into their parts."""

    root: str
    entries: list[Entry]
    settings: DataSettings
    is_file: bool
    trust_scores: bool
    """Whether a table that looks like a detector's output is read without being named."""

    @classmethod
    def of(cls, root: str, settings: DataSettings, *, trust_scores: bool = False) -> "Tree":
        root = storage.absolute(root)
        entries = list_files(root)
        is_file = len(entries) == 1 and entries[0].url == root
        return cls(folder_of(root).rstrip("/") if is_file else root, entries, settings, is_file, trust_scores)

    @cached_property
    def audio(self) -> list[Entry]:
        return [entry for entry in self.entries if entry.is_audio]

    @cached_property
    def deployments(self) -> list[Entry]:
        if self.settings.deployments:
            return self.find("data.deployments", self.settings.deployments)
        return [entry for entry in self._tabular if _DEPLOYMENTS.fullmatch(fold(stem_of(entry.file)))]

    @cached_property
    def stretches(self) -> list[Entry]:
        """Tables of the time that was reviewed."""
        if self.settings.reviewed in (None, "all", "rows"):
            return [entry for entry in self._tabular if _STRETCHES.fullmatch(fold(stem_of(entry.file)))]
        return self.find("data.reviewed (all, rows or a table)", str(self.settings.reviewed))

    @cached_property
    def tables(self) -> list[Entry]:
        """Files that may hold calls."""
        others = {entry.url for entry in self.deployments + self.stretches}
        found = [entry for name in self.settings.annotations for entry in self.find("data.annotations", name)]
        if self.is_file and not found:
            return [entry for entry in self.entries if not entry.is_audio]
        found = found or [
            entry
            for entry in self._tabular
            if not (_is_prose(entry.file) or _CONTEXT.fullmatch(fold(stem_of(entry.file))))
        ]
        tables = sorted({entry for entry in found if entry.url not in others})
        if twice := [file for file, count in Counter(entry.file for entry in tables).items() if count > 1]:
            raise UserError(
                f"data.annotations has two tables called {twice[0]}. Name a folder that holds both."
            )
        return tables

    @cached_property
    def _tabular(self) -> list[Entry]:
        return [entry for entry in self.entries if entry.suffix in TABLE_SUFFIXES]

    def find(self, key: str, name: str) -> list[Entry]:
        """The tables that a setting names below the root, or failing that anywhere else."""
        inner = name.removeprefix(f"{self.root}/").removeprefix("./").rstrip("/")
        found = [entry for entry in self.entries if entry.file == inner] or [
            entry
            for entry in self._tabular
            if (entry.file.startswith(f"{inner}/") or fnmatchcase(entry.file, inner))
            and not _is_prose(entry.file)
        ]
        for place in (storage.join(self.root, name), name):
            if not found and storage.exists(place := storage.absolute(place)):
                found = [entry for entry in list_files(place) if entry.suffix in TABLE_SUFFIXES]
                found = [entry for entry in found if entry.url == place or not _is_prose(entry.file)]
        if not found:
            advice = suggestion(name, [entry.file for entry in self._tabular]) if self._tabular else ""
            raise UserError(f"{key}: {name!r} names no table in {self.root}. {advice}".strip())
        return found

    def read(self, sources: list[Source], problems: Problems) -> Reading:
        """Tables in excluded folders are not opened, so that their faults stop nothing."""
        excluded = set(map(fold, self.settings.exclude))
        wanted = [
            source
            for source in sources
            if not excluded & (mentioned(folder_of(source.entry.file)) | mentioned(source.covers or ""))
        ]
        reading = read_sources(wanted, self.settings, problems, trust_scores=self.trust_scores)
        picked = {source.entry.file for source in sources}
        return replace(reading, unread=[entry.file for entry in self.tables if entry.file not in picked])


@dataclass(frozen=True)
class Layout:
    recognise: Callable[[Tree], bool]
    read: Callable[[Tree, Problems], Reading]


def _is_prose(file: str) -> bool:
    return bool(_PROSE.match(fold(stem_of(file)))) or bool(re.search(r"(^|/)licen[cs]es/", file.lower()))


def _plain_tables(tree: Tree) -> list[Entry]:
    found = [entry for entry in tree.tables if entry.file.lower() == f"annotations{entry.suffix}"]
    return [entry for entry in found if entry.suffix == ".csv"] or found


def _is_plain(tree: Tree) -> bool:
    return bool(_plain_tables(tree)) and (not tree.settings.annotations or len(tree.tables) == 1)


def _read_plain(tree: Tree, problems: Problems) -> Reading:
    tables = tree.tables if tree.settings.annotations else _plain_tables(tree)
    if not tables:
        raise UserError(
            f"The plain layout needs {tree.root}/annotations.csv. Add it, or leave data.layout out."
        )
    return tree.read([Source(entry, covers="") for entry in tables], problems)


def _read_atbfl(tree: Tree, problems: Problems) -> Reading:
    reading = tree.read(atbfl.sources(tree.tables, tree.audio, tree.settings, problems), problems)
    return replace(reading, unread=[file for file in reading.unread if not atbfl.is_index(file)])


def _biodcase_sources(tree: Tree) -> list[Source]:
    folders = {folder_of(entry.file).lower(): folder_of(entry.file) for entry in tree.audio}
    found = ((entry, _BIODCASE_TABLE.fullmatch(entry.file)) for entry in tree.tables)
    return [
        Source(entry, covers=folders.get(f"{match[1]}audio/{match[2]}/".lower()))
        for entry, match in found
        if match
    ]


def _is_biodcase(tree: Tree) -> bool:
    return any(source.covers for source in _biodcase_sources(tree))


def _read_tables(tree: Tree, problems: Problems) -> Reading:
    named = tree.is_file or bool(tree.settings.annotations)
    sources = [
        Source(
            entry,
            certain=named or stem_of(entry.file).lower() == "annotations",
            covers=folder_of(entry.file) if stem_of(entry.file).lower() == "annotations" else None,
        )
        for entry in tree.tables
    ]
    return tree.read(sources, problems)


def _read_folders(tree: Tree, problems: Problems) -> Reading:
    """Each recording has the label of the folder that holds it."""
    files, pattern = [entry.file for entry in tree.audio], tree.settings.label_pattern
    labels = [captured(pattern, file) if pattern else _label_folder(file) for file in files]
    if len(set(labels) - {""}) < 2 and not (pattern and any(labels)):
        problems.add(
            "no annotations",
            f"{tree.root} holds no table of calls, and no folder for each label. Add annotations.csv "
            "(file,label,start_s,end_s), or name your tables with data.annotations.",
        )
        return Reading(to_frame([]), {})
    texts = {"file": files, "path": files, "label": labels, "table": [FOLDERS] * len(files)}
    rows = {name: np.array(values, dtype=object) for name, values in texts.items()}
    frame = to_frame([rows | {"row": np.zeros(len(files), dtype=np.int64)}])
    facts = TableFacts(FOLDERS, tree.root, len(files), names_files=True)
    return Reading(frame[frame["label"] != ""], {FOLDERS: facts}, [entry.file for entry in tree.tables])


def _label_folder(file: str) -> str:
    folders = folder_of(file).split("/")[-2::-1]
    return next((folder for folder in folders if not is_container(folder) and not is_date(folder)), "")


LAYOUTS = {
    "plain": Layout(_is_plain, _read_plain),
    "atbfl": Layout(lambda tree: atbfl.recognise(tree.tables, tree.audio), _read_atbfl),
    "biodcase": Layout(_is_biodcase, lambda tree, problems: tree.read(_biodcase_sources(tree), problems)),
    "tables": Layout(lambda tree: bool(tree.tables), _read_tables),
    "folders": Layout(lambda _: True, _read_folders),
}
"""In the order in which they are tried."""


def read_layout(tree: Tree, problems: Problems) -> tuple[str, Reading]:
    """The layout's name, and its rows."""
    name: str = tree.settings.layout
    if name == "l48":
        raise UserError("L48 holds images, and no table of calls in audio.")
    if name == "auto":
        name = next(name for name, layout in LAYOUTS.items() if layout.recognise(tree))
    return name, LAYOUTS[name].read(tree, problems)
