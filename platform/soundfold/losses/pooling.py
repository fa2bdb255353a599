"""Where a label says only that a call is somewhere in a recording, it is set against several windows at once."""

import torch
from torch import Tensor

from soundfold.features.batch import Batch
from soundfold.features.timeline import PRESENT
from soundfold.losses.base import costs
from soundfold.models.output import Output


def linear_softmax(logits: Tensor) -> Tensor:
    """The logit of sum(p^2) / sum(p) over the windows of each bag, given (bags, windows, classes).

    Raising it lifts the windows that score over half of it and lowers the rest, which finds the call in time.
    """
    positive, negative = costs(logits)
    return (-2 * positive).logsumexp(1, keepdim=True) - (-positive - negative).logsumexp(1, keepdim=True)


def pool(output: Output, batch: Batch) -> tuple[Output, Batch]:
    """Where `batch.somewhere` is set, each window of a bag gets the bag's score, and the label present.

    Shapes stay as they were, so any loss can follow.
    """
    if batch.somewhere is None:
        return output, batch
    bags = output.logits.view(batch.somewhere.shape)
    logits = torch.where(batch.somewhere, linear_softmax(bags), bags).flatten(0, 1)
    labels = batch.labels.masked_fill(batch.somewhere.flatten(0, 1), PRESENT)
    return output._replace(logits=logits), batch._replace(labels=labels)
