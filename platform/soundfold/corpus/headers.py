"""The headers of many audio files, kept between runs so that unchanged files are not opened again."""

import json
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import astuple

from soundfold import storage
from soundfold.corpus.audio import Header, UnreadableAudio, read_header
from soundfold.corpus.listing import REMOTE_THREADS, Entry

_CACHE_NAME = "headers-v1.json"


def read_headers(entries: Sequence[Entry], cache: str | None = None) -> list[Header | str]:
    """Each file's header, or the reason why it has none. `cache` is a folder's URL."""
    cache_url = storage.join(cache, _CACHE_NAME) if cache else None
    kept = json.loads((cache_url and storage.read(cache_url)) or "{}")
    missing = [entry for entry in entries if entry.stamp not in kept]
    denied = {}

    def fetch(entry: Entry) -> None:
        try:
            kept[entry.stamp] = astuple(read_header(entry.url))
        except UnreadableAudio as error:
            kept[entry.stamp] = error.reason
        except (FileNotFoundError, PermissionError) as error:
            # Mending a link or a permission leaves the stamp as it is, so this is not kept.
            denied[entry.stamp] = f"it cannot be opened ({error.strerror or error})"

    local = all(storage.is_local(entry.url) for entry in missing)
    with ThreadPoolExecutor(1 if local else REMOTE_THREADS) as pool:
        list(pool.map(fetch, missing))
    if cache_url and len(missing) > len(denied):
        storage.write(cache_url, json.dumps(kept))
    found = [kept.get(entry.stamp) or denied[entry.stamp] for entry in entries]
    return [header if isinstance(header, str) else Header(*header) for header in found]
