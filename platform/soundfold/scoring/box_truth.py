"""The true boxes of a set of windows, and the metrics that detections earn against them."""

from dataclasses import dataclass, replace

import numpy as np

from soundfold.features.boxes import joined, pieces
from soundfold.features.timeline import ABSENT, PRESENT, UNKNOWN, Indices, Labels, Marks
from soundfold.features.windows import Windows
from soundfold.scoring.boxes import Boxes, Matches, Rule, envelope_ap, partners
from soundfold.scoring.merging import Detections
from soundfold.scoring.resampling import Resampled
from soundfold.scoring.settings import ScoringSettings
from soundfold.scoring.windows import NAN, RECALLS_PERCENT, Curve, ratio


class BoxCurve(Curve):
    """Of detections. Its positives are calls, some of which no threshold finds."""

    def average_precision(self) -> float:
        return envelope_ap(self, self.positives)

    def best_f1_threshold(self) -> float:
        # Boxes have no fixed number of negatives, and a curve without a false one is a perfect one.
        return Curve.best_f1_threshold(replace(self, negatives=1)) if len(self.true) else NAN


def in_seconds(windows: Windows, marks: Marks) -> Boxes:
    """From the timeline to each recording's own time."""
    timeline, rate = windows.timeline, windows.features.frames.sample_rate
    recording = timeline.recording_at(marks.start)
    start_s, end_s = ((edge - timeline.origin[recording]) / rate for edge in (marks.start, marks.end))
    return Boxes(recording, start_s, end_s, marks.low_hz, marks.high_hz)


@dataclass(frozen=True)
class BoxTruth:
    windows: Windows
    calls: Boxes
    class_id: Indices
    doubts: Boxes
    """Stretches in which a detection that matches nothing is not false."""
    doubted_class_id: Indices
    rule: Rule
    iou: float

    @classmethod
    def of(cls, windows: Windows, rows: Indices, settings: ScoringSettings) -> "BoxTruth":
        """Calls are cut to the audio that the windows cover, which matters where a split divides a recording."""
        _, marks, label = pieces(windows, joined(*windows.span(rows)), "unknown")
        boxes, known = in_seconds(windows, marks), label == PRESENT
        by = settings.rule, settings.least_iou
        return cls(windows, boxes[known], marks.class_id[known], boxes[~known], marks.class_id[~known], *by)

    def labels(self, found: Detections) -> Labels:
        """Whether each detection is true, false or neither, when those with higher scores match first."""
        labels = np.empty(len(found.score), dtype=np.int8)
        for class_id in np.unique(found.marks.class_id):
            matches = self._matches(found, class_id)
            untrue = np.where(matches.excused, UNKNOWN, ABSENT)
            labels[found.marks.class_id == class_id] = np.where(matches.ranked_true[:, 0], PRESENT, untrue)
        return labels

    def curves(self, found: Detections) -> list[Curve]:
        labels, counts = self.labels(found), np.bincount(self.class_id, minlength=self._n_classes)
        owns = ((found.marks.class_id == class_id) & (labels != UNKNOWN) for class_id in range(len(counts)))
        return [_curve(labels[own], found[own], int(count)) for own, count in zip(owns, counts, strict=True)]

    def metrics(
        self, found: Detections, cuts: list[float], val: list[Curve], hours: list[float]
    ) -> list[dict[str, float]]:
        """For each class. AP and mAP count every detection, and the rest those that reach the threshold."""
        rows, flagged = [], found.reaching(cuts)
        for class_id, curve in enumerate(self.curves(found)):
            counted = self._matches(flagged, class_id).metrics(curve.positives)
            row = {name: counted[name] for name in ("precision", "recall", "f1")}
            for percent in RECALLS_PERCENT:
                at = curve.at_recall(percent) if curve.positives else len(curve.false)
                row[f"fp_per_hour_r{percent}"] = ratio(np.append(curve.false, NAN)[at], hours[class_id])
            rows.append(
                row
                | {
                    "ap": curve.average_precision(),
                    "map": self._matches(found, class_id).metrics(curve.positives)["map"],
                    "fp_per_hour": ratio(counted["fp"], hours[class_id]),
                    "threshold": cuts[class_id],
                    "val_ap": val[class_id].average_precision(),
                    "calls": curve.positives,
                }
            )
        return rows

    def confusion(self, flagged: Detections) -> Indices:
        """Counts by true and detected class. The last row is for no call, and the last column for no detection."""
        none, detected = self._n_classes, flagged.marks.class_id
        boxes, scores = in_seconds(self.windows, flagged.marks), flagged.score.astype(float)
        call, detection = partners(self.calls, boxes, (self.class_id, detected), scores, self.rule, self.iou)
        found_as, is_false = np.full(len(self.calls), none), self.labels(flagged) != UNKNOWN
        found_as[call], is_false[detection] = detected[detection], False
        counts = np.zeros((none + 1, none + 1), dtype=np.int64)
        np.add.at(counts, (self.class_id, found_as), 1)
        np.add.at(counts[none], detected[is_false], 1)
        return counts

    def resampled(self, trials: list[Detections], group: Indices, n_groups: int) -> Resampled:
        """Each trial's AP without each group of recordings in turn, given every recording's group."""
        counts = np.zeros((n_groups, self._n_classes), dtype=np.int64)
        np.add.at(counts, (group[self.calls.recording], self.class_id), 1)
        ap = np.empty((len(trials), *counts.shape))
        for trial, unsorted in enumerate(trials):
            found = unsorted[np.argsort(-unsorted.score, kind="stable")]  # Sorting again then costs little.
            labels, its_group = (
                self.labels(found),
                group[self.windows.timeline.recording_at(found.marks.start)],
            )
            for (left_out, class_id), n_calls in np.ndenumerate(counts.sum(0) - counts):
                own = (found.marks.class_id == class_id) & (labels != UNKNOWN) & (its_group != left_out)
                ap[trial, left_out, class_id] = _curve(
                    labels[own], found[own], int(n_calls)
                ).average_precision()
        return Resampled.of(ap, (counts / counts.sum(0).clip(1)).sum(1))

    @property
    def _n_classes(self) -> int:
        return self.windows.timeline.n_classes

    def _matches(self, found: Detections, class_id: int) -> Matches:
        own = found[found.marks.class_id == class_id]
        calls, doubts = self.calls[self.class_id == class_id], self.doubts[self.doubted_class_id == class_id]
        boxes = in_seconds(self.windows, own.marks)
        return Matches.of(calls, boxes, own.score.astype(float), self.rule, self.iou, doubts)


def _curve(labels: Labels, found: Detections, n_calls: int) -> Curve:
    return replace(BoxCurve.of(labels == PRESENT, found.score), positives=int(n_calls))
