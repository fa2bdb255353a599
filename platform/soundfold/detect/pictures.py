"""The figures of `soundfold explain`, `score` and `stress`, as PNG."""

import io
import itertools
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import NDArray
from scipy.ndimage import gaussian_filter

from soundfold.features.grid import grid_to_hz
from soundfold.features.settings import FrameSpec

Cells = NDArray[np.float32]
"""Shape (bins, frames), with low frequencies first."""

STYLE = {"text.parse_math": False, "font.size": 9, "axes.titlesize": 9, "figure.constrained_layout.use": True}
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9")
MARKERS = "o^sDvPX"
METHODS = {"pca": "PCA", "tsne": "t-SNE", "umap": "UMAP"}
BLUR_CELLS = 1.0
MOST_CURVES = 12
MOST_POINTS = 2000


@dataclass(frozen=True)
class Seen:
    """One window as one model saw it."""

    model: str
    spec: FrameSpec
    start_s: float
    score: float
    threshold: float
    inputs: Cells
    saliency: Cells
    attention: Cells | None


@rc_context(STYLE)  # type: ignore[arg-type]
def windows_png(title: str, rows: Sequence[tuple[str, Sequence[Seen]]]) -> bytes:
    """A row for each window, in which each model has its input, its saliency and any attention."""
    widths = [2 + (seen.attention is not None) for seen in rows[0][1]]
    figure = Figure((max(2.35 * sum(widths) + 0.4, 7), 2.35 * len(rows) + 0.5), dpi=110)
    figure.suptitle(title, size=11, weight="bold")
    for part, (caption, models) in zip(figure.subfigures(len(rows), squeeze=False)[:, 0], rows, strict=True):
        part.suptitle(caption, x=0.005, ha="left", size=9, weight="bold")
        places = iter(part.subplots(1, sum(widths)))
        for seen in models:
            first = _spectrogram(next(places), seen, "viridis")
            first.set(
                title=f"{seen.model}\nscore {seen.score:.2f}, threshold {seen.threshold:.2f}", ylabel="Hz"
            )
            # Single cells of a gradient are mostly speckle.
            maps = {"saliency": gaussian_filter(seen.saliency, BLUR_CELLS), "attention": seen.attention}
            for name, values in maps.items():
                if values is not None:
                    axes = _spectrogram(next(places), seen, "gray", brightest=1.6)
                    level = (values - values.min()) / max(np.ptp(values), 1e-12)
                    extent, alpha = axes.images[0].get_extent(), np.minimum(1.3 * level, 0.85)
                    axes.imshow(level, "inferno", alpha=alpha, origin="lower", aspect="auto", extent=extent)
                    axes.set(title=name, yticklabels=[])
    return _png(figure)


@rc_context(STYLE)  # type: ignore[arg-type]
def embeddings_png(title: str, table: pd.DataFrame) -> bytes:
    """Each projection among the table's columns, coloured by `block` and then by `label`."""
    methods = [name for name in METHODS if f"{name}_1" in table]
    figure = Figure((3.7 * len(methods) + 1.6, 7.4), dpi=110)
    figure.suptitle(title, size=11)
    groupings = {
        "block": table["block"].mask(table["held_out"], table["block"] + " (held out)"),
        "label": table["label"].map({1: "call", 0: "no call"}),
    }
    for row, (name, group) in zip(figure.subplots(2, len(methods)), groupings.items(), strict=True):
        for axes, method in zip(row, methods, strict=True):
            styles = zip(itertools.cycle(COLOURS), itertools.cycle(MARKERS))
            for (_, own), (colour, marker) in zip(table.groupby(group), styles, strict=False):
                axes.scatter(
                    own[f"{method}_1"], own[f"{method}_2"], 9, colour, marker=marker, alpha=0.6, lw=0
                )
            axes.set(title=f"{METHODS[method]} by {name}", xticks=[], yticks=[])
        names = sorted(group.unique())[: 2 * MOST_CURVES]
        place = {"loc": "upper left", "bbox_to_anchor": (1, 1), "frameon": False, "markerscale": 2}
        row[-1].legend(row[-1].collections[: len(names)], names, **place)
    return _png(figure)


