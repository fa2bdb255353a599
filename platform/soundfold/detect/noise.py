"""Sound from other sites, laid over a recording at a known level."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
import torch

from soundfold.corpus.audio import read_span
from soundfold.features.frames import SILENCE_DB, Samples, resampled
from soundfold.features.gathering import Gatherer, StoredWindows
from soundfold.features.grid import hz_to_grid
from soundfold.features.timeline import ABSENT, Indices
from soundfold.features.windows import Windows
from soundfold.samples import to_samples

MOST_STRETCHES = 96
FADE_SHARE = 0.125
LEVEL_WINDOWS = 16


def calls_band(windows: Windows) -> slice:
    """The bins in which most calls lie, or all where the annotations give no frequencies."""
    calls, spec = windows.timeline.calls, windows.features.frames
    if not len(calls.start) or np.isnan(calls.high_hz).any():
        return slice(None)
    band_hz = np.quantile(calls.low_hz, 0.05), np.quantile(calls.high_hz, 0.95)
    low, high = (hz_to_grid(spec, band_hz) * spec.n_bins).clip(0, spec.n_bins - 1).astype(int)
    return slice(low, high + 1)


def level_db(stored: StoredWindows, rows: Indices, band: slice) -> float:
    """The noise floor of these windows, as a mean of decibels over the band."""
    rows = rows[:: -(-len(rows) // LEVEL_WINDOWS)]
    floors_db = Gatherer(stored, rows, torch.device("cpu")).decibels(rows)[:, -1, band]
    return floors_db.float().mean(1).median().item()


@dataclass(frozen=True)
class Noise:
    stretches: list[list[Samples]]
    """For each block that gave some, windows known to hold no call, brought to a level of 0 dB."""

    @classmethod
    def of(
        cls,
        stored: StoredWindows,
        recordings: pd.DataFrame,
        rows: Indices,
        band: slice,
        rng: np.random.Generator,
    ) -> "Noise":
        """From a sample of those among `rows` that hold no call."""
        windows, by_block = stored.windows, dict[str, list[Samples]]()
        quiet = rng.permutation(rows[(windows.given[rows] == ABSENT).all(axis=1)])[:MOST_STRETCHES]
        for row, start_s, end_s in zip(quiet, *windows.span_s(quiet), strict=True):
            if (level := level_db(stored, row[None], band)) < SILENCE_DB + 1:
                continue
            url, channel, rate, block = recordings.loc[
                windows.recording[row], ["url", "channel", "sample_rate", "block"]
            ]
            samples = read_span(url, int(channel), *to_samples([start_s, end_s - start_s], rate).tolist())
            samples = np.concatenate([*resampled([samples], rate, windows.features.frames.sample_rate)])
            by_block.setdefault(block, []).append((samples - samples.mean()) * 10 ** (-level / 20))
        return cls(list(by_block.values()))

    def beside(
        self, pieces: Iterable[Samples], rng: np.random.Generator
    ) -> Iterator[tuple[Samples, Samples]]:
        """Each piece of a recording, with as many samples of one block's unbroken noise."""
        endless = _chained(self.stretches[rng.integers(len(self.stretches))], rng)
        held: Samples = np.empty(0, dtype=np.float32)
        for piece in pieces:
            parts, n_held = [held], len(held)
            while n_held < len(piece):
                parts.append(next(endless))
                n_held += len(parts[-1])
            noise, held = np.split(np.concatenate(parts), [len(piece)])
            yield piece, noise


def _chained(stretches: list[Samples], rng: np.random.Generator) -> Iterator[Samples]:
    """Random stretches that fade into each other at constant power, as a cut would sound like a click."""
    n_fading = int(FADE_SHARE * max(map(len, stretches)))
    stretches = [one for one in stretches if len(one) > 2 * n_fading]
    rising = np.sin(np.linspace(0, np.pi / 2, n_fading, dtype=np.float32))
    tail = stretches[0][len(stretches[0]) - n_fading :]
    while True:
        one = stretches[rng.integers(len(stretches))]
        head, middle, following = np.split(one, [n_fading, len(one) - n_fading])
        yield np.concatenate([tail * rising[::-1] + head * rising, middle])
        tail = following
