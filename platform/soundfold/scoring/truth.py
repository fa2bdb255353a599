"""A set of test windows with all that is known of them, and the metrics that scores earn against it."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from soundfold.features.timeline import PRESENT, UNKNOWN, Indices, Labels, Marks, Spans, touched
from soundfold.features.windows import Windows
from soundfold.scoring.calls import call_metrics
from soundfold.scoring.presence import PERIODS_S, Periods, presence_metrics
from soundfold.scoring.settings import ScoringSettings
from soundfold.scoring.windows import Curve, Scores, window_metrics

Row = dict[str, str | int | float]

LEVELS = ("window", "call", *PERIODS_S)
FALLBACK_THRESHOLD = 0.5


def thresholds(val: list[Curve], rule: Literal["f1"] | float) -> list[float]:
    """One for each class, from validation alone."""
    best = (curve.best_f1_threshold() if rule == "f1" else rule for curve in val)
    return [FALLBACK_THRESHOLD if np.isnan(threshold) else threshold for threshold in best]


@dataclass(frozen=True)
class Truth:
    windows: Windows
    rows: Indices
    classes: tuple[str, ...]
    labels: Labels
    spans: Spans
    hours: NDArray[np.float64]
    """Of reviewed audio, for each class."""
    calls: list[Spans]
    """For each class, the calls that the windows reach."""
    periods: list[Periods]
    """Its hours and its days."""

    @classmethod
    def of(
        cls, windows: Windows, rows: Indices, classes: tuple[str, ...], recordings: pd.DataFrame
    ) -> "Truth":
        spans, marks = windows.span(rows), windows.timeline.calls
        reached = touched((marks.start, marks.end), spans)
        of_class = (reached & (marks.class_id == class_id) for class_id in range(len(classes)))
        calls = [(marks.start[own], marks.end[own]) for own in of_class]
        periods = [Periods.of(windows, rows, recordings, level) for level in PERIODS_S]
        return cls(
            windows, rows, classes, windows.labels[rows], spans, windows.reviewed_hours(rows), calls, periods
        )

    @property
    def timed(self) -> list[bool]:
        """For each class, whether its calls have times, and are not all labels of whole clips."""
        return [not self.windows.fills_recording(*calls).all() or not len(calls[0]) for calls in self.calls]

    def metrics(
        self, scores: Scores, cuts: list[float], val: list[Curve], settings: ScoringSettings, reported: Marks
    ) -> list[Row]:
        """A row for each class and level, from scores (windows, classes) and what validation made of them."""
        rows: list[Row] = []
        holders = [periods.holding(self.spans) for periods in self.periods]
        for index, name in enumerate(self.classes):
            labels, score, hours = self.labels[:, index], scores[:, index], float(self.hours[index])
            known, calls = labels != UNKNOWN, self.calls[index]
            flagged = score >= cuts[index]
            levels = [
                window_metrics(labels[known] == PRESENT, score[known], hours, cuts[index], val[index]),
                call_metrics(flagged, labels, self.spans, calls, hours, settings.most_joined),
            ]
            detections = reported.start[reported.class_id == index], reported.end[reported.class_id == index]
            levels += self.by_period(index, holders, score, detections, settings.min_count)
            for level, metrics in zip(LEVELS, levels, strict=True):
                rows.append({"class": name, "level": level, **metrics, "calls": len(calls[0])})
        return rows

    def by_period(
        self, class_id: int, holders: list[Indices], score: Scores, detections: Spans, min_count: int
    ) -> list[dict[str, float]]:
        """The metrics of hours and of days. `holders` gives the hour and the day of each window."""
        labels, calls = self.labels[:, class_id], self.calls[class_id]
        return [
            presence_metrics(holder, labels, score, own.count(calls) > 0, own.count(detections) >= min_count)
            for own, holder in zip(self.periods, holders, strict=True)
        ]
