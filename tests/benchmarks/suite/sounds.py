"""Synthetic calls and decoys, and how they are laid into noise at a known signal-to-noise ratio."""

from dataclasses import dataclass

import numpy as np
from scipy.interpolate import PchipInterpolator
from scipy.signal import welch
from scipy.signal.windows import tukey


@dataclass(frozen=True)
class Shape:
    """A pitch that passes through `hz` at even intervals, each give or take 6%. Decoys have no label."""

    hz: tuple
    seconds: tuple
    per_hour: float
    label: str = ""
    harmonics: int = 1
    notes: int = 1
    """With more than one, the course is repeated so often, with gaps."""

    def draw(self, rate, pitch, rng):
        """The samples of one sound, and its band."""
        n_samples = round(rng.uniform(*self.seconds) * rate)
        knots = np.array(self.hz) * pitch * rng.uniform(0.95, 1.05) * rng.uniform(0.94, 1.06, len(self.hz))
        note = n_samples if self.notes == 1 else round(0.65 * n_samples / (self.notes - 0.35))
        progress = np.linspace(0, 1, note) ** rng.uniform(0.8, 1.25)
        hz = PchipInterpolator(np.linspace(0, 1, len(knots)), knots)(progress)
        phase, fading = 2 * np.pi * np.cumsum(hz) / rate, rng.uniform(0.2, 0.6)
        heard = [order for order in range(1, self.harmonics + 1) if order * hz.max() < 0.48 * rate]
        tone = tukey(note, 0.3) * sum(fading ** (order - 1) * np.sin(order * phase) for order in heard)
        samples = np.zeros(n_samples)
        for start in np.linspace(0, n_samples - note, self.notes).astype(int):
            samples[start : start + note] += tone
        # Sound that arrives by several paths swells and fades.
        samples *= np.interp(np.linspace(0, 4, n_samples), range(5), rng.uniform(0.5, 1, 5))
        return samples, (hz.min(), heard[-1] * hz.max())


def scaled(sound, around, snr_db):
    """The sound at this matched-filter ratio: its energy over the noise's density, summed over frequency."""
    size = min(max(len(sound) // 8, 32), 1024)
    place, density = welch(around, nperseg=size)
    energy = np.abs(np.fft.rfft(sound)) ** 2 * 2 / len(sound)
    ratio = (energy / np.interp(np.fft.rfftfreq(len(sound)), place[1:], density[1:])).sum()
    return sound * np.sqrt(10 ** (snr_db / 10) / ratio)
