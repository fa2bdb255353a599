"""Window-level metrics for one class. Callers pass only the windows whose label is known."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

Scores = NDArray[np.float32]
Mask = NDArray[np.bool_]

RECALLS_PERCENT = (75, 80, 85, 90)
NAN = float("nan")


@dataclass(frozen=True)
class Curve:
    """The true and false windows at or above each distinct score, from the highest down."""

    threshold: Scores
    true: NDArray[np.int64]
    false: NDArray[np.int64]
    positives: int
    negatives: int

    @classmethod
    def of(cls, positive: Mask, scores: Scores) -> "Curve":
        order = np.argsort(-scores)
        last_of_tie = np.flatnonzero(np.diff(scores[order], append=-np.inf))
        true = np.cumsum(positive[order], dtype=np.int64)[last_of_tie]
        positives = int(positive.sum())
        return cls(
            scores[order][last_of_tie], true, last_of_tie + 1 - true, positives, len(scores) - positives
        )

    def average_precision(self) -> float:
        """As scikit-learn defines it. NaN without both positives and negatives.

        >>> Curve.of(np.array([True, False]), np.float32([0.4, 0.3])).average_precision()
        1.0
        """
        if not (self.positives and self.negatives):
            return NAN
        return float(np.diff(self.true, prepend=0) @ (self.true / (self.true + self.false)) / self.positives)

    def best_f1_threshold(self) -> float:
        """Half way down to the next score, which gives the same F1 here and some margin elsewhere."""
        if not (self.positives and self.negatives):
            return NAN
        best = int(np.argmax(self.true / (self.true + self.false + self.positives)))
        lower = self.threshold[min(best + 1, len(self.threshold) - 1)]
        middle = (self.threshold[best] + lower) / np.float32(2)
        return float(middle if middle > lower else self.threshold[best])

    def at_recall(self, percent: int) -> int:
        """The place of the highest threshold with at least this recall."""
        return int(np.searchsorted(100 * self.true, percent * self.positives))


def pooled(curves: Sequence[Curve]) -> Curve:
    """The one curve of all that these count.

    >>> halves = [Curve.of(np.array([True, False]), np.float32([0.9, low])) for low in (0.1, 0.9)]
    >>> pooled(halves).true.tolist(), pooled(halves).false.tolist()
    ([2, 2], [1, 2])
    """
    negated, place = np.unique(np.concatenate([-one.threshold for one in curves]), return_inverse=True)

    def total(counts: list[NDArray[np.int64]]) -> NDArray[np.int64]:
        gains = np.concatenate([np.diff(own, prepend=0) for own in counts])
        return np.bincount(place, gains).cumsum().astype(np.int64)

    return replace(
        curves[0],
        threshold=-negated,
        true=total([one.true for one in curves]),
        false=total([one.false for one in curves]),
        positives=sum(one.positives for one in curves),
        negatives=sum(one.negatives for one in curves),
    )


def ratio(part: float, whole: float) -> float:
    return part / whole if whole else NAN


def precision_recall_f1(true: int, flagged: int, found: int, positives: int) -> dict[str, float]:
    """All NaN without positives. Flagging nothing has precision 0, so a silent fold lowers the mean."""
    if not positives:
        return {"precision": NAN, "recall": NAN, "f1": NAN}
    precision, recall = true / max(flagged, 1), found / positives
    return {
        "precision": precision,
        "recall": recall,
        "f1": 2 * precision * recall / (precision + recall or 1),
    }


def window_metrics(
    positive: Mask, scores: Scores, hours: float, threshold: float, val: Curve
) -> dict[str, float]:
    """The metrics of a test block, at a threshold and with a curve that both come from validation.

    `fp_per_hour_r90` reads its threshold off the test block, as the paper does. `recall_v90` and
    `fp_per_hour_v90` are what the threshold for 90% recall on validation really gets.
    """
    curve = Curve.of(positive, scores)
    alarm_hours = hours if curve.negatives else 0

    def counts(cut: float) -> tuple[int, int]:
        flagged = scores >= cut
        return int((flagged & positive).sum()), int((flagged & ~positive).sum())

    true, false = counts(threshold)
    ap = curve.average_precision()
    metrics = {"ap": ap, **precision_recall_f1(true, true + false, true, curve.positives)}
    if not curve.negatives:  # Every flag would be right.
        metrics |= {"precision": NAN, "f1": NAN}
    for percent in RECALLS_PERCENT:
        alarms = curve.false[curve.at_recall(percent)] if curve.positives else NAN
        metrics[f"fp_per_hour_r{percent}"] = ratio(alarms, alarm_hours)
    fixed = counts(val.threshold[val.at_recall(90)]) if val.positives else (NAN, NAN)
    return metrics | {
        "fp_per_hour": ratio(false, alarm_hours),
        "recall_v90": ratio(fixed[0], curve.positives),
        "fp_per_hour_v90": ratio(fixed[1], alarm_hours),
        "chance_ap": NAN if np.isnan(ap) else curve.positives / len(scores),
        "threshold": threshold,
        "val_ap": val.average_precision(),
    }


def class_curves(labels: NDArray[np.int8], scores: Scores) -> list[Curve]:
    """A curve for each column of labels and scores (windows, classes), without the unknown labels."""
    return [
        Curve.of(label[label >= 0] == 1, score[label >= 0])
        for label, score in zip(labels.T, scores.T, strict=True)
    ]


def mean_average_precision(curves: list[Curve]) -> float:
    """The mean over the classes that have an AP."""
    known = [ap for curve in curves if not np.isnan(ap := curve.average_precision())]
    return ratio(sum(known), len(known))
