"""A detector's thresholds, from what its members scored on the audio that validated them."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from soundfold.errors import UserError
from soundfold.scoring.truth import thresholds
from soundfold.scoring.windows import Curve, pooled, ratio


@dataclass(frozen=True)
class Aim:
    """What thresholds are for. Without either of these, they follow `train.threshold`."""

    recall: float | None = None
    fp_per_hour: float | None = None

    def __post_init__(self) -> None:
        if self.recall is not None and self.fp_per_hour is not None:
            raise UserError("Give --recall or --fp-per-hour, not both: either one fixes the threshold.")
        if self.recall is not None and not 0 < self.recall <= 1:
            raise UserError(f"--recall is a share above 0 and up to 1, such as 0.9, not {self.recall:g}.")
        if self.fp_per_hour is not None and not self.fp_per_hour >= 0:
            raise UserError(f"--fp-per-hour is 0 or more, not {self.fp_per_hour:g}.")

    def text(self, rule: Literal["f1"] | float) -> str:
        if self.recall is not None:
            return f"the highest with a recall of at least {self.recall:g} in validation"
        if self.fp_per_hour is not None:
            return f"the lowest with at most {self.fp_per_hour:g} false alarms an hour in validation"
        return "the one with the best F1 in validation" if rule == "f1" else "set by train.threshold"


@dataclass(frozen=True)
class Validation:
    """One member's."""

    curves: list[Curve]
    hours: NDArray[np.float64]
    """Of reviewed audio, for each class."""


def calibrate(members: list[Validation], aim: Aim, rule: Literal["f1"] | float) -> list[dict[str, float]]:
    """For each class: `threshold`, and the `ap, recall, precision, fp_per_hour, hours` that validation gave it."""
    curves = map(pooled, zip(*(one.curves for one in members), strict=True))
    # The mean of the members' own thresholds is what cross-validation scores an ensemble at.
    usual = np.mean([thresholds(one.curves, rule) for one in members], axis=0)
    all_hours, rows = np.sum([one.hours for one in members], axis=0), []
    for curve, threshold, hours in zip(curves, usual.tolist(), all_hours.tolist(), strict=True):
        if aim.recall is not None and curve.positives:
            threshold = _with_recall(curve, aim.recall)
        elif aim.fp_per_hour is not None and curve.negatives:
            threshold = _within_budget(curve, aim.fp_per_hour * hours)
        flagged = curve.threshold >= threshold
        true, false = (int(counts[flagged].max(initial=0)) for counts in (curve.true, curve.false))
        rows.append(
            {
                "threshold": threshold,
                "ap": curve.average_precision(),
                "recall": ratio(true, curve.positives),
                "precision": ratio(true, true + false),
                "fp_per_hour": ratio(false, hours),
                "hours": hours,
            }
        )
    return rows


def _with_recall(curve: Curve, recall: float) -> float:
    if (most := curve.true.max(initial=0) / curve.positives) < recall:  # Some calls get no box at any score.
        raise UserError(
            f"No threshold gives a recall of {recall:g}: for one class validation reaches {most:.3f}."
        )
    return float(curve.threshold[np.searchsorted(curve.true / curve.positives, recall)])


def _within_budget(curve: Curve, most_false: float) -> float:
    """The lowest score that keeps within it, or just above the highest if none does."""
    n_within = int(np.searchsorted(curve.false, most_false, side="right"))
    return float(
        curve.threshold[n_within - 1] if n_within else np.nextafter(curve.threshold[0], np.float32(2))
    )
