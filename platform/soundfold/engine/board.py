"""The driver's notice board. It imports nothing, so its process starts at once."""

from typing import Any


class Board:
    """Hands each trial its data, and keeps the latest progress of each until the driver takes it.

    Tune's own channels would do neither well: it copies a trial's config into its saved state, and makes a
    trial wait at each report. A board that is killed is started again, and the driver fills it anew.
    """

    def __init__(self) -> None:
        self._jobs: dict[int, list[Any]] = {}
        self._progress: dict[int, Any] = {}
        self._outcomes: dict[str, Any] = {}

    def fill(self, jobs: dict[int, list[Any]]) -> None:
        self._jobs |= jobs

    def job(self, index: int) -> list[Any] | None:
        """None until the board is filled."""
        return self._jobs.get(index)

    def post(self, index: int, progress: Any) -> None:
        self._progress[index] = progress

    def take(self) -> tuple[bool, dict[int, Any]]:
        """Whether the board has its jobs from the first on, and the progress since the last call."""
        taken, self._progress = self._progress, {}
        return 0 in self._jobs, taken

    def blame(self, attempt: str, outcome: Any) -> None:
        """When one worker raises, the others lose their connection to it. The first error is the cause."""
        self._outcomes.setdefault(attempt, outcome)

    def cause(self, attempt: str) -> Any:
        return self._outcomes.pop(attempt, None)
