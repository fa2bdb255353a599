"""The sections that only a run of box detectors has. They look into the recommended variant."""

from dataclasses import replace

import numpy as np
import pandas as pd

from soundfold.report import box_figures
from soundfold.report.box_gallery import box_gallery
from soundfold.report.curves import MOST_CLASSES, tested
from soundfold.report.findings import Findings
from soundfold.report.parts import Menu, Part, Plot, Text
from soundfold.scoring.box_truth import BoxCurve
from soundfold.scoring.windows import Curve, pooled


def box_curves(run: Findings) -> list[Part]:
    if run.headline is None or run.headline.measure.level != "box":
        return []
    rows = run.trials.query("variant == @run.focus and level == 'box' and status == 'done' and calls > 0")
    classes = list(rows.groupby("class")["calls"].sum().nlargest(MOST_CLASSES).index)
    rows = rows[rows["class"].isin(classes) & rows["test_block"].isin(run.headline.blocks)]
    folds: dict[str, dict[str, list[tuple[Curve, float]]]] = {name: {} for name in classes}
    for (block, trial), own in rows.groupby(["test_block", "trial"], sort=False):
        if (table := tested(run, trial, run.focus, classes, ["class", "label", "score"])) is not None:
            found = table.to_pandas()
            for name, calls, threshold in own[["class", "calls", "threshold"]].itertuples(index=False):
                its = found[found["class"] == name]
                curve = BoxCurve.of(its["label"].to_numpy() == 1, its["score"].to_numpy())
                folds[name].setdefault(block, []).append((replace(curve, positives=int(calls)), threshold))
    options = {
        name: [Plot(box_figures.precision_by_score({block: _together(own) for block, own in blocks.items()}))]
        for name, blocks in folds.items()
        if blocks
    }
    about = (
        f"The detections of all of a block's folds of {run.focus}, taken together. Each point is a threshold. A curve "
        "stops short of full recall where some calls get no box that fits at any score."
    )
    return [Text(about), Menu("Class", options)] if options else []


def confusion(run: Findings) -> list[Part]:
    if (table := _of_focus(run, "confusion")).empty:
        return []
    about = (
        f"Calls and detections of {run.focus} on all held-out blocks, as the mean of each block's folds at their own "
        "thresholds. A box that fits its call too loosely counts twice: as a miss and as a false alarm."
    )
    return [Text(about), Plot(box_figures.confusion_matrix(table, run.manifest.classes))]


def anchors(run: Findings) -> list[Part]:
    if (table := _of_focus(run, "anchors")).empty:
        return []
    about = (
        "How well a number of box shapes fits each fold's training calls. Set model.anchors to where the curve "
        "levels off."
    )
    return [Text(about), Plot(box_figures.anchor_curve(table))]


def pictures(run: Findings) -> list[Part]:
    if _of_focus(run, "anchors").empty or not (parts := box_gallery(run, run.focus)):
        return []
    about = (
        f"Held-out audio as {run.focus} saw it, in the first fold of each block in turn. Dashed white boxes are the "
        "annotations, and solid orange ones the detections. A sure false alarm is often an unmarked call."
    )
    return [Text(about), *parts]


def _together(folds: list[tuple[Curve, float]]) -> tuple[Curve, float]:
    return pooled([curve for curve, _ in folds]), float(np.mean([threshold for _, threshold in folds]))


def _of_focus(run: Findings, name: str) -> pd.DataFrame:
    """Empty while a trial is pending, when such a table is left from an earlier attempt."""
    table = run.table(name)
    return (
        pd.DataFrame()
        if table.empty or run.choice.empty or run.done.empty
        else table[table["variant"] == run.focus]
    )
