"""What a model that scores each frame learns from the times of calls. It is added to the window's loss."""

from torch import Tensor

from soundfold.features.batch import Batch
from soundfold.losses.base import Loss
from soundfold.losses.bce import binary_cross_entropy
from soundfold.models.output import Output

WEIGHT = 2.0


class FrameLoss(Loss):
    replayable = True

    def forward(self, output: Output, batch: Batch) -> Tensor:
        assert output.frames is not None
        assert batch.frames is not None
        return WEIGHT * binary_cross_entropy(output.frames, batch.frames)
