"""Carries updates to MLflow in the background, so that neither its pace nor an outage holds training up."""

import logging
import math
import os
import threading
import time
from collections.abc import Callable

from soundfold.tracking.tree import Tree, Update

# MLflow's client would retry for minutes, and would create a run twice if only the reply had been lost.
os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
THREAD = "mlflow"
# Its database store prints a traceback for each error that it raises. The courier keeps the error, to tell once.
logging.getLogger("mlflow.store.db.utils").addFilter(lambda record: record.threadName != THREAD)

FIRST_PAUSE_S, LONGEST_PAUSE_S = 0.5, 60.0
LAST_ATTEMPTS = 3
STALLED_S = 60.0
"""At the end of a run, how long MLflow may take over one update."""


class Courier:
    def __init__(self, connect: Callable[[], Tree]) -> None:
        self._connect = connect
        self._waiting: dict[str, Update] = {}
        self._changed = threading.Condition()
        self._closing = threading.Event()
        self._given_up = False
        self._error: Exception | None = None
        self._delivered_at = time.monotonic()
        self._thread = threading.Thread(target=self._persist, name=THREAD, daemon=True)
        self._thread.start()

    def send(self, update: Update) -> None:
        with self._changed:
            self._waiting[update.node.key] = update
            self._changed.notify()

    def close(self, timeout_s: float | None = None) -> Exception | None:
        """Delivers what waits and ends any open run. Gives the error that prevented this, if one did.

        Without a timeout it waits for as long as updates get through.
        """
        with self._changed:
            self._closing.set()
            self._changed.notify()
        self._delivered_at = time.monotonic()
        deadline = self._delivered_at + (math.inf if timeout_s is None else timeout_s)
        while self._thread.is_alive():
            if (left_s := min(deadline, self._delivered_at + STALLED_S) - time.monotonic()) <= 0:
                self._given_up = True  # Or a late answer could race with the next run of this process.
                return self._error or TimeoutError("MLflow does not answer.")
            self._thread.join(left_s)
        return self._error

    def _persist(self) -> None:
        pause_s, last_attempts = FIRST_PAUSE_S, 0
        while last_attempts < LAST_ATTEMPTS and not self._given_up:
            last_attempts += self._closing.is_set()
            delivered_at = self._delivered_at
            try:
                # A write that failed may have got through, so each attempt starts from what MLflow holds.
                self._deliver(self._connect())
            except Exception as error:
                self._error = error
                pause_s = (
                    FIRST_PAUSE_S if self._delivered_at > delivered_at else min(2 * pause_s, LONGEST_PAUSE_S)
                )
                if self._closing.wait(pause_s):
                    time.sleep(FIRST_PAUSE_S)
            else:
                self._error = None
                return

    def _deliver(self, tree: Tree) -> None:
        while not self._given_up:
            with self._changed:
                self._changed.wait_for(lambda: self._waiting or self._closing.is_set())
                if not self._waiting:
                    break
                # To the back, so that one update that MLflow refuses does not keep the others from it.
                key = next(iter(self._waiting))
                update = self._waiting[key] = self._waiting.pop(key)
            tree.write(update)
            self._delivered_at = time.monotonic()
            with self._changed:
                if self._waiting[key] is update:
                    del self._waiting[key]
        if not self._given_up:
            tree.abandon()
