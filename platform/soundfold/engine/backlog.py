"""The order in which a wave's trials start, and which of them get another attempt."""

from collections import Counter, deque
from collections.abc import Mapping

from soundfold.engine.outcomes import Outcome


class Backlog:
    """Trials are known by their place in the wave."""

    def __init__(self, retries: int) -> None:
        self._waiting: deque[int] = deque()
        self._retries = retries
        self._setbacks: Counter[int] = Counter()
        self._epochs: Counter[int] = Counter()
        self.running: set[int] = set()

    def __len__(self) -> int:
        return len(self._waiting) + len(self.running)

    def add(self, work: Mapping[int, float]) -> None:
        """The longest first, so that no node idles at the end while another finishes a long one."""
        self._waiting.extend(sorted(work, key=lambda index: -work[index]))

    def start(self, at_once: int) -> int | None:
        """The next trial, unless none waits or enough are running."""
        if not self._waiting or len(self.running) >= at_once:
            return None
        self.running.add(index := self._waiting.popleft())
        return index

    def progressed(self, index: int, epochs: int) -> None:
        """A trial that gets further is forgiven its setbacks, so days of pre-emptions do not add up."""
        if epochs > self._epochs[index]:
            self._epochs[index], self._setbacks[index] = epochs, 0

    def end(self, index: int, outcome: Outcome) -> str | None:
        """The trial's error, which is empty if it is done. None if it is to be tried again."""
        self.running.remove(index)
        self._setbacks[index] += 1
        if not outcome.worth_retrying or self._setbacks[index] > self._retries:
            return outcome.report(self._setbacks[index])
        if outcome.kind == "crowded":
            self._waiting.append(index)  # By then the trials that it shared its memory with have ended.
        else:
            self._waiting.appendleft(index)
        return None
