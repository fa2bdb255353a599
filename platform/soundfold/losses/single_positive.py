"""The losses that give an unknown label a cost by one formula, and keep no state."""

import torch
from torch import Tensor

from soundfold.features.batch import Batch
from soundfold.features.timeline import ABSENT, PRESENT
from soundfold.losses.base import Loss, costs
from soundfold.losses.settings import EmSettings, LsSettings, WanSettings, WeakSettings
from soundfold.models.output import Output


class SinglePositive(Loss):
    """`an`, `wan`, `ls` or `em`, as its settings say."""

    replayable = True

    def __init__(self, settings: WeakSettings) -> None:
        super().__init__()
        self.settings = settings

    def forward(self, output: Output, batch: Batch) -> Tensor:
        positive, negative = costs(output.logits)
        present, unknown = positive, negative
        match self.settings:
            case WanSettings(gamma=gamma):
                unknown = (gamma or 1 / max(negative.shape[1] - 1, 1)) * negative
            case LsSettings(epsilon=epsilon):
                present, unknown = positive.lerp(negative, epsilon / 2), negative.lerp(positive, epsilon / 2)
            case EmSettings(alpha=alpha):
                unknown = -alpha * negative.lerp(positive, output.logits.float().sigmoid())
        return mean_by_label(batch.labels, present, unknown, negative, self.settings)


def mean_by_label(
    labels: Tensor, present: Tensor, unknown: Tensor, negative: Tensor, weights: WeakSettings
) -> Tensor:
    """The mean of each label's own cost, given every score's cost as present, as unknown, and its N."""
    absent = weights.a * unknown + weights.b * negative
    return torch.where(labels == PRESENT, present, torch.where(labels == ABSENT, absent, unknown)).mean()
