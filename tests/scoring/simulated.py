"""Synthetic runs whose true differences are known."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy.special import expit

from soundfold.scoring.comparison import BETTER, CANNOT_TELL, NEW_SITE, Judge
from soundfold.scoring.headline import Headline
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
class Size:
    sites: int = 3
    years: int = 1
    folds: int = 5
    variants: int = 2


@dataclass(frozen=True)
class Design(Size):
    """A run of variants that are equally good on average, with normal noise added to AP."""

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
class RecordedDesign(Size):
    """The same down to each window's score: each variant also suits some recordings better than others."""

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


DESIGNS = {
    "3 sites": Design(),
    "2 sites": Design(sites=2),
    "8 sites": Design(sites=8),
    "4 sites of 3 years": Design(sites=4, years=3),
    "3 sites, 17 variants": Design(variants=17),
    "3 sites, 2 folds": Design(folds=2),
    "3 sites, 1 fold": Design(folds=1),
    "3 sites, one 5 times as noisy": Design(noisy_block=5),
    "3 sites of 12 recordings": RecordedDesign(),
    "3 sites of 12 recordings, 3 with calls": RecordedDesign(with_calls=3),
}


@dataclass(frozen=True)
class Rates:
    false_findings: float
    """The share of runs in which any variant was called better or worse than the reference."""
    power: float
    """How often the smallest effect that one run printed was found when planted in the next."""
    power_at_median: float
    """How often the median of the printed effects was found."""


def simulate(design, question, runs, site_effect=None, seed=0):
    """The error rates of one verdict. By default variants suit sites unequally only for `NEW_SITE`."""
    rng = np.random.default_rng(seed)
    site_effect = question == NEW_SITE if site_effect is None else site_effect
    draws = [design.draw(rng, site_effect) for _ in range(runs)]
    # Building a table of trials for each run would take most of the time.
    template = Headline.of(trials_of(draws[0][0]))
    sites = sites_of(design.sites, design.years)

    def answer(draw, variant, effect=0.0):
        ap, resampled = draw
        planted = ap + effect * (np.arange(design.variants) == variant)[:, None, None]
        judge = Judge(replace(template, ap=planted), sites, resampled, design.variants - 1)
        return next(row for row in judge.answers([(variant, 0)]) if row["question"] == question)

    def found(effects):
        return np.mean([answer(d, 1, e)["verdict"] == BETTER for d, e in zip(draws, effects, strict=True)])

    null = [[answer(draw, variant) for variant in range(1, design.variants)] for draw in draws]
    printed = np.array([rows[0]["smallest_effect"] for rows in null])
    return Rates(
        false_findings=np.mean([any(row["verdict"] != CANNOT_TELL for row in rows) for rows in null]),
        power=found(np.roll(printed, 1)),
        power_at_median=found(np.full(runs, np.median(printed))),
    )
