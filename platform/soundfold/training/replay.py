"""A training step as a CUDA graph: one launch in place of hundreds, each of which a small model waits for."""

import warnings
from collections.abc import Callable

import torch
from torch import Tensor

from soundfold.features.batch import Batch

REHEARSALS = 2
"""Ordinary steps before the recording, in which the optimiser, cuDNN and the compiler set themselves up."""


class Replay:
    """Stands for a step that launches the same kernels for every batch, and reads no `Batch.calls`.

    A step that turns out to wait for the card cannot be recorded, and goes on as it is.
    """

    def __init__(self, step: Callable[[Batch], Tensor], device: torch.device) -> None:
        self._step, self._stream = step, torch.cuda.Stream(device)
        self._rehearsed, self._waits = 0, False
        self._recorded: tuple[torch.cuda.CUDAGraph, Batch, Tensor] | None = None

    def __call__(self, batch: Batch) -> Tensor:
        batch = batch._replace(calls=batch.calls[:0])
        if self._rehearsed < REHEARSALS:
            return self._rehearse(batch)
        if self._waits:
            return self._step(batch)
        graph, slots, loss = self._recorded = self._recorded or self._record(batch)
        for slot, part in zip(slots, batch, strict=True):
            if slot is not None and part is not None:
                slot.copy_(part)
        graph.replay()
        return loss.clone()

    def _rehearse(self, batch: Batch) -> Tensor:
        self._rehearsed += 1
        self._stream.wait_stream(torch.cuda.current_stream())
        with warnings.catch_warnings(record=True, action="always") as caught, torch.cuda.stream(self._stream):
            torch.cuda.set_sync_debug_mode("warn")
            try:
                loss = self._step(batch)
            finally:
                torch.cuda.set_sync_debug_mode("default")
        self._waits = any("called a synchronizing" in str(warning.message) for warning in caught or ())
        self._stream.synchronize()
        return loss

    def _record(self, batch: Batch) -> tuple[torch.cuda.CUDAGraph, Batch, Tensor]:
        """Recording runs nothing, so the weights stay as they are."""
        graph = torch.cuda.CUDAGraph()
        slots = Batch._make(None if part is None else part.clone() for part in batch)
        with torch.cuda.graph(graph, stream=self._stream, capture_error_mode="thread_local"):
            loss = self._step(slots)
        return graph, slots, loss
