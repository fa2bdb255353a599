"""A seeded synthetic chorus: many species that sing over each other, each where the habitat suits it.

Some species are common and some rare, and they come in pairs whose songs differ little.
"""

import io
from typing import Annotated, Any, Literal

import numpy as np
import pandas as pd
import soundfile
from numpy.typing import NDArray
from pydantic import Field, NonNegativeInt

from soundfold import storage
from soundfold.corpus.writing import to_csv
from soundfold.settings import Settings

SAMPLE_RATE = 4000
LONGEST_S = 0.6
HABITAT = ("wetness", "height")
NOISE_LEVEL = 0.01


class ChorusSettings(Settings):
    species: Annotated[int, Field(ge=2, le=200)]
    sites: Annotated[int, Field(ge=1, le=1000)] = 3
    recordings: Annotated[int, Field(ge=1, le=100_000)] = 100
    """At each site."""
    duration_s: Annotated[float, Field(ge=1, le=3600)] = 8
    """Of each recording."""
    singers: Annotated[float, Field(ge=1, le=200)] = 3.0
    """The mean number of species in a recording."""
    songs_per_minute: Annotated[float, Field(gt=0, le=600)] = 24
    """Of each of them."""
    snr_db: tuple[float, float] = (0.0, 8.0)
    """The range of a singer's power over that of all the noise."""
    annotate: Literal["calls", "target"] = "calls"
    """Every call with its times, or as an archive does, one species for each recording."""
    seed: NonNegativeInt = 0


def generate(settings: ChorusSettings, root: str) -> None:
    """Writes the plain layout, and each recording's habitat as `context.csv`. The annotations come last."""
    rng = np.random.default_rng(settings.seed)
    niche = rng.standard_normal((settings.species, len(HABITAT)))
    commonness = 1 / np.sqrt(1 + rng.permutation(settings.species))
    calls, places = [], []
    for site in range(settings.sites):
        for index in range(settings.recordings):
            rng = np.random.default_rng([settings.seed, site, 1 + index])
            file, habitat = f"site-{site + 1}/recording-{index + 1:04}.wav", rng.standard_normal(len(HABITAT))
            odds = commonness * np.exp(niche @ habitat)
            n_singers = min(1 + rng.poisson(settings.singers - 1), settings.species)
            singers = rng.choice(settings.species, n_singers, replace=False, p=odds / odds.sum())
            samples, songs = _recording(settings, singers, site, rng)
            data = io.BytesIO()
            soundfile.write(data, samples.clip(-1, 1), SAMPLE_RATE, "PCM_16", format="WAV")
            storage.write(storage.join(root, file), data.getvalue())
            told: list[tuple[Any, ...]] = (
                songs if settings.annotate == "calls" else [(rng.choice(singers), *[np.nan] * 4)]
            )
            calls += [(file, f"species-{species + 1:02}", *box) for species, *box in told]
            places.append((file, *habitat))
    context = pd.DataFrame(places, columns=["file", *HABITAT])
    storage.write(storage.join(root, "context.csv"), to_csv(context.round(4)))
    table = pd.DataFrame(calls, columns=["file", "label", "start_s", "end_s", "low_hz", "high_hz"])
    storage.write(storage.join(root, "annotations.csv"), to_csv(table.round(3)))


def _recording(
    settings: ChorusSettings, singers: NDArray[np.int64], site: int, rng: np.random.Generator
) -> tuple[NDArray[np.float64], list[tuple[Any, ...]]]:
    white = rng.standard_normal(round(settings.duration_s * SAMPLE_RATE) + 1)
    tilt = 0.6 * np.sin(site)  # Each site's noise has a colour of its own.
    samples, songs = white[1:] + tilt * white[:-1], []
    for species in singers:
        amplitude, pitch = np.sqrt(2 * 10 ** (rng.uniform(*settings.snr_db) / 10)), rng.uniform(-25, 25)
        for _ in range(max(rng.poisson(settings.songs_per_minute * settings.duration_s / 60), 1)):
            hz = _song(species, settings.species, rng) + pitch
            start = rng.integers(len(samples) - len(hz))
            wave = np.sqrt(np.hanning(len(hz))) * np.sin(2 * np.pi * np.cumsum(hz) / SAMPLE_RATE)
            samples[start : start + len(hz)] += amplitude * wave
            songs.append((species, start / SAMPLE_RATE, (start + len(hz)) / SAMPLE_RATE, hz.min(), hz.max()))
    return NOISE_LEVEL * samples, songs


def _song(species: int, n_species: int, rng: np.random.Generator) -> NDArray[np.float64]:
    """The course of its pitch. Each pair of species shares a band and a shape, which one of them turns over."""
    pair, turned = divmod(species, 2)
    time = np.linspace(-1, 1, round(rng.uniform(0.6, 1) * LONGEST_S * SAMPLE_RATE))
    shape = (time, 2 * time**2 - 1, np.tanh(8 * time))[pair % 3]
    return np.asarray(400 + 1200 * (pair + 0.5) / -(-n_species // 2) + (-150 if turned else 150) * shape)
