"""What a model that scores each frame learns from the times of calls. It is added to the window's loss."""

from torch import Tensor

from soundfold.features.batch import Batch
from soundfold.losses.base import Loss
from soundfold.losses.bce import binary_cross_entropy
from soundfold.models.output import Output


class FrameLoss(Loss):
    replayable = True

    def __init__(self, weight: float) -> None:
        super().__init__()
        self.weight = weight

    def forward(self, output: Output, batch: Batch) -> Tensor:
        assert output.frames is not None
        assert batch.frames is not None
        return self.weight * binary_cross_entropy(output.frames, batch.frames)
