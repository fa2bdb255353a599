"""A model and a loss of one's own, which own_model.yaml names."""

import torch
from torch import Tensor, nn

from soundfold.features.batch import Batch
from soundfold.losses.base import TrainingSet
from soundfold.models.output import Output


class Small(nn.Module):
    """Two convolutions, and the strongest response anywhere in the window."""

    def __init__(self, shape: tuple[int, int], n_classes: int, channels: int = 16) -> None:
        super().__init__()
        self.convolve = nn.Sequential(
            nn.Conv2d(1, channels, 5, stride=2, padding=2),
            nn.BatchNorm2d(channels),
            nn.ReLU(),
            nn.Conv2d(channels, channels, 5, stride=2, padding=2),
            nn.BatchNorm2d(channels),
            nn.ReLU(),
        )
        self.classify = nn.Linear(channels, n_classes)

    def forward(self, inputs: Tensor) -> Tensor:
        logits: Tensor = self.classify(self.convolve(inputs).amax((2, 3)))
        return logits


class Focal(nn.Module):
    """Cross-entropy in which the windows that are already right count for less."""

    def __init__(self, training_set: TrainingSet, gamma: float = 2.0) -> None:
        super().__init__()
        self.gamma = gamma

    def forward(self, output: Output, batch: Batch) -> Tensor:
        margin = torch.where(batch.labels == 1, output.logits, -output.logits)
        costs = torch.sigmoid(-margin) ** self.gamma * nn.functional.softplus(-margin)
        return (costs * (batch.labels >= 0)).mean()
