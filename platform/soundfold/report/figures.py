"""The figures that compare variants. Rows and names tell variants apart; colour only marks their roles."""

import numpy as np
import pandas as pd

from soundfold.report import labels
from soundfold.report.stability import Measure, Stability
from soundfold.report.style import (
    BLUE,
    GREY,
    INK,
    VERMILION,
    WIDTH_PX,
    Figure,
    Panels,
    Roles,
    margin_for,
    name_axis,
    shortened,
    text,
    titled,
)
from soundfold.scoring.comparison import BETTER, CANNOT_TELL, WORSE

MACRO = "Mean of blocks"
FEW_ROWS = 6

_VERDICT_MARKERS = {
    BETTER: {"color": BLUE, "symbol": "triangle-right", "size": 13},
    WORSE: {"color": VERMILION, "symbol": "triangle-left", "size": 13},
    CANNOT_TELL: {"color": GREY, "symbol": "circle-open", "size": 9},
}


def fold_scores(stability: Stability) -> Figure:
    """A panel for each block and one for their mean, a row for each variant and a dot for each fold."""
    measure, roles, variants = stability.measure, stability.roles, stability.variants
    panels = _rows(
        [*stability.blocks, MACRO], [roles.label(name) for name in variants], titled(measure.title)
    )
    _add_keyed(
        panels, 0, "one fold", x=[None], y=[None], marker={"color": GREY}
    )  # Or the first dot's colour.
    rows, colours = list(range(len(variants))), [roles.colour(name) for name in variants]
    for panel, scope in enumerate([*stability.blocks, "macro"]):
        spread, dots = stability.scope(scope).loc[variants], stability.dots(scope)
        chance = stability.chance(scope)
        if chance.notna().any():
            marker = {"symbol": "x-thin", "size": 7, "line": {"width": 1.2, "color": GREY}}
            hover = [text(f"chance {measure.format(value)}") for value in chance]
            _add_keyed(panels, panel, "chance", x=chance.tolist(), y=rows, marker=marker, hovertext=hover)
        _add_keyed(
            panels,
            panel,
            "mean ± deviation",
            x=spread["mean"].tolist(),
            y=rows,
            error_x={"array": spread["std"].tolist(), "color": INK, "thickness": 1.5, "width": 0},
            marker={"symbol": "line-ns", "size": 13, "line": {"width": 2.2, "color": INK}}
            if len(dots)
            else {"symbol": "diamond", "size": 10, "color": colours},
            hovertext=[
                text(name, f"{measure.format(mean)} ± {measure.format(std)}")
                for name, mean, std in spread.itertuples()
            ],
        )
        if len(dots):
            hover = [
                text(
                    row.variant,
                    f"{scope}, fold {row.inner_fold}, repeat {row.repeat}",
                    measure.format(row.score),
                )
                for row in dots.itertuples()
            ]
            marker = {"color": [roles.colour(name) for name in dots["variant"]], "size": 7, "opacity": 0.75}
            x, y = dots["score"].round(4).tolist(), dots["y"].round(3).tolist()
            _add_keyed(panels, panel, "one fold", x=x, y=y, marker=marker, hovertext=hover)
    return panels.figure()


def mean_against_deviation(stability: Stability) -> Figure:
    macro, title = stability.scope("macro").loc[stability.variants], stability.measure.title
    titles = ("Deviation over inner folds, mean of blocks", f"{title}, mean of blocks")
    return _named_points(macro["std"], macro["mean"], titles, stability.roles)


def score_against_cost(stability: Stability, cost: pd.Series, title: str) -> Figure:
    """`cost` is by variant."""
    mean = stability.scope("macro").loc[stability.variants, "mean"]
    titles = (title, f"{stability.measure.title}, mean of blocks")
    return _named_points(
        cost.reindex(mean.index), mean, titles, stability.roles, log=cost.max() > 10 * cost.min() > 0
    )


