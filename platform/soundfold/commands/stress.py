"""`soundfold stress`: where a run's models break."""

import os
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import torch

from soundfold import storage
from soundfold.commands import display
from soundfold.commands.finished import FinishedRun
from soundfold.commands.locating import lasting
from soundfold.corpus.writing import to_csv
from soundfold.detect.bundle import load_detector
from soundfold.detect.noise import Noise, calls_band
from soundfold.detect.pictures import stress_png
from soundfold.detect.stressing import METRICS, NO_NOISE_DB, Stress, by_call
from soundfold.errors import UserError
from soundfold.features.timeline import Indices
from soundfold.features.windows import Windows
from soundfold.folds.schemes import blocked_folds
from soundfold.hashing import derive_seed
from soundfold.results.folder import RunFolder
from soundfold.training.hardware import Worker

NOISE_DB = (-12.0, -6.0, 0.0, 6.0)
MOST_LEVELS, FARTHEST_DB = 16, 100


@dataclass(frozen=True)
class Stressed:
    """The tables that are written. `docs/explaining.md` gives their columns."""

    by_noise: pd.DataFrame
    by_call: pd.DataFrame
    calls: pd.DataFrame


def stress(
    run: str | os.PathLike[str],
    *,
    out: str | os.PathLike[str] | None = None,
    variants: Sequence[str] = (),
    block: str | None = None,
    noise_db: Sequence[float] = NOISE_DB,
    windows: int = 5000,
    trust: bool = False,
) -> Stressed:
    """Scores about so many `windows` of each test block, with a model that held it out, at each level of noise."""
    if len(noise_db) > MOST_LEVELS or not all(abs(level) <= FARTHEST_DB for level in noise_db):
        raise UserError(f"Give --noise-db at most {MOST_LEVELS} times, each within {FARTHEST_DB} dB of zero.")
    if windows < 1:
        raise UserError("--windows must be 1 or more.")
    finished = FinishedRun.of(RunFolder.open(run), variants, block)
    url, levels_db = lasting(out or finished.folder.path("stress")), [NO_NOISE_DB, *sorted(set(noise_db))]
    experiment, recordings = finished.folder.experiment, finished.corpus.recordings
    worker, by_noise, calls = Worker(torch.device("cuda" if torch.cuda.is_available() else "cpu")), [], []
    with display.bar("Stress", sum(map(len, finished.trials.values()))) as bar:
        for variant, trials in finished.trials.items():
            detectors = {name: load_detector(folder, trust=trust) for name, folder in trials.items()}
            stored = finished.stored(variant, next(iter(detectors.values())))
            folds = blocked_folds(stored.windows, recordings, experiment.folds, experiment.seed)
            tested = {fold.test_block: fold.test for fold in folds}
            for name, detector in detectors.items():
                if name not in tested:
                    raise UserError(f"The corpus no longer has the run's test block {name}. Run it again.")
                rng = np.random.default_rng(seed := derive_seed(experiment.seed, "stress", name))
                rows = _sample(stored.windows, tested[name], windows, rng)
                donors = _elsewhere(stored.windows, recordings, tested[name])
                noise = Noise.of(stored, recordings, donors, calls_band(stored.windows), rng)
                if not noise.stretches:
                    raise UserError(
                        f"No window outside {name} is known to hold no call, so there is no noise to add."
                    )
                test = Stress(detector, stored, recordings, rows)
                scores = test.scores(noise, levels_db, worker, seed)
                by_noise.append(_placed(test.by_noise(levels_db, scores), variant, name))
                calls.append(_placed(test.calls(scores[0]), variant, name))
                bar.show(len(calls), f"{variant} at {name}")
    every_call = pd.concat(calls, ignore_index=True)
    result = Stressed(pd.concat(by_noise, ignore_index=True), by_call(every_call), every_call)
    for name, table in vars(result).items():
        storage.write(storage.join(url, f"{name}.csv"), to_csv(table))
    storage.write(storage.join(url, "stress.png"), stress_png(result.by_noise, result.by_call))
    display.console().print(f"{_text(result.by_noise)}\nWrote stress.png and its tables in {url}")
    return result


def _sample(windows: Windows, rows: Indices, n_wanted: int, rng: np.random.Generator) -> Indices:
    """Whole recordings, at random, until there are enough windows."""
    recordings, counts = np.unique(windows.recording[rows], return_counts=True)
    order = rng.permutation(len(recordings))
    taken = order[: np.searchsorted(counts[order].cumsum(), n_wanted) + 1]
    return rows[np.isin(windows.recording[rows], recordings[taken])]


def _elsewhere(windows: Windows, recordings: pd.DataFrame, tested: Indices) -> Indices:
    """The windows of other sites, or where all sites are tested, of other recordings."""
    site, recording = pd.factorize(recordings["site"])[0][windows.recording], windows.recording
    rows = np.flatnonzero(~np.isin(site, site[tested]))
    return rows if len(rows) else np.flatnonzero(~np.isin(recording, recording[tested]))


def _placed(table: pd.DataFrame, variant: str, block: str) -> pd.DataFrame:
    return table.assign(variant=variant, test_block=block)[["variant", "test_block", *table]]


def _text(by_noise: pd.DataFrame) -> str:
    means = by_noise.groupby(["variant", "noise_db"], sort=False)[METRICS].mean()
    rows = [
        [variant, "none" if level == NO_NOISE_DB else f"{level:+g} dB", *map(display.figure, METRICS, values)]
        for (variant, level), *values in means.itertuples()
    ]
    return display.table_text(["variant", "added noise", "AP", "recall", "FP/h", "FP/h at R90"], rows, 2)
