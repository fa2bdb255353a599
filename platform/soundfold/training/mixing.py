"""Which training windows are laid over which, and how loudly."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from soundfold.features.timeline import ABSENT, PRESENT, UNKNOWN, Indices, Labels
from soundfold.training.settings import TrainSettings

NOISE_DB = (-9.0, 0.0)
MIXUP_DB = (-3.0, 3.0)


class Mixes(NamedTuple):
    partner: Indices
    gain_db: NDArray[np.float32]
    """Of the partner's noise floor over the window's own. Minus infinity leaves the window alone."""
    with_calls: NDArray[np.bool_]


def draw_mixes(
    labels: Labels, n_windows: int, settings: TrainSettings, rng: np.random.Generator
) -> Mixes | None:
    """Partners for so many windows, from those with these labels. Noise is a window known to hold no call."""
    noise = np.flatnonzero((labels == ABSENT).all(axis=1))
    noise_share, call_share = (settings.mix_noise or 0) if len(noise) else 0, settings.mixup or 0
    if not (noise_share or call_share):
        return None
    lot, partner = rng.random(n_windows), rng.integers(len(labels), size=n_windows)
    with_calls = lot < call_share
    gain_db = np.where(with_calls, rng.uniform(*MIXUP_DB, n_windows), -np.inf)
    noisy = np.flatnonzero(~with_calls & (lot < call_share + noise_share))
    partner[noisy], gain_db[noisy] = rng.choice(noise, len(noisy)), rng.uniform(*NOISE_DB, len(noisy))
    return Mixes(partner, gain_db.astype(np.float32), with_calls)


def united(first: Labels, second: Labels) -> Labels:
    """The labels of two windows heard together."""
    either = (first == PRESENT) | (second == PRESENT)
    return np.where(either, np.int8(PRESENT), np.where(first == second, first, np.int8(UNKNOWN)))
