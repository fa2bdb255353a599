"""A run's results for the terminal."""

import math

import pandas as pd

from soundfold import storage
from soundfold.commands.display import console, figure, table_text
from soundfold.report.page import REPORT
from soundfold.results.folder import RunFolder
from soundfold.results.proxies import ranking

COLUMNS = {
    ("window", "ap"): "window AP",
    ("window", "chance_ap"): "chance",
    ("window", "f1"): "window F1",
    ("call", "recall"): "call recall",
    ("window", "fp_per_hour_r90"): "FP/h at R90",
}
BOX_COLUMNS = {
    ("box", "ap"): "box AP",
    ("box", "map"): "mAP",
    ("box", "precision"): "precision",
    ("box", "recall"): "recall",
    ("box", "fp_per_hour"): "FP/h",
}
MOST_BLOCK_ROWS = 40


def show_results(folder: RunFolder, tracking_command: str) -> None:
    summary, by_recording = folder.summary, _by_recording(folder.table("proxies"))
    parts = [by_recording]
    # With weak labels alone there is no AP, and its tables would be all dashes.
    if not by_recording or summary.loc[summary["metric"] == "ap", "mean"].notna().any():
        parts = [_scores(summary), by_recording, _verdicts(folder.table("comparison"))]
        parts += [_flattery(folder.table("random_split"))]
        parts += [_choice(folder.table("choice")) if len(folder.manifest.variants) > 1 else ""]
    report = f"Report:  {folder.path(REPORT)}\n" if storage.exists(folder.path(REPORT)) else ""
    parts += [f"Results: {folder.url}\n{report}MLflow:  {tracking_command}"]
    console().print("\n" + "\n\n".join(filter(None, parts)))


def _scores(summary: pd.DataFrame) -> str:
    means = summary.groupby(["variant", "scope", "level", "metric"], sort=False)[["mean", "std"]].mean()
    figures = dict(zip(means.index, means.to_numpy(), strict=True))
    columns = BOX_COLUMNS if (summary["level"] == "box").any() else COLUMNS
    if summary.loc[summary["level"] == "event", "mean"].notna().any():
        columns = columns | {("event", "f1"): "event F1"}
    variants, scopes = (
        summary["variant"].unique(),
        [scope for scope in summary["scope"].unique() if scope != "micro"],
    )
    scopes = scopes if len(variants) * len(scopes) <= MOST_BLOCK_ROWS else ["macro"]
    rows = [
        [
            variant,
            scope,
            *(_cell(key[1], *figures.get((variant, scope, *key), (math.nan,) * 2)) for key in columns),
        ]
        for variant in variants
        for scope in scopes
    ]
    over = ", averaged over classes" if summary["class"].nunique() > 1 else ""
    title = f"Scores on held-out blocks: mean ± deviation over inner folds{over}"
    return f"{title}\n{table_text(['variant', 'block', *columns.values()], rows, n_names=2)}"


def _cell(metric: str, mean: float, std: float) -> str:
    is_bare = math.isnan(mean) or metric == "chance_ap"
    return figure(metric, mean) + ("" if is_bare else f" ± {figure(metric, std)}")


def _by_recording(proxies: pd.DataFrame) -> str:
    header, rows = ranking(proxies) if len(proxies) else ([], [])
    title = "Scores by recording on held-out blocks, in order of validation"
    return f"{title}\n{table_text(header, rows)}" if rows else ""


def _verdicts(comparison: pd.DataFrame) -> str:
    if comparison.empty:
        return ""

    def verdict(answer: pd.Series) -> str:
        interval = "" if math.isnan(answer["low"]) else f" ({answer['low']:+.3f} to {answer['high']:+.3f})"
        return f"{answer['verdict']}{interval}"

    rows = []
    for variant, answers in comparison.groupby("variant", sort=False):
        first = answers.iloc[0]
        difference = "-" if math.isnan(first["difference"]) else f"{first['difference']:+.3f}"
        mark = "" if first["like_for_like"] else " *"
        rows.append([variant + mark, difference, *(verdict(answer) for _, answer in answers.iterrows())])
    header = ["variant", "difference", *comparison["question"].unique()]
    footnote = (
        "" if comparison["like_for_like"].all() else "\n* Its windows differ, and so does its chance AP."
    )
    title = f"AP against {comparison['reference'].iloc[0]}, with 95% intervals"
    return f"{title}\n{table_text(header, rows)}{footnote}"


def _flattery(split: pd.DataFrame) -> str:
    if split.empty:
        return ""
    macro = (
        split[split["scope"] == "macro"].groupby("variant", sort=False)[["blocked_ap", "random_ap"]].mean()
    )
    rows = [
        [name, f"{ours:.3f}", f"{theirs:.3f}", f"{theirs - ours:+.3f}"]
        for name, ours, theirs in macro.itertuples()
    ]
    return f"AP on the same audio\n{table_text(['variant', 'blocked', 'random split', 'flattery'], rows)}"


def _choice(choice: pd.DataFrame) -> str:
    macro = choice.iloc[-1]
    if pd.isna(macro["variant"]):
        return ""
    earned = (
        ""
        if math.isnan(macro["ap"])
        else f" Choosing this way earned AP {macro['ap']:.3f} on held-out blocks."
    )
    caution = "" if macro["like_for_like"] else " Beware: the windows differ, and longer ones raise AP."
    return f"Best on validation: {macro['variant']}.{earned}{caution}"
