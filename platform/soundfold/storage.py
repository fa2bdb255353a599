"""Files on a local disk or at any fsspec URL, through one small set of calls."""

import json
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import fsspec

from soundfold.errors import UserError


def is_local(url: str) -> bool:
    return "://" not in url or url.startswith("file://")


def absolute(url: str | os.PathLike[str]) -> str:
    """A spelling of the place that means the same in every process."""
    text = os.fspath(url)
    return (
        str(Path(text.removeprefix("file://")).expanduser().resolve()) if is_local(text) else text.rstrip("/")
    )


def cache_folder() -> Path:
    """This machine's place for what can be made or fetched again."""
    return Path(os.environ.get("SOUNDFOLD_CACHE") or Path.home() / ".cache" / "soundfold")


def join(url: str, *parts: str) -> str:
    return "/".join([url.rstrip("/"), *parts])


def filesystem(url: str) -> tuple[Any, str]:
    """The fsspec file system and the path within it. Listings are never cached: other nodes write too."""
    try:
        fs, path = fsspec.url_to_fs(url, use_listings_cache=False)
    except (ImportError, ValueError) as error:
        raise UserError(f"Cannot open {url}: {error}") from error
    return fs, path


def exists(url: str) -> bool:
    fs, path = filesystem(url)
    return bool(fs.exists(path))


def read(url: str) -> bytes | None:
    """The file's bytes, or None if there is no such file."""
    fs, path = filesystem(url)
    try:
        return bytes(fs.cat_file(path))
    except FileNotFoundError:
        return None


def read_json(url: str) -> Any:
    """The value in one of our own files, or None if the file is missing or damaged."""
    try:
        return json.loads(read(url) or b"")
    except ValueError:
        return None


def names(url: str) -> list[str]:
    """The sorted names in a folder; none if there is no such folder."""
    fs, path = filesystem(url)
    try:
        return sorted(entry.rstrip("/").rsplit("/", 1)[-1] for entry in fs.ls(path, detail=False))
    except FileNotFoundError:
        return []


def remove(url: str) -> None:
    """Removes a file, or a folder with all that it holds."""
    fs, path = filesystem(url)
    if fs.isdir(path):
        for file in fs.find(path):  # `rm` would take brackets in a user's folder name for a pattern.
            fs.rm_file(file)
        if is_local(url):
            shutil.rmtree(path)
    elif fs.exists(path):
        fs.rm_file(path)


@contextmanager
def writing(url: str) -> Iterator[Path]:
    """A local path to fill. The file appears at `url` whole when the block ends, or not at all."""
    fs, path = filesystem(url)
    if not is_local(url):
        with TemporaryDirectory(prefix="soundfold-") as folder:
            yield Path(folder, "upload")
            fs.makedirs(path.rpartition("/")[0], exist_ok=True)
            fs.put_file(f"{folder}/upload", path)
        return
    target = Path(path)
    target.parent.mkdir(parents=True, exist_ok=True)
    partial = target.with_name(f".{target.name}.{uuid.uuid4().hex[:8]}.partial")
    try:
        yield partial
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)


def write(url: str, data: bytes | str) -> None:
    """Replaces the file atomically."""
    with writing(url) as path:
        path.write_bytes(data.encode() if isinstance(data, str) else data)
