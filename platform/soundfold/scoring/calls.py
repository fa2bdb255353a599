"""Call-level metrics for one class: flagged windows join into detections, which find calls by overlap."""

import numpy as np

from soundfold.features.timeline import ABSENT, Indices, Labels, Spans, touched
from soundfold.scoring.windows import Mask, precision_recall_f1, ratio


def first_windows(flagged: Mask, start: Indices, end: Indices, most_joined: int | None) -> Indices:
    """Among the flagged windows, the places of those that begin a detection.

    Windows come in order on one timeline. Flagged neighbours that touch are joined, up to `most_joined`.

    >>> first_windows(np.array([1, 1, 1, 0, 1], bool), np.arange(5), np.arange(5) + 2, 2).tolist()
    [0, 2, 3]
    """
    rows = np.flatnonzero(flagged)
    begins = np.ones(len(rows), dtype=bool)
    begins[1:] = (np.diff(rows) > 1) | (start[rows[1:]] > end[rows[:-1]])
    place = np.arange(len(rows))
    in_run = place - np.maximum.accumulate(np.where(begins, place, 0))
    return np.flatnonzero(in_run % most_joined == 0 if most_joined else begins)


def call_metrics(
    flagged: Mask, labels: Labels, windows: Spans, calls: Spans, hours: float, most_joined: int | None
) -> dict[str, float]:
    """A call is found if a detection overlaps it. A detection is false if it overlaps no call.

    A detection that lies wholly in windows of unknown label, and meets no call, is neither true nor false.
    Flagging everything scores well by this rule, which is why `time_flagged` comes with it.
    """
    first = first_windows(flagged, *windows, most_joined)
    start, end = windows[0][flagged], windows[1][flagged]
    detections = start[first], np.maximum.reduceat(end, first)
    true = touched(detections, calls)
    false = ~true & np.logical_or.reduceat(labels[flagged] == ABSENT, first)
    found = int(touched(calls, detections).sum())
    has_negatives = bool((labels == ABSENT).any())
    metrics = precision_recall_f1(int(true.sum()), int((true | false).sum()), found, len(calls[0]))
    if not has_negatives:
        metrics |= {"precision": np.nan, "f1": np.nan}
    return metrics | {
        "fp_per_hour": ratio(int(false.sum()), hours * has_negatives),
        "time_flagged": ratio(_covered(start, end), _covered(*windows)),
    }


def _covered(start: Indices, end: Indices) -> int:
    """The length of the union of windows that come in order."""
    return int((end - np.maximum(start, np.concatenate([[0], end[:-1]]))).sum())
