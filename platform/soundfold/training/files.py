"""The files that a worker writes into a trial's folder, each atomically and none by pickle.

- `checkpoint.safetensors`: all that training resumes from. It goes when training ends.
- `weights.safetensors`: the model at its best epoch; `val.safetensors`: its validation scores.
- `training.json`: the curves by epoch. Written after those two, it says that training has ended.
- `test-<digest>.safetensors`: the scores of one set of test windows; `timing-<digest>.json`: their cost.
"""

import json
from dataclasses import dataclass
from typing import Any

import safetensors.torch
import torch
from safetensors import SafetensorError

from soundfold import storage
from soundfold.scoring.windows import Scores

Tensors = dict[str, torch.Tensor]

CHECKPOINT, WEIGHTS = "checkpoint.safetensors", "weights.safetensors"
VAL_SCORES, TRAINING = "val.safetensors", "training.json"


def test_scores(test_digest: str) -> str:
    return f"test-{test_digest}.safetensors"


def timing(test_digest: str) -> str:
    return f"timing-{test_digest}.json"


def read_tensors(url: str) -> Tensors | None:
    """None if the file is missing or damaged, as either way it has to be made again."""
    try:
        return safetensors.torch.load(storage.read(url) or b"")
    except SafetensorError:
        return None


@dataclass(frozen=True)
class TrialFiles:
    url: str

    def path(self, name: str) -> str:
        return storage.join(self.url, name)

    def tensors(self, name: str) -> Tensors | None:
        return read_tensors(self.path(name))

    def scores(self, name: str) -> Scores | None:
        """Shape (windows, classes)."""
        return tensors["scores"].numpy() if (tensors := self.tensors(name)) else None

    def record(self, name: str) -> dict[str, Any] | None:
        record: dict[str, Any] | None = storage.read_json(self.path(name))
        return record

    def save_tensors(self, name: str, tensors: Tensors) -> None:
        # Copies, because safetensors takes neither channels-last memory nor tied weights.
        plain = {
            key: value.detach().to("cpu", memory_format=torch.contiguous_format, copy=True)
            for key, value in tensors.items()
        }
        storage.write(self.path(name), safetensors.torch.save(plain))

    def save_record(self, name: str, record: dict[str, Any]) -> None:
        storage.write(self.path(name), json.dumps(record, indent=1))
