"""The figures that only a run of box detectors has."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from soundfold.report.style import (
    BLUE,
    GREY,
    VERMILION,
    Figure,
    Panels,
    margin_for,
    name_axis,
    shortened,
    text,
    titled,
)
from soundfold.scoring.windows import Curve

MOST_POINTS = 150
NO_CALL, MISSED = "(no call)", "(missed)"


def precision_by_score(curves: Mapping[str, tuple[Curve, float]]) -> Figure:
    """A panel for each block's curve, coloured by the threshold, with a cross at the one that was used."""
    titles = [
        f"{shortened(block, 20)}: AP {curve.average_precision():.3f}" for block, (curve, _) in curves.items()
    ]
    axes = titled("Recall", range=[-0.02, 1.03], dtick=0.25), titled("Precision", range=[0, 1.05])
    panels = Panels(titles, *axes, legend=True)
    for panel, (curve, threshold) in enumerate(curves.values()):
        recall, precision = curve.true / curve.positives, curve.true / (curve.true + curve.false)
        at = np.unique(np.linspace(0, len(recall) - 1, MOST_POINTS).astype(int))[: len(recall)]
        scores = curve.threshold[at].astype(float).round(3).tolist()
        panels.add(
            panel,
            mode="lines+markers",
            x=recall[at].round(4).tolist(),
            y=precision[at].round(4).tolist(),
            line={"color": GREY, "width": 1},
            marker={"color": scores, "coloraxis": "coloraxis", "size": 6},
            hovertext=[f"score {score}" for score in scores],
            hoverinfo="text+x+y",
        )
        used = np.flatnonzero(curve.threshold >= threshold)[-1:]
        panels.add(
            panel,
            mode="markers",
            x=recall[used].round(4).tolist(),
            y=precision[used].round(4).tolist(),
            marker={"symbol": "x", "size": 12, "color": VERMILION, "line": {"color": "white", "width": 1}},
            name="the folds' mean threshold, fixed before testing",
            showlegend=not panel,
            hovertext=f"threshold {threshold:.3f}",
        )
    figure, bar = panels.figure(), {"title": {"text": "Score", "side": "right"}, "thickness": 12}
    figure["layout"]["coloraxis"] = {"colorscale": "Viridis", "cmin": 0, "cmax": 1, "colorbar": bar}
    return figure


def confusion_matrix(table: pd.DataFrame, classes: Sequence[str]) -> Figure:
    """From one variant's rows of `confusion.csv`. Colour is the share of a row, so that rare classes show."""
    none, names = len(classes), [shortened(name, 24) for name in classes]
    counts = np.zeros((none + 1, none + 1))
    # An empty name is in no index, and its -1 is the last row or column.
    np.add.at(
        counts,
        tuple(pd.Index(classes).get_indexer(table[key]) for key in ("class", "detected")),
        table["count"],
    )
    shares = counts / counts.sum(1, keepdims=True).clip(1e-9)
    shares[none], cells = 0, [[f"{count:,.1f}".removesuffix(".0") for count in row] for row in counts]
    shares[none, none], cells[none][none] = np.nan, ""
    down, across = [*names, NO_CALL], [*names, MISSED]
    x_axis = name_axis(across) | titled("Detected as", range=[-0.5, none + 0.5], showgrid=False)
    y_axis = name_axis(down) | titled("Annotated as", showgrid=False)
    panels = Panels([""], x_axis, y_axis, max(180, 26 * len(down)), left_px=margin_for(down) + 30)
    panels.add(
        0,
        type="heatmap",
        z=shares.round(3).tolist(),
        zmin=0,
        zmax=1,
        xgap=2,
        ygap=2,
        colorscale=[[0, "#f1f4f7"], [1, BLUE]],
        showscale=False,
        text=cells,
        texttemplate="%{text}" if none <= 24 else "",
        hovertext=[
            [text(f"{true} as {found}: {cell}") for found, cell in zip(across, row, strict=True)]
            for true, row in zip(down, cells, strict=True)
        ],
    )
    return panels.figure()


def anchor_curve(table: pd.DataFrame) -> Figure:
    """From one variant's rows of `anchors.csv`: the mean over folds, between their lowest and highest."""
    spread = table.groupby("anchors")["mean_iou"].agg(["min", "mean", "max"]).round(4)
    x, (low, mean, high) = spread.index.tolist(), spread.to_numpy().T.tolist()
    panels = Panels([""], titled("Anchors", dtick=1), titled("Mean IoU"), 220, legend=True)
    band = {"fill": "toself", "fillcolor": BLUE, "opacity": 0.18, "line": {"width": 0}}
    panels.add(0, mode="lines", x=x + x[::-1], y=high + low[::-1], **band)
    panels.add(0, mode="lines+markers", x=x, y=mean, line={"color": BLUE}, hoverinfo="x+y")
    used = table.loc[table["used"], "anchors"].unique().tolist()
    marker = {"symbol": "circle-open", "size": 16, "color": VERMILION, "line": {"width": 2.5}}
    y = spread.loc[used, "mean"].tolist()
    panels.add(0, mode="markers", x=used, y=y, marker=marker, name="used", showlegend=True)
    return panels.figure()
