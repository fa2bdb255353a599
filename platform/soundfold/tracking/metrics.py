"""The run's tables as MLflow's metrics. A key means the same at every level, so its column compares them."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from statistics import fmean
from typing import Any

import pandas as pd

from soundfold.hashing import digest
from soundfold.report.protocol import flattened
from soundfold.results.scorebook import METRICS

BY_CLASS = ("ap", "f1")


def fold_metrics(rows: Iterable[Mapping[str, Any]]) -> dict[str, float]:
    """From a trial's rows of `trials.csv`: `window_ap`, `call_f1` and so on, averaged over classes."""
    return _by_key(
        (row["class"], row["level"], name, "", row.get(name, math.nan)) for row in rows for name in METRICS
    )


def scope_metrics(summary: pd.DataFrame) -> dict[str, float]:
    """The same from one scope's rows of `summary.csv`, each with its deviation as `window_ap_std`."""
    rows = summary[["class", "level", "metric", "mean", "std"]].itertuples(index=False)
    return _by_key(
        (name, level, metric, suffix, value)
        for name, level, metric, mean, std in rows
        for suffix, value in (("", mean), ("_std", std))
    )


def safe(name: str) -> str:
    """A user's name in the characters that a key may hold, still distinct from other names."""
    kept = re.sub(r"[^A-Za-z0-9_ -]", "_", name)[:100]
    return name if kept == name else f"{kept}_{digest(name)[:4]}"


def params(settings: Mapping[str, Any]) -> dict[str, str]:
    """Settings under the dotted keys that overrides use."""
    flat = flattened(settings).items()
    return {".".join(map(safe, key.split("."))): str(value) for key, value in flat}


def _by_key(values: Iterable[tuple[str, str, str, str, float]]) -> dict[str, float]:
    groups: dict[tuple[str, str, str], dict[str, float]] = defaultdict(dict)
    classes = set()
    for name, level, metric, suffix, value in values:
        classes.add(name)
        if not math.isnan(value):
            groups[level, metric, suffix][name] = float(value)
    metrics = {}
    for (level, metric, suffix), by_class in groups.items():
        key = f"{level}_{metric}{suffix}"
        metrics[key] = fmean(by_class.values())
        if len(classes) > 1 and metric in BY_CLASS:
            metrics |= {f"class/{safe(name)}/{key}": value for name, value in by_class.items()}
    return metrics
