"""Files on a local disk or at any fsspec URL, through one small set of calls that can wait out an outage."""

import errno
import json
import logging
import os
import re
import shutil
import time
import uuid
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import fsspec

from soundfold.errors import UserError

REQUESTS_AT_ONCE = 16
FIRST_PAUSE_S, LONGEST_PAUSE_S = 0.5, 15.0
ABANDONED_AFTER_S = 3600
"""A partial file that has not grown for this long belonged to a process that was killed."""

_FULL = {errno.ENOSPC, errno.EDQUOT}
_MOUNT_AWAY = {errno.EIO, errno.ESTALE, errno.ETIMEDOUT, errno.ENOTCONN, errno.EHOSTDOWN}
_ANSWERS = (FileNotFoundError, FileExistsError, IsADirectoryError, NotADirectoryError)
"""These come from a store that works, and are the caller's to handle."""
_CLIENTS = {"aiobotocore", "aiohttp", "azure", "botocore", "fsspec", "gcsfs", "google", "paramiko"}
"""The packages behind fsspec whose network errors are no `OSError`."""
_WITHOUT_FOLDERS = ("s3://", "s3a://", "gs://", "gcs://", "az://", "abfs://", "abfss://")
_SECRETS = (
    re.compile(r"(?<=://)[^/\s:@]*:(?!\d+/|/)[^\s]*(?=@)"),  # user:password@, but not host:port/a@b
    re.compile(r"(?:(?<=http://)|(?<=https://))[^/\s:@]+(?=@)"),  # token@
    re.compile(
        r"(?i)(?<=[?&;])[\w-]*(?:credential|key|passw(?:or)?d|pwd|secret|sig|signature|token)=[^&\s]+"
    ),
)

_log = logging.getLogger(__name__)
_patience_s = 0.0


class StorageError(UserError, OSError):
    """A disk is full, or a store refuses or does not answer. Nothing that was written before is harmed."""


def is_local(url: str) -> bool:
    return "://" not in url or url.startswith("file://")


def absolute(url: str | os.PathLike[str]) -> str:
    """A spelling of the place that means the same in every process. Every URL of a user's passes here."""
    text = os.fspath(url)
    if is_local(text):
        return str(Path(text.removeprefix("file://")).expanduser().resolve())
    refuse_credentials(text, "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or fsspec's FSSPEC_* settings")
    return text.rstrip("/")


def redacted(text: str) -> str:
    """The text without the passwords, tokens and signatures of any URL in it."""
    for secret in _SECRETS:
        text = secret.sub("***", text)
    return text


