"""Windows as tensors: gathered from memory-mapped shards, then normalised on the device."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from soundfold.corpus.records import Corpus
from soundfold.features.cache import local_copy
from soundfold.features.images import read_images
from soundfold.features.levels import mixed, normalize
from soundfold.features.store import Entry, FrameStore
from soundfold.features.timeline import Indices
from soundfold.features.windows import Windows

Overlay = tuple[Tensor, Tensor]
"""The decibels of other windows to add, and their gains."""


@dataclass(frozen=True, eq=False)
class StoredWindows:
    """A window index with the place of each recording's frames. It is small enough to send to any node."""

    windows: Windows
    shard_urls: tuple[str, ...]
    shard: Indices
    first_row: Indices
    audio: NDArray[np.bytes_]
    """A digest of each recording's samples."""
    image_root: str = ""

    @classmethod
    def of(cls, windows: Windows, store: FrameStore, entries: list[Entry]) -> "StoredWindows":
        names, shard = np.unique([entry.shard for entry in entries], return_inverse=True)
        first_row = np.array([entry.first_row for entry in entries])
        audio = np.array([entry.audio for entry in entries], dtype="S16")
        return cls(windows, tuple(store.shard_url(name) for name in names), shard, first_row, audio)

    @classmethod
    def of_images(cls, windows: Windows, corpus: Corpus) -> "StoredWindows":
        """Images stay where they are, and their stamps stand for their contents."""
        stamps, none = np.array(corpus.recordings["stamp"].tolist(), dtype="S16"), np.empty(0, dtype=np.int64)
        return cls(windows, (), none, none, stamps, corpus.root)


class Gatherer:
    """Cuts windows out of the shards that hold `rows`.

    With `budget_bytes` to spare on the device, the shards are copied there and a batch is one indexing
    operation. Otherwise they stay mapped, and the operating system keeps what fits in memory.
    """

    def __init__(
        self, stored: StoredWindows, rows: Indices, device: torch.device, budget_bytes: int = 0
    ) -> None:
        self.stored, self.device = stored, device
        n_bins = stored.windows.features.frames.n_bins
        needed = [] if stored.image_root else np.unique(stored.shard[stored.windows.recording[rows]]).tolist()
        self._mapped = {shard: _map(stored.shard_urls[shard], n_bins) for shard in needed}
        self._resident: Tensor | None = None
        if 0 < sum(matrix.nbytes for matrix in self._mapped.values()) <= budget_bytes:
            sizes = np.zeros(len(stored.shard_urls), dtype=np.int64)
            sizes[needed] = [len(matrix) for matrix in self._mapped.values()]
            self._offset = np.cumsum(sizes) - sizes
            self._resident = torch.empty((int(sizes.sum()), n_bins), dtype=torch.float16, device=device)
            for shard, matrix in self._mapped.items():
                self._resident[self._offset[shard] : self._offset[shard] + len(matrix)] = matrix

    def __call__(
        self, rows: Indices, shift_frames: Indices | int = 0, overlay: Overlay | None = None
    ) -> Tensor:
        """Float32 inputs in 0..1, of shape (windows, 1, bins, frames). Padding is 0."""
        if (images := self.stored.windows.images) is not None:
            pixels = read_images(self.stored.image_root, images[rows], self.stored.windows.features.shape)
            return to_device(pixels, self.device) / 255
        return cut_windows(self.stored.windows, rows, partial(self._take, rows), shift_frames, overlay)

    def decibels(self, rows: Indices, shift_frames: Indices | int = 0) -> Tensor:
        """As stored, of shape (windows, frames + 1, bins): each window's frames, and then its noise floor."""
        return self._take(rows, _places(self.stored.windows, rows, shift_frames)[0])

    def _take(self, windows: Indices, places: Indices) -> Tensor:
        recording = self.stored.windows.recording[windows]
        shard, rows = self.stored.shard[recording], self.stored.first_row[recording, None] + places
        if self._resident is not None:
            return self._resident[to_device(torch.from_numpy(self._offset[shard, None] + rows), self.device)]
        n_bins = self.stored.windows.features.frames.n_bins
        taken = torch.empty((*rows.shape, n_bins), dtype=torch.float16, pin_memory=self.device.type == "cuda")
        for source, index, out in zip(shard.tolist(), torch.from_numpy(rows), taken, strict=True):
            torch.index_select(self._mapped[source], 0, index, out=out)
        return to_device(taken, self.device)


def cut_windows(
    windows: Windows,
    rows: Indices,
    take: Callable[[Indices], Tensor],
    shift_frames: Indices | int = 0,
    overlay: Overlay | None = None,
) -> Tensor:
    """Model inputs, from wherever `take` finds decibels.

    It is given places (windows, frames + 1) in each window's recording, whose floors follow its frames, and
    returns (windows, frames + 1, bins).
    """
    wanted, padding = _places(windows, rows, shift_frames)
    taken, method = take(wanted).float(), windows.features.normalize
    if overlay is not None:
        taken = mixed(taken, *overlay, method)
    inputs = normalize(taken[:, :-1], taken[:, -1:], method)
    if padding.any():
        inputs.masked_fill_(to_device(torch.from_numpy(padding), taken.device)[..., None], 0)
    return inputs.transpose(1, 2).contiguous().unsqueeze(1)


def _places(
    windows: Windows, rows: Indices, shift_frames: Indices | int
) -> tuple[Indices, NDArray[np.bool_]]:
    """Those that `take` is given, and which of the frames are padding."""
    n_frames = windows.n_frames[windows.recording[rows]]
    frame = (windows.start_frame[rows] + shift_frames)[:, None] + np.arange(windows.features.window_frames)
    # Padding repeats the last frame until it is zeroed, so it moves no minimum. The floor rides along.
    wanted = np.column_stack([np.minimum(frame, n_frames[:, None] - 1), n_frames + windows.floor(rows)])
    return wanted, frame >= n_frames[:, None]


def to_device(tensor: Tensor, device: torch.device) -> Tensor:
    """Copies from pinned memory, as only then does the host not wait for the card."""
    return tensor.pin_memory().to(device, non_blocking=True) if device.type == "cuda" else tensor


def _map(url: str, n_bins: int) -> Tensor:
    path = local_copy(url)
    # Unlike numpy's memmap, this holds no file open, so thousands of shards stay within the process's limit.
    return torch.from_file(str(path), size=path.stat().st_size // 2, dtype=torch.float16).view(-1, n_bins)
