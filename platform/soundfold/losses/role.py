"""Regularised online label estimation: the network and a table of labels each learn from the other."""

import torch
from torch import Tensor, nn

from soundfold.features.batch import Batch
from soundfold.features.timeline import ABSENT, PRESENT
from soundfold.losses.base import Loss, TrainingSet, costs, whole_batch
from soundfold.losses.settings import RoleSettings
from soundfold.losses.single_positive import mean_by_label
from soundfold.models.output import Output

UNSURE = (0.4, 0.6)
SURE = 0.995


class Role(Loss):
    lr_factor = 10.0

    def __init__(self, settings: RoleSettings, training_set: TrainingSet) -> None:
        super().__init__()
        self.settings = settings
        estimates = torch.empty(training_set.n_rows, training_set.n_classes).uniform_(*UNSURE)
        if training_set.labels is not None:
            estimates[torch.from_numpy(training_set.labels == PRESENT)] = SURE
            estimates[torch.from_numpy(training_set.labels == ABSENT)] = 1 - SURE
        self.table = nn.Parameter(estimates.logit())

    def forward(self, output: Output, batch: Batch) -> Tensor:
        network, table = output.logits.float(), self.table[batch.rows]
        return (self._term(network, table, batch.labels) + self._term(table, network, batch.labels)) / 2

    def _term(self, logits: Tensor, teacher: Tensor, labels: Tensor) -> Tensor:
        positive, negative = costs(logits)
        disagreement = negative.lerp(positive, teacher.detach().sigmoid())
        counts = logits.sigmoid().sum(dim=1)
        # The whole batch's mean with this worker's gradient: averaged over workers, that is the true one.
        count = whole_batch(counts).mean() + (counts - counts.detach()).mean()
        miscount = ((count - self.settings.expected) / logits.shape[1]) ** 2
        fit = mean_by_label(labels, positive + disagreement, disagreement, negative, self.settings)
        return fit + self.settings.count_weight * miscount