def differences(table: pd.DataFrame, names: pd.Series, title: str) -> Figure:
    """The rows of `comparison.csv` or `effects.csv`, each under its name, with a panel for each question."""
    order, questions = list(names.unique()), list(table["question"].unique())
    titles = [question.capitalize() for question in questions]
    panels = _rows(titles, [shortened(name) for name in order], titled(title))
    panels.same_x = False  # A new site's intervals can be ten times as wide.
    panels.x_axis |= {"zeroline": True, "zerolinecolor": INK, "rangemode": "tozero"}
    for (question, verdict), rows in table.assign(name=names).groupby(["question", "verdict"]):
        marker = _VERDICT_MARKERS.get(verdict, _VERDICT_MARKERS[CANNOT_TELL])
        # No difference in AP can pass 1, and an interval far beyond that would squeeze all the others.
        above, below = (
            rows["high"].clip(upper=1) - rows["difference"],
            rows["difference"] - rows["low"].clip(-1),
        )
        bars = {"array": above.tolist(), "arrayminus": below.tolist(), "color": marker["color"], "width": 3}
        _add_keyed(
            panels,
            questions.index(question),
            verdict,
            x=rows["difference"].tolist(),
            y=[order.index(name) for name in rows["name"]],
            error_x=bars,
            marker=marker,
            hovertext=[
                text(row.name, f"{verdict}: {row.difference:+.3f} ({row.low:+.3f} to {row.high:+.3f})")
                for row in rows.itertuples()
            ],
        )
    return panels.figure()


def heatmap(means: pd.DataFrame, measure: Measure) -> Figure:
    """For blocks or classes, down the side, that are too many for a panel each. Variants go across."""
    names = [shortened(name) for name in means.index]
    across = name_axis([shortened(name, 24) for name in means.columns])
    across |= {"range": [-0.5, means.shape[1] - 0.5], "side": "top", "showgrid": False}
    down = name_axis(names) | {"showgrid": False}
    panels = Panels([""], across, down, 20 * len(names) + 60, left_px=margin_for(names))
    panels.add(
        0,
        type="heatmap",
        z=means.round(3).to_numpy().tolist(),
        colorscale="Cividis",
        texttemplate="%{z:.2f}" if means.shape[1] <= 24 else "",
        colorbar={"title": {"text": text(measure.title), "side": "right"}, "thickness": 12},
        hovertext=[
            [text(column, name, measure.format(value)) for column, value in row.items()]
            for name, row in means.iterrows()
        ],
    )
    return panels.figure()


def _rows(titles: list[str], names: list[str], x_axis: dict[str, object]) -> Panels:
    row_px = 48 if len(names) <= FEW_ROWS else 25
    return Panels(
        titles, x_axis, name_axis(names), row_px * len(names) + 10, left_px=margin_for(names), legend=True
    )


def _add_keyed(panels: Panels, panel: int, name: str, **trace: object) -> None:
    """Markers that have one entry in the legend, however many panels they are in."""
    first = all(other.get("name") != name for other in panels.traces)
    panels.add(panel, mode="markers", name=name, legendgroup=name, showlegend=first, **trace)


def _named_points(
    x: pd.Series, y: pd.Series, titles: tuple[str, str], roles: Roles, log: bool = False
) -> Figure:
    points = pd.DataFrame({"x": x, "y": y}).dropna().astype(float)
    placed = points.assign(x=np.log10(points["x"])) if log else points
    # Variants that hardly differ should not be blown up until they seem to.
    room = (
        np.maximum(0.14 * (placed.max() - placed.min()), 0.03 * placed.abs().max()).fillna(1).replace(0, 0.01)
    )
    low, high = placed.min().fillna(0) - room, placed.max().fillna(0) + room
    size = (WIDTH_PX - 84, 260 if len(points) <= FEW_ROWS else 460)
    x_axis = titled(titles[0], range=[low["x"], high["x"]], type="log" if log else "linear")
    x_axis |= {"exponentformat": "none"} if points["x"].max() < 1e4 else {}  # 350µ GFLOP would puzzle anyone.
    panels = Panels([""], x_axis, titled(titles[1], range=[low["y"], high["y"]]), size[1])
    panels.add(
        0,
        mode="markers",
        x=points["x"].tolist(),
        y=points["y"].tolist(),
        marker={"size": 11, "color": [roles.colour(name) for name in points.index]},
        hovertext=[
            text(name, f"{titles[0]}: {across:.4g}", f"{titles[1]}: {up:.3f}")
            for name, across, up in points.itertuples()
        ],
    )
    figure, names = panels.figure(), [roles.label(name) for name in points.index]
    pixels = (((placed - low) / (high - low)).to_numpy() * size).tolist()
    figure["layout"]["annotations"] = [
        {"x": across, "y": up, "text": text(name), "ax": right_px, "ay": -up_px, "borderpad": 0}
        | {
            "font": {"color": INK},
            "arrowcolor": roles.colour(variant),
            "arrowwidth": 1,
            "arrowhead": 0,
            "standoff": 5,
        }
        for (variant, across, up), name, (right_px, up_px) in zip(
            placed.itertuples(), names, labels.offsets(pixels, names, size), strict=True
        )
    ]
    return figure
