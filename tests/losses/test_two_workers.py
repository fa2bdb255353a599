"""Two real processes, joined by gloo, must train as one process does on the same batches."""

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file
from torch import distributed, multiprocessing, nn

from soundfold.features.batch import Batch
from soundfold.losses.base import TrainingSet
from soundfold.losses.building import Objective, regularizers
from soundfold.losses.settings import LOSSES, ConsistencySettings
from soundfold.models.output import Classifier, Output
from soundfold.training.hardware import Worker
from soundfold.training.learner import Learner
from soundfold.training.network import Network

CASES = {
    "role": {"count_weight": 20},
    "ll-r": {"delta_percent": 10},
    "ll-ct": {"delta_percent": 10},
    "ll-cp": {"delta_percent": 10},
    "an": {},
}
BOTH = ConsistencySettings(predictions=0.5, predictions_rate=0.3, embeddings=0.5, embeddings_rate=0.3)


class Dense(nn.Module):
    """It has no batch norm or dropout, which do depend on how a batch is shared out."""

    def __init__(self):
        super().__init__()
        self.embed, self.classifier = nn.Linear(6, 5), Classifier(5, 4)

    def forward(self, inputs):
        embedding = self.embed(inputs.flatten(1)).tanh()
        return Output(self.classifier(embedding), embedding)


def trained(name, worker, epochs=3, size=8, head_lr_factor=1):
    torch.manual_seed(0)
    inputs, labels = torch.randn(24, 1, 2, 3), torch.randint(-3, 2, (24, 4)).clamp(min=-1).to(torch.int8)
    training_set = TrainingSet(4, 24, 3, labels.numpy())
    network = Network(Dense(), worker, "float32", compiled=False)
    loss = Objective(LOSSES[name](name=name, **CASES[name])).build(training_set)
    learner = Learner(network, loss, 0.1, head_lr_factor, regularizers(BOTH, training_set, lambda: 5))
    for epoch in range(1, epochs + 1):
        learner.begin_epoch(epoch)
        for rows in torch.from_numpy(np.random.default_rng(epoch).permutation(24)).view(-1, size):
            rows = rows[worker.rank :: worker.world_size]
            learner.step(Batch(inputs[rows], labels[rows], None, rows, rows % 3), 0.01)
    return {key: value.contiguous() for key, value in learner.state().items()}


def work(rank, folder):
    torch.set_num_threads(1)
    distributed.init_process_group("gloo", f"file://{folder}/meeting", rank=rank, world_size=2)
    for name in CASES:
        save_file(trained(name, Worker(torch.device("cpu"), rank, 2)), folder / f"{name}-{rank}")
    distributed.destroy_process_group()


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("workers")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("GLOO_SOCKET_IFNAME", "lo")
        multiprocessing.spawn(work, (folder,), nprocs=2)
    return folder


@pytest.mark.parametrize("name", CASES)
def test_two_workers_end_with_the_weights_and_tables_of_one(folder, name):
    alone = trained(name, Worker(torch.device("cpu")))
    first, second = (load_file(folder / f"{name}-{rank}") for rank in (0, 1))
    torch.testing.assert_close(first, second, atol=0, rtol=0)
    torch.testing.assert_close(first, alone, atol=2e-5, rtol=1e-4)
    assert name != "ll-cp" or first["cost.loss.corrected"].any()


def test_the_head_and_roles_table_learn_at_their_own_rates():
    before, after = (trained("role", Worker(torch.device("cpu")), epochs, 24, 5) for epochs in (0, 1))
    # Adam's first step moves each weight by the learning rate, and its decay adds a little.
    moved = {key.removeprefix("cost."): (after[key] - before[key]).abs().median().item() for key in before}
    assert moved["network.model.embed.weight"] == pytest.approx(0.01, rel=0.05)
    assert moved["network.model.classifier.weight"] == pytest.approx(0.05, rel=0.05)
    assert moved["loss.table"] == pytest.approx(0.1, rel=1e-3)
