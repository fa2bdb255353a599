"""`proxies.csv`: scores by recording, for a run in which some validation or test labels give no window AP."""

import numpy as np
import pandas as pd

from soundfold.experiment.trials import Planned
from soundfold.features.timeline import ABSENT, PRESENT, UNKNOWN, Labels
from soundfold.features.windows import Windows
from soundfold.results.scorebook import Scored
from soundfold.scoring.proxies import PROXIES, STAND_INS, recording_metrics

TITLES = {
    "recording_ap": "recording AP",
    "proxy_mrr": "proxy MRR",
    "proxy_rank": "proxy rank",
    **{name: f"proxy top-{name.removeprefix('proxy_top')}" for name in PROXIES[2:]},
}
ABOUT = (
    "A recording's score is that of its best window. A proxy asks how the named species ranks among the others "
    "(MRR is the mean of 1 / rank). It counts a background species that is really there as a mistake, and says "
    "nothing of false alarms."
)


def proxies(planned: list[Planned]) -> pd.DataFrame:
    """A row for each finished trial and each of `val` and `test`. Empty unless weak labels leave out an AP."""
    weak = {windows for windows in {one.stored.windows for one in planned} if _is_weak(windows)}
    folds = {one.fold: one.stored.windows for one in planned if one.stored.windows in weak}
    if all(
        _gives_ap(windows.labels[rows]) for fold, windows in folds.items() for rows in (fold.val, fold.test)
    ):
        return pd.DataFrame()
    return pd.DataFrame(
        one.key._asdict() | {"split": split} | recording_metrics(one.stored.windows, rows, scores)
        for one in planned
        if one.stored.windows in weak and (scored := Scored.read(one))
        for split, rows, scores in (("val", one.fold.val, scored.val), ("test", one.fold.test, scored.test))
    )


def ranking(table: pd.DataFrame) -> tuple[list[str], list[list[str]]]:
    """The header and rows of each variant's mean over blocks, in order of validation score."""
    table = table.dropna(axis=1, how="all")
    metrics = [name for name in TITLES if name in table]
    if not (by := next((name for name in STAND_INS if name in metrics), None)):
        return [], []
    blocks = table.groupby(["split", "variant", "test_block"], sort=False)[metrics].mean()
    means = blocks.groupby(["split", "variant"], sort=False).mean()
    order = means.loc["val", by].sort_values(ascending=False, kind="stable")
    header = ["variant", f"validation {TITLES[by]}", *(TITLES[name] for name in metrics)]
    return header, [
        [name, *("-" if np.isnan(value) else f"{value:.3f}" for value in (val, *means.loc["test", name]))]
        for name, val in order.items()
    ]


def _gives_ap(labels: Labels) -> bool:
    return bool(((labels == PRESENT).any(axis=0) & (labels == ABSENT).any(axis=0)).any())


def _is_weak(windows: Windows) -> bool:
    """Whether some labels give no time, or some recordings name a species and rule none out."""
    labels = windows.recording_labels(np.arange(len(windows)))[1]
    only_named = (labels == PRESENT).any(axis=1) & (labels == UNKNOWN).any(axis=1) & labels.all(axis=1)
    return bool(windows.somewhere.any() or only_named.any())