@rc_context(STYLE)  # type: ignore[arg-type]
def curves_png(title: str, curves: Mapping[str, pd.DataFrame]) -> bytes:
    """`precision` against `recall`, for the first few classes. A curve of one point is a dot."""
    figure = Figure((6.4, 4.8), dpi=110)
    axes, shown = figure.subplots(), list(curves)[:MOST_CURVES]
    for at, name in enumerate(shown):
        points = curves[name].iloc[np.unique(np.linspace(0, len(curves[name]) - 1, MOST_POINTS).astype(int))]
        dashes, colour = divmod(at, len(COLOURS))
        line = "o--" if dashes else "o-"
        axes.plot(points["recall"], points["precision"], line, c=COLOURS[colour], markevery=[-1])
    axes.set(xlim=(0, 1.02), ylim=(0, 1.02), xlabel="recall", ylabel="precision", title=title)
    axes.grid(color="0.9")
    figure.legend(axes.lines, shown, loc="outside lower center", ncols=2, frameon=False)
    return _png(figure)


@rc_context(STYLE)  # type: ignore[arg-type]
def stress_png(by_noise: pd.DataFrame, by_call: pd.DataFrame) -> bytes:
    """The tables of `soundfold stress`, with a line for each variant over all its blocks and classes."""
    figure = Figure((8.4, 6.4), dpi=110)
    (recall, alarms), (loudness, length) = figure.subplots(2, 2)
    levels = sorted(by_noise["noise_db"].unique())
    styles = zip(itertools.cycle(COLOURS), itertools.cycle(MARKERS))
    for (variant, own), (colour, marker) in zip(
        by_noise.groupby("variant", sort=False), styles, strict=False
    ):
        means = own.groupby("noise_db")[["recall", "fp_per_hour"]].mean()
        for axes, metric in ((recall, "recall"), (alarms, "fp_per_hour")):
            axes.plot(means[metric].to_numpy(), c=colour, marker=marker, label=variant, clip_on=False)
        for axes, measure in ((loudness, "snr_db"), (length, "length_s")):
            bins = by_call[(by_call["variant"] == variant) & (by_call["measure"] == measure)]
            counts = bins.groupby(["from", "to"], as_index=False)[["found", "calls"]].sum()
            middle, share = (counts["from"] + counts["to"]) / 2, counts["found"] / counts["calls"]
            axes.plot(middle, share, c=colour, marker=marker, clip_on=False)
    for axes in (recall, alarms):
        axes.set_xticks(range(len(levels)), ["none" if np.isinf(db) else f"{db:+g}" for db in levels])
        axes.set_xlabel("other sites' noise, dB over the recording's own")
    recall.set(ylabel="window recall", ylim=(0, 1))
    alarms.set(ylabel="false windows an hour", ylim=(0, None))
    loudness.set(
        xlabel="call over the noise floor, dB", ylabel="calls found, without added noise", ylim=(0, 1)
    )
    length.set(xlabel="call's length, s", ylim=(0, 1))
    for axes in figure.axes:
        axes.grid(color="0.9")
    names = by_noise["variant"].unique().tolist()
    figure.legend(recall.lines, names, loc="outside upper center", ncols=4, frameon=False)
    return _png(figure)


def _spectrogram(axes: Axes, seen: Seen, colours: str, brightest: float = 1) -> Axes:
    spec, (bins, frames) = seen.spec, seen.inputs.shape
    extent = (seen.start_s, seen.start_s + frames * spec.stft_hop / spec.sample_rate, 0, bins)
    axes.imshow(seen.inputs, colours, vmin=0, vmax=brightest, origin="lower", aspect="auto", extent=extent)
    ticks = np.linspace(0, 1, 5)
    axes.set_yticks(ticks * bins, [f"{hz:.0f}" for hz in grid_to_hz(spec, ticks)])
    axes.ticklabel_format(axis="x", useOffset=False)
    axes.locator_params("x", nbins=4)
    axes.set_xlabel("seconds")
    return axes


def _png(figure: Figure) -> bytes:
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # Of letters that its font lacks.
        figure.savefig(image := io.BytesIO(), format="png")
    return image.getvalue()
