"""Which windows each step sees, and at what learning rate."""

import math

import numpy as np

from soundfold.features.timeline import ABSENT, PRESENT, Indices, Labels
from soundfold.scoring.windows import Scores
from soundfold.training.bags import Bags
from soundfold.training.settings import TrainSettings

BATCH_SIZES = (64, 32, 16, 8)
FEWEST_STEPS = 8
WARM_UP = {"cosine": 0.1, "one-cycle": 0.3}
HALVING_EPOCHS = 5
RECALIBRATION_WINDOWS = 256


class Schedule:
    def __init__(
        self, labels: Labels, settings: TrainSettings, world_size: int = 1, bags: Bags | None = None
    ) -> None:
        self._settings, self._world_size, self._bags = settings, world_size, bags
        self._bag_size, single = 1, np.ones(len(labels), dtype=bool)
        if bags:
            self._bag_size, single[bags.rows] = bags.size, False
        positive = (labels == PRESENT).any(axis=1)
        self._positives = np.flatnonzero(single & positive)
        self.negatives = np.flatnonzero(single & ~positive & (labels == ABSENT).any(axis=1))
        self._drawn = math.ceil(settings.negatives * len(self.negatives))
        self.windows_per_epoch = len(self._positives) + self._drawn + len(bags or ()) * self._bag_size
        fewest_steps = settings.fewest_steps or FEWEST_STEPS
        fitting = (size for size in BATCH_SIZES if size * fewest_steps <= self.windows_per_epoch)
        wanted = min(settings.batch_size or next(fitting, BATCH_SIZES[-1]), self.windows_per_epoch)
        # Batch norm needs two windows on each worker, or two bags.
        unit = world_size * self._bag_size
        self.batch_size = max(math.ceil(wanted / unit), 2) * unit
        self.n_steps = math.ceil(self.windows_per_epoch / self.batch_size)
        recalibrating = min(math.ceil(RECALIBRATION_WINDOWS / self.batch_size), self.n_steps)
        self.n_recalibrating = recalibrating * self.batch_size * settings.recalibrate
        """How many of an epoch's windows batch norm's statistics are estimated afresh from."""
        self.n_rescored = self.n_recalibrating + (len(bags.rows) if bags and bags.needs_logits else 0)
        self.n_rescored += len(self.negatives) if settings.hard_negatives else 0
        """With those that are scored to fill the bags, or to find the hardest."""

    def draw(
        self,
        rng: np.random.Generator,
        rank: int = 0,
        bag_logits: Scores | None = None,
        negative_logits: Scores | None = None,
    ) -> Indices:
        """A worker's rows for one epoch, of shape (steps, windows). The last batch is filled up from the first.

        Where there are bags, other windows are packed to the same size, so that each batch is a row of bags.
        """
        negatives, n_hard = self.negatives, 0
        if negative_logits is not None:
            negatives = negatives[np.argsort(-negative_logits.max(axis=1), kind="stable")]
            n_hard = int((self._settings.hard_negatives or 0) * self._drawn)
        drawn = rng.choice(negatives[n_hard:], self._drawn - n_hard, replace=False)
        rows = np.concatenate([self._positives, negatives[:n_hard], drawn])
        size = self._bag_size
        units = np.resize(rng.permutation(rows), (math.ceil(len(rows) / size), size))
        if self._bags:
            units = rng.permutation(np.concatenate([units, self._bags.draw(rng, bag_logits)]))
        steps = np.resize(units, (self.n_steps, self.batch_size // size, size))
        return steps[:, rank :: self._world_size].reshape(self.n_steps, -1)

    def learning_rate(self, epoch: int, step: int) -> float:
        """Epochs count from 1 and steps from 0."""
        settings = self._settings
        if settings.schedule == "halving":
            return float(settings.lr * 0.5 ** ((epoch - 1) // HALVING_EPOCHS))
        if settings.schedule == "constant":
            return settings.lr
        done = (epoch - 1 + (step + 0.5) / self.n_steps) / settings.epochs
        rise = WARM_UP[settings.schedule]
        if done < rise:
            return settings.lr * done / rise
        return settings.lr * (1 + math.cos(math.pi * (done - rise) / (1 - rise))) / 2
