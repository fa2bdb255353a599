"""Synthetic runs whose true differences are known."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import expit

from soundfold.scoring.resampling import resampled_ap


def trials_of(ap, val_ap=None, chance_ap=0.1):
    """A table of trials from (variants, blocks, folds) AP, named v0.. and b0... NaN is a failed trial."""
    ap = np.asarray(ap, float)
    variant, block, fold = np.indices(ap.shape).reshape(3, -1)
    failed = np.where(np.isnan(ap), np.nan, 0)
    return pd.DataFrame(
        {
            "variant": [f"v{index}" for index in variant],
            "test_block": [f"b{index}" for index in block],
            "inner_fold": fold,
            "repeat": 0,
            "class": "call",
            "level": "window",
            "calls": (failed + 10).ravel(),
            "ap": ap.ravel(),
            "chance_ap": (failed + chance_ap).ravel(),
            "val_ap": (failed + (0.5 if val_ap is None else val_ap)).ravel(),
        }
    )


def sites_of(sites, years=1):
    return {f"b{block}": f"s{block // years}" for block in range(sites * years)}


@dataclass(frozen=True)
class Design:
    """A run of variants that are equally good on average, with normal noise added to AP."""

    sites: int = 3
    years: int = 1
    folds: int = 5
    variants: int = 2
    noisy_block: float = 1.0
    """How many times the others' training noise the first block has."""

    def draw(self, rng, site_effect):
        """(variants, blocks, folds) AP, and no resamples."""
        shape = (self.variants, self.sites * self.years, self.folds)
        training = rng.normal(0, 0.01, shape)
        training[:, 0] *= self.noisy_block
        shared = rng.uniform(0.4, 0.7, (shape[1], 1)) + rng.normal(0, 0.02, shape[1:])
        by_site = rng.normal(0, 0.02 * site_effect, (self.variants, self.sites, 1))
        return shared + training + by_site.repeat(self.years, axis=1), None


@dataclass(frozen=True)
class RecordedDesign:
    """The same down to each window's score: each variant also suits some recordings better than others."""

    sites: int = 3
    years: int = 1
    folds: int = 5
    variants: int = 2
    recordings: int = 12
    with_calls: int = 12
    recording_effect: float = 0.4

    def draw(self, rng, site_effect):
        """(variants, blocks, folds) AP, and its resamples."""
        unit = np.arange(self.recordings).repeat(30)
        ap, resampled = np.zeros((self.variants, self.sites * self.years, self.folds)), {}
        by_site = rng.normal(0, 0.3 * site_effect, (self.variants, self.sites))
        for block in range(ap.shape[1]):
            rate = rng.uniform(0.1, 0.4, self.recordings) * (np.arange(self.recordings) < self.with_calls)
            labels = rng.random(len(unit)) < rate[unit]
            labels[0] = True
            sound = rng.normal(size=len(unit)) + rng.normal(0, 0.3, self.recordings)[unit]
            for variant in range(self.variants):
                skill = 1.5 + by_site[variant, block // self.years] + rng.normal(0, 0.05, (self.folds, 1))
                skill = skill + rng.normal(0, self.recording_effect, self.recordings)[unit]
                scores = expit(sound + skill * labels + rng.normal(0, 0.5, skill.shape)).astype(np.float32)
                ranked = labels[np.argsort(-scores)]
                precision = ranked.cumsum(axis=1) / np.arange(1, len(unit) + 1)
                ap[variant, block] = (precision * ranked).sum(axis=1) / labels.sum()
                resampled[f"v{variant}", f"b{block}"] = resampled_ap(
                    labels.astype(np.int8)[:, None], scores[..., None], unit, self.recordings, block
                )
        return ap, resampled
