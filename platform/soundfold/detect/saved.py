"""Each recording's window scores, kept so that no recording is scored twice.

A file is named for the recording's key and is written whole or not at all, so its name says that it is done.
"""

from dataclasses import dataclass

import numpy as np
import safetensors.numpy
from safetensors import SafetensorError

from soundfold import storage
from soundfold.errors import UserError
from soundfold.scoring.windows import Scores

SUFFIX = ".safetensors"


@dataclass(frozen=True)
class Scored:
    scores: Scores
    """A row for each window, in the form of the detector's task."""
    n_samples: int
    sample_rate: int
    """Both are the recording's own."""


@dataclass(frozen=True)
class SavedScores:
    url: str

    def keys(self) -> set[str]:
        return {name.removesuffix(SUFFIX) for name in storage.names(self.url) if name.endswith(SUFFIX)}

    def holds(self, key: str) -> bool:
        return storage.exists(self._path(key))

    def write(self, key: str, scored: Scored) -> None:
        tensors = {"scores": scored.scores, "audio": np.array([scored.n_samples, scored.sample_rate])}
        storage.write(self._path(key), safetensors.numpy.save(tensors))

    def read(self, key: str) -> Scored:
        try:
            tensors = safetensors.numpy.load(storage.read(self._path(key)) or b"")
        except SafetensorError:
            storage.remove(self._path(key))
            raise UserError(
                f"{self._path(key)} was damaged. Run again to score that recording anew."
            ) from None
        return Scored(tensors["scores"], *tensors["audio"].tolist())

    def _path(self, key: str) -> str:
        return storage.join(self.url, key + SUFFIX)
