"""The Antarctic blue and fin whale library: a folder for each site-year, and in it a table for each call type."""

import re

from soundfold.corpus.listing import Entry
from soundfold.corpus.names import fold, folder_of, name_of, stem_of
from soundfold.corpus.problems import Problems
from soundfold.corpus.settings import DataSettings
from soundfold.corpus.sources import Source
from soundfold.corpus.tables import TableError, open_tables

# How the tables' folded names end. Spellings vary by site.
_TYPES = {
    "Abw-A": r"(bm|abw|bmant|ant)a",
    "Abw-B": r"(bm|abw|bmant|ant)b",
    "Abw-Z": r"(bm|abw|bmant|ant)z",
    "BmD": r"(bm|abw)d",
    "Bp20": r"bp20(hz)?",
    "Bp20Plus": r"bp20(hz)?(plus|p)",
    "BpDownsweep": r"bp(downsweep|dwnswp|ds|d)",
    "UnidentifiedCalls": r"unid(entified)?",
}


def is_index(file: str) -> bool:
    return fold(stem_of(file)) == "folderstructure"


def recognise(tables: list[Entry], audio: list[Entry]) -> bool:
    if any(is_index(entry.file) for entry in tables):
        return True
    sites = _site_folders(audio)
    return any(
        _type_in_name(entry.file) and (folder_of(entry.file) in sites or not audio)
        for entry in tables
        if entry.suffix == ".txt" and (audio or ".selections" in entry.file)
    )


def sources(
    tables: list[Entry], audio: list[Entry], settings: DataSettings, problems: Problems
) -> list[Source]:
    """The tables beside each `wav` folder, with the call type that the library's index or their name gives."""
    listed: dict[tuple[str, str], str] = {}
    for index in (entry for entry in tables if is_index(entry.file)):
        listed |= _read_index(index, settings, problems)
    sites, found = _site_folders(audio), []
    for entry in tables:
        folder = folder_of(entry.file)
        label = listed.get((fold(name_of(folder.rstrip("/"))), fold(name_of(entry.file))))
        label = label or _type_in_name(entry.file)
        if entry.suffix == ".txt" and (label or folder in sites):
            covers = sites.get(folder)
            found.append(Source(entry, bool(label), label or _other_type(entry.file), covers))
    return found


def _site_folders(audio: list[Entry]) -> dict[str, str]:
    """A site-year's folder -> its `wav` folder."""
    found = (
        re.match(r"(.*/|)wav/", folder, re.IGNORECASE)
        for folder in {folder_of(entry.file) for entry in audio}
    )
    return {match[1]: match[0] for match in found if match}


def _type_in_name(file: str) -> str | None:
    words = re.findall(r"[a-z]+|\d+", _other_type(file).lower().replace("+", "plus"))
    endings = ["".join(words[at:]) for at in range(len(words))]
    matches = (
        label
        for label, spelled in _TYPES.items()
        for end in endings
        if re.fullmatch(f"{spelled}(calls?)?", end)
    )
    return next(matches, None)


def _other_type(file: str) -> str:
    """The name of a table without its site-year and Raven's ending."""
    name = re.sub(r"([._]table[._]\d+)?([._]selections?)?\.txt$", "", name_of(file), flags=re.IGNORECASE)
    return re.sub(r"^.*?20\d\d[._-]*(?=.)", "", name)


def _read_index(entry: Entry, settings: DataSettings, problems: Problems) -> dict[tuple[str, str], str]:
    """A folder and a table's name, both folded -> the call type."""
    try:
        table = open_tables(entry, lambda row: 3 * ("folder" in map(fold, row)), settings.encoding)[0]
        columns = {fold(name): table.cells(at) for at, name in enumerate(table.header)}
        folders = [fold(name_of(cell.replace("\\", "/").rstrip("/"))) for cell in columns["folder"]]
    except (TableError, KeyError):
        problems.note(
            "unreadable index", "It has no Folder column, so call types come from names.", entry.file
        )
        return {}
    spelled = {fold(label): label for label in _TYPES}
    return {
        (folder, fold(name_of(cell.replace("\\", "/")))): spelled.get(fold(name[:-10]), name[:-10])
        for name in table.header
        if fold(name).endswith("ravenfile")
        for folder, cell in zip(folders, columns[fold(name)], strict=True)
        if folder and cell
    }
