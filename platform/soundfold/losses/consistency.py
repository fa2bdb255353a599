"""Recording-level regularisers: a species that calls in one window tends to call in the others."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from soundfold.features.batch import Batch
from soundfold.losses.base import Loss, TrainingSet, whole_batch
from soundfold.losses.role import UNSURE
from soundfold.models.output import Output


class RunningMean(nn.Module):
    """One vector for each recording, which each of its windows moves by `m <- (1 - rate) m + rate x`."""

    means: Tensor

    def __init__(self, start: Tensor, rate: float) -> None:
        super().__init__()
        self.rate = rate
        self.register_buffer("means", start)

    def forward(self, recordings: Tensor, values: Tensor) -> Tensor:
        """The mean of each window's recording, as it was before this batch moved it."""
        before = self.means[recordings]
        recordings, values = whole_batch(recordings), whole_batch(values)
        # n windows of one recording make n moves towards their mean, so their order does not matter.
        same = (recordings[:, None] == recordings).float()
        n_windows = same.sum(dim=1, keepdim=True)
        moved = 1 - (1 - self.rate) ** n_windows
        self.means[recordings] = self.means[recordings].lerp(same @ values / n_windows, moved)
        return before


class PredictionConsistency(Loss):
    """R_P."""

    def __init__(self, weight: float, rate: float, training_set: TrainingSet) -> None:
        super().__init__()
        start = torch.empty(training_set.n_recordings, training_set.n_classes).uniform_(*UNSURE)
        self.weight, self.mean = weight, RunningMean(start, rate)

    def forward(self, output: Output, batch: Batch) -> Tensor:
        logits = output.logits.float()
        mean = self.mean(batch.recordings, logits.sigmoid())
        return self.weight * functional.binary_cross_entropy_with_logits(logits, mean)


class EmbeddingConsistency(Loss):
    """R_E."""

    def __init__(self, weight: float, rate: float, training_set: TrainingSet, n_features: int) -> None:
        super().__init__()
        self.weight, self.mean = weight, RunningMean(torch.zeros(training_set.n_recordings, n_features), rate)

    def forward(self, output: Output, batch: Batch) -> Tensor:
        embedding = output.embedding.float().flatten(1)
        return self.weight * functional.mse_loss(embedding, self.mean(batch.recordings, embedding))
