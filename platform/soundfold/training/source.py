"""Where batches come from. The training loop knows a source only as a `WindowSource`."""

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Protocol

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from soundfold.features.batch import Batch
from soundfold.features.boxes import CLASS, LABEL, N_COLUMNS, WINDOW, frame_labels
from soundfold.features.gathering import Gatherer, to_device
from soundfold.features.regimes import Supervision
from soundfold.features.timeline import PRESENT, UNKNOWN, Indices, Labels
from soundfold.features.windows import Windows
from soundfold.scoring.tasks import Task
from soundfold.scoring.windows import Scores
from soundfold.training.bags import Bags
from soundfold.training.mixing import Mixes, united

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

    @property
    def timed(self) -> NDArray[np.bool_]:
        """For each class, whether training is told when any of its calls starts and ends."""

    def judge(self, task: Task, scores: Scores) -> dict[str, float]:
        """The `ap` of scores for all windows, and after it any score that has to stand in for it."""

    def inputs(self, rows: Indices) -> Tensor:
        """Shape (rows, 1, bins, frames), on the device."""

    def batches(
        self, steps: Indices, shifter: np.random.Generator | None, mixes: Mixes | None = None
    ) -> Iterator[Batch]:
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
        by_frame: bool = False,
    ) -> None:
        """With a supervision, the labels are those to train on, and otherwise those to score by."""
        self._gather, self._windows, self._targets = gather, gather.stored.windows, targets
        self._by_frame = by_frame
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

    def batches(
        self, steps: Indices, shifter: np.random.Generator | None, mixes: Mixes | None = None
    ) -> Iterator[Batch]:
        rows, size, device = steps.ravel(), steps.shape[1], self._gather.device
        shifts, told, calls = self._placed(rows, shifter)
        if mixes is not None:
            other_shifts, other_told, other_calls = self._placed(
                mixes.partner, shifter if mixes.with_calls.any() else None
            )
            told = np.where(mixes.with_calls[:, None], united(told, other_told), told)
            calls = np.concatenate([calls, other_calls[mixes.with_calls[other_calls[:, WINDOW].astype(int)]]])
            calls = calls[np.argsort(calls[:, WINDOW], kind="stable")]
            gain_db = to_device(torch.from_numpy(mixes.gain_db), device)
        first_call = np.searchsorted(calls[:, WINDOW], np.arange(len(steps) + 1) * size)
        calls[:, WINDOW] %= size
        # The whole epoch's targets cross to the device at once.
        targets = told, calls.astype(np.float32), rows, self.recordings[rows]
        labels, pieces, numbers, recordings = (to_device(torch.from_numpy(part), device) for part in targets)
        somewhere = None
        if self.bags and self._told.somewhere is not None:
            bags = self._files[rows].reshape(len(steps), -1, self.bags.size)
            somewhere = to_device(torch.from_numpy(self._told.somewhere[bags]), device)
        for step in range(len(steps)):
            here, own_calls = slice(step * size, (step + 1) * size), slice(*first_call[step : step + 2])
            overlay = None
            if mixes is not None:
                other_db = self._gather.decibels(self._index_rows[mixes.partner[here]], other_shifts[here])
                overlay = other_db, gain_db[here]
            yield Batch(
                self._gather(self._index_rows[rows[here]], shifts[here], overlay),
                labels[here],
                pieces[own_calls],
                numbers[here],
                recordings[here],
                None if somewhere is None else somewhere[step],
                self._frames(rows[here], calls[own_calls]) if self._by_frame else None,
            )

    @property
    def timed(self) -> NDArray[np.bool_]:
        calls = self.boxes[self.boxes[:, LABEL] == PRESENT].astype(np.int64)
        shown = self._told.times_shown(self._files[calls[:, WINDOW]], calls[:, CLASS])
        return np.isin(np.arange(self.labels.shape[1]), calls[shown, CLASS])

    def _placed(self, rows: Indices, shifter: np.random.Generator | None) -> tuple[Indices, Labels, BoxRows]:
        """A shift for each of these windows, and then their labels and targets."""
        windows, index_rows = self._windows, self._index_rows[rows]
        shifts = windows.random_shifts(index_rows, shifter) if shifter else np.zeros_like(rows)
        start, end = windows.span(index_rows, shifts)
        told = self._told.relabel(windows.timeline.label(start, end, windows.partial), self._files[rows])
        return shifts, told, self._targets(windows, start, end)

    def _frames(self, rows: Indices, calls: BoxRows) -> Tensor:
        n_classes = self.labels.shape[1]
        labels = frame_labels(calls, (len(rows), n_classes, self._windows.features.window_frames))
        labels[~self._told.times_shown(self._files[rows, None], np.arange(n_classes))] = UNKNOWN
        return to_device(torch.from_numpy(labels), self._gather.device)
