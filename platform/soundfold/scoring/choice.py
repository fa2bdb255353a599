"""Which variant to use, and the score that choosing in this way earns at a block that had no say."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from soundfold.scoring.headline import Headline, known_mean


@dataclass(frozen=True)
class Choice:
    variant: str | None
    """The best on validation over all outer folds. None if each variant has a failed trial or no score."""
    ap: float
    """The macro test AP of the variants that each outer fold chose. NaN if a fold had nothing to choose."""
    table: pd.DataFrame
    """`scope, variant, val_ap, ap, candidates, like_for_like` for each block, then the above as `macro`."""


def choose(trials: pd.DataFrame) -> Choice:
    """Choose by mean validation AP, within each outer fold and over all of them. Ties go to the earlier.

    A variant is no candidate where one of its trials failed. The recommended variant's own test score is
    not given: each test block was validation data in the other folds, and so helped to pick it.
    """
    headline = Headline.of(trials)
    by_block = np.where(headline.failed, np.nan, known_mean(headline.val_ap))
    overall = np.where(headline.failed.any(axis=1), np.nan, known_mean(by_block))
    val_ap = np.vstack([by_block.T, overall])
    candidates = [np.flatnonzero(np.isfinite(scores)).tolist() for scores in val_ap]
    best = np.nan_to_num(val_ap, nan=-np.inf).argmax(axis=1)
    chosen = [headline.variants[b] if among else None for b, among in zip(best, candidates, strict=True)]

    decided = np.isfinite(by_block).any(axis=0)
    earned = np.where(decided, known_mean(headline.ap)[best[:-1], np.arange(len(headline.blocks))], np.nan)
    macro = float(known_mean(earned)) if decided.all() else np.nan
    table = {
        "scope": [*headline.blocks, "macro"],
        "variant": chosen,
        "val_ap": val_ap[np.arange(len(best)), best],
        "ap": [*earned, macro],
        "candidates": [len(among) for among in candidates],
        "like_for_like": [headline.like_for_like(among[1:], among[:-1]) for among in candidates],
    }
    return Choice(chosen[-1], macro, pd.DataFrame(table))
