"""How an attempt at a trial ended, and so what to do next."""

import re
import traceback
from dataclasses import dataclass
from typing import Literal, Self

import ray
import torch

from soundfold import storage

MEMORY_MEND = (
    "Lower train.batch_size, or give each trial more room with cluster.gpus_per_trial, "
    "cluster.cpus_per_worker or cluster.trials_at_once."
)

_NO_MEMORY = re.compile(r"out of memory|can't allocate memory|ALLOC_FAILED|bad_alloc", re.IGNORECASE)
_PEER_OR_DEVICE = re.compile(r"gloo|NCCL|CUDA error|Connection (closed|reset)")
"""PyTorch raises a plain RuntimeError when a fellow worker dies or a card fails."""


@dataclass(frozen=True)
class Outcome:
    kind: Literal["done", "failed", "lost", "crowded", "halted"]
    """`failed` would happen again. `lost` (a process or a node) and `crowded` (memory) may not.
    `halted` is a fault of the storage, which every other trial would meet too."""
    text: str = ""

    @classmethod
    def of(cls, error: BaseException) -> Self:
        if storage.is_full(error):
            error = storage.explained(getattr(error, "filename", None) or "a worker's files", error)
        if isinstance(error, storage.StorageError):
            return cls("halted", str(error))
        text = storage.redacted("".join(traceback.format_exception(error)))
        said = str(error) if isinstance(error, RuntimeError) else ""
        if isinstance(error, MemoryError | torch.OutOfMemoryError) or _NO_MEMORY.search(said):
            return cls("crowded", text)
        passing = isinstance(error, ray.exceptions.RayError | torch.distributed.DistError)
        return cls(
            "lost" if passing or storage.is_fault(error) or _PEER_OR_DEVICE.search(said) else "failed", text
        )

    @property
    def worth_retrying(self) -> bool:
        return self.kind in ("lost", "crowded")

    def report(self, attempts: int) -> str:
        """For a trial that is given up. The last line is the one that the user is shown."""
        if not self.worth_retrying:
            return self.text
        if self.kind == "crowded":
            ending = f"The trial ran out of memory in {attempts} attempt(s) in a row. {MEMORY_MEND}"
        else:
            ending = (
                f"The trial was cut short in {attempts} attempt(s) in a row. If memory ran out: {MEMORY_MEND}"
            )
        return f"{self.text.rstrip()}\n{ending}\n"
