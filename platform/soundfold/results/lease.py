"""Keeps a run folder to one driver, wherever the others run.

A lock on a file settles it on one machine, and the system frees that when its holder dies. Object stores and
some shared disks have no such lock, so the driver also rewrites a lease in the folder every few seconds.
A newcomer watches whether the lease still changes, and so needs no clock in common with its holder.
"""

import json
import logging
import os
import socket
import threading
import time
import uuid
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, Self

from filelock import FileLock, Timeout

from soundfold import storage
from soundfold.errors import UserError
from soundfold.hashing import digest

LEASE = ".lease"
RENEW_S = 3.0
LAPSE_S = 30.0
SETTLE_S = 0.5
"""Of two drivers that write a lease at the same moment, one reads the other's after this long."""

_log = logging.getLogger(__name__)


class Lease:
    def __init__(self, folder: str) -> None:
        self._folder, self._url = folder, storage.join(folder, LEASE)
        home = Path(folder) if storage.is_local(folder) else storage.cache_folder() / digest(folder)
        self._lock = home / ".lock"
        self._record: dict[str, Any] = {
            "id": uuid.uuid4().hex,
            "host": socket.gethostname(),
            "pid": os.getpid(),
        }
        self._ending, self._rival = threading.Event(), ""

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            self._take_lock(stack)
            self._outlast(self._read())
            self._renew()
            if not storage.is_local(self._folder):
                time.sleep(SETTLE_S)
            if not self._is_ours(lease := self._read()):
                raise self._refusal(lease)
            self._held = stack.pop_all()
        self._keeper = threading.Thread(target=self._keep, name="lease", daemon=True)
        self._keeper.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._ending.set()
        self._keeper.join(RENEW_S)
        with self._held, suppress(storage.StorageError):  # A lease that is left behind lapses.
            if self._is_ours(self._read()):
                storage.remove(self._url)

    def check(self) -> None:
        """Raises if another driver took the folder while this one was cut off from it."""
        if self._rival:
            raise UserError(f"Another run ({self._rival}) has taken over {self._folder}, so this one stops.")

    def _take_lock(self, stack: ExitStack) -> None:
        try:
            self._lock.parent.mkdir(parents=True, exist_ok=True)
            stack.enter_context(FileLock(self._lock, blocking=False))
        except Timeout:
            raise self._refusal(self._read()) from None
        except OSError as error:
            if storage.is_full(error):
                raise storage.explained(str(self._lock.parent), error) from None
            raise UserError(
                f"Cannot write to {self._lock.parent}: {error.strerror}. Give another --out."
            ) from None
        self._record["lock"] = digest(self._record["host"], str(self._lock), self._lock.parent.stat().st_ino)

    def _outlast(self, lease: dict[str, Any]) -> None:
        if not lease or lease.get("lock") == self._record["lock"]:
            return  # Its holder had the lock that we have now, so it has died.
        _log.warning(
            f"Waiting up to {LAPSE_S:g} s to see whether a run ({_holder(lease)}) still uses the folder."
        )
        deadline = time.monotonic() + LAPSE_S
        while time.monotonic() < deadline:
            time.sleep(RENEW_S / 3)
            if not (now := self._read()):
                return
            if now != lease:
                raise self._refusal(now)

    def _keep(self) -> None:
        while not self._ending.wait(RENEW_S):
            with suppress(storage.StorageError):  # The run meets the same fault, and tells of it.
                if (lease := self._read()) and not self._is_ours(lease):
                    self._rival = _holder(lease)
                    return
                if not self._ending.is_set():
                    self._renew()

    def _renew(self) -> None:
        self._record["renewals"] = self._record.get("renewals", -1) + 1
        storage.write(self._url, json.dumps(self._record))

    def _read(self) -> dict[str, Any]:
        return storage.read_json(self._url) or {}

    def _is_ours(self, lease: dict[str, Any]) -> bool:
        return bool(lease.get("id") == self._record["id"])

    def _refusal(self, lease: dict[str, Any]) -> UserError:
        who = f" ({_holder(lease)})" if lease else ""
        return UserError(
            f"Another run{who} is writing to {self._folder}. Wait for it, or give another --out."
        )


def _holder(lease: dict[str, Any]) -> str:
    return f"process {lease.get('pid')} on {lease.get('host')}"
