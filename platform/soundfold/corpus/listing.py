"""Lists the files below a folder or URL without opening any."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from soundfold import storage
from soundfold.errors import UserError
from soundfold.hashing import digest

AUDIO_SUFFIXES = frozenset(
    {".aif", ".aifc", ".aiff", ".au", ".bwf", ".caf", ".flac", ".mp3", ".oga", ".ogg", ".opus", ".rf64"}
    | {".snd", ".w64", ".wav", ".wave"}
    # libsndfile cannot decode these. They are listed so that they are reported, and not overlooked.
    | {".aac", ".m4a", ".sud", ".w4v", ".wac", ".wma"}
)
RUN_MARKER = "run.json"
OWN_MARKERS = (RUN_MARKER, "prediction.json")
"""A folder that holds one is our own output, and its detections must never be taken for annotations."""
REMOTE_THREADS = 32
"""Requests at once to storage that is far away."""

_HIDDEN = (".", "~$", "__MACOSX", "@eaDir", "$RECYCLE.BIN", "System Volume Information")
_VERSION_KEYS = ("ETag", "etag", "generation", "mtime", "LastModified", "last_modified", "created")


@dataclass(frozen=True, order=True)
class Entry:
    file: str
    """The path below the root."""
    url: str
    size_bytes: int
    stamp: str
    """A digest that changes when the file does."""

    @property
    def suffix(self) -> str:
        return "." + self.file.rpartition(".")[2].lower()

    @property
    def is_audio(self) -> bool:
        return self.suffix in AUDIO_SUFFIXES


def list_files(root: str) -> list[Entry]:
    """Sorted files, without hidden ones and run folders. A root that is a file lists itself."""
    root = storage.absolute(root)
    fs, path = storage.filesystem(root)
    if not fs.exists(path):
        raise UserError(f"There is no file or folder {root}.")
    if fs.isfile(path):
        root, _, name = root.rpartition("/")
        found = [(name, *_identity(fs.info(path)))]
    elif storage.is_local(root):
        found = list(_walk(Path(path), "", frozenset()))
    else:
        infos = fs.find(path, detail=True)
        found = [(name.removeprefix(path).lstrip("/"), *_identity(info)) for name, info in infos.items()]
        places = (file.rpartition("/") for file, *_ in found)
        runs = tuple(f"{folder}/" for folder, _, name in places if folder and name in OWN_MARKERS)
        found = [
            (file, size, version)
            for file, size, version in found
            if not file.startswith(runs) and not any(part.startswith(_HIDDEN) for part in file.split("/"))
        ]
    return sorted(
        Entry(file, url := storage.join(root, file), size, digest(url, size, version))
        for file, size, version in found
    )


def list_audio(root: str) -> list[Entry]:
    return [entry for entry in list_files(root) if entry.is_audio]


def _identity(info: dict[str, object]) -> tuple[int, str]:
    return int(str(info["size"] or 0)), next((str(info[key]) for key in _VERSION_KEYS if key in info), "")


def _walk(folder: Path, prefix: str, parents: frozenset[Path]) -> Iterator[tuple[str, int, str]]:
    """Follows links, which fsspec does not: people gather their sites from several disks that way."""
    real = folder.resolve()
    if real in parents or (prefix and any((folder / name).exists() for name in OWN_MARKERS)):
        return
    with os.scandir(folder) as scan:
        children = [child for child in scan if not child.name.startswith((*_HIDDEN, "lost+found"))]
    for child in children:
        if child.is_dir():
            yield from _walk(Path(child), f"{prefix}{child.name}/", parents | {real})
        else:
            status = child.stat(follow_symlinks=child.is_file())
            yield prefix + child.name, status.st_size, str(status.st_mtime)
