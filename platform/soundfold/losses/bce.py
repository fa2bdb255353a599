"""Binary cross-entropy over the labels that are known."""

from torch import Tensor
from torch.nn import functional

from soundfold.features.batch import Batch
from soundfold.features.timeline import PRESENT, UNKNOWN
from soundfold.losses.base import Loss
from soundfold.models.output import Output


def binary_cross_entropy(logits: Tensor, labels: Tensor) -> Tensor:
    """The mean over windows and classes, to which an unknown label adds nothing."""
    return functional.binary_cross_entropy_with_logits(
        logits, (labels == PRESENT).float(), (labels != UNKNOWN).float()
    )


class Bce(Loss):
    def forward(self, output: Output, batch: Batch) -> Tensor:
        return binary_cross_entropy(output.logits, batch.labels)
