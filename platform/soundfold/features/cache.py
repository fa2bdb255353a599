"""Each node's copies of the shards of a remote store: shared by its processes, and bounded.

To make room, the copies that were used longest ago go first. One that a process has mapped would keep its
space even if it were deleted, so each process lists those that it uses, and they stay. A list counts for as
long as its process holds a lock on it, so a killed process pins nothing.
"""

import os
import shutil
import threading
import uuid
from contextlib import suppress
from pathlib import Path

from filelock import BaseFileLock, FileLock, Timeout

from soundfold import storage
from soundfold.errors import UserError
from soundfold.hashing import digest

LIMIT_VARIABLE = "SOUNDFOLD_CACHE_GB"
SHARE_OF_DISK = 0.8
"""Of the space that the cache could have, unless the variable sets a limit."""

_lists: dict[Path, tuple[Path, BaseFileLock]] = {}
"""This process's list in each cache folder, and its lock."""
_lists_guard = threading.Lock()


def local_copy(url: str) -> Path:
    """The file itself if it is local; otherwise a copy, which stays until this process calls `release`."""
    if storage.is_local(url):
        return Path(url)
    folder = storage.cache_folder() / "shards"
    copy = folder / f"{digest(url)}.shard"
    if not _pin_if_there(copy):
        with FileLock(folder / "locks" / copy.name[:2]):  # One process fetches, and the others wait for it.
            if not _pin_if_there(copy):
                _fetch(url, copy)
    return copy


def release() -> None:
    """Says that this process maps no copy any more."""
    with _lists_guard:
        for listed, _ in _lists.values():
            listed.unlink(missing_ok=True)


def _pin_if_there(copy: Path) -> bool:
    with _accounts(copy.parent):
        if not copy.exists():
            return False
        _pin(copy, copy.stat().st_size)
        copy.touch()
        return True


def _fetch(url: str, copy: Path) -> None:
    if (size_bytes := storage.size(url)) is None:
        raise storage.StorageError(f"{url} has gone from the frame store. Run again to compute it anew.")
    with _accounts(copy.parent):
        _make_room(copy, size_bytes)
        _pin(copy, size_bytes)  # From here on its space counts as taken.
    with storage.writing(str(copy)) as partial:
        storage.download(url, partial)


def _accounts(folder: Path) -> BaseFileLock:
    """Held for a moment by whoever pins or evicts."""
    return FileLock(folder / "locks" / "accounts", poll_interval=0.005)


def _pin(copy: Path, size_bytes: int) -> None:
    with _lists_guard:
        if copy.parent not in _lists:
            name = copy.parent / "users" / uuid.uuid4().hex
            lock = FileLock(name.with_suffix(".lock"), thread_local=False)
            lock.acquire()
            _lists[copy.parent] = name.with_suffix(".list"), lock
        with _lists[copy.parent][0].open("a") as file:
            file.write(f"{copy.name} {size_bytes}\n")


def _pinned(folder: Path) -> dict[str, int]:
    """The bytes of each copy that a living process uses or is fetching."""
    pinned: dict[str, int] = {}
    for lock in (folder / "users").glob("*.lock"):
        listed = lock.with_suffix(".list")
        try:
            with FileLock(lock, blocking=False):
                listed.unlink(missing_ok=True)
            lock.unlink(missing_ok=True)
        except Timeout:
            with suppress(FileNotFoundError):
                pinned |= {name: int(size) for name, size in map(str.split, listed.read_text().splitlines())}
    return pinned


def _make_room(wanted: Path, size_bytes: int) -> None:
    folder, pinned = wanted.parent, _pinned(wanted.parent) | {wanted.name: size_bytes}
    for partial in folder.glob(".*.partial"):
        if (name := partial.name[1:].rsplit(".", 2)[0]) not in pinned or name == wanted.name:
            partial.unlink(missing_ok=True)
    held = {copy: copy.stat() for copy in folder.glob("*.shard")}
    limit_bytes = _limit_bytes(folder, sum(status.st_size for status in held.values()))
    room_bytes = limit_bytes - sum(pinned.values())
    if room_bytes < 0:
        raise storage.StorageError(
            f"The trials on {os.uname().nodename} need more frames than the {limit_bytes / 1e9:,.3g} GB that "
            f"{folder} may hold. Raise {LIMIT_VARIABLE} there, or point SOUNDFOLD_CACHE at a larger disk."
        )
    for copy in sorted(held, key=lambda copy: -held[copy].st_mtime_ns):
        if copy.name not in pinned:
            room_bytes -= held[copy].st_size
            if room_bytes < 0:
                copy.unlink()


def _limit_bytes(folder: Path, held_bytes: int) -> float:
    if not (text := os.environ.get(LIMIT_VARIABLE)):
        return SHARE_OF_DISK * (shutil.disk_usage(folder).free + held_bytes)
    try:
        return float(text) * 1e9
    except ValueError:
        raise UserError(f"{LIMIT_VARIABLE} must be a number of gigabytes, and is {text!r}.") from None
