"""The stability figure as a PNG, for places that run no scripts, such as MLflow and a slide."""

import io
import math
import warnings

from soundfold.report.figures import FEW_ROWS, MACRO
from soundfold.report.stability import Stability
from soundfold.report.style import GREY, INK, PALE, shortened

MOST_ACROSS = 4


def fold_scores_png(stability: Stability, title: str) -> bytes:
    from matplotlib.figure import Figure  # Takes half a second, and a run that is up to date draws nothing.

    variants, roles, scopes = stability.variants, stability.roles, [*stability.blocks, "macro"]
    down = math.ceil(len(scopes) / MOST_ACROSS)
    row_in = 0.8 if len(variants) <= FEW_ROWS else 0.27
    figure = Figure((11, down * (row_in * len(variants) + 0.75) + 0.75), dpi=130, layout="constrained")
    grid = figure.subplots(down, math.ceil(len(scopes) / down), sharex=True, sharey=True, squeeze=False)
    rows = range(len(variants))
    for axes in grid.flat[len(scopes) :]:
        axes.set_visible(False)
    grid[0, 0].scatter([], [], 30, GREY, lw=0, label="one fold")
    for axes, scope in zip(grid.flat, scopes, strict=False):
        spread, dots = stability.scope(scope).loc[variants], stability.dots(scope)
        if len(dots):
            colours = [roles.colour(name) for name in dots["variant"]]
            axes.scatter(dots["score"], dots["y"], 30, colours, alpha=0.8, lw=0, zorder=3)
        else:
            axes.scatter(
                spread["mean"], rows, 45, [roles.colour(name) for name in variants], marker="D", zorder=3
            )
        mark = "|" if len(dots) else "none"
        axes.errorbar(
            spread["mean"], rows, xerr=spread["std"], fmt=mark, c=INK, ms=13, mew=2, label="mean ± deviation"
        )
        if (chance := stability.chance(scope)).notna().any():
            axes.scatter(chance, rows, 24, GREY, marker="x", lw=1, label="chance")
        axes.set_title(
            MACRO if scope == "macro" else shortened(scope, 24), size=11, weight="bold", parse_math=False
        )
        axes.set_xlabel(stability.measure.title)
        axes.grid(color=PALE)
        axes.set_axisbelow(True)
        axes.tick_params(left=False)
        axes.spines[["top", "right"]].set_visible(False)
    for axes in grid[:, 0]:
        axes.set_yticks(rows, [roles.label(name) for name in variants], parse_math=False)
        axes.set_ylim(len(variants) - 0.4, -0.6)
    figure.legend(*grid[0, 0].get_legend_handles_labels(), loc="outside lower center", ncols=3, frameon=False)
    figure.suptitle(f"{title} {stability.left_out}".strip(), size=11, parse_math=False)
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # Of letters that its font lacks.
        figure.savefig(image := io.BytesIO(), format="png")
    return image.getvalue()