def refuse_credentials(url: str, variables: str) -> None:
    """URLs are saved with the settings, logged and shown in MLflow, so none may hold a secret."""
    if (shown := redacted(url)) != url:
        raise UserError(
            f"{shown} holds credentials, which would be saved with the run. "
            f"Take them out, and give them in the environment: {variables}."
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
        raise UserError(redacted(f"Cannot open {url}: {error}")) from error
    return fs, path


@contextmanager
def patient(seconds: float) -> Iterator[None]:
    """Makes this process wait so long for a store that is away. Otherwise a wrong address fails at once."""
    global _patience_s
    before, _patience_s = _patience_s, seconds
    try:
        yield
    finally:
        _patience_s = before


def patiently[Result](url: str, attempt: Callable[[], Result]) -> Result:
    """Calls `attempt`, which uses the store of `url` and can be repeated, until that store answers."""
    away_since, pause_s = None, FIRST_PAUSE_S
    while True:
        try:
            return attempt()
        except Exception as error:
            if not is_fault(error):
                raise
            first, away_since = away_since is None, away_since or time.monotonic()
            if not _may_pass(url, error) or time.monotonic() - away_since >= _patience_s:
                raise explained(url, error) from error
            if first:
                _log.warning(redacted(f"Waiting up to {_patience_s:g} s for {url}: {error}"))
        time.sleep(pause_s)
        pause_s = min(2 * pause_s, LONGEST_PAUSE_S)


def is_fault(error: BaseException) -> bool:
    """Whether this is a failure of storage that has not been put into words yet."""
    if isinstance(error, (StorageError, *_ANSWERS)):
        return False
    return isinstance(error, OSError) or type(error).__module__.partition(".")[0] in _CLIENTS


def is_full(error: BaseException) -> bool:
    return isinstance(error, OSError) and error.errno in _FULL


def explained(url: str, error: BaseException) -> StorageError:
    if is_full(error):
        return StorageError(f"The disk is full: no room for {url}. Free some space, and run again.")
    on_a_disk = url.startswith(("/", "file://"))
    mend = "the disk and its permissions" if on_a_disk else "the address, the credentials and the network"
    reason = str(getattr(error, "strerror", None) or error).rstrip(".") or type(error).__name__
    return StorageError(redacted(f"Cannot use {url}: {reason}. Check {mend}, and run again."))


@contextmanager
def explaining() -> Iterator[None]:
    """Puts into words the faults of storage that other libraries meet, as when a corpus is listed."""
    try:
        yield
    except Exception as error:
        if is_fault(error):
            raise explained(str(getattr(error, "filename", None) or "the storage"), error) from error
        raise


def each[Item, Result](url: str, call: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """The results in order. Calls to a remote store overlap, as they spend their time waiting."""
    if is_local(url):
        return [call(item) for item in items]
    pool = ThreadPoolExecutor(REQUESTS_AT_ONCE)
    try:
        return list(pool.map(call, items))
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def size(url: str) -> int | None:
    """In bytes, or None if there is no such file or folder."""
    info = _ask(url, "info")
    return None if info is None else int(info["size"] or 0)


def exists(url: str) -> bool:
    return size(url) is not None  # fsspec's own `exists` takes an outage for a no.


def read(url: str) -> bytes | None:
    """The file's bytes, or None if there is no such file."""
    data = _ask(url, "cat_file")
    return None if data is None else bytes(data)


def read_json(url: str) -> Any:
    """The value in one of our own files, or None if the file is missing or damaged."""
    try:
        return json.loads(read(url) or b"")
    except ValueError:
        return None


def download(url: str, target: Path) -> None:
    fs, path = filesystem(url)
    patiently(url, lambda: fs.get_file(path, str(target)))


def sizes(url: str) -> dict[str, int]:
    """The bytes of each entry in a folder, in order of name; nothing if there is no such folder."""
    entries = _ask(url, "ls", detail=True) or []
    return dict(sorted((one["name"].rstrip("/").rsplit("/", 1)[-1], one["size"] or 0) for one in entries))


def names(url: str) -> list[str]:
    """The sorted names in a folder; none if there is no such folder."""
    return list(sizes(url))


def remove(url: str) -> None:
    """Removes a file, or a folder with all that it holds."""
    fs, path = filesystem(url)

    def attempt() -> None:
        if is_local(url) and Path(path).is_dir():
            shutil.rmtree(path)
            return
        for file in fs.find(path):  # `rm` would take brackets in a user's folder name for a pattern.
            fs.rm_file(file)

    with suppress(FileNotFoundError):
        patiently(url, attempt)


@contextmanager
def writing(url: str) -> Iterator[Path]:
    """A local path to fill. The file appears at `url` whole when the block ends, or not at all."""
    with _replacing(url) if is_local(url) else _uploading(url) as path:
        yield path


def write(url: str, data: bytes | str) -> None:
    """Replaces the file atomically."""

    def attempt() -> None:
        with writing(url) as path:
            path.write_bytes(data.encode() if isinstance(data, str) else data)

    patiently(url, attempt)


def remove_abandoned(url: str) -> None:
    """Clears a folder, at any depth, of what killed processes had half written. Uploads leave nothing."""
    for partial in Path(url).rglob(".*.partial") if is_local(url) else ():
        with suppress(FileNotFoundError):
            if time.time() - partial.stat().st_mtime > ABANDONED_AFTER_S:
                partial.unlink()


def _ask(url: str, method: str, **options: object) -> Any:
    fs, path = filesystem(url)
    try:
        return patiently(url, lambda: getattr(fs, method)(path, **options))
    except (FileNotFoundError, NotADirectoryError):
        return None


def _may_pass(url: str, error: Exception) -> bool:
    if is_local(url):
        return getattr(error, "errno", None) in _MOUNT_AWAY
    return not (is_full(error) or isinstance(error, PermissionError))


@contextmanager
def _naming_a_full_disk(url: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if is_full(error):
            raise explained(url, error) from error
        raise


@contextmanager
def _replacing(url: str) -> Iterator[Path]:
    target = Path(filesystem(url)[1])
    partial = target.with_name(f".{target.name}.{uuid.uuid4().hex[:8]}.partial")
    with _naming_a_full_disk(url):
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield partial
            with partial.open("rb+") as file:
                os.fsync(file)  # Or a power cut could leave the new name with none of its bytes.
            partial.replace(target)
        finally:
            partial.unlink(missing_ok=True)


@contextmanager
def _uploading(url: str) -> Iterator[Path]:
    fs, path = filesystem(url)

    def upload() -> None:
        if not url.startswith(_WITHOUT_FOLDERS):  # There it would create a mistyped bucket.
            fs.makedirs(path.rpartition("/")[0], exist_ok=True)
        fs.put_file(str(local), path)

    with _naming_a_full_disk("a temporary file"), TemporaryDirectory(prefix="soundfold-") as folder:
        yield (local := Path(folder, "upload"))
        try:
            patiently(url, upload)
        except FileNotFoundError as error:
            raise explained(url, error) from error
