"""A recording's samples to log-power frames and noise floors, one bounded span at a time."""

import math
import warnings
from collections.abc import Iterable, Iterator
from functools import cache
from itertools import pairwise

import numpy as np
import soxr
import torch
from numpy.typing import NDArray

from soundfold.errors import UserError
from soundfold.features.settings import FrameSpec

Samples = NDArray[np.float32]
Frames = NDArray[np.float16]

SILENCE_DB = -160.0
"""The level of digital silence, far below the quantisation noise of 24-bit audio."""
FLOOR_SAMPLE_FRAMES = 256
"""Neighbouring frames overlap, so an evenly spaced sample of them gives the same median for less work."""


def log_power(samples: torch.Tensor, spec: FrameSpec) -> torch.Tensor:
    """Decibels of shape (frames, bins), where frame `i` starts at sample `i * stft_hop`."""
    taper, band = _taper_and_band(spec)
    torch.get_num_threads()  # Until asked, a new thread transforms on every core, which rounds differently.
    # torch has the faster transform, and numpy's magnitude and logarithm are four times as fast as torch's.
    power = np.abs(torch.fft.rfft(samples.unfold(0, spec.n_fft, spec.stft_hop) * taper).numpy())
    power *= power
    if spec.n_mels:
        power = (torch.from_numpy(power) @ mel_filters(spec)).numpy()
    decibels = power[:, band] + 10 ** (SILENCE_DB / 10)
    np.log10(decibels, out=decibels)
    decibels *= 10
    return torch.from_numpy(decibels)


@cache
def _taper_and_band(spec: FrameSpec) -> tuple[torch.Tensor, slice]:
    band = slice(None) if spec.n_mels else slice(spec.linear_bins.start, spec.linear_bins.stop)
    return torch.hann_window(spec.n_fft), band


@cache
def mel_filters(spec: FrameSpec) -> torch.Tensor:
    """Triangular filters on the HTK mel scale, of shape (Fourier bins, mel bins)."""
    from torchaudio.functional import melscale_fbanks  # Linear frames spare each worker this import.

    with warnings.catch_warnings(action="ignore"):
        filters = melscale_fbanks(
            spec.n_fft // 2 + 1, spec.low_hz, spec.high_hz, spec.n_bins, spec.sample_rate
        )
    if not filters.any(dim=0).all():
        raise UserError(
            f"features.n_fft {spec.n_fft} is too coarse for {spec.n_mels} mel bins: some would be empty. "
            "Raise features.n_fft or lower features.n_mels."
        )
    return torch.as_tensor(filters)


def frames_and_floors(
    pieces: Iterable[Samples], source_rate: int, n_frames: int, spec: FrameSpec, first_span: int = 0
) -> Iterator[tuple[Frames, Frames]]:
    """For each span of a recording, its frames (frames, bins) and its noise floor (bins,).

    `pieces` start at the `source_start` of `first_span`.
    """
    total = np.array(n_frames)
    bounds = spec.floor_start(np.arange(first_span, int(spec.count_floors(total)) + 1), total).tolist()
    lead = (spec.n_fft - spec.stft_hop) // 2
    stretches = [
        (first * spec.stft_hop - lead, (stop - 1) * spec.stft_hop - lead + spec.n_fft)
        for first, stop in pairwise(bounds)
    ]
    stream = resampled(pieces, source_rate, spec.sample_rate)
    origin = source_start(source_rate, n_frames, spec, first_span) * spec.sample_rate // source_rate
    for (first, stop), samples in zip(pairwise(bounds), _cut(stream, stretches, origin), strict=True):
        frames = log_power(torch.from_numpy(samples), spec)
        # Frames next to another span hear some of it. Without them, a split can fall between two spans.
        inner = frames[
            spec.margin_frames * (first > 0) : len(frames) - spec.margin_frames * (stop < n_frames)
        ]
        yield frames.half().numpy(), _floor(inner.numpy())


def source_start(source_rate: int, n_frames: int, spec: FrameSpec, span: int) -> int:
    """A sample of the recording before all that a span hears, at an instant that both rates sample."""
    frame = max(int(spec.floor_start(np.array(span), np.array(n_frames))) - spec.margin_frames, 0)
    shared_rate = math.gcd(source_rate, spec.sample_rate)
    return frame * spec.stft_hop * shared_rate // spec.sample_rate * (source_rate // shared_rate)


def _floor(frames: Samples) -> Frames:
    """Each bin's median. Dropouts would drag it down until the rest of the span saturated, so they stay out."""
    if not (frames[:, 0] > SILENCE_DB + 1).all():  # One bin nearly always shows that every frame sounds.
        frames = frames[frames.max(axis=1) > SILENCE_DB + 1]
    if not len(frames):
        return np.full(frames.shape[1], SILENCE_DB, dtype=np.float16)
    by_bin = frames[:: -(-len(frames) // FLOOR_SAMPLE_FRAMES)].T.copy()
    by_bin.sort(axis=1)
    return by_bin[:, by_bin.shape[1] // 2].astype(np.float16)


def resampled(pieces: Iterable[Samples], source_rate: int, target_rate: int) -> Iterator[Samples]:
    if source_rate == target_rate:
        yield from pieces
        return
    resampler = soxr.ResampleStream(source_rate, target_rate, num_channels=1)
    for piece in pieces:
        yield resampler.resample_chunk(piece)
    yield resampler.resample_chunk(np.empty(0, dtype=np.float32), last=True)


def _cut(stream: Iterator[Samples], stretches: list[tuple[int, int]], origin: int) -> Iterator[Samples]:
    """Successive, perhaps overlapping, stretches of a stream that starts at `origin`, mirrored past its ends."""
    held = np.empty(0, dtype=np.float32)
    for start, end in stretches:
        first = max(start, 0)
        parts, reached = [held], origin + len(held)
        while reached < end and (piece := next(stream, None)) is not None:
            parts.append(piece)
            reached += len(piece)
        held, origin = (np.concatenate(parts) if len(parts) > 1 else held)[first - origin :], first
        inside = held[: end - first]
        missing = (first - start, end - first - len(inside))
        yield np.pad(inside, missing, "reflect" if len(inside) else "constant") if any(missing) else inside
    for _ in stream:  # A reader finds out that a file is cut short only at its end.
        pass
