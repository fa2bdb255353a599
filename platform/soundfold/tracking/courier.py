"""Carries updates to MLflow in the background, so that neither its pace nor an outage holds training up."""

import threading
from collections.abc import Callable

from soundfold.tracking.tree import Tree, Update

FIRST_PAUSE_S, LONGEST_PAUSE_S = 1.0, 60.0
LAST_ATTEMPTS = 3


class Courier:
    def __init__(self, connect: Callable[[], Tree]) -> None:
        self._connect = connect
        self._waiting: dict[str, Update] = {}
        self._changed = threading.Condition()
        self._closing = threading.Event()
        self._error: Exception | None = None
        self._thread = threading.Thread(target=self._persist, name="mlflow", daemon=True)
        self._thread.start()

    def send(self, update: Update) -> None:
        with self._changed:
            self._waiting[update.node.key] = update
            self._changed.notify()

    def close(self, timeout_s: float | None = None) -> Exception | None:
        """Delivers what waits and ends any open run. Gives the error that prevented this, if one did."""
        with self._changed:
            self._closing.set()
            self._changed.notify()
        self._thread.join(timeout_s)
        return self._error

    def _persist(self) -> None:
        pause_s, last_attempts = FIRST_PAUSE_S, 0
        while last_attempts < LAST_ATTEMPTS:
            last_attempts += self._closing.is_set()
            try:
                # A write that failed may have got through, so each attempt starts from what MLflow holds.
                self._deliver(self._connect())
            except Exception as error:
                self._error = error
                self._closing.wait(pause_s)
                pause_s = min(2 * pause_s, LONGEST_PAUSE_S)
            else:
                self._error = None
                return

    def _deliver(self, tree: Tree) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._waiting or self._closing.is_set())
                if not self._waiting:
                    break
                key, update = next(iter(self._waiting.items()))
            tree.write(update)
            with self._changed:
                if self._waiting[key] is update:
                    del self._waiting[key]
        tree.abandon()
