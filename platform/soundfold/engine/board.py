"""The driver's notice board. It imports nothing, so its process starts at once."""

from typing import Any


class Board:
    """Hands each trial its data, and keeps the latest progress of each until the driver takes it.

    Tune's own channels would do neither well: it copies a trial's config into its saved state, and makes a
    trial wait at each report.
    """

    def __init__(self, jobs: list[list[Any]]) -> None:
        self._jobs = jobs
        self._progress: dict[int, Any] = {}

    def job(self, index: int) -> list[Any]:
        return self._jobs[index]

    def post(self, index: int, progress: Any) -> None:
        self._progress[index] = progress

    def take(self) -> dict[int, Any]:
        taken, self._progress = self._progress, {}
        return taken
