"""Scores by recording, for labels too weak to give a window AP. A recording's score is its best window's.

Where some recordings are known to lack a class, `recording_ap` is a true AP. The rest are proxies: they ask
how the named species ranks among the others, of which some are really there.
"""

import numpy as np

from soundfold.features.timeline import PRESENT, Indices, Labels
from soundfold.features.windows import Windows
from soundfold.scoring.windows import NAN, Scores, class_curves, mean_average_precision

TOP = (1, 3, 5)
PROXIES = ("proxy_mrr", "proxy_rank", *(f"proxy_top{k}" for k in TOP))
STAND_INS = ("recording_ap", "proxy_mrr")
"""For window AP, in the order in which they are tried."""


def ranks(labels: Labels, scores: Scores) -> Indices:
    """Each named class's place, from 1, among itself and its recording's unnamed classes. Ties count against it.

    >>> ranks(np.int8([[1, -1, 1], [-1, 1, -1]]), np.float32([[0.5, 0.7, 0.9], [0.2, 0.2, 0.1]])).tolist()
    [2, 1, 2]
    """
    recording, class_id = np.nonzero(labels == PRESENT)
    ahead = (scores[recording] >= scores[recording, class_id, None]) & (labels[recording] != PRESENT)
    return np.asarray(1 + ahead.sum(axis=1))


def recording_metrics(windows: Windows, rows: Indices, scores: Scores) -> dict[str, float]:
    """`recording_ap` and `PROXIES` for the scores (rows, classes) of some windows. NaN where they mean nothing."""
    _, labels = windows.recording_labels(rows)
    best = np.maximum.reduceat(scores, np.unique(windows.recording[rows], return_index=True)[1])
    place = ranks(labels, best)
    values = [1 / place, place, *(place <= k for k in TOP)]
    has_rivals = len(place) and labels.shape[1] > 1
    return {"recording_ap": mean_average_precision(class_curves(labels, best))} | {
        name: float(value.mean()) if has_rivals else NAN for name, value in zip(PROXIES, values, strict=True)
    }


def validation_scores(windows: Windows, rows: Indices, scores: Scores) -> dict[str, float]:
    """`ap`, and where the labels give none, after it the first stand-in that they do give."""
    found = {"ap": mean_average_precision(class_curves(windows.labels[rows], scores))}
    if np.isnan(found["ap"]):
        metrics = recording_metrics(windows, rows, scores)
        name = next((name for name in STAND_INS if not np.isnan(metrics[name])), STAND_INS[-1])
        found[name] = metrics[name]
    return found


def validation_score(windows: Windows, rows: Indices, scores: Scores) -> float:
    """What checkpoints and searches go by."""
    return [*validation_scores(windows, rows, scores).values()][-1]
