"""A run's results in the layout that Tables 3 and 4 of the GetNetUPAM paper share."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from soundfold.corpus.writing import to_csv
from soundfold.report.typesetting import Column, Table, latex, markdown
from soundfold.scoring.stability import AVERAGES
from soundfold.scoring.windows import RECALLS_PERCENT

UNDEFINED, FAILED = "\N{EN DASH}", "failed"


def _share(value: float) -> str:
    return f"{value:.3f}".removeprefix("0")


def _amount(value: float) -> str:
    """Three significant digits, or more where it takes more to reach the units."""
    if value < 1e-9:  # A deviation this small is rounding.
        return "0"
    magnitude = int(np.floor(np.log10(float(f"{value:.3g}"))))
    return f"{value:,.{max(2 - magnitude, 0)}f}"


def _count(value: float) -> str:
    return f"{value:,.0f}"


class Metric(NamedTuple):
    name: str
    heading: str
    level: str = "window"
    format: Callable[[float], str] = _share
    deviation: bool = True


RANKING = [Metric("ap", "AP"), Metric("chance_ap", "Chance", deviation=False)]
BOX_RANKING = {"ap": "AP", "map": "mAP"}
AT_THRESHOLD = {"recall": "Rec", "precision": "Pre", "f1": "F1"}
TIME_FLAGGED = Metric("time_flagged", "Flagged", "call", deviation=False)
AT_RECALLS = [Metric(f"fp_per_hour_r{percent}", f"R{percent}", format=_amount) for percent in RECALLS_PERCENT]
ALARMS = Metric("fp_per_hour", "FP/h", format=_amount)

EFFICIENCY: dict[str, tuple[str, Callable[[float], str]]] = {
    "parameters": ("Parameters", _count),
    "parameters_with_statistics": ("With statistics", _count),
    "gflops": ("GFLOP", _amount),
    "block": ("Block", str),
    "windows": ("Windows", _count),
    "inference_s": ("Block (s)", _amount),
    "inference_s_per_window": ("Window (s)", _amount),
    "peak_memory_mb": ("Memory (MB)", _count),
    "device": ("Device", str),
}

SPREAD = "Means and standard deviations over each block's folds."
GAPS = "A dash marks a figure that needs calls, or windows without one, where there are none."
BY_CALL = (
    "AP is over windows, and Chance is the AP of random scores. Recall, precision and F1 count calls and "
    "detections, which flagging much of the time flatters; Flagged is that share of the time."
)
BY_WINDOW = "AP, recall, precision and F1 are over windows. Chance is the AP of random scores."
BY_BOX = (
    "AP, recall, precision and F1 are over boxes, at the run's IoU, and mAP is the mean AP over IoU 0.1 to 0.9. A "
    "recall that no threshold reaches has a dash."
)
ALARMS_LEGEND = (
    "False alarms an hour. R75 to R90 are at the threshold that gives that recall, in percent, on the test "
    "block itself. FP/h is at the trial's own threshold, which was fixed before testing."
)
AVERAGES_LEGEND = (
    "Micro weights blocks by their calls and macro weights them equally, for deviations too. R90 is false "
    "alarms an hour at 90% recall on the test block."
)
EFFICIENCY_LEGEND = (
    "With statistics counts batch norm's running means and variances as parameters. GFLOP is for one "
    "window. Times are for inference on the whole block and on one window of it. A dash was not measured."
)


def paper_tables(summary: pd.DataFrame, efficiency: pd.DataFrame) -> dict[str, str]:
    """The text of `performance`, `false_alarms`, `overall` and `efficiency`, each as .md, .tex and .csv.

    `summary` is `summarize`'s result, and `efficiency` has `variant` and the columns of `EFFICIENCY`.
    Variants keep the run's order, and no cell is marked as best: that would be a choice by test score.
    """
    blocks = [scope for scope in summary["scope"].unique() if scope not in AVERAGES]
    failed = _failed(summary, blocks)
    parts: dict[str, list[tuple[Table, pd.DataFrame]]] = {
        "performance": [],
        "false_alarms": [],
        "overall": [],
    }
    for name, rows in summary.groupby("class", sort=False):
        # Labels for whole files place no calls to count.
        by_call = rows.loc[(rows["level"] == "call") & (rows["metric"] == "recall"), "mean"].notna().any()
        level, legend, beside = ("call", BY_CALL, [TIME_FLAGGED]) if by_call else ("window", BY_WINDOW, [])
        scores = [*RANKING, *(Metric(*names, level) for names in AT_THRESHOLD.items()), *beside]
        at_recalls, alarms = AT_RECALLS, ALARMS
        if (rows["level"] == "box").any():
            legend, scores = BY_BOX, [Metric(*names, "box") for names in (BOX_RANKING | AT_THRESHOLD).items()]
            *at_recalls, alarms = (metric._replace(level="box") for metric in (*AT_RECALLS, ALARMS))
        layouts = {
            "performance": ("Performance by block", legend, blocks, scores),
            "false_alarms": ("False alarms by block", ALARMS_LEGEND, blocks, [*at_recalls, alarms]),
            "overall": ("All blocks", f"{legend} {AVERAGES_LEGEND}", AVERAGES, [*scores, at_recalls[-1]]),
        }
        for stem, (title, explained, scopes, metrics) in layouts.items():
            figures = _figures(rows, failed[list(scopes)], metrics)
            panels = {
                scope: [_column(panel, metric) for metric in metrics]
                for scope, panel in figures.groupby("scope", sort=False)
            }
            table = Table(f"{title}: {name}", f"{SPREAD} {explained} {GAPS}", list(failed.index), panels)
            parts[stem].append((table, figures))
    parts["efficiency"] = [_efficiency(efficiency)]

    files = {}
    for stem, pairs in parts.items():
        tables, frames = zip(*pairs, strict=True)
        files[f"{stem}.md"], files[f"{stem}.tex"] = markdown(tables), latex(tables)
        files[f"{stem}.csv"] = to_csv(pd.concat(frames, ignore_index=True))
    return files


def _failed(summary: pd.DataFrame, blocks: list[str]) -> pd.DataFrame:
    """By variant and scope. A block without calls has some figures; one with a failed trial has none."""
    counts = summary.groupby(["variant", "scope"])["mean"].count().unstack(fill_value=0)
    failed = counts.reindex(index=summary["variant"].unique(), columns=blocks) == 0
    return failed.assign(**dict.fromkeys(AVERAGES, failed.any(axis=1)))


def _figures(rows: pd.DataFrame, failed: pd.DataFrame, metrics: Sequence[Metric]) -> pd.DataFrame:
    """One class's unrounded figures, with a row for each scope and variant."""
    index = pd.MultiIndex.from_product([failed.columns, failed.index], names=["scope", "variant"])
    figures = pd.DataFrame({"class": rows["class"].iloc[0], "failed": failed.to_numpy().T.ravel()}, index)
    for metric in metrics:
        chosen = rows[(rows["level"] == metric.level) & (rows["metric"] == metric.name)]
        values = chosen.set_index(index.names).reindex(index)
        figures[_key(metric)] = values["mean"]
        if metric.deviation:
            figures[f"{_key(metric)}_std"] = values["std"]
    return figures.reset_index()


def _key(metric: Metric) -> str:
    return f"{metric.level}_{metric.name}"


def _column(panel: pd.DataFrame, metric: Metric) -> Column:
    cells = _cells(panel[_key(metric)], metric.format, UNDEFINED)
    return Column(
        metric.heading,
        [FAILED if failed else cell for cell, failed in zip(cells, panel["failed"], strict=True)],
        _cells(panel[f"{_key(metric)}_std"], metric.format, "") if metric.deviation else None,
    )


def _efficiency(efficiency: pd.DataFrame) -> tuple[Table, pd.DataFrame]:
    columns = [
        Column(heading, _cells(efficiency[name], format_, UNDEFINED))
        for name, (heading, format_) in EFFICIENCY.items()
    ]
    # One unmeasured cell would otherwise turn a column of counts into floats.
    counts = dict.fromkeys(("parameters", "parameters_with_statistics", "windows"), "Int64")
    table = Table("Efficiency", EFFICIENCY_LEGEND, list(efficiency["variant"]), {"": columns})
    return table, efficiency[["variant", *EFFICIENCY]].astype(counts)


def _cells(values: pd.Series, format_: Callable[[float], str], missing: str) -> list[str]:
    return [missing if pd.isna(value) else format_(value) for value in values]
