"""From one row of metrics for each fold to means and deviations by block, micro and macro."""

import pandas as pd

FOLD_KEYS = ["variant", "test_block", "inner_fold", "repeat", "class", "level"]
"""The columns that name a row of the table of trials. `calls` and the metrics follow them."""

SUMMARY_COLUMNS = ["variant", "class", "level", "scope", "metric", "mean", "std"]
AVERAGES = ("micro", "macro")


def summarize(trials: pd.DataFrame) -> pd.DataFrame:
    """The mean and population deviation of each metric over a block's folds, and their averages.

    Macro is the mean over blocks and micro the mean weighted by `calls`; deviations are averaged in the
    same way. A metric that a block cannot have, such as AP without calls, stays out of the averages. A
    failed trial, whose row has no `calls`, empties its block and the averages: a mean over the folds
    that happened to succeed would flatter the variant.
    """
    keys = ["variant", "class", "level", "metric"]
    long = trials.melt([*FOLD_KEYS, "calls"], var_name="metric").astype({"value": float, "calls": float})
    long["failed"] = long["calls"].isna()
    folds = long.groupby([*keys, "test_block"], sort=False)
    blocks = pd.DataFrame(
        {
            "mean": folds["value"].mean(),
            "std": folds["value"].std(ddof=0),
            "calls": folds["calls"].mean(),
            "failed": folds["failed"].any(),
        }
    )
    figures = blocks[["mean", "std"]].mask(blocks["failed"], axis=0)
    incomplete = blocks["failed"].groupby(keys, sort=False).any()
    scopes = [figures.reset_index().rename(columns={"test_block": "scope"})]
    for scope, weight in zip(AVERAGES, (blocks["calls"], 1.0), strict=True):
        weights = figures["mean"].notna() * weight
        total = figures.mul(weights, axis=0).groupby(keys, sort=False).sum()
        average = total.div(weights.groupby(keys, sort=False).sum(), axis=0).mask(incomplete, axis=0)
        scopes.append(average.reset_index().assign(scope=scope))
    summary = pd.concat(scopes, ignore_index=True)
    # Each level has metrics of its own, such as AP for windows and the share of time flagged for calls.
    at_level = summary.groupby(["level", "metric"])["mean"].transform("count") > 0
    return summary.loc[at_level | ~summary["mean"].notna().any(), SUMMARY_COLUMNS].reset_index(drop=True)
