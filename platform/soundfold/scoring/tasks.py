"""What a task's scores mean. All that differs between presence and boxes after a model has run is here.

Elsewhere scores are only carried: an array with a row for each window.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from typing import ClassVar, Literal, Protocol

import numpy as np

from soundfold.features.timeline import Indices, Labels, Marks
from soundfold.features.windows import Windows
from soundfold.scoring import merging
from soundfold.scoring.box_truth import BoxTruth
from soundfold.scoring.calls import first_windows
from soundfold.scoring.events import as_boxes, by_window
from soundfold.scoring.merging import Detections, merge
from soundfold.scoring.presence import PERIODS_S
from soundfold.scoring.proxies import validation_scores
from soundfold.scoring.resampling import MAX_GROUPS, Resampled, deal, resampled_ap
from soundfold.scoring.settings import ScoringSettings
from soundfold.scoring.truth import LEVELS, Row, Truth
from soundfold.scoring.windows import Curve, Scores, class_curves, mean_average_precision

TaskName = Literal["presence", "boxes"]
Kind = Literal[TaskName, "events"]
"""What a model's scores are. Events are presence with the times of calls."""

PREDICTIONS_AT_ONCE = 1_000_000
EVENT_IOU = 0.3


class Task(Protocol):
    """`rows` are windows in order, and `scores` has a row for each."""

    levels: ClassVar[tuple[str, ...]]
    """Of the table of trials. Variants are compared, and thresholds set, at the first."""

    def validation(self, windows: Windows, rows: Indices, scores: Scores) -> dict[str, float]:
        """`ap`, and after it any score that has to stand in for it."""

    def curves(self, windows: Windows, rows: Indices, scores: Scores) -> list[Curve]:
        """One for each class."""

    def metrics(self, truth: Truth, scores: Scores, cuts: list[float], val: list[Curve]) -> list[Row]:
        """A row for each class and level, given what validation decided."""

    def predictions(
        self, windows: Windows, rows: Indices, scores: Scores
    ) -> Iterator[tuple[Detections, Labels]]:
        """All that is scored, whatever its score, and its labels, some at a time."""

    def detections(
        self, windows: Windows, rows: Indices, scores: Scores, cuts: Sequence[float]
    ) -> Detections:
        """What is reported at these thresholds. A band of NaN is all that the model hears."""

    def resampled(
        self, windows: Windows, rows: Indices, trials: list[Scores], unit: Indices, n_units: int, seed: int
    ) -> Resampled:
        """The trials' AP without some recordings at a time. `unit` numbers each recording that is tested."""

    def window_scores(self, scores: Scores, n_classes: int) -> Scores:
        """Shape (windows, classes)."""

    def ensemble(self, members: Sequence[Scores]) -> Scores:
        """From several models' scores for the same windows."""

    def joined(self, parts: Sequence[Scores]) -> Scores:
        """From one model's scores for successive windows, in the form in which they are kept."""


