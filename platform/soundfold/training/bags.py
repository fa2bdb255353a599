"""Bags: the windows that stand for a recording whose label gives no time."""

import numpy as np

from soundfold.corpus.context import Mask
from soundfold.features.regimes import Supervision
from soundfold.features.timeline import Indices
from soundfold.scoring.windows import Scores


class Bags:
    """Deals each such recording into bags of one size, so that an epoch sees every one of its windows.

    A bag that is only part of a recording might lack the call. So for each class it also gets a window drawn
    by the model's odds for that class: any window at first, and later those that hold the call.
    """

    def __init__(self, somewhere: Mask, recordings: Indices, size: int) -> None:
        """`somewhere` (rows, classes) marks the labels that give no time. A recording's rows lie together."""
        self.rows = np.flatnonzero(somewhere.any(axis=1))
        self._first = np.flatnonzero(np.diff(recordings[self.rows], prepend=-1))
        self._lengths = np.diff(self._first, append=len(self.rows))
        self._classes = [np.flatnonzero(named) for named in somewhere[self.rows[self._first]]]
        n_classes = np.array([len(classes) for classes in self._classes])
        self.size = int(min(max(size, 2 * n_classes.max()), self._lengths.max()))
        self._dealt = np.where(self._lengths <= self.size, self.size, self.size - n_classes)
        self._counts = -(-self._lengths // self._dealt)

    @classmethod
    def of(cls, supervision: Supervision, recordings: Indices, size: int) -> "Bags | None":
        somewhere = supervision.somewhere
        return None if somewhere is None else cls(somewhere[recordings], recordings, size)

    def __len__(self) -> int:
        return int(self._counts.sum())

    @property
    def needs_logits(self) -> bool:
        return bool((self._lengths > self.size).any())

    def draw(self, rng: np.random.Generator, logits: Scores | None) -> Indices:
        """Shape (bags, size), given the logits (`rows`, classes) if they are needed."""
        bags = []
        for first, length, classes, dealt, count in zip(
            self._first, self._lengths, self._classes, self._dealt, self._counts, strict=True
        ):
            columns = [np.resize(rng.permutation(length), (count, dealt))]
            for class_id in classes if dealt < self.size else ():
                assert logits is not None
                odds = np.exp((own := logits[first : first + length, class_id].astype(float)) - own.max())
                columns.append(rng.choice(length, (count, 1), p=odds / odds.sum()))
            bags.append(self.rows[first + np.hstack(columns)])
        return np.concatenate(bags)
