"""From a window's decibels to a model's inputs: mixing in other windows, and normalising."""

import math

import torch
from torch import Tensor
from torch.nn import functional

from soundfold.features.settings import FLOORED, Normalization

NEPERS_PER_DB = math.log(10) / 10
FLOOR_RANGE_DB = 30.0
BINS_RANGE_DEVIATIONS = 6.0
PCEN_SMOOTHING, PCEN_GAIN, PCEN_BIAS = 0.025, 0.98, 2.0
"""Those of Wang et al. (2017), whose power is a half."""
PCEN_RANGE = 5.0
"""Just over the most that a sudden sound can reach with those."""


def mixed(own_db: Tensor, other_db: Tensor, gain_db: Tensor, method: Normalization) -> Tensor:
    """Adds the power of other windows, each bin's noise brought to `gain_db` over that of their own.

    So a call loses a known share of its lead over the noise, whatever the other site's spectrum. Both have the
    shape (windows, frames + 1, bins), with the floor last.
    """
    apart_db = own_db - other_db
    # Where the method has no use for floors, a fold does not keep their spans apart, so they must not be read.
    level_db = apart_db[:, -1:] if method in FLOORED else apart_db[:, :-1].mean(1, keepdim=True)
    return own_db + functional.softplus(level_db + gain_db[:, None, None] - apart_db, beta=NEPERS_PER_DB)


def normalize(frames_db: Tensor, floor_db: Tensor, method: Normalization) -> Tensor:
    """Frames (windows, frames, bins) and floors (windows, 1, bins) to values in 0..1."""
    if method == "floor":
        return (frames_db - floor_db).div_(FLOOR_RANGE_DB).clamp_(0, 1)
    if method == "pcen":
        return _pcen(frames_db - floor_db).div_(PCEN_RANGE).clamp_(0, 1)
    if method == "bins":
        deviation, mean = torch.std_mean(frames_db, 1, keepdim=True, correction=0)
        return ((frames_db - mean) / (deviation + 1e-3) / BINS_RANGE_DEVIATIONS).clamp_(0, 1)
    low, high = frames_db.amin((1, 2), keepdim=True), frames_db.amax((1, 2), keepdim=True)
    return (frames_db - low).div_((high - low).clamp_min(1e-6))  # Digital silence would give 0 / 0.


def _pcen(over_floor_db: Tensor) -> Tensor:
    """Per-channel energy normalisation. Its running mean starts at the floor, so each window stands alone."""
    power, kept = (over_floor_db.clamp(max=100) * NEPERS_PER_DB).exp(), 1 - PCEN_SMOOTHING
    frame = torch.arange(power.shape[1], device=power.device)[:, None]
    running, lag = PCEN_SMOOTHING * power, 1
    while lag < len(frame):  # Each pass doubles how far back the sum reaches.
        running, lag = running + kept**lag * functional.pad(running[:, :-lag], (0, 0, lag, 0)), 2 * lag
    running = running + kept ** (frame + 1)
    return (power / (running + 1e-6) ** PCEN_GAIN + PCEN_BIAS).sqrt() - math.sqrt(PCEN_BIAS)
