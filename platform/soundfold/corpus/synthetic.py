"""A seeded synthetic corpus: downsweeps like the D-calls of Antarctic blue whales, among decoys.

Each site has a noise of its own, so a detector that leans on the noise fails at the next one.
"""

import io
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Annotated

import numpy as np
import pandas as pd
import soundfile
from numpy.typing import NDArray
from pydantic import Field, NonNegativeFloat, NonNegativeInt

from soundfold import storage
from soundfold.corpus.writing import to_csv
from soundfold.settings import Settings

Signal = NDArray[np.float32]
Call = tuple[str, float, float, float, float]

LABEL, Z_LABEL = "downsweep", "z-call"
TOP_HZ = 110.0
LONGEST_S = 5.0
NOISE_LEVEL = 0.002
"""Leaves room for the loudest sound below full scale, and for the quietest above 16-bit rounding."""


class SyntheticSettings(Settings):
    sites: Annotated[int, Field(ge=1, le=1000)] = 3
    recordings: Annotated[int, Field(ge=1, le=100_000)] = 12
    """At each site."""
    duration_s: Annotated[float, Field(ge=2 * LONGEST_S, le=86_400)] = 300
    """Of each recording."""
    sample_rate: Annotated[int, Field(ge=250, le=48_000)] = 250
    calls_per_hour: Annotated[NonNegativeFloat, Field(le=3600)] = 60
    z_calls_per_hour: Annotated[NonNegativeFloat, Field(le=3600)] = 0
    """Of a second, lower call type. A third of them begin together with a downsweep."""
    decoys_per_hour: Annotated[NonNegativeFloat, Field(le=3600)] = 90
    snr_db: tuple[float, float] = (5.0, 16.0)
    """The range of a call's power over that of the noise in the 4 Hz around it."""
    seed: NonNegativeInt = 0


@dataclass(frozen=True)
class _Site:
    slope: float
    """Noise power falls as frequency to this power."""
    chorus_hz: float
    chorus_gain: float
    hum_hz: NDArray[np.float64]
    pitch: float
    """Calls here are this much higher than elsewhere."""

    @classmethod
    def draw(cls, rng: np.random.Generator) -> "_Site":
        hum_hz = rng.uniform(20, TOP_HZ, rng.integers(1, 5))
        return cls(rng.uniform(0, 2), rng.uniform(18, 60), rng.uniform(1, 6), hum_hz, rng.uniform(0.9, 1.1))

    def gain(self, hz: NDArray[np.floating]) -> NDArray[np.float64]:
        """The noise's amplitude at each frequency, against white noise."""
        chorus = 1 + self.chorus_gain * np.exp(-(((hz - self.chorus_hz) / 5) ** 2))
        return np.asarray(chorus * (np.maximum(hz, 10) / 50) ** (-self.slope / 2))


def generate(settings: SyntheticSettings, root: str) -> None:
    """Writes the corpus in the plain layout. The annotations come last, and mark it as whole."""

    def write(site: int, recording: int) -> list[tuple[object, ...]]:
        file = f"site-{site + 1}/recording-{recording + 1:03}.wav"
        samples, calls = _recording(settings, site, recording)
        data = io.BytesIO()
        soundfile.write(data, samples.clip(-1, 1), settings.sample_rate, "PCM_16", format="WAV")
        storage.write(storage.join(root, file), data.getvalue())
        return [(file, *call) for call in calls]

    places = [(site, index) for site in range(settings.sites) for index in range(settings.recordings)]
    with ThreadPoolExecutor(4) as pool:
        rows = [row for calls in pool.map(write, *zip(*places, strict=True)) for row in calls]
    table = pd.DataFrame(rows, columns=["file", "label", "start_s", "end_s", "low_hz", "high_hz"])
    storage.write(storage.join(root, "annotations.csv"), to_csv(table.round(3)))


