"""What every loss is."""

from dataclasses import dataclass

import torch
from torch import Tensor, distributed, nn
from torch.nn import functional

from soundfold.features.batch import Batch
from soundfold.features.timeline import Labels
from soundfold.models.output import Output


@dataclass(frozen=True)
class TrainingSet:
    """What a loss needs to keep a table by `Batch.rows` or `Batch.recordings`."""

    n_classes: int
    n_rows: int
    n_recordings: int
    labels: Labels | None = None
    """Shape (rows, classes), before any shift. None where steps are only being timed."""


class Loss(nn.Module):
    """Its parameters are trained, and its parameters and buffers are checkpointed, with the model's."""

    epoch: int = 1
    """The epoch under way, from 1."""
    lr_factor: float | None = None
    """If set, its parameters learn at this multiple of the rate, and without weight decay."""
    replayable: bool = False
    """Whether it may be recorded in a CUDA graph: it keeps no state, and heeds neither `epoch` nor `Batch.calls`."""

    def forward(self, output: Output, batch: Batch) -> Tensor:
        """A scalar that is a mean over the batch, so that workers' gradients can be averaged."""
        raise NotImplementedError


def costs(logits: Tensor) -> tuple[Tensor, Tensor]:
    """P = -log p and N = -log(1 - p): what each score costs if the class is present, and if it is absent."""
    return functional.softplus(-logits.float()), functional.softplus(logits.float())


def whole_batch(part: Tensor) -> Tensor:
    """Every worker's part of a batch, without gradients. Worker r has the rows r, r + workers, and so on.

    Workers that each apply the whole batch to their copy of a table keep the copies equal.
    """
    if not distributed.is_initialized():
        return part.detach()
    parts = [torch.empty_like(part) for _ in range(distributed.get_world_size())]
    distributed.all_gather(parts, part.detach().contiguous())
    return torch.stack(parts, dim=1).flatten(0, 1)


def own_part(whole: Tensor) -> Tensor:
    """The reverse of `whole_batch`."""
    if not distributed.is_initialized():
        return whole
    return whole[distributed.get_rank() :: distributed.get_world_size()]
