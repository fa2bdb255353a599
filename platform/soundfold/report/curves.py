"""Precision and false alarms against recall, from the trials' predictions for their test blocks."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pyarrow import compute, parquet

from soundfold import storage
from soundfold.report.findings import Findings
from soundfold.report.style import DASHES, GREY, PALETTE, Figure, Panels, Roles, text, titled
from soundfold.results.scorebook import PREDICTIONS
from soundfold.scoring.windows import Curve

RECALLS_PERCENT = np.array([1, *range(2, 101, 2)])
MOST_LINES = 600
"""In all the curves of one kind. Past it, the classes with the fewest calls have none."""
MOST_CLASSES = 12

Lines = dict[tuple[str, str], NDArray[np.float64]]
"""A value at each of `RECALLS_PERCENT`, by variant and block."""


@dataclass(frozen=True)
class Curves:
    """One class's means over folds, taken at the same recalls."""

    precision: Lines
    alarms_per_hour: Lines


def tested(
    run: Findings, trial: str, variant: str, classes: Sequence[str], columns: list[str]
) -> pa.Table | None:
    """A trial's predictions for the test windows whose label is known. None if the file is not there."""
    if (data := storage.read(run.folder.path("trials", trial, PREDICTIONS))) is None:
        return None
    wanted = (compute.field("split") == "test") & (compute.field("variant") == variant)
    wanted &= compute.field("label").is_valid() & compute.field("class").isin(classes)
    return parquet.read_table(pa.BufferReader(data), columns=columns, filters=wanted)


def mean_curves(run: Findings, variants: list[str], blocks: list[str]) -> dict[str, Curves]:
    """By class, for those with the most calls."""
    calls = run.trials.groupby("class", sort=False)["calls"].sum().sort_values(ascending=False, kind="stable")
    classes = list(calls.index[: np.clip(MOST_LINES // (len(variants) * len(blocks)), 1, MOST_CLASSES)])
    folds: dict[tuple[str, str, str], list[NDArray[np.float64]]] = defaultdict(list)
    done = run.done[run.done["variant"].isin(variants) & run.done["test_block"].isin(blocks)]
    for row in done.itertuples():
        table = tested(run, row.trial, row.variant, classes, ["class", "label", "score"])
        if table is None:
            continue
        for name in classes:
            own = table.filter(compute.field("class") == name)
            curve = Curve.of(own["label"].to_numpy() == 1, own["score"].to_numpy())
            if curve.positives and curve.negatives:
                at = [curve.at_recall(percent) for percent in RECALLS_PERCENT]
                hours = run.variants[row.variant].reviewed_hours[row.test_block][
                    run.manifest.classes.index(name)
                ]
                true, false = curve.true[at], curve.false[at]
                folds[name, row.variant, row.test_block].append(
                    np.stack([true / (true + false), false / hours])
                )
    curves: dict[str, Curves] = {}
    for (name, variant, block), values in folds.items():
        own_curves = curves.setdefault(name, Curves({}, {}))
        own_curves.precision[variant, block], own_curves.alarms_per_hour[variant, block] = np.mean(
            values, axis=0
        )
    return {name: curves[name] for name in classes if name in curves}


def precision_against_recall(curves: Curves, roles: Roles) -> Figure:
    return _against_recall(curves.precision, roles, titled("Precision", range=[0, 1.03]))


def alarms_against_recall(curves: Curves, roles: Roles) -> Figure:
    """The axis is logarithmic, so a line begins where its first false alarm does."""
    lines = {key: np.where(values > 0, values, np.nan) for key, values in curves.alarms_per_hour.items()}
    return _against_recall(
        lines, roles, titled("False windows an hour", type="log", dtick=1, tickformat=",~g")
    )


def _against_recall(lines: Lines, roles: Roles, y_axis: dict[str, Any]) -> Figure:
    variants, blocks = (list(dict.fromkeys(names)) for names in zip(*lines, strict=True))
    variants.sort(key=lambda name: (name != roles.recommended, name != roles.reference))
    many = len(variants) > len(PALETTE)
    panels = Panels(blocks, titled("Recall", range=[0, 1.01], dtick=0.25), y_axis, legend=True)
    keyed = set()
    for rank, variant in reversed(list(enumerate(variants))):  # Those with a role are drawn last, on top.
        faint = many and not roles.of(variant)
        spare = [colour for colour in PALETTE if colour not in map(roles.colour, variants)]
        colour = roles.colour(variant) if roles.of(variant) else spare[rank % len(spare)]
        line = {"color": GREY, "width": 1} if faint else {"color": colour, "width": 2.5, "dash": DASHES[rank]}
        name = "other variants (point at a line for its name)" if faint else text(roles.label(variant))
        for panel, block in enumerate(blocks):
            if (values := lines.get((variant, block))) is not None:
                panels.add(
                    panel,
                    mode="lines",
                    x=(RECALLS_PERCENT / 100).tolist(),
                    y=[float(f"{value:.4g}") for value in values],
                    line=line,
                    opacity=0.45 if faint else 1,
                    name=name,
                    legendgroup=name,
                    legendrank=rank,
                    showlegend=name not in keyed,
                    hovertext=text(variant),
                    hoverinfo="text+x+y",
                )
                keyed.add(name)
    return panels.figure()
