"""Which windows each step sees, and at what learning rate."""

import math

import numpy as np

from soundfold.features.timeline import ABSENT, PRESENT, Indices, Labels
from soundfold.training.settings import TrainSettings

BATCH_SIZES = (64, 32, 16, 8)
FEWEST_STEPS = 8
WARM_UP = 0.1
HALVING_EPOCHS = 5
RECALIBRATION_WINDOWS = 256


class Schedule:
    def __init__(self, labels: Labels, settings: TrainSettings, world_size: int = 1) -> None:
        self._settings = settings
        positive = (labels == PRESENT).any(axis=1)
        self._positives = np.flatnonzero(positive)
        self._negatives = np.flatnonzero(~positive & (labels == ABSENT).any(axis=1))
        self._drawn = math.ceil(settings.negatives * len(self._negatives))
        self.windows_per_epoch = len(self._positives) + self._drawn
        fitting = (size for size in BATCH_SIZES if size * FEWEST_STEPS <= self.windows_per_epoch)
        wanted = min(settings.batch_size or next(fitting, BATCH_SIZES[-1]), self.windows_per_epoch)
        # Batch norm needs two windows on each worker.
        self.batch_size = max(math.ceil(wanted / world_size), 2) * world_size
        self.n_steps = math.ceil(self.windows_per_epoch / self.batch_size)
        recalibrating = min(math.ceil(RECALIBRATION_WINDOWS / self.batch_size), self.n_steps)
        self.n_recalibrating = recalibrating * self.batch_size * settings.recalibrate
        """How many of an epoch's windows batch norm's statistics are estimated afresh from."""

    def draw(self, rng: np.random.Generator) -> Indices:
        """One epoch's rows, of shape (steps, batch size). The last batch is filled up from the first."""
        rows = np.concatenate([self._positives, rng.choice(self._negatives, self._drawn, replace=False)])
        return np.resize(rng.permutation(rows), (self.n_steps, self.batch_size))

    def learning_rate(self, epoch: int, step: int) -> float:
        """Epochs count from 1 and steps from 0."""
        settings = self._settings
        if settings.schedule == "halving":
            return float(settings.lr * 0.5 ** ((epoch - 1) // HALVING_EPOCHS))
        if settings.schedule == "constant":
            return settings.lr
        done = (epoch - 1 + (step + 0.5) / self.n_steps) / settings.epochs
        if done < WARM_UP:
            return settings.lr * done / WARM_UP
        return settings.lr * (1 + math.cos(math.pi * (done - WARM_UP) / (1 - WARM_UP))) / 2
