"""Each node's copies of the shards of a remote store."""

from pathlib import Path

from filelock import FileLock

from soundfold import storage
from soundfold.hashing import digest


def local_copy(url: str) -> Path:
    """The file itself if it is local; otherwise a copy, which all processes of the node share."""
    if storage.is_local(url):
        return Path(url)
    folder = storage.cache_folder() / "shards"
    folder.mkdir(parents=True, exist_ok=True)
    copy = folder / digest(url)
    with FileLock(copy.with_suffix(".lock")):
        if not copy.exists():
            fs, path = storage.filesystem(url)
            with storage.writing(str(copy)) as partial:
                fs.get_file(path, str(partial))
    return copy
