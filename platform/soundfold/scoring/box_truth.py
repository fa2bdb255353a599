"""The true boxes of a set of windows, and the metrics that detections earn against them."""

from dataclasses import dataclass

import numpy as np

from soundfold.features.boxes import joined, pieces
from soundfold.features.timeline import PRESENT, Indices, Marks
from soundfold.features.windows import Windows
from soundfold.scoring.boxes import Boxes, Matches, Rule
from soundfold.scoring.merging import Detections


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
    def of(cls, windows: Windows, rows: Indices, rule: Rule, iou: float) -> "BoxTruth":
        """Calls are cut to the audio that the windows cover, which matters only where a split cuts a recording."""
        _, marks, label = pieces(windows, joined(*windows.span(rows)), "unknown")
        boxes, known = in_seconds(windows, marks), label == PRESENT
        return cls(
            windows, boxes[known], marks.class_id[known], boxes[~known], marks.class_id[~known], rule, iou
        )

    def matches(self, found: Detections, class_id: int, least_score: float = 0) -> tuple[Indices, Matches]:
        """The rows of the class's detections that reach the score, and which of them are true."""
        rows = np.flatnonzero((found.marks.class_id == class_id) & (found.score >= least_score))
        calls, doubts = self.calls[self.class_id == class_id], self.doubts[self.doubted_class_id == class_id]
        boxes = in_seconds(self.windows, found.marks)[rows]
        return rows, Matches.of(calls, boxes, found.score[rows].astype(float), self.rule, self.iou, doubts)
