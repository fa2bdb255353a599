"""What a model that scores each frame learns from the times of calls. It is added to the window's loss."""

from torch import Tensor
from torch.nn import functional

from soundfold.features.batch import Batch
from soundfold.features.timeline import PRESENT, UNKNOWN
from soundfold.losses.base import Loss
from soundfold.models.output import Output


class FrameLoss(Loss):
    """Cross-entropy, summed for each class and divided by its frames with a call.

    In a mean over all frames, a class of short calls would teach next to nothing. One frame for each window is
    added to the count, for batches that have no call.
    """

    replayable = True

    def forward(self, output: Output, batch: Batch) -> Tensor:
        assert output.frames is not None
        assert batch.frames is not None
        present = (batch.frames == PRESENT).float()
        losses = functional.binary_cross_entropy_with_logits(output.frames, present, reduction="none")
        by_class = losses.masked_fill(batch.frames == UNKNOWN, 0).sum((0, 2))
        return (by_class / (present.sum((0, 2)) + len(present))).mean()
