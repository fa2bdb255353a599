"""A set of test windows with all that is known of them, and the metrics that scores earn against it."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from soundfold.features.timeline import PRESENT, UNKNOWN, Indices, Labels, Spans, touched
from soundfold.features.windows import Windows
from soundfold.scoring.calls import call_metrics
from soundfold.scoring.windows import Curve, Scores, window_metrics

Row = dict[str, str | int | float]

LEVELS = ("window", "call")
FALLBACK_THRESHOLD = 0.5


def thresholds(val: list[Curve], rule: Literal["f1"] | float) -> list[float]:
    """One for each class, from validation alone."""
    best = (curve.best_f1_threshold() if rule == "f1" else rule for curve in val)
    return [FALLBACK_THRESHOLD if np.isnan(threshold) else threshold for threshold in best]


@dataclass(frozen=True)
class Truth:
    classes: tuple[str, ...]
    labels: Labels
    spans: Spans
    hours: NDArray[np.float64]
    """Of reviewed audio, for each class."""
    calls: list[Spans]
    """For each class, the calls that the windows reach."""

    @classmethod
    def of(cls, windows: Windows, rows: Indices, classes: tuple[str, ...]) -> "Truth":
        spans, marks = windows.span(rows), windows.timeline.calls
        reached = touched((marks.start, marks.end), spans)
        of_class = (reached & (marks.class_id == class_id) for class_id in range(len(classes)))
        calls = [(marks.start[own], marks.end[own]) for own in of_class]
        return cls(classes, windows.labels[rows], spans, windows.reviewed_hours(rows), calls)

    def metrics(
        self, scores: Scores, cuts: list[float], val: list[Curve], most_joined: int | None
    ) -> list[Row]:
        """A row for each class and level, given scores (windows, classes) and what validation decided."""
        rows: list[Row] = []
        for index, name in enumerate(self.classes):
            labels, score, hours = self.labels[:, index], scores[:, index], float(self.hours[index])
            known, calls = labels != UNKNOWN, self.calls[index]
            levels = (
                window_metrics(labels[known] == PRESENT, score[known], hours, cuts[index], val[index]),
                call_metrics(score >= cuts[index], labels, self.spans, calls, hours, most_joined),
            )
            for level, metrics in zip(LEVELS, levels, strict=True):
                rows.append({"class": name, "level": level, **metrics, "calls": len(calls[0])})
        return rows
