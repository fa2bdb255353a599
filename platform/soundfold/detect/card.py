"""A model's card: what it was trained on, and how its recipe did on blocks that it had not heard."""

import json
import re
from typing import Any

import pandas as pd

from soundfold.detect.bundle import Detector
from soundfold.results.folder import RunFolder
from soundfold.scoring.stability import summarize

COLUMNS = {
    ("window", "ap"): "AP",
    ("window", "chance_ap"): "chance AP",
    ("window", "f1"): "F1",
    ("call", "recall"): "call recall",
    ("call", "fp_per_hour"): "false detections an hour",
    ("event", "f1"): "event F1",
    ("box", "ap"): "AP",
    ("box", "map"): "mAP",
    ("box", "precision"): "precision",
    ("box", "recall"): "recall",
    ("box", "fp_per_hour"): "false detections an hour",
    ("hour", "f1"): "hour F1",
    ("day", "f1"): "day F1",
}

_MARKUP = re.compile(r"[\\`*_\[\]<>|&#~]")


def records(table: pd.DataFrame) -> list[dict[str, Any]]:
    """Rows in JSON's types, with null for NaN."""
    return list(json.loads(table.to_json(orient="records")))


def held_out_scores(run: RunFolder, variant: str, *, ensemble: bool) -> list[dict[str, Any]]:
    """`class, level, scope, metric, mean, std`, of single models or of each test block's ensemble."""
    table = run.table("ensembles") if ensemble else run.summary
    if table.empty or (table := table[table["variant"] == variant]).empty:
        return []
    summary = summarize(table.assign(inner_fold=0)) if ensemble else table
    wanted = pd.MultiIndex.from_frame(summary[["level", "metric"]]).isin(COLUMNS)
    return records(summary[wanted].drop(columns="variant").dropna(subset="mean"))


def card_text(detector: Detector, card: dict[str, Any]) -> str:
    """Markdown, from the `card` that the bundle's description holds."""
    settings, spec, n_members = (
        detector.features.as_settings(),
        detector.features.frames,
        len(detector.members),
    )
    what = "One model" if n_members == 1 else f"The mean score of {n_members} models"
    blocks = [
        [block["name"], block["recordings"], block["hours"], *block["calls"]] for block in card["blocks"]
    ]
    names = ["class", "threshold", "ap", "recall", "precision", "fp_per_hour", "hours"]
    parts = [
        f"# {_text(card['name'])}: {_text(card['variant'])}",
        f"{what} ({_text(card['settings']['model']['name'])}), which scores {settings.window_s:g} s windows every "
        f"{settings.hop_s:g} s in the band {spec.low_hz:g}-{spec.high_hz:g} Hz. "
        f"Made by soundfold {card['code_version']}.",
        "## Training data" + " (synthetic)" * card["synthetic"],
        _table(["block", "recordings", "hours", *detector.classes], blocks),
        "## Thresholds",
        f"Each is {card['threshold_rule']}. Validation audio is from the blocks above, so these figures are "
        "better than a new site will give.",
        _table(
            ["class", "threshold", "AP", "recall", "precision", "false alarms an hour", "hours"],
            [[row[name] for name in names] for row in card["validation"]],
        ),
        "## On held-out blocks",
        _text(card["held_out_note"]),
    ]
    if card["held_out"]:
        cells: dict[tuple[str, str], dict[tuple[str, str], float]] = {}
        for row in card["held_out"]:
            cells.setdefault((row["class"], row["scope"]), {})[row["level"], row["metric"]] = row["mean"]
        columns = {key: title for key, title in COLUMNS.items() if key[0] in detector.task.levels}
        rows = [[*key, *map(means.get, columns)] for key, means in cells.items()]
        parts.append(_table(["class", "held out", *columns.values()], rows))
    return "\n\n".join(parts) + "\n"


def _table(header: list[str], rows: list[list[Any]]) -> str:
    lines = [list(map(_text, header)), ["---"] * len(header), *(list(map(_text, row)) for row in rows)]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def _text(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.3f}" if value < 10 else f"{value:,.1f}"
    return "-" if value is None else _MARKUP.sub(r"\\\g<0>", " ".join(str(value).split()))