@dataclass(frozen=True)
class PresenceTask:
    """Scores have the shape (windows, classes)."""

    settings: ScoringSettings
    levels: ClassVar[tuple[str, ...]] = LEVELS

    def validation(self, windows: Windows, rows: Indices, scores: Scores) -> dict[str, float]:
        return validation_scores(windows, rows, scores)

    def curves(self, windows: Windows, rows: Indices, scores: Scores) -> list[Curve]:
        return class_curves(windows.labels[rows], scores)

    def metrics(self, truth: Truth, scores: Scores, cuts: list[float], val: list[Curve]) -> list[Row]:
        reported = self.detections(truth.windows, truth.rows, scores, cuts)
        return truth.metrics(scores, cuts, val, self.settings, reported.marks)

    def predictions(
        self, windows: Windows, rows: Indices, scores: Scores
    ) -> Iterator[tuple[Detections, Labels]]:
        n_classes = scores.shape[1]
        step = max(PREDICTIONS_AT_ONCE // n_classes, 1)
        for at in range(0, len(rows), step):
            some = rows[at : at + step]
            start, end = (np.repeat(edge, n_classes) for edge in windows.span(some))
            marks = _unbanded(start, end, np.tile(np.arange(n_classes), len(some)))
            yield Detections(marks, scores[at : at + step].ravel()), windows.labels[some].ravel()

    def detections(
        self, windows: Windows, rows: Indices, scores: Scores, cuts: Sequence[float]
    ) -> Detections:
        """Neighbouring flagged windows join, and have the highest of their scores."""
        (start, end), found = windows.span(rows), []
        for class_id, (score, cut) in enumerate(zip(scores.T, cuts, strict=True)):
            first = first_windows(flagged := score >= cut, start, end, self.settings.most_joined)
            last, highest = (np.maximum.reduceat(values[flagged], first) for values in (end, score))
            found.append((start[flagged][first], last, np.full(len(first), class_id), highest))
        start, end, class_ids, highest = map(np.concatenate, zip(*found, strict=True))
        return Detections(_unbanded(start, end, class_ids), highest)

    def resampled(
        self, windows: Windows, rows: Indices, trials: list[Scores], unit: Indices, n_units: int, seed: int
    ) -> Resampled:
        return resampled_ap(
            windows.labels[rows], np.stack(trials), unit[windows.recording[rows]], n_units, seed
        )

    def window_scores(self, scores: Scores, n_classes: int) -> Scores:
        return scores

    def ensemble(self, members: Sequence[Scores]) -> Scores:
        return np.asarray(np.mean(members, axis=0))

    def joined(self, parts: Sequence[Scores]) -> Scores:
        return np.concatenate(parts)


@dataclass(frozen=True)
class EventTask:
    """Scores are `events.EventScores`. Windows are judged as for presence, and events are what is reported."""

    settings: ScoringSettings
    levels: ClassVar[tuple[str, ...]] = ("window", "call", "event", *PERIODS_S)

    def validation(self, windows: Windows, rows: Indices, scores: Scores) -> dict[str, float]:
        return self._presence.validation(windows, rows, by_window(scores))

    def curves(self, windows: Windows, rows: Indices, scores: Scores) -> list[Curve]:
        return self._presence.curves(windows, rows, by_window(scores))

    def metrics(self, truth: Truth, scores: Scores, cuts: list[float], val: list[Curve]) -> list[Row]:
        found = self._candidates(truth.windows, truth.rows, scores, cuts)
        in_time = ScoringSettings(rule="time", iou=self.settings.iou or EVENT_IOU)
        events = BoxTruth.of(truth.windows, truth.rows, in_time).metrics(
            found, cuts, val, truth.hours.tolist()
        )
        rows = truth.metrics(by_window(scores), cuts, val, self.settings, found.reaching(cuts).marks)
        for name, metrics, timed in zip(truth.classes, events, truth.timed, strict=True):
            kept = metrics.keys() - {"threshold", "val_ap"} if timed else {"calls"}
            rows.append({"class": name, "level": "event", **{key: metrics[key] for key in sorted(kept)}})
        place = {key: at for at, key in enumerate(product(truth.classes, self.levels))}
        return sorted(rows, key=lambda row: place[str(row["class"]), str(row["level"])])

    def predictions(
        self, windows: Windows, rows: Indices, scores: Scores
    ) -> Iterator[tuple[Detections, Labels]]:
        return self._presence.predictions(windows, rows, by_window(scores))

    def detections(
        self, windows: Windows, rows: Indices, scores: Scores, cuts: Sequence[float]
    ) -> Detections:
        return self._candidates(windows, rows, scores, cuts).reaching(cuts)

    def resampled(
        self, windows: Windows, rows: Indices, trials: list[Scores], unit: Indices, n_units: int, seed: int
    ) -> Resampled:
        return self._presence.resampled(windows, rows, list(map(by_window, trials)), unit, n_units, seed)

    def window_scores(self, scores: Scores, n_classes: int) -> Scores:
        return by_window(scores)

    def ensemble(self, members: Sequence[Scores]) -> Scores:
        return np.concatenate(members, axis=1)

    def joined(self, parts: Sequence[Scores]) -> Scores:
        return np.concatenate(parts)

    @property
    def _presence(self) -> PresenceTask:
        return PresenceTask(self.settings)

    def _candidates(
        self, windows: Windows, rows: Indices, scores: Scores, cuts: Sequence[float]
    ) -> Detections:
        """Every event, and as a whole the flagged windows that place none, as with a class that has no times."""
        boxes, whole = as_boxes(scores), by_window(scores)
        unplaced = np.where(merging.window_scores(boxes, len(cuts)) > 0, np.float32(-1), whole)
        parts = merge(windows, rows, boxes), self._presence.detections(windows, rows, unplaced, cuts)
        start, end, class_id, score = map(
            np.concatenate,
            zip(
                *((one.marks.start, one.marks.end, one.marks.class_id, one.score) for one in parts),
                strict=True,
            ),
        )
        return Detections(_unbanded(start, end, class_id), score)


@dataclass(frozen=True)
class BoxTask:
    """Scores are `merging.WindowBoxes`."""

    settings: ScoringSettings
    levels: ClassVar[tuple[str, ...]] = ("box", *PERIODS_S)

    def validation(self, windows: Windows, rows: Indices, scores: Scores) -> dict[str, float]:
        return {"ap": mean_average_precision(self.curves(windows, rows, scores))}

    def curves(self, windows: Windows, rows: Indices, scores: Scores) -> list[Curve]:
        return BoxTruth.of(windows, rows, self.settings).curves(merge(windows, rows, scores))

    def metrics(self, truth: Truth, scores: Scores, cuts: list[float], val: list[Curve]) -> list[Row]:
        found, boxes = (
            merge(truth.windows, truth.rows, scores),
            BoxTruth.of(truth.windows, truth.rows, self.settings),
        )
        flagged, highest = found.reaching(cuts).marks, self.window_scores(scores, len(truth.classes))
        holders, rows = [periods.holding(truth.spans) for periods in truth.periods], list[Row]()
        for index, by_box in enumerate(boxes.metrics(found, cuts, val, truth.hours.tolist())):
            spans = flagged.start[flagged.class_id == index], flagged.end[flagged.class_id == index]
            by_period = truth.by_period(index, holders, highest[:, index], spans, self.settings.min_count)
            for level, metrics in zip(self.levels, [by_box, *by_period], strict=True):
                rows.append(
                    {"class": truth.classes[index], "level": level, **metrics, "calls": by_box["calls"]}
                )
        return rows

    def predictions(
        self, windows: Windows, rows: Indices, scores: Scores
    ) -> Iterator[tuple[Detections, Labels]]:
        found = merge(windows, rows, scores)
        yield found, BoxTruth.of(windows, rows, self.settings).labels(found)

    def detections(
        self, windows: Windows, rows: Indices, scores: Scores, cuts: Sequence[float]
    ) -> Detections:
        return merge(windows, rows, scores).reaching(cuts)

    def resampled(
        self, windows: Windows, rows: Indices, trials: list[Scores], unit: Indices, n_units: int, seed: int
    ) -> Resampled:
        found, group = (
            [merge(windows, rows, scores) for scores in trials],
            deal(n_units, seed).take(unit, mode="clip"),
        )
        return BoxTruth.of(windows, rows, self.settings).resampled(found, group, min(n_units, MAX_GROUPS))

    def window_scores(self, scores: Scores, n_classes: int) -> Scores:
        return merging.window_scores(scores, n_classes)

    def ensemble(self, members: Sequence[Scores]) -> Scores:
        return merging.stacked(members, axis=1)

    def joined(self, parts: Sequence[Scores]) -> Scores:
        return merging.stacked(list(map(merging.trimmed, parts)), axis=0)


TASKS: dict[Kind, Callable[[ScoringSettings], Task]] = {
    "presence": PresenceTask,
    "events": EventTask,
    "boxes": BoxTask,
}


def _unbanded(start: Indices, end: Indices, class_id: Indices) -> Marks:
    band = np.broadcast_to(np.nan, len(start))
    return Marks(start, end, class_id, band, band)
