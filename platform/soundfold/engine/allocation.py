"""What one trial gets of a cluster, and how many fit."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Self

from soundfold.experiment.cluster_settings import ClusterSettings

Resources = Mapping[str, float]


@dataclass(frozen=True)
class Allocation:
    workers: int
    cpus_per_worker: int
    gpus_per_worker: float
    in_trainer: bool
    storage_wait_s: float

    @classmethod
    def of(cls, settings: ClusterSettings, *, has_gpus: bool) -> Self:
        workers, asked = settings.workers, settings.gpus_per_trial
        gpus = float(has_gpus) if asked is None else asked / workers
        in_trainer = settings.launcher == "train" or (
            settings.launcher == "auto" and (gpus > 0 or workers > 1)
        )
        return cls(workers, settings.cpus_per_worker, gpus, in_trainer, settings.storage_wait_s)

    def __str__(self) -> str:
        return (
            f"{self.workers} worker(s), each with {self.cpus_per_worker} CPU(s) "
            f"and {self.gpus_per_worker:g} GPU(s)"
        )

    @property
    def resources(self) -> dict[str, float]:
        """Of one worker."""
        return {"CPU": self.cpus_per_worker} | ({"GPU": self.gpus_per_worker} if self.gpus_per_worker else {})

    def slots(self, nodes: Iterable[Resources]) -> int:
        """How many trials these nodes have room for."""
        return sum(map(self._workers_on, nodes)) // self.workers

    def _workers_on(self, node: Resources) -> int:
        by_cpus = int(node.get("CPU", 0) // self.cpus_per_worker)
        if not self.gpus_per_worker:
            return by_cpus
        # A fraction cannot straddle two GPUs.
        return min(by_cpus, int(node.get("GPU", 0)) * int(1 / self.gpus_per_worker + 1e-9))
