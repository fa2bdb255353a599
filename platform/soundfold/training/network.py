"""A model on the fast path: on its device, channels-last, in mixed precision, and perhaps compiled."""

from collections.abc import Callable, Iterable
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn

from soundfold.features.timeline import Indices
from soundfold.models.arpan import Arpan
from soundfold.models.output import Output
from soundfold.training.blocks import run_block
from soundfold.training.freezing import frozen
from soundfold.training.hardware import Worker, compiled_form, has_onednn
from soundfold.training.settings import Precision

SCORING_BATCH = {"cpu": 16, "cuda": 256}

Model = Callable[[Tensor], Output]


class Network(nn.Module):
    def __init__(self, model: nn.Module, worker: Worker, precision: Precision, compiled: bool) -> None:
        super().__init__()
        self.model = model.to(worker.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.worker, self.dtype, self.compiled = worker, getattr(torch, precision), compiled
        self._frozen: tuple[list[int], nn.Module] | None = None
        """The model's frozen copy, after the versions of the tensors that it was made from."""

    def forward(self, inputs: Tensor) -> Output:
        self._frozen = None  # Batch norm and a fused optimiser change tensors without counting a version.
        return self._live(self.compiled)(inputs)

    def _live(self, compiled: bool) -> Model:
        if isinstance(self.model, Arpan) and self.worker.device.type == "cpu":
            return partial(_run, partial(self.model, run=partial(run_block, compiled=compiled)), self.dtype)
        return partial(compiled_form(_run) if compiled else _run, self.model, self.dtype)

    def _for_scoring(self) -> Model:
        self.eval()
        if self.worker.device.type != "cpu" or not has_onednn(self.dtype):
            return self
        versions = [tensor._version for tensor in (*self.model.parameters(), *self.model.buffers())]
        if self._frozen is None or self._frozen[0] != versions:
            self._frozen = versions, frozen(self.model, self.dtype, self.compiled)
        copy = self._frozen[1]
        return self if copy is self.model else partial(_run, copy, self.dtype)

    def logits(self, inputs: Callable[[Indices], Tensor], n_rows: int) -> Tensor:
        return self.collect(inputs, n_rows, lambda output, _: output.logits)

    @torch.no_grad()
    def collect(
        self, inputs: Callable[[Indices], Tensor], n_rows: int, read: Callable[[Output, Indices], Tensor]
    ) -> Tensor:
        """What `read` takes from the outputs of rows 0 to `n_rows`, on the CPU.

        Each row is computed by one worker and given to all.
        """
        model, worker, size = self._for_scoring(), self.worker, SCORING_BATCH[self.worker.device.type]
        # With fewer batches than workers, the others score one anyway, to learn the shape.
        starts = range(0, n_rows, size)[worker.rank :: worker.world_size]
        result = None
        for start in starts or [n_rows]:
            # All batches have one shape, so nothing is compiled again and no score depends on its batch.
            rows = np.minimum(np.arange(start, start + size), n_rows - 1)
            values = read(model(inputs(rows)), rows)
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
        self._frozen = None
        for norm in momenta:
            norm.train().reset_running_stats()
            norm.momentum = None
        for inputs in batches if momenta else ():
            self._live(compiled=False)(inputs)
        for norm, momentum in momenta.items():
            norm.momentum = momentum

    def agree(self) -> None:
        """Gives every worker the mean of their statistics, so that all score with the same model."""
        for buffer in self.model.buffers() if self.worker.world_size > 1 else ():
            if buffer.is_floating_point():
                self.worker.sum(buffer).div_(self.worker.world_size)


def _run(model: Model, dtype: torch.dtype, inputs: Tensor) -> Output:
    with torch.autocast(inputs.device.type, dtype, enabled=dtype != torch.float32):
        return model(inputs)
