"""The suite's trials as Markdown tables. Each variant is compared with the first, trial by trial."""

import numpy as np
from scipy import stats

TRIAL = ["corpus", "site", "seed"]
MEASURES = {
    "Macro AP": ("window", "ap", 3),
    "False windows an hour at 90% recall": ("window", "fp_per_hour_r90", 1),
    "Event F1 at a time IoU of 0.3": ("event", "f1", 3),
}


def by_trial(rows, level, metric, variants):
    """A row for each trial and a column for each variant, with the mean over classes."""
    means = rows[rows["level"] == level].groupby([*TRIAL, "variant"], sort=False)[metric].mean()
    return means.unstack(sort=False).reindex(columns=variants).dropna(how="all").dropna(axis=1, how="all")


def interval(differences, digits):
    """The mean, with its 95% Student interval."""
    differences = differences.dropna()
    half = stats.t.ppf(0.975, len(differences) - 1) * differences.sem() if len(differences) > 1 else np.nan
    mean = differences.mean()
    return f"{mean:+.{digits}f} ({mean - half:+.{digits}f} to {mean + half:+.{digits}f})"


def table(trials, digits):
    reference, corpora = trials.iloc[:, 0], trials.groupby("corpus", sort=False)
    means = corpora.mean().T
    cells = means.assign(mean=means.mean(axis=1, skipna=False)).map(f"{{:.{digits}f}}".format)
    cells[f"less {reference.name}"] = [
        "",
        *(interval(trials[name] - reference, digits) for name in trials.columns[1:]),
    ]
    if (spread := reference.groupby(["corpus", "site"]).std().groupby("corpus").mean()).notna().any():
        cells.loc["deviation between seeds"] = spread.map(f"{{:.{digits}f}}".format)
    lines = [
        ["", *cells.columns],
        ["---"] * (1 + cells.shape[1]),
        *cells.fillna("").replace("nan", "").itertuples(),
    ]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def summary(rows, variants):
    measured = {title: (by_trial(rows, *key, variants), digits) for title, (*key, digits) in MEASURES.items()}
    parts = [f"{title}\n\n{table(*own)}" for title, own in measured.items() if own[0].size]
    course = rows.groupby("variant", sort=False)[["epochs", "best_epoch", "cpu_s"]].mean()
    return "\n\n".join([*parts, course.round().to_string()])
