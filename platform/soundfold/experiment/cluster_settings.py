"""Where an experiment runs, and what each of its trials gets."""

import math
from typing import Literal, Self

from pydantic import NonNegativeFloat, NonNegativeInt, PositiveInt, model_validator

from soundfold.settings import Settings


class ClusterSettings(Settings):
    launcher: Literal["auto", "train", "actor"] = "auto"
    """`train` runs each trial in a Ray Train `TorchTrainer`, and `actor` in Tune's own reused actor.
    `auto` is `train` where a trial has a GPU or several workers."""
    gpus_per_trial: NonNegativeFloat | None = None
    """A fraction shares a GPU between trials. By default one for each worker, if the cluster has GPUs."""
    workers_per_trial: PositiveInt | None = None
    """Processes that train one trial together. By default one, or one for each of its GPUs."""
    cpus_per_worker: PositiveInt = 1
    """Also the threads that a worker computes with."""
    trials_at_once: PositiveInt | None = None
    """A limit, to leave memory or nodes to others. By default as many as fit."""
    retries: NonNegativeInt = 5
    """How often in a row a trial resumes after losing its process or running out of memory."""
    storage_wait_s: NonNegativeFloat = 900
    """How long a run waits for storage that has stopped answering."""

    @property
    def workers(self) -> int:
        return self.workers_per_trial or max(math.ceil(self.gpus_per_trial or 0), 1)

    @model_validator(mode="after")
    def _workers_can_be_launched(self) -> Self:
        if self.workers > 1 and self.launcher == "actor":
            raise ValueError("several workers for a trial need `launcher: train`")
        if self.workers > 1 and self.gpus_per_trial and self.gpus_per_trial != self.workers:
            raise ValueError("workers that train together need one whole GPU each, or none")
        if 0 < (self.gpus_per_trial or 0) < 0.01:
            raise ValueError("`gpus_per_trial` is 0, or at least 0.01")
        if self.workers == 1 and (self.gpus_per_trial or 0) > 1:
            raise ValueError("one worker uses one GPU; leave `workers_per_trial` out")
        return self
