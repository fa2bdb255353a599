"""The report's sections for weak labels: methods by regime, and the ranking where labels give no AP."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from soundfold.losses.settings import LOSSES
from soundfold.report.curves import RECALLS_PERCENT, tested
from soundfold.report.findings import Findings
from soundfold.report.parts import Menu, Part, Plot, Rows, Text
from soundfold.report.stability import WINDOW_AP
from soundfold.report.style import BLUE, GREY, INK, VERMILION, Figure, Panels, text, titled
from soundfold.results import proxies
from soundfold.scoring.windows import Curve

DASH = "\N{EN DASH}"
FULL = "full"
REGIMES = (FULL, "target-only", "geo", "checklist")
MOST_VARIANTS = 64
"""Past this many, those with the lowest AP get no figures."""
EDGES = np.linspace(0, 1, 26)


def ranking(run: Findings) -> list[Part]:
    header, rows = proxies.ranking(table) if len(table := run.table("proxies")) else ([], [])
    about = f"Held-out scores by recording, in order of validation score. {proxies.ABOUT}"
    return [Text(about), Rows(header, rows)] if rows else []


def weak_labels(run: Findings) -> list[Part]:
    """Empty unless the variants differ in method or regime, and some labels give an AP."""
    if run.headline is None or run.headline.measure != WINDOW_AP:
        return []
    cells = _cells(run).join(run.headline.scope("macro")[["mean", "std"]], how="inner").dropna(subset="mean")
    if len(cells.drop_duplicates(["method", "regime"])) < 2:
        return []
    if (cells["regime"] == FULL).all() and not cells["loss"].isin(LOSSES.keys() - {"bce"}).any():
        return []
    plain = cells[(cells["regime"] == FULL) & (cells["loss"] == "bce")]
    full = str(plain.index[0]) if len(plain) else None
    about = (
        "mAP on held-out windows, whose labels no regime touches, ± its deviation over folds and repeats. The regime "
        "says what training was told; R_P and R_E are the regularisers on predictions and on embeddings."
    )
    shown = [name for name in cells["mean"].nlargest(MOST_VARIANTS).index if name != full] or [*cells.index]
    shown.sort(key=lambda name: cells.at[name, "regime"].startswith(FULL))
    seen = {name: scores for name in {*shown, full} if name and (scores := _Scores.of(run, name))}
    options = {}
    for name in shown:
        parts: list[Part] = [Plot(_against_full(run, name, full))] if full else []
        if name in seen:
            pair = {one: seen[one] for one in (name, full) if one in seen}
            parts += [Plot(_precision_against_recall(pair)), Plot(_histograms(pair))]
        options[name] = parts
    figures = (
        "One variant beside full labels: each class's AP (larger dots have more calls, and below the line weak labels "
        "lose), precision averaged over classes at the same recall, and how scores are spread."
    )
    return [Text(about), _method_by_regime(cells), Text(figures), Menu("Variant", options)]


def _cells(run: Findings) -> pd.DataFrame:
    """Each variant's row and column in the table. Variants that would share a cell get rows of their own."""
    rows = {}
    for name, variant in run.variants.items():
        labels, terms = variant.settings["labels"], variant.settings["train"].get("consistency", {})
        extras = {
            "untimed": not labels.get("timed", True),
            "R_P": terms.get("predictions"),
            "R_E": terms.get("embeddings"),
        }
        regime = " + ".join([labels["regime"], *(extra for extra, used in extras.items() if used)])
        loss = variant.settings["loss"]["name"].rpartition("/")[2]
        rows[name] = {
            "loss": loss,
            "regime": regime,
            "order": (sum(map(bool, extras.values())), REGIMES.index(labels["regime"])),
        }
    cells = pd.DataFrame.from_dict(rows, orient="index")
    crowded = cells.duplicated(["loss", "regime"], keep=False) & (
        len(cells.drop_duplicates(["loss", "regime"])) > 1
    )
    return cells.assign(method=cells["loss"].mask(crowded, cells["loss"] + " (" + cells.index + ")"))


def _method_by_regime(cells: pd.DataFrame) -> Rows:
    regimes = list(cells.sort_values("order", kind="stable")["regime"].unique())
    written = {(one.method, one.regime): f"{one.mean:.3f} ± {one.std:.3f}" for one in cells.itertuples()}
    rows = [
        [method, *(written.get((method, regime), DASH) for regime in regimes)]
        for method in cells["method"].unique()
    ]
    return Rows(["Method", *regimes], rows)