def _recording(settings: SyntheticSettings, place: int, index: int) -> tuple[Signal, list[Call]]:
    site = _Site.draw(np.random.default_rng([settings.seed, place]))
    rng = np.random.default_rng([settings.seed, place, 1 + index])
    rate, hours = settings.sample_rate, settings.duration_s / 3600
    samples = _noise(site, round(settings.duration_s * rate), rate, rng)

    def add(hz: NDArray[np.float64], louder_db: float, start_s: float | None = None) -> float:
        """Adds a sound with this course of pitch, and gives its start."""
        snr = 10 ** ((rng.uniform(*settings.snr_db) + louder_db) / 10)
        amplitude = site.gain(hz) * np.sqrt(2 * snr * 4 / (rate / 2))
        envelope = np.sqrt(np.hanning(len(hz)))
        latest = len(samples) - len(hz)
        start = rng.integers(latest) if start_s is None else min(round(start_s * rate), latest)
        samples[start : start + len(hz)] += amplitude * envelope * np.sin(2 * np.pi * np.cumsum(hz) / rate)
        return float(start / rate)

    calls = []
    for _ in range(rng.poisson(settings.calls_per_hour * hours)):
        hz = _downsweep(site, rate, rng)
        start_s = add(hz, 0)
        calls.append((LABEL, start_s, start_s + len(hz) / rate, hz.min(), hz.max()))
    for _ in range(rng.poisson(settings.decoys_per_hour * hours)):
        add(_decoy(site, rate, rng), 4)
    level, alone_s = NOISE_LEVEL * rng.uniform(0.5, 2), [call[1] for call in calls]
    for _ in range(rng.poisson(settings.z_calls_per_hour * hours)):
        hz = _z_call(site, rate, rng)
        start_s = add(hz, 0, alone_s.pop() if alone_s and rng.random() < 1 / 3 else None)
        calls.append((Z_LABEL, start_s, start_s + len(hz) / rate, hz.min(), hz.max()))
    return samples * np.float32(level), sorted(calls, key=lambda call: call[1:])


def _noise(site: _Site, n_samples: int, rate: int, rng: np.random.Generator) -> Signal:
    hz = np.fft.rfftfreq(n_samples, 1 / rate)
    spectrum = rng.standard_normal(2 * len(hz), dtype=np.float32).view(np.complex64)
    spectrum *= (site.gain(hz) * np.sqrt(n_samples / 2)).astype(np.float32)
    # A ship's or the mooring's hum: steady tones, some of them louder than any call.
    lines = np.searchsorted(hz, site.hum_hz * rng.uniform(0.98, 1.02))
    spectrum[lines] += n_samples * site.gain(hz[lines]) * 10 ** rng.uniform(-0.5, 0.8, len(lines))
    return np.fft.irfft(spectrum, n_samples).astype(np.float32)


def _downsweep(site: _Site, rate: int, rng: np.random.Generator) -> NDArray[np.float64]:
    high_hz, low_hz = site.pitch * rng.uniform(70, 95), site.pitch * rng.uniform(30, 50)
    progress = np.linspace(0, 1, round(rng.uniform(1.5, LONGEST_S) * rate)) ** rng.uniform(0.6, 1.2)
    return np.asarray(high_hz + (low_hz - high_hz) * progress)


def _z_call(site: _Site, rate: int, rng: np.random.Generator) -> NDArray[np.float64]:
    """A tone, a quick fall and a lower tone."""
    high_hz, low_hz = site.pitch * rng.uniform(26, 29), site.pitch * rng.uniform(15, 18)
    progress = np.linspace(0, 1, round(rng.uniform(LONGEST_S, 1.6 * LONGEST_S) * rate))
    return np.interp(progress, [0.45, 0.6], [high_hz, low_hz])


def _decoy(site: _Site, rate: int, rng: np.random.Generator) -> NDArray[np.float64]:
    """An upsweep, a fin whale's short low pulse, or a wavering tone."""
    kind = rng.integers(3)
    if kind == 0:
        return _downsweep(site, rate, rng)[::-1]
    if kind == 1:
        return np.linspace(rng.uniform(26, 32), rng.uniform(15, 19), rate)
    seconds = np.arange(round(rng.uniform(2, LONGEST_S) * rate)) / rate
    return np.asarray(rng.uniform(35, 90) + 5 * np.sin(2 * np.pi * rng.uniform(0.2, 0.6) * seconds))
