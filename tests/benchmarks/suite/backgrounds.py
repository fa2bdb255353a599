"""What calls are heard against: a site's noise with its ships and ice, real ocean sound, and the recorder.

Lengths are in calls and frequencies in the calls' own, so on land ships are traffic and ice is rain and creaking.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np
import soundfile
import soxr
from scipy.fft import irfft, rfft, rfftfreq
from scipy.signal.windows import tukey

REAL = ("ocean-lowfreq/navfac-florida", "ocean-lowfreq/sanctsound", "humpback-samana/audio")
"""One for each site. They are not all noise: the last two hold whales of other kinds."""


@dataclass(frozen=True)
class Site:
    """Each site has much of one nuisance and little of the others, so a held-out site brings something new."""

    rate: int
    call_s: float
    call_hz: float
    ships: float
    ice: float
    glitches: float
    slope: float
    chorus: tuple
    pitch: float
    ripple: np.ndarray
    corners: tuple
    level: float

    @classmethod
    def draw(cls, place, rate, call_s, call_hz, rng):
        nuisances = np.roll([1.0, 0.1, 0.1], place)
        chorus, corners = (
            (rng.uniform(0.5, 1.5), rng.uniform(1, 5)),
            (rng.uniform(0.1, 0.7), rng.uniform(1.5, 4)),
        )
        looks = rng.uniform(0, 2), chorus, rng.uniform(0.92, 1.08), rng.normal(0, 3, 12), corners
        return cls(rate, call_s, call_hz, *nuisances, *looks, 10 ** rng.uniform(-2.7, -1.7))

    def noise(self, n_samples, rng, real=None):
        """Of density near 1 at the calls' frequency, before ships and ice."""
        ratio = np.maximum(rfftfreq(n_samples, 1 / self.rate) / self.call_hz, 0.1)
        chorus = 1 + self.chorus[1] * np.exp(-(((ratio - self.chorus[0]) / 0.08) ** 2))
        samples = irfft(rfft(rng.standard_normal(n_samples)) * chorus * ratio ** (-self.slope / 2), n_samples)
        samples *= self._wander(n_samples, 20, 2, rng)
        if real is not None:
            spectrum = np.abs(rfft(real))[(ratio > 0.5) & (ratio < 2)]
            samples = 0.3 * samples + real * np.sqrt(n_samples) / np.median(spectrum)
        calls = n_samples / self.rate / self.call_s
        for make, per_call in (
            (self._ship, self.ships / 150),
            (self._crack, self.ice / 6),
            (self._tremor, self.ice / 50),
            (self._glitch, self.glitches / 30),
        ):
            for _ in range(rng.poisson(per_call * calls)):
                sound = make(rng)[:n_samples]
                start = rng.integers(n_samples - len(sound) + 1)
                samples[start : start + len(sound)] += sound
        return samples

    def record(self, samples, rng):
        """Through the recorder's uneven response, at its own gain."""
        ratio = np.maximum(rfftfreq(len(samples), 1 / self.rate) / self.call_hz, 1e-3)
        band = ((1 + (self.corners[0] / ratio) ** 4) * (1 + (ratio / self.corners[1]) ** 4)) ** -0.5
        ripple = 10 ** (np.interp(np.log2(ratio), np.linspace(-3, 2, len(self.ripple)), self.ripple) / 20)
        heard = irfft(rfft(samples) * band * ripple, len(samples))
        return heard * self.level * rng.uniform(0.7, 1.4) / heard.std()

    def _samples(self, low, high, rng):
        return max(round(rng.uniform(low, high) * self.call_s * self.rate), 8)

    def _wander(self, n_samples, calls, deviation_db, rng):
        knots = 10 ** (rng.normal(0, deviation_db, int(n_samples / self.rate / self.call_s / calls) + 2) / 20)
        return np.interp(np.linspace(0, len(knots) - 1, n_samples), range(len(knots)), knots)

    def _tones(self, hz, orders, rng):
        """Each about as loud as a call."""
        phase, heard = (
            2 * np.pi * np.cumsum(hz) / self.rate,
            [k for k in orders if k * hz.max() < self.rate / 2],
        )
        amplitude = np.sqrt(400 / (self.rate * self.call_s))
        return amplitude * sum((10 ** rng.uniform(-0.5, 0.3) * np.sin(k * phase) for k in heard), 0 * phase)

    def _ship(self, rng):
        """A broad swell with the lines of its machinery, which fall in pitch as it passes."""
        n_samples = self._samples(30, 120, rng)
        passing = np.linspace(-3, 3, n_samples)
        hz = self.call_hz * rng.uniform(0.12, 0.3) * (1 - 0.02 * np.tanh(passing))
        lines = self._tones(hz, rng.choice(np.arange(2, 12), 5, replace=False), rng)
        sound = 2 * lines * self._wander(n_samples, 1, 4, rng) + rng.uniform(1, 4) * rng.standard_normal(
            n_samples
        )
        return sound * np.hanning(n_samples)

    def _crack(self, rng):
        n_samples = self._samples(0.03, 0.5, rng)
        ratio = np.maximum(rfftfreq(n_samples, 1 / self.rate) / self.call_hz, 1e-3)
        band = np.exp(-((np.log(ratio / rng.uniform(0.5, 2)) / rng.uniform(0.3, 1.5)) ** 2))
        burst = irfft(rfft(rng.standard_normal(n_samples)) * band, n_samples)
        return burst * 10 ** rng.uniform(0.5, 1.4) * np.exp(-np.linspace(0, 4, n_samples))

    def _tremor(self, rng):
        """Grinding ice sings in gliding harmonics."""
        n_samples = self._samples(1.5, 6, rng)
        hz = self.call_hz * rng.uniform(0.25, 0.6) * self._wander(n_samples, 0.8, 1.5, rng)
        return self._tones(hz, range(1, 6), rng) * tukey(n_samples, 0.5)

    def _glitch(self, rng):
        """A disk that spins up, and then writes."""
        n_samples = self._samples(1.5, 2.5, rng)
        hz = self.call_hz * rng.uniform(0.7, 1.4) * np.minimum(np.linspace(0.1, 2.5, n_samples), 1)
        writing = 4 * rng.standard_normal(n_samples) * (np.linspace(0, 1, n_samples) > 0.8)
        return 2 * self._tones(hz, (1, 2), rng) + writing


@cache
def real_sound(data, place, half, rate):
    """Every other file of one real site, end to end, so that the two parts of the suite share none."""
    files = sorted((data / REAL[place]).rglob("*.flac"))[half::2]
    clips = [soxr.resample(*soundfile.read(file), rate) for file in files]
    clips = [
        np.diff(clip) for clip in clips
    ]  # Rumble far below the calls would otherwise set each clip's level.
    return np.concatenate([clip / np.median(np.abs(clip)) * tukey(len(clip), 0.002) for clip in clips])
