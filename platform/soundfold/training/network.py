"""A model on the fast path: on its device, channels-last, in mixed precision, and perhaps compiled."""

from collections.abc import Callable, Iterable

import numpy as np
import torch
from torch import Tensor, nn

from soundfold.features.timeline import Indices
from soundfold.models.output import Output
from soundfold.training.hardware import Worker
from soundfold.training.settings import Precision

SCORING_BATCH = {"cpu": 16, "cuda": 256}
MOST_COMPILED_GRAPHS = 1024


class Network(nn.Module):
    def __init__(self, model: nn.Module, worker: Worker, precision: Precision, compiled: bool) -> None:
        super().__init__()
        self.model = model.to(worker.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.worker, self.dtype, self.compiled = worker, getattr(torch, precision), compiled
        self._run = _compiled_run() if compiled else _run

    def forward(self, inputs: Tensor) -> Output:
        return self._run(self.model, inputs, self.dtype)

    def logits(self, inputs: Callable[[Indices], Tensor], n_rows: int) -> Tensor:
        return self.collect(inputs, n_rows, lambda output, _: output.logits)

    @torch.no_grad()
    def collect(
        self, inputs: Callable[[Indices], Tensor], n_rows: int, read: Callable[[Output, Indices], Tensor]
    ) -> Tensor:
        """What `read` takes from the outputs of rows 0 to `n_rows`, on the CPU.

        Each row is computed by one worker and given to all.
        """
        self.eval()
        worker, size = self.worker, SCORING_BATCH[self.worker.device.type]
        # With fewer batches than workers, the others score one anyway, to learn the shape.
        starts = range(0, n_rows, size)[worker.rank :: worker.world_size]
        result = None
        for start in starts or [n_rows]:
            # All batches have one shape, so nothing is compiled again and no score depends on its batch.
            rows = np.minimum(np.arange(start, start + size), n_rows - 1)
            values = read(self(inputs(rows)), rows)
            if result is None:
                result = values.new_zeros((n_rows, *values.shape[1:]))
            result[start : start + size] = values[: n_rows - start]
        assert result is not None
        return worker.sum(result).cpu()

    @torch.no_grad()
    def recalibrate(self, batches: Iterable[Tensor]) -> None:
        """Sets batch norm's statistics to their mean over the batches, with dropout and noise off.

        The running statistics lag behind the weights, and were gathered with dropout on.
        """
        norms = [
            module for module in self.train().modules() if isinstance(module, nn.modules.batchnorm._BatchNorm)
        ]
        momenta = {norm: norm.momentum for norm in norms if norm.training}
        self.eval()
        for norm in momenta:
            norm.train().reset_running_stats()
            norm.momentum = None
        for inputs in batches if momenta else ():
            _run(self.model, inputs, self.dtype)
        for norm, momentum in momenta.items():
            norm.momentum = momentum

    def agree(self) -> None:
        """Gives every worker the mean of their statistics, so that all score with the same model."""
        for buffer in self.model.buffers() if self.worker.world_size > 1 else ():
            if buffer.is_floating_point():
                self.worker.sum(buffer).div_(self.worker.world_size)


def _run(model: nn.Module, inputs: Tensor, dtype: torch.dtype) -> Output:
    with torch.autocast(inputs.device.type, dtype, enabled=dtype != torch.float32):
        return model(inputs)  # type: ignore[no-any-return]


def _compiled_run() -> Callable[[nn.Module, Tensor, torch.dtype], Output]:
    """Compiled code is looked up by a model's structure, so a process compiles once for all folds of a variant."""
    torch._dynamo.config.recompile_limit = MOST_COMPILED_GRAPHS
    torch._dynamo.config.accumulated_recompile_limit = MOST_COMPILED_GRAPHS
    return torch.compile(_run, dynamic=False)