@dataclass(frozen=True)
class _Scores:
    """A variant's test scores, over all its trials."""

    precision: NDArray[np.float64]
    """At each of `RECALLS_PERCENT`, as the mean over classes and trials."""
    counts: NDArray[np.int64]
    """Between the `EDGES`, for absent and for present labels."""

    @classmethod
    def of(cls, run: Findings, variant: str) -> "_Scores | None":
        precisions, counts = [], np.zeros((2, len(EDGES) - 1), dtype=np.int64)
        for trial in run.done.loc[run.done["variant"] == variant, "trial"]:
            table = tested(run, trial, variant, run.manifest.classes, ["class", "label", "score"])
            if table is None:
                continue
            present, scores = table["label"].to_numpy() == 1, table["score"].to_numpy()
            counts += [np.histogram(scores[rows], EDGES)[0] for rows in (~present, present)]
            class_id = table["class"].combine_chunks().dictionary_encode().indices.to_numpy()
            for rows in np.split(np.argsort(class_id, kind="stable"), np.cumsum(np.bincount(class_id))[:-1]):
                if (curve := Curve.of(present[rows], scores[rows])).positives and curve.negatives:
                    at = [curve.at_recall(percent) for percent in RECALLS_PERCENT]
                    precisions.append(curve.true[at] / (curve.true[at] + curve.false[at]))
        return cls(np.mean(precisions, axis=0), counts) if precisions else None


def _against_full(run: Findings, variant: str, full: str) -> Figure:
    windows = run.trials[run.trials["level"] == WINDOW_AP.level]
    blocks = windows[windows["variant"].isin([variant, full])].groupby(["variant", "class", "test_block"])
    ap = blocks["ap"].mean().groupby(["variant", "class"]).mean().unstack("variant").dropna().round(4)
    calls = blocks["calls"].max().loc[full].groupby("class").sum().loc[ap.index].astype(float)
    limits = [max(ap.min(axis=None) - 0.05, 0), 1.01]
    panels = Panels(
        ["Each class"], titled(f"AP of {full}", range=limits), titled(f"AP of {variant}", range=limits), 320
    )
    panels.add(0, mode="lines", x=[0, 1], y=[0, 1], line={"color": GREY, "width": 1, "dash": "dot"})
    panels.add(
        0,
        mode="markers",
        x=ap[full].tolist(),
        y=ap[variant].tolist(),
        marker={
            "color": BLUE,
            "opacity": 0.7,
            "size": (5 + 15 * np.sqrt(calls / max(calls.max(), 1))).round(1).tolist(),
        },
        hovertext=[
            text(name, f"{ours:.3f} against {theirs:.3f}")
            for name, ours, theirs in ap[[variant, full]].itertuples()
        ],
    )
    return panels.figure()


def _precision_against_recall(scores: dict[str, _Scores]) -> Figure:
    axes = titled("Recall", range=[0, 1.01], dtick=0.25), titled("Precision", range=[0, 1.03])
    panels = Panels(["Mean of classes"], *axes, legend=True)
    for (name, own), line in zip(
        scores.items(), ({"color": BLUE}, {"color": INK, "dash": "dash"}), strict=False
    ):
        points = {"x": (RECALLS_PERCENT / 100).tolist(), "y": own.precision.round(4).tolist()}
        panels.add(0, mode="lines", line=line, name=text(name), showlegend=True, hoverinfo="x+y", **points)
    return panels.figure()


def _histograms(scores: dict[str, _Scores]) -> Figure:
    axes = titled("Score", range=[0, 1]), titled("Labels", type="log", dtick=1, tickformat=",~g")
    panels = Panels(list(scores), *axes, legend=True)
    kinds = {"absent": {"color": VERMILION, "dash": "dot"}, "present": {"color": BLUE}}
    for panel, own in enumerate(scores.values()):
        for (name, line), counts in zip(kinds.items(), own.counts.tolist(), strict=True):
            points = {
                "x": np.repeat(EDGES, 2)[1:-1].round(2).tolist(),
                "y": [count or None for count in counts for _ in range(2)],
            }
            panels.add(
                panel, mode="lines", line=line, name=name, showlegend=not panel, hoverinfo="x+y", **points
            )
    return panels.figure()
