"""Between a recording's time and frequency and a window's grid, on which both run from 0 to 1.

Frame `i` of `n` covers `[i / n, (i + 1) / n)`, and so does bin `i`, with its centre frequency in the middle.
"""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from soundfold.features.settings import Features, FrameSpec

Floats = NDArray[np.float64]


def time_to_grid(features: Features, samples_into_window: ArrayLike) -> Floats:
    return np.asarray(samples_into_window, dtype=np.float64) / _window_samples(features)


def grid_to_time(features: Features, x: ArrayLike) -> NDArray[np.int64]:
    """The nearest sample, counted from the window's start."""
    return np.rint(np.asarray(x, dtype=np.float64) * _window_samples(features)).astype(np.int64)


def hz_to_grid(spec: FrameSpec, hz: ArrayLike) -> Floats:
    """What lies outside the band goes to its edge, which is within a bin of the grid's."""
    bottom, top = _ends(spec)
    return (_warp(spec, np.clip(hz, spec.low_hz, spec.high_hz)) - bottom) / (top - bottom)


def grid_to_hz(spec: FrameSpec, y: ArrayLike) -> Floats:
    bottom, top = _ends(spec)
    warped = bottom + np.asarray(y, dtype=np.float64) * (top - bottom)
    hz = 700 * np.expm1(warped) if spec.n_mels else warped
    return np.asarray(np.clip(hz, spec.low_hz, spec.high_hz))


def _window_samples(features: Features) -> int:
    return features.window_frames * features.frames.stft_hop


def _warp(spec: FrameSpec, hz: ArrayLike) -> Floats:
    """To the scale on which bins are evenly spaced. The mel scale's constant factor would cancel."""
    hz = np.asarray(hz, dtype=np.float64)
    return np.log1p(hz / 700) if spec.n_mels else hz


def _ends(spec: FrameSpec) -> tuple[float, float]:
    """Half a bin below the first bin's centre, and half a bin above the last one's."""
    if spec.n_mels:
        low, high = _warp(spec, [spec.low_hz, spec.high_hz])
        step = (high - low) / (spec.n_mels + 1)  # The band's edges are the feet of the outer filters.
        return low + step / 2, high - step / 2
    step = spec.sample_rate / spec.n_fft
    return (spec.linear_bins.start - 0.5) * step, (spec.linear_bins.stop - 0.5) * step
