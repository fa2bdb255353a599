"""What commands show in the terminal, as text and never as markup. Progress goes to standard error."""

import math
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta

from rich.cells import cell_len
from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

LOG_EVERY_S = 30
"""Where the output is a log and no terminal, progress is a line now and then."""


def console(*, stderr: bool = False) -> Console:
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False, soft_wrap=True)


def say(text: str) -> None:
    console(stderr=True).print(text)


def duration(seconds: float) -> str:
    return str(timedelta(seconds=round(seconds)))


def figure(metric: str, value: float) -> str:
    return "-" if math.isnan(value) else f"{value:.{1 if metric.startswith('fp_') else 3}f}"


def table_text(header: Sequence[str], rows: Sequence[Sequence[str]], n_names: int = 1) -> str:
    """Columns as wide as they need to be, so that no terminal cuts a figure. The first `n_names` align left."""
    widths = [max(map(cell_len, column)) for column in zip(header, *rows, strict=True)]

    def line(cells: Sequence[str]) -> str:
        gaps = [" " * (width - cell_len(cell)) for cell, width in zip(cells, widths, strict=True)]
        return "  ".join(
            cell + gaps[at] if at < n_names else gaps[at] + cell for at, cell in enumerate(cells)
        )

    return "\n".join(line(cells).rstrip() for cells in (header, ["-" * width for width in widths], *rows))


class Bar:
    def __init__(self, progress: Progress, title: str, work: float) -> None:
        self._progress, self._title, self._work = progress, title, work
        self._task = progress.add_task(title, total=work, note="")
        self._logged = time.monotonic()
        self._first: tuple[float, float] | None = None
        self._open_ended = False

    def extend(self, work: float) -> None:
        """Once work has been added, more may follow, and so no time left is shown."""
        self._work, self._open_ended = self._work + work, True
        self._progress.update(self._task, total=self._work)

    def show(self, done: float, note: str) -> None:
        """The pace counts from the first sign of progress, which leaves out start-up and resumed work."""
        now = time.monotonic()
        self._first = self._first or (now, done)
        if self._first[1] < done < self._work and not self._open_ended:
            note += (
                f", {duration((now - self._first[0]) * (self._work - done) / (done - self._first[1]))} left"
            )
        self._progress.update(self._task, completed=done, note=note)
        if not self._progress.console.is_terminal and now - self._logged > LOG_EVERY_S:
            self._logged = now
            say(f"{self._title}: {done / self._work:.0%}, {note}")


@contextmanager
def bar(title: str, work: float) -> Iterator[Bar]:
    columns = (
        TextColumn("{task.description}"),
        BarColumn(),
        TimeElapsedColumn(),
        TextColumn("{task.fields[note]}"),
    )
    terminal = console(stderr=True)
    with Progress(
        *columns, console=terminal, transient=True, disable=not terminal.is_terminal, refresh_per_second=2
    ) as progress:
        yield Bar(progress, title, work)
