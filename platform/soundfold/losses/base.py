"""What every loss is."""

from dataclasses import dataclass

from torch import Tensor, nn

from soundfold.features.batch import Batch
from soundfold.models.output import Output


@dataclass(frozen=True)
class TrainingSet:
    """The sizes that a loss needs to keep a table by `Batch.rows` or `Batch.recordings`."""

    n_classes: int
    n_rows: int
    n_recordings: int


class Loss(nn.Module):
    """Its parameters are trained, and its parameters and buffers are checkpointed, with the model's."""

    epoch: int = 1
    """The epoch under way, from 1."""

    def forward(self, output: Output, batch: Batch) -> Tensor:
        """A scalar that is a mean over the batch, so that workers' gradients can be averaged."""
        raise NotImplementedError
