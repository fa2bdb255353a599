"""The features and the detector as one graph of tensor operations, from samples to scores.

`features/` streams through NumPy, which cannot be exported, so this says the same for a whole stretch at
once. An export is refused unless the two agree.
"""

import math
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from soundfold.detect.bundle import Detector
from soundfold.features.frames import FLOOR_SAMPLE_FRAMES, SILENCE_DB, mel_filters
from soundfold.features.grid import grid_to_hz
from soundfold.features.levels import normalize
from soundfold.models.suppression import suppress

HEIGHT_STEPS = 4096
"""A box's band is looked up in a table with this many steps to the grid's height, whatever the scale."""


def _at_least(size: int, least: int) -> int:
    """`max` would fix the choice to that of the example which the graph is traced with."""
    return cast(int, torch.sym_max(size, least))


class PlainPooling(TorchFunctionMode):
    """Within this, adaptive max pooling, which ONNX lacks, is a gather and a maximum along each axis."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is not functional.adaptive_max_pool2d:
            return func(*args, **kwargs or {})
        features, grid = args[:2]
        for axis, wanted in enumerate((grid, grid) if isinstance(grid, int) else grid, 2):
            size = features.shape[axis]
            cell = torch.arange(pooled := wanted or size)[:, None]
            first, last = cell * size // pooled, ((cell + 1) * size + pooled - 1) // pooled - 1
            members = torch.minimum(first + torch.arange(size // pooled + 2), last)
            features = (
                features.index_select(axis, members.flatten()).unflatten(axis, members.shape).amax(axis + 1)
            )
        return features


class WaveformDetector(nn.Module):
    def __init__(self, detector: Detector) -> None:
        super().__init__()
        self.ensemble, self.features, spec = detector.build(), detector.features, detector.features.frames
        # A convolution with the Fourier basis runs in every ONNX runtime, and its STFT operator does not.
        self.mel = nn.Buffer(mel_filters(spec)) if spec.n_mels else None
        bins = torch.tensor(range(spec.n_fft // 2 + 1) if spec.n_mels else spec.linear_bins)
        angle = (bins[:, None] * torch.arange(spec.n_fft) % spec.n_fft).double() * (2 * math.pi / spec.n_fft)
        basis = torch.cat([angle.cos(), angle.sin()]) * torch.hann_window(spec.n_fft)
        self.heights_hz = nn.Buffer(
            torch.from_numpy(grid_to_hz(spec, np.linspace(-1, 2, 3 * HEIGHT_STEPS + 1)))
        )
        self.basis = nn.Buffer(basis.float()[:, None])

    def forward(self, waveform: Tensor) -> tuple[Tensor, ...]:
        """From samples at the features' rate to scores (windows, classes), starts, and any frames or boxes."""
        features, spec = self.features, self.features.frames
        frames_db = self._frames_db(waveform)
        n_frames, window, hop = frames_db.shape[0], features.window_frames, features.hop_frames
        n_windows = (_at_least(n_frames - window - 1, 0) + hop - 1) // hop + 1
        start = (torch.arange(n_windows) * hop).clamp(max=_at_least(n_frames - window, 0))
        frame = start[:, None] + torch.arange(window)
        taken = frames_db.half().float()[frame.clamp(max=n_frames - 1)]
        floor_db = taken[:, :1]
        if features.uses_floor:
            floors_db = self._floors_db(frames_db).half().float()
            centre = (start + window // 2).clamp(max=n_frames - 1)
            floor_db = floors_db[centre * floors_db.shape[0] // n_frames, None]
        inputs = normalize(taken, floor_db, features.normalize) * (frame < n_frames)[..., None]
        with PlainPooling():
            output = self.ensemble(inputs.transpose(1, 2)[:, None])
        scores, start_s = (
            self.ensemble.scores(output.logits),
            (start * spec.stft_hop).double() / spec.sample_rate,
        )
        if output.frames is not None:
            return scores, start_s, self.ensemble.scores(output.frames)
        if output.candidates is None:
            return scores, start_s
        return scores, start_s, self._placed(suppress(output.candidates), start_s, waveform.shape[0])

    def _placed(self, boxes: Tensor, start_s: Tensor, n_samples: int) -> Tensor:
        """From the grid to `start_s, end_s, low_hz, high_hz, class, score`, of shape (windows, members, boxes, 6)."""
        spec, boxes = self.features.frames, boxes.double()
        window_s = self.features.window_frames * spec.stft_hop / spec.sample_rate
        times_s = start_s[:, None, None, None] + boxes[..., 0:4:2].clamp(0, 1) * window_s
        times_s = torch.minimum(times_s, torch.full((), n_samples).double() / spec.sample_rate)
        band_hz = self.heights_hz[
            ((boxes[..., 1:4:2] + 1) * HEIGHT_STEPS).round().long().clamp(0, 3 * HEIGHT_STEPS)
        ]
        return torch.cat([times_s, band_hz, boxes[..., 4:]], -1)

    def _frames_db(self, waveform: Tensor) -> Tensor:
        spec, n_samples = self.features.frames, waveform.shape[0]
        n_frames = (n_samples + spec.stft_hop - 1) // spec.stft_hop
        sample = torch.arange((n_frames - 1) * spec.stft_hop + spec.n_fft) - (spec.n_fft - spec.stft_hop) // 2
        period = _at_least(2 * n_samples - 2, 1)
        sample = sample.abs() - sample.abs() // period * period
        mirrored = waveform[torch.minimum(sample, period - sample)]
        parts = functional.conv1d(mirrored[None, None], self.basis, stride=spec.stft_hop)[0].T
        power = torch.unflatten(parts.square(), 1, (2, -1)).sum(1)
        # A sum would be the same, but optimisers of graphs take so small a term for zero.
        return (
            10 * (power if self.mel is None else power @ self.mel).clamp(min=10 ** (SILENCE_DB / 10)).log10()
        )

    def _floors_db(self, frames_db: Tensor) -> Tensor:
        """Shape (spans, bins): the median over an even sample of each span's inner, sounding frames."""
        spec, n_frames = self.features.frames, frames_db.shape[0]
        n_spans = _at_least((n_frames + spec.floor_frames // 2) // spec.floor_frames, 1)
        span = torch.arange(n_spans)[:, None]
        first, stop = (((span + edge) * n_frames + n_spans - 1) // n_spans for edge in (0, 1))
        first, stop = first + spec.margin_frames * (first > 0), stop - spec.margin_frames * (stop < n_frames)
        frame = first + torch.arange(max(3 * spec.floor_frames // 2 + 2, FLOOR_SAMPLE_FRAMES))
        values = frames_db[frame.clamp(max=n_frames - 1)]
        sounding = (frame < stop) & (values.amax(2) > SILENCE_DB + 1)
        rank = sounding.long().cumsum(1)
        step = ((rank[:, -1:] + FLOOR_SAMPLE_FRAMES - 1) // FLOOR_SAMPLE_FRAMES).clamp(min=1)
        sampled = sounding & ((rank - 1) // step * step == rank - 1)
        lowest = values.masked_fill(~sampled[..., None], math.inf).topk(FLOOR_SAMPLE_FRAMES, 1, largest=False)
        n_sampled = sampled.long().sum(1)[:, None, None]
        median = lowest.values.gather(1, (n_sampled // 2).expand(-1, 1, spec.n_bins))
        return median.masked_fill(n_sampled == 0, SILENCE_DB)[:, 0]
