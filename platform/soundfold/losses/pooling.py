"""Where a label says only that a call is somewhere in a recording, it is set against several windows at once."""

import torch

from soundfold.features.batch import Batch
from soundfold.features.timeline import PRESENT
from soundfold.models.output import Output


def pool(output: Output, batch: Batch) -> tuple[Output, Batch]:
    """Where `batch.somewhere` is set, each window of a bag gets the bag's score, and the label present.

    A bag's odds are the sum of its windows' odds. One sure window therefore satisfies the label, and the
    gradient goes to each window by its share of the sum: to all at first, and then to those with the call.
    Shapes stay as they were, so any loss can follow.
    """
    if batch.somewhere is None:
        return output, batch
    bags = output.logits.float().view(batch.somewhere.shape)
    logits = torch.where(batch.somewhere, bags.logsumexp(1, keepdim=True), bags).flatten(0, 1)
    labels = batch.labels.masked_fill(batch.somewhere.flatten(0, 1), PRESENT)
    return output._replace(logits=logits), batch._replace(labels=labels)
