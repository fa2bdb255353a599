"""A loss that trains like the default one, notes where it runs, and meets trouble on cue."""

import fcntl
import json
import os
import signal
import time
from pathlib import Path

import torch
from torch import distributed

from soundfold.losses.bce import Bce


class Troubled(Bce):
    """At the start of each epoch it adds a line to `diary`, and waits while a file `hold-EPOCH` lies there.

    In each of `epochs` the last worker meets `trouble`, the first `times` that it gets there.
    """

    def __init__(self, training_set, diary, label="", trouble=None, epochs=(2,), times=1, pause_s=0):
        super().__init__()
        self._diary, self._label, self._pause_s = Path(diary), label, pause_s
        self._trouble, self._epochs, self._times = trouble, epochs, times
        self._seed, self._noted = torch.initial_seed(), None

    def forward(self, output, batch):
        loss = super().forward(output, batch)
        if self._noted == self.epoch:
            return loss
        self._noted = self.epoch
        rank, workers = (
            (distributed.get_rank(), distributed.get_world_size()) if distributed.is_initialized() else (0, 1)
        )
        visits = self._note(rank)
        time.sleep(self._pause_s)
        while self._diary.with_name(f"hold-{self.epoch}").exists():
            time.sleep(0.05)
        if self._trouble and self.epoch in self._epochs and visits <= self._times and rank == workers - 1:
            return self._meet(loss)
        return loss

    def _note(self, rank):
        place = {"label": self._label, "trial": self._seed, "epoch": self.epoch, "rank": rank}
        where = {
            "pid": os.getpid(),
            "home": os.environ["HOME"],
            "gpus": os.environ.get("CUDA_VISIBLE_DEVICES"),
        }
        with self._diary.open("a+") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            print(json.dumps(place | where | {"time": time.time()}), file=file, flush=True)
            file.seek(0)
            return sum(place.items() <= json.loads(line).items() for line in file)

    def _meet(self, loss):
        match self._trouble:
            case "killed":
                os.kill(os.getpid(), signal.SIGKILL)
            case "nan":
                return loss * torch.nan
            case "memory":
                torch.empty(2**58)  # More than any address space, so the allocator refuses at once.
            case "bug":
                raise ValueError("A bug in the loss.")
        return loss
