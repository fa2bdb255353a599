"""One table of detections against one of calls, by class and block."""

import unicodedata
from dataclasses import dataclass

import numpy as np
import pandas as pd

from soundfold.corpus.clocks import epoch_s, time_in_name
from soundfold.corpus.names import some
from soundfold.errors import UserError
from soundfold.scoring.boxes import Boxes, Matches, Rule

ALL = "all"
"""The scope that pools every block."""
ANY_CLASS = ""
NO_FOLDER = "(no folder)"
METRICS = ("tp", "fp", "fn", "precision", "recall", "f1", "ap", "map")
BIODCASE_CLASSES = {"bmabz": ("bma", "bmb", "bmz"), "d": ("bmd", "bpd"), "bp": ("bp20", "bp20plus")}


@dataclass(frozen=True)
class Judgement:
    table: pd.DataFrame
    """`class, scope` and `METRICS`. A scope is `all` or, where there are several, a block."""
    curves: dict[str, pd.DataFrame]
    """`threshold, precision, recall` for each class with calls and detections; one point if there are no scores."""


def judge(
    truth: pd.DataFrame, detections: pd.DataFrame, blocks: list[str], rule: Rule, iou: float
) -> Judgement:
    """Both have `recording, class, start_s, end_s, low_hz, high_hz`. `blocks` gives each recording's.

    The truth also has `doubtful`, for time in which its class (or `ANY_CLASS`) may or may not be present,
    and the detections have `score`, which is NaN in every row or in none.
    """
    block, names = pd.factorize(pd.Series(blocks, dtype="str").replace("", NO_FOLDER), sort=True)
    calls, doubts = truth[~truth["doubtful"]], truth[truth["doubtful"]]
    of_calls, of_found, of_doubts = (rows.groupby("class").indices for rows in (calls, detections, doubts))
    all_calls, all_found, all_doubts = map(_boxes, (calls, detections, doubts))
    scores = None if detections["score"].isna().any() else detections["score"].to_numpy(np.float64)
    rows, curves, none = [], {}, np.empty(0, dtype=np.int64)
    for name in sorted({*of_calls, *of_found}):
        own, found = all_calls[of_calls.get(name, none)], of_found.get(name, none)
        doubtful = all_doubts[np.concatenate([of_doubts.get(one, none) for one in (name, ANY_CLASS)])]
        matches = Matches.of(
            own, all_found[found], None if scores is None else scores[found], rule, iou, doubtful
        )
        metrics = matches.metrics(len(own))
        rows.append({"class": name, "scope": ALL, **metrics})
        if len(own) and len(found):
            points = matches.curve(len(own)) or [metrics]
            curves[name] = pd.DataFrame(points, columns=["threshold", "precision", "recall"])
        n_calls = np.bincount(block[own.recording], minlength=len(names))
        in_block = pd.Series(found).groupby(block[all_found.recording[found]]).indices
        for at in sorted({*in_block, *np.flatnonzero(n_calls)}) if len(names) > 1 else ():
            rows.append(
                {
                    "class": name,
                    "scope": names[at],
                    **matches[in_block.get(at, none)].metrics(int(n_calls[at])),
                }
            )
    return Judgement(pd.DataFrame(rows, columns=["class", "scope", *METRICS]), curves)


def class_of_labels(labels: list[str], classes: dict[str, tuple[str, ...]] | None) -> dict[str, str]:
    """By default each label is a class, in the spelling that comes first. Those of no class are left out."""

    def key(label: str) -> str:
        label = unicodedata.normalize("NFKC", label)
        return label.casefold() if len(label) > 1 else label  # Bird song has syllables a and A.

    classes = classes or {label: () for label in reversed(labels) if label}
    owner = {key(label): name for name, members in classes.items() for label in (name, *members)}
    return {label: owner[key(label)] for label in labels if key(label) in owner}


def on_one_clock(rows: pd.DataFrame, time_format: str | None) -> pd.DataFrame:
    """Counts times from 1970, as rows that have date-times and no file do already."""
    starts = {file: time_in_name(file, time_format) for file in rows["file"].unique() if file}
    if undated := [file for file, start in starts.items() if start is None]:
        raise UserError(
            f"Some rows have a date-time and no file, and the names {some(undated, 3)} give no time to set "
            "beside them. Add a column of files, or set data.time_format."
        )
    by_s = rows["file"].map({file: epoch_s(start) for file, start in starts.items() if start}).fillna(0)
    return rows.assign(file="", table="", start_s=rows["start_s"] + by_s, end_s=rows["end_s"] + by_s)


def _boxes(rows: pd.DataFrame) -> Boxes:
    edges = (rows[name].to_numpy(np.float64) for name in ("start_s", "end_s", "low_hz", "high_hz"))
    return Boxes(rows["recording"].to_numpy(np.int64), *edges)
