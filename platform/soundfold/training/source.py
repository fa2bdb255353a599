"""Where batches come from. The training loop knows a source only as a `WindowSource`."""

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Protocol

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from soundfold.features.batch import Batch
from soundfold.features.boxes import N_COLUMNS, WINDOW
from soundfold.features.gathering import Gatherer, to_device
from soundfold.features.regimes import Supervision
from soundfold.features.timeline import Indices, Labels
from soundfold.features.windows import Windows
from soundfold.scoring.tasks import Task
from soundfold.scoring.windows import Scores
from soundfold.training.bags import Bags

BoxRows = NDArray[np.float64]
Targets = Callable[[Windows, Indices, Indices], BoxRows]
"""The rows of `Batch.calls` for windows with these starts and ends."""


def _no_boxes(windows: Windows, start: Indices, end: Indices) -> BoxRows:
    return np.empty((0, N_COLUMNS))


class WindowSource(Protocol):
    """A fixed set of windows, numbered from 0."""

    @property
    def labels(self) -> Labels:
        """Shape (windows, classes)."""

    @property
    def recordings(self) -> Indices:
        """Each window's recording, numbered from 0 within the source."""

    @property
    def bags(self) -> Bags | None:
        """If some labels give no time."""

    @property
    def boxes(self) -> BoxRows:
        """The rows of `Batch.calls` for all windows, unshifted."""

    def judge(self, task: Task, scores: Scores) -> dict[str, float]:
        """The `ap` of scores for all windows, and after it any score that has to stand in for it."""

    def inputs(self, rows: Indices) -> Tensor:
        """Shape (rows, 1, bins, frames), on the device."""

    def batches(self, steps: Indices, shifter: np.random.Generator | None) -> Iterator[Batch]:
        """A batch for each row of `steps` (steps, windows). With a `shifter`, windows move at random."""


class FrameSource:
    """Some rows of a window index, cut from the frame store or decoded from images."""

    def __init__(
        self,
        gather: Gatherer,
        index_rows: Indices,
        supervision: Supervision | None = None,
        bag_windows: int = 1,
        targets: Targets = _no_boxes,
    ) -> None:
        """With a supervision, the labels are those to train on, and otherwise those to score by."""
        self._gather, self._windows, self._targets = gather, gather.stored.windows, targets
        self._told = told = supervision or Supervision()
        self._index_rows, self._files, labels = told.select(self._windows, index_rows)
        self.labels = labels if supervision else self._windows.labels[index_rows]
        self.recordings = self._files if told.group is None else told.group[self._files]
        self.bags = Bags.of(told, self._files, bag_windows)

    @cached_property
    def boxes(self) -> BoxRows:
        return self._targets(self._windows, *self._windows.span(self._index_rows))

    def judge(self, task: Task, scores: Scores) -> dict[str, float]:
        return task.validation(self._windows, self._index_rows, scores)

    def inputs(self, rows: Indices) -> Tensor:
        return self._gather(self._index_rows[rows])

    def batches(self, steps: Indices, shifter: np.random.Generator | None) -> Iterator[Batch]:
        windows, rows, size = self._windows, steps.ravel(), steps.shape[1]
        index_rows = self._index_rows[rows]
        shifts = windows.random_shifts(index_rows, shifter) if shifter else np.zeros_like(rows)
        start, end = windows.span(index_rows, shifts)
        calls = self._targets(windows, start, end)
        first_call = np.searchsorted(calls[:, WINDOW], np.arange(len(steps) + 1) * size)
        calls[:, WINDOW] %= size
        told = self._told.relabel(windows.timeline.label(start, end, windows.partial), self._files[rows])
        # The whole epoch's targets cross to the device at once.
        targets = told, calls.astype(np.float32), rows, self.recordings[rows]
        labels, pieces, numbers, recordings = (
            to_device(torch.from_numpy(part), self._gather.device) for part in targets
        )
        somewhere = None
        if self.bags and self._told.somewhere is not None:
            bags = self._files[rows].reshape(len(steps), -1, self.bags.size)
            somewhere = to_device(torch.from_numpy(self._told.somewhere[bags]), self._gather.device)
        for step in range(len(steps)):
            here = slice(step * size, (step + 1) * size)
            inputs = self._gather(index_rows[here], shifts[here])
            yield Batch(
                inputs,
                labels[here],
                pieces[first_call[step] : first_call[step + 1]],
                numbers[here],
                recordings[here],
                None if somewhere is None else somewhere[step],
            )
