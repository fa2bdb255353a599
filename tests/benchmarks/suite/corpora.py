"""The suite's synthetic corpora. Those of the untuned part have other seeds, call shapes, decoys and real sound."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import soundfile

from soundfold.hashing import derive_seed
from tests.benchmarks.suite.backgrounds import Site, real_sound
from tests.benchmarks.suite.sounds import Shape, scaled

SITES = 3
DECOYS_LOUDER_DB = 3


@dataclass(frozen=True)
class Design:
    rate: int
    recordings: int
    """At each site."""
    duration_s: float
    snr_db: tuple
    shapes: tuple
    real: bool = False
    timed: bool = True


FAINT = Design(250, 16, 600, (14, 26), ())
RARE = Design(1000, 12, 300, (17, 29), (), real=True)
LENGTHS = Design(100, 16, 1800, (17, 29), ())
BIRDS = Design(48_000, 30, 60, (23, 35), ())

TUNING = {
    "faint": replace(FAINT, shapes=(
        Shape((85, 58, 40), (2, 5), 35, "downsweep"),
        Shape((40, 58, 85), (2, 5), 25), Shape((62, 68, 58, 66), (2, 5), 25), Shape((30, 18), (0.8, 1.2), 25),
    )),
    "rare": replace(RARE, shapes=(
        Shape((100, 120, 200), (0.7, 1.3), 36, "upcall", harmonics=2),
        Shape((200, 130, 100), (0.7, 1.3), 60, harmonics=2), Shape((150, 150), (0.5, 1.5), 60),
    )),
    "lengths": replace(LENGTHS, shapes=(
        Shape((27, 27, 26, 19, 18, 18), (12, 20), 8, "z-call"), Shape((40, 20), (1.2, 2.2), 8, "pulse"),
        Shape((27, 27), (8, 20), 6), Shape((15, 24, 38), (4, 8), 6),
    )),
    "birds": replace(BIRDS, shapes=(
        Shape((7000, 4500), (0.7, 1.3), 110, "trill", notes=6),
        Shape((2000, 2300, 3600), (0.4, 0.9), 110, "whistle", 2),
        Shape((9000, 11500, 9000), (0.3, 0.6), 110, "seep"),
        Shape((4500, 7000), (0.7, 1.3), 110, notes=4), Shape((3400, 2400, 2000), (0.4, 0.9), 110, harmonics=2),
    )),
    "clips": Design(16_000, 60, 4, (22, 34), timed=False, shapes=(
        Shape((1500, 2400, 2000), (0.4, 0.7), 640, "call", 2, notes=2),
        Shape((4500, 3000), (0.7, 1.3), 500, notes=5), Shape((2400, 1600), (0.3, 0.8), 500, harmonics=2),
    )),
}  # fmt: skip
UNTUNED = {
    "faint": replace(FAINT, shapes=(
        Shape((45, 80, 55), (2, 5), 35, "arch"),
        Shape((80, 45, 70), (2, 5), 25), Shape((90, 60, 35), (2, 5), 25), Shape((55, 55), (2, 5), 25),
    )),
    "rare": replace(RARE, shapes=(
        Shape((210, 130, 190), (0.7, 1.3), 36, "moan", harmonics=2),
        Shape((130, 200, 140), (0.7, 1.3), 60, harmonics=2), Shape((90, 220), (0.5, 1.5), 60),
    )),
    "lengths": replace(LENGTHS, shapes=(
        Shape((16, 17, 24, 25, 33, 33), (12, 20), 8, "stairs"), Shape((20, 38), (1.2, 2.2), 8, "whoop"),
        Shape((24, 25), (8, 20), 6), Shape((38, 26, 15), (4, 8), 6),
    )),
    "birds": replace(BIRDS, shapes=(
        Shape((3500, 5500, 3800), (0.7, 1.3), 110, "warble", notes=4),
        Shape((1900, 1800, 1200), (0.4, 0.9), 110, "coo", 3),
        Shape((12000, 8000), (0.3, 0.6), 110, "tsee", notes=2),
        Shape((5500, 3500), (0.7, 1.3), 110, notes=7), Shape((1200, 1500, 2100), (0.4, 0.9), 110, harmonics=3),
    )),
}  # fmt: skip
PARTS = {"tuning": TUNING, "untuned": UNTUNED}


def write(part, name, root, data, each=map):
    """A corpus in the plain layout. `each` may be a pool's `map`."""
    if not (root / "annotations.csv").exists():
        n_recordings = PARTS[part][name].recordings
        jobs = [
            (part, name, root, data, place, index) for place in range(SITES) for index in range(n_recordings)
        ]
        rows = [row for calls in each(_recording, *zip(*jobs, strict=True)) for row in calls]
        table = pd.DataFrame(rows, columns=["file", "label", "start_s", "end_s", "low_hz", "high_hz"])
        table.drop_duplicates().round(3).to_csv(root / "annotations.csv", index=False)


def _recording(part, name, root, data, place, index):
    design, seed = PARTS[part][name], derive_seed(part, name, place)
    rate, n_samples, first = design.rate, round(design.duration_s * design.rate), design.shapes[0]
    site = Site.draw(place, rate, np.mean(first.seconds), np.mean(first.hz), np.random.default_rng(seed))
    rng, real = np.random.default_rng([seed, 1 + index]), None
    if design.real:
        whole = real_sound(data, place, list(PARTS).index(part), rate)
        real = whole.take(np.arange(index * n_samples, (index + 1) * n_samples), mode="wrap")
    samples, file, calls = site.noise(n_samples, rng, real), f"site-{place + 1}/{index + 1:03}.wav", []
    noise = samples.copy()
    for shape in design.shapes:
        for _ in range(rng.poisson(shape.per_hour * design.duration_s / 3600)):
            sound, band = shape.draw(rate, site.pitch, rng)
            end = (start := rng.integers(n_samples - len(sound))) + len(sound)
            snr_db = rng.uniform(*design.snr_db) + DECOYS_LOUDER_DB * (not shape.label)
            samples[start:end] += scaled(
                sound, noise[max(start - 2 * len(sound), 0) : end + 2 * len(sound)], snr_db
            )
            if shape.label:
                calls.append(
                    (file, shape.label, *((start / rate, end / rate, *band) if design.timed else [None] * 4))
                )
    (root / file).parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(root / file, site.record(samples, rng).clip(-1, 1), rate, "PCM_24")
    return calls
