"""Large-loss rejection and correction: the unknown labels that the network most believes are taken as calls."""

import torch
from torch import Tensor

from soundfold.features.batch import Batch
from soundfold.features.timeline import PRESENT, UNKNOWN
from soundfold.losses.base import Loss, TrainingSet, costs, own_part, whole_batch
from soundfold.losses.settings import LargeLossSettings
from soundfold.models.output import Output


class LargeLoss(Loss):
    corrected: Tensor
    """For `ll-cp`, the labels (rows, classes) that have been made positive."""

    def __init__(self, settings: LargeLossSettings, training_set: TrainingSet) -> None:
        super().__init__()
        self.settings, self.permanent = settings, settings.name == "ll-cp"
        n_rows = training_set.n_rows if self.permanent else 0
        self.register_buffer("corrected", torch.zeros(n_rows, training_set.n_classes, dtype=torch.bool))

    @property
    def percent(self) -> float:
        """How much of a batch's unknown labels is large. Corrections that are kept add up by themselves."""
        return self.settings.delta_percent * (min(self.epoch - 1, 1) if self.permanent else self.epoch - 1)

    def forward(self, output: Output, batch: Batch) -> Tensor:
        positive, negative = costs(output.logits)
        present, unknown = batch.labels == PRESENT, batch.labels == UNKNOWN
        if self.permanent:
            corrected = unknown & self.corrected[batch.rows]
            present, unknown = present | corrected, unknown & ~corrected
        large = largest(whole_batch(negative.masked_fill(~unknown, -1)), self.percent)
        if self.permanent:
            self.corrected.index_put_((whole_batch(batch.rows),), large, accumulate=True)
        if_large = torch.zeros_like(positive) if self.settings.name == "ll-r" else positive
        return torch.where(present, positive, torch.where(own_part(large), if_large, negative)).mean()


def largest(losses: Tensor, percent: float) -> Tensor:
    """Marks this share of the losses, rounded up. Those below zero do not take part.

    >>> largest(torch.tensor([0.1, -1, 3, 0.2, 2]), 50).tolist()
    [False, False, True, False, True]
    """
    taking_part = losses >= 0
    place = losses.flatten().argsort(descending=True, stable=True).argsort().view_as(losses)
    # Whole numbers, as in floating point 3 x 0.1% of 1,000 would round up to 4.
    return taking_part & (place * 10**8 < taking_part.sum() * round(percent * 10**6))
