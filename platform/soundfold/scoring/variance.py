"""How much of the spread in a variant's AP comes from the site, the block and training."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from soundfold.scoring.headline import Headline

SOURCES = ("site", "block", "training")


def variance_sources(trials: pd.DataFrame, sites: Mapping[str, str]) -> pd.DataFrame:
    """For each variant, each source's deviation (`site_std`) and share of the variance (`site_share`).

    Trials are nested in blocks, and blocks in sites. A source that the run never varies, such as the block
    where each site has one, is NaN and stays inside the source above it. With one trial a block there are
    no shares, and a variant with a failed trial has no figures at all.
    """
    headline = Headline.of(trials)
    site = np.array([sites[block] for block in headline.blocks])
    rows = []
    for ap, failed in zip(headline.ap, headline.failed, strict=True):
        block, _ = scored = np.nonzero(np.isfinite(ap) & ~failed.any())
        rows.append(_nested_variances(pd.Series(ap[scored], [site[block], block])))
    variances = pd.DataFrame(rows, index=pd.Index(headline.variants, name="variant"), columns=SOURCES)
    shares = variances.div(variances.sum(axis=1).where(variances["training"].notna()), axis=0)
    return (variances**0.5).add_suffix("_std").join(shares.add_suffix("_share")).reset_index()


def _nested_variances(ap: pd.Series) -> tuple[float, float, float]:
    """By the method of moments: each level's spread, less what the levels below it put there."""
    blocks = ap.groupby(level=[0, 1])
    training = blocks.var().mean()
    block_noise = np.nan_to_num(training) / blocks.size()
    sites = blocks.mean().groupby(level=0)
    block = np.maximum((sites.var() - block_noise.groupby(level=0).mean()).mean(), 0)
    site_noise = (np.nan_to_num(block) + block_noise.groupby(level=0).mean()) / sites.size()
    return np.maximum(sites.mean().var() - site_noise.mean(), 0), block, training
