"""From a recording to a model's inputs, with no frame store between them and in bounded memory."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from soundfold.corpus.audio import Header, read_header, read_pieces
from soundfold.errors import UserError
from soundfold.features.frames import Frames, Samples, frames_and_floors, source_start
from soundfold.features.gathering import cut_windows
from soundfold.features.settings import Features
from soundfold.features.store import PIECE_SAMPLES
from soundfold.features.timeline import Indices
from soundfold.features.windows import Windows, unlabelled_windows
from soundfold.samples import at_rate, to_samples

CELLS_PER_CUT = 2**19
"""Windows are cut this many cells at a time, which stay in the processor's cache."""


def covering_windows(features: Features, n_samples: Indices, sample_rates: Indices) -> Windows:
    """The windows of recordings of these lengths. They reach each one's end, even if training dropped tails."""
    lengths = np.maximum(at_rate(n_samples, sample_rates, features.frames.sample_rate), 1)
    return unlabelled_windows(replace(features, tail="cover"), lengths)


def windows_of(features: Features, header: Header) -> Windows:
    return covering_windows(features, np.array([header.n_samples]), np.array([header.sample_rate]))


def stream_inputs(windows: Windows, url: str, channel: int, sample_rate: int) -> Iterator[Tensor]:
    """The inputs of one recording's windows, a few at a time and in order, just as training gathers them."""
    spec, n_frames = windows.features.frames, windows.n_frames[0]
    span = int(spec.floor_of(windows.start_frame[0], n_frames))  # The audio before it is not decoded.
    pieces = read_pieces(url, channel, PIECE_SAMPLES, source_start(sample_rate, int(n_frames), spec, span))
    return inputs_of(windows, pieces, sample_rate, span)


def inputs_of(
    windows: Windows, pieces: Iterable[Samples], sample_rate: int, first_span: int = 0
) -> Iterator[Tensor]:
    """The same from its samples, which begin at the `source_start` of `first_span`."""
    features, n_frames = windows.features, int(windows.n_frames[0])
    spans = frames_and_floors(pieces, sample_rate, n_frames, features.frames, first_span)
    first_frame = int(features.frames.floor_start(np.array(first_span), windows.n_frames[0]))
    held = _Held(spans, n_frames, first_frame, first_span)
    step = max(CELLS_PER_CUT // (features.frames.n_bins * features.window_frames), 1)
    for first in range(0, len(windows), step):
        yield cut_windows(windows, np.arange(first, min(first + step, len(windows))), held.take)


def window_input(features: Features, url: str, start_s: float, channel: int = 0) -> Tensor:
    """The input, of shape (1, 1, bins, frames), of the window that `window_at` places."""
    header = read_header(url)
    return next(stream_inputs(window_at(features, header, start_s, url), url, channel, header.sample_rate))


def window_at(features: Features, header: Header, start_s: float, name: str) -> Windows:
    """The one window that starts at the nearest frame, or earlier if it would pass the recording's end."""
    length_s = header.n_samples / header.sample_rate
    if not 0 <= start_s < length_s:
        raise UserError(f"{name} is {length_s:g} s long, so no window starts at {start_s:g} s.")
    windows, spec = windows_of(features, header), features.frames
    frame = to_samples([start_s], spec.sample_rate / spec.stft_hop)
    last = np.maximum(windows.n_frames - features.window_frames, 0)
    return replace(windows, recording=windows.recording[:1], start_frame=np.minimum(frame, last))


class _Held:
    """The spans of a recording's frames that windows still need. It is asked for them in order of time."""

    def __init__(
        self, spans: Iterator[tuple[Frames, Frames]], n_frames: int, first_frame: int, first_floor: int
    ) -> None:
        self._spans, self._n_frames = spans, n_frames
        self._held: list[tuple[Frames, Frames]] = []
        self._first_frame, self._first_floor, self._reached = first_frame, first_floor, first_frame

    def take(self, wanted: Indices) -> Tensor:
        """Each row of `wanted` numbers a window's frames and then its floor, as the frame store does."""
        while self._reached <= wanted[-1, -2]:
            self._held.append(next(self._spans))
            self._reached += len(self._held[-1][0])
            while self._held and self._first_frame + len(self._held[0][0]) <= wanted[0, 0]:
                self._first_frame += len(self._held.pop(0)[0])
                self._first_floor += 1
        if self._reached == self._n_frames:
            next(self._spans, None)  # The reader's last check, and it closes the file.
        frames, floors = zip(*self._held, strict=True)
        rows = wanted - self._first_frame
        rows[:, -1] -= self._n_frames - self._reached + self._first_floor
        table = torch.from_numpy(np.concatenate([*frames, np.stack(floors)]))
        return table.index_select(0, torch.from_numpy(rows.ravel())).view(*rows.shape, -1)
