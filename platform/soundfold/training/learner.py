"""A network with its loss and optimiser: one step of training, and the state that a checkpoint holds."""

from collections import defaultdict

import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from soundfold.features.batch import Batch
from soundfold.training.files import Tensors
from soundfold.training.network import Network


class _Cost(nn.Module):
    """The network and the loss as one module, so that both are trained in parallel and saved alike."""

    def __init__(self, network: Network, loss: nn.Module) -> None:
        super().__init__()
        self.network, self.loss = network, loss.to(network.worker.device)

    def forward(self, batch: Batch) -> Tensor:
        return self.loss(self.network(batch.inputs), batch)  # type: ignore[no-any-return]


class Learner:
    def __init__(self, network: Network, loss: nn.Module, weight_decay: float) -> None:
        self.network = network
        self._cost = _Cost(network, loss)
        self._parallel: nn.Module = self._cost
        if network.worker.world_size > 1:
            self._parallel = DistributedDataParallel(self._cost, broadcast_buffers=False)
        trained = [parameter for parameter in self._cost.parameters() if parameter.requires_grad]
        self._optimizer = torch.optim.AdamW(trained, weight_decay=weight_decay, fused=True)
        self._scaler = torch.GradScaler(network.worker.device.type, enabled=network.dtype == torch.float16)

    def begin_epoch(self, epoch: int) -> None:
        self._cost.train()
        self._cost.loss.epoch = epoch  # type: ignore[assignment]

    def step(self, batch: Batch, learning_rate: float) -> Tensor:
        """The batch's loss, left on the device so that the host does not wait for it."""
        self._optimizer.param_groups[0]["lr"] = learning_rate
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
        parameters = self._optimizer.param_groups[0]["params"]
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
