"""Binary cross-entropy over the labels that are known."""

from torch import Tensor
from torch.nn import functional

from soundfold.features.batch import Batch
from soundfold.features.timeline import ABSENT, PRESENT
from soundfold.losses.base import Loss
from soundfold.models.output import Output


def binary_cross_entropy(logits: Tensor, labels: Tensor, absent_weight: float = 1.0) -> Tensor:
    """The mean over windows and classes, to which an unknown label adds nothing."""
    present = (labels == PRESENT).float()
    return functional.binary_cross_entropy_with_logits(
        logits.float(), present, present + absent_weight * (labels == ABSENT)
    )


class Bce(Loss):
    replayable = True

    def __init__(self, absent_weight: float = 1.0) -> None:
        super().__init__()
        self.absent_weight = absent_weight

    def forward(self, output: Output, batch: Batch) -> Tensor:
        return binary_cross_entropy(output.logits, batch.labels, self.absent_weight)
