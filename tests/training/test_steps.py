import numpy as np
import pytest
import torch

from soundfold.features.batch import Batch
from soundfold.losses.bce import binary_cross_entropy
from soundfold.models.building import Architecture
from soundfold.models.settings import ArpanSettings
from soundfold.training.augment import reverse_time
from soundfold.training.hardware import Worker
from soundfold.training.network import Network
from soundfold.training.schedule import Schedule
from soundfold.training.settings import TrainSettings

LABELS = np.repeat(np.int8([1, 0, -1]), [10, 100, 50])[:, None]


def test_an_epoch_has_every_positive_a_new_half_of_the_negatives_and_nothing_unknown():
    schedule = Schedule(LABELS, TrainSettings(batch_size=10))
    first, second = (set(schedule.draw(np.random.default_rng(seed)).ravel()) for seed in (0, 1))
    assert set(range(10)) < first & second < first | second < set(range(110))
    assert len(first) == len(second) == 60


def test_the_papers_rate_halves_every_five_epochs():
    schedule = Schedule(LABELS, TrainSettings(lr=0.01, schedule="halving"))
    assert [schedule.learning_rate(epoch, 0) for epoch in (1, 5, 6, 11)] == [0.01, 0.01, 0.005, 0.0025]


def test_an_unknown_label_costs_nothing():
    logits = torch.tensor([[0.0, 3.0, -50.0]], requires_grad=True)
    binary_cross_entropy(logits, torch.tensor([[0, -1, 1]], dtype=torch.int8)).backward()
    assert logits.grad[0].tolist() == pytest.approx([0.5 / 3, 0, -1 / 3])


def test_reversing_time_moves_the_calls_with_the_sound():
    inputs, rows = torch.zeros(2, 1, 1, 10), torch.arange(2)
    inputs[..., 1:3] = 1
    calls = torch.tensor([[0, 0, 0.1, 0.3, 20, 40], [1, 0, 0.1, 0.3, 20, 40]])
    batch = reverse_time(Batch(inputs, torch.ones(2, 1), calls, rows, rows), torch.tensor([False, True]))
    assert [window.flatten().nonzero().flatten().tolist() for window in batch.inputs] == [[1, 2], [7, 8]]
    torch.testing.assert_close(batch.calls[:, 2:4], torch.tensor([[0.1, 0.3], [0.7, 0.9]]))


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
def test_a_windows_score_is_float32_and_does_not_depend_on_its_batch(precision):
    model, inputs = Architecture(ArpanSettings(width=4), (16, 16), 2).build(), torch.rand(37, 1, 16, 16)
    network = Network(model, Worker(torch.device("cpu")), precision, compiled=False)
    together = network.logits(lambda rows: inputs[rows], 37)
    assert together.dtype == torch.float32
    torch.testing.assert_close(
        network.logits(lambda rows: inputs[rows + 20], 3), together[20:23], atol=1e-6, rtol=0
    )
