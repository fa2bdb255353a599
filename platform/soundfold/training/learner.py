"""A network with its loss and optimiser: one step of training, and the state that a checkpoint holds."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from soundfold.features.batch import Batch
from soundfold.losses.base import Loss
from soundfold.losses.pooling import pool
from soundfold.models.baselines import Own
from soundfold.models.output import Classifier
from soundfold.models.yolo import Yolo
from soundfold.training.files import Tensors
from soundfold.training.network import Network
from soundfold.training.optimizers import OPTIMIZERS
from soundfold.training.replay import Replay


class _Cost(nn.Module):
    """The network and the loss as one module, so that both are trained in parallel and saved alike."""

    def __init__(self, network: Network, loss: nn.Module, regularizers: Sequence[nn.Module]) -> None:
        super().__init__()
        self.network, self.loss = network, loss.to(network.worker.device)
        self.regularizers = nn.ModuleList(regularizers).to(network.worker.device)

    def forward(self, batch: Batch) -> Tensor:
        output = self.network(batch.inputs)
        loss: Tensor = self.loss(*pool(output, batch))
        return sum((term(output, batch) for term in self.regularizers), loss)

    def parameter_groups(self, head_lr_factor: float) -> list[dict[str, Any]]:
        """The trained parameters for the optimiser, by their multiple of the learning rate."""
        groups: list[dict[str, Any]] = []
        if head_lr_factor != 1:
            groups.append({"params": [*_head(self.network).parameters()], "factor": head_lr_factor})
        if isinstance(self.loss, Loss) and self.loss.lr_factor:
            groups.append(
                {"params": [*self.loss.parameters()], "factor": self.loss.lr_factor, "weight_decay": 0}
            )
        apart = {parameter for group in groups for parameter in group["params"]}
        rest = [one for one in self.parameters() if one.requires_grad and one not in apart]
        return [{"params": rest, "factor": 1}, *groups]


def _head(network: Network) -> nn.Module:
    """The heads or the classifier, or in a user's model without one the last layer that it defines."""
    if isinstance(network.model, Yolo):
        return network.model.heads
    layers = [module for module in network.modules() if [*module.parameters(recurse=False)]]
    return next((layer for layer in layers if isinstance(layer, Classifier)), layers[-1])


def _replayable(network: Network, terms: Sequence[nn.Module]) -> bool:
    """A user's model or loss might decide something in Python, which a graph would decide only once."""
    worker, stateless = network.worker, all(isinstance(term, Loss) and term.replayable for term in terms)
    alone_on_gpu = worker.device.type == "cuda" and worker.world_size == 1
    return (
        alone_on_gpu and stateless and network.dtype != torch.float16 and not isinstance(network.model, Own)
    )


class Learner:
    def __init__(
        self,
        network: Network,
        loss: nn.Module,
        weight_decay: float,
        head_lr_factor: float = 1.0,
        regularizers: Sequence[nn.Module] = (),
        optimizer: str = "adam",
        cuda_graphs: bool = False,
    ) -> None:
        self.network, self.loss = network, loss
        self._cost = _Cost(network, loss, regularizers)
        self._parallel: nn.Module = self._cost
        if network.worker.world_size > 1:
            self._parallel = DistributedDataParallel(self._cost, broadcast_buffers=False)
        groups = self._cost.parameter_groups(head_lr_factor)
        self._optimizer = OPTIMIZERS[optimizer](groups, weight_decay=weight_decay)
        self._scaler = torch.GradScaler(network.worker.device.type, enabled=network.dtype == torch.float16)
        self._step: Callable[[Batch], Tensor] = self._descend
        if cuda_graphs and optimizer == "adam" and _replayable(network, [loss, *regularizers]):
            self._step = Replay(self._descend, network.worker.device)
            for group in self._optimizer.param_groups:
                # A number would be recorded, and never change again.
                group |= {"lr": torch.zeros((), device=network.worker.device), "capturable": True}

    def begin_epoch(self, epoch: int) -> None:
        self._cost.train()
        self._cost.loss.epoch = epoch  # type: ignore[assignment]

    def step(self, batch: Batch, learning_rate: float) -> Tensor:
        """The batch's loss, left on the device so that the host does not wait for it."""
        for group in self._optimizer.param_groups:
            if isinstance(group["lr"], Tensor):
                group["lr"].fill_(learning_rate * group["factor"])
            else:
                group["lr"] = learning_rate * group["factor"]
        return self._step(batch)

    def _descend(self, batch: Batch) -> Tensor:
        loss: Tensor = self._parallel(batch)
        self._scaler.scale(loss).backward()
        self._scaler.step(self._optimizer)
        self._scaler.update()
        self._optimizer.zero_grad()
        return loss.detach()

    def state(self) -> Tensors:
        optimizer = {
            f"{index}.{name}": value
            for index, moments in self._optimizer.state_dict()["state"].items()
            for name, value in moments.items()
        }
        scaler = {
            name: torch.tensor(value, dtype=torch.float64)
            for name, value in self._scaler.state_dict().items()
        }
        return nest("cost", self._cost.state_dict()) | nest("optimizer", optimizer) | nest("scaler", scaler)

    def load(self, state: Tensors) -> None:
        self._cost.load_state_dict(unnest("cost", state))
        parameters = [one for group in self._optimizer.param_groups for one in group["params"]]
        moments: dict[int, Tensors] = defaultdict(dict)
        for key, value in unnest("optimizer", state).items():
            index, name = key.split(".")
            # Files hold tensors in plain order, and the fused step takes a moment to be laid out as its weight.
            like = parameters[int(index)]
            moments[int(index)][name] = torch.empty_like(like).copy_(value) if name != "step" else value
        self._optimizer.load_state_dict(self._optimizer.state_dict() | {"state": moments})
        scaler = {name: value.item() for name, value in unnest("scaler", state).items()}
        counts = {
            name: int(scaler[name]) for name in ("growth_interval", "_growth_tracker") if name in scaler
        }
        self._scaler.load_state_dict(scaler | counts)


def nest(prefix: str, tensors: Tensors) -> Tensors:
    return {f"{prefix}.{name}": value for name, value in tensors.items()}


def unnest(prefix: str, tensors: Tensors) -> Tensors:
    return {
        name.removeprefix(f"{prefix}."): value
        for name, value in tensors.items()
        if name.startswith(f"{prefix}.")
    }
