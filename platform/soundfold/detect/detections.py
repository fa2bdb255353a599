"""From saved scores to detections, a bounded stretch of the archive at a time."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from soundfold import storage
from soundfold.detect.bundle import Detector
from soundfold.detect.listening import covering_windows
from soundfold.detect.saved import SavedScores, Scored
from soundfold.features.timeline import Indices
from soundfold.features.windows import Windows
from soundfold.scoring.box_truth import in_seconds
from soundfold.scoring.presence import Seconds
from soundfold.scoring.windows import Scores

SCORES_PER_PART = 50_000
READ_AT_ONCE = 64


@dataclass(frozen=True)
class Part:
    """Some whole recordings that were scored."""

    recordings: pd.DataFrame
    """Their rows of the archive, with `sample_rate` and `length_s`. A `recording` is a position here."""
    windows: Windows
    scores: Scores

    @classmethod
    def of(cls, detector: Detector, recordings: pd.DataFrame, scored: list[Scored]) -> "Part":
        n_samples, rates = np.array([(one.n_samples, one.sample_rate) for one in scored]).T
        return cls(
            recordings.assign(sample_rate=rates, length_s=n_samples / rates),
            covering_windows(detector.features, n_samples, rates),
            detector.task.joined([one.scores for one in scored]),
        )

    def span_s(self, rows: Indices) -> tuple[Seconds, Seconds]:
        """Resampling can round a length up, and no window should end after its file does."""
        start_s, end_s = self.windows.span_s(rows)
        length_s = self.recordings["length_s"].to_numpy()[self.windows.recording[rows]]
        return start_s, np.minimum(end_s, length_s)


def parts(detector: Detector, archive: pd.DataFrame, saved: SavedScores) -> Iterator[Part]:
    keys, held = archive["key"].tolist(), list[Scored]()
    for first in range(0, len(keys), READ_AT_ONCE):
        stop = min(first + READ_AT_ONCE, len(keys))
        held += storage.each(saved.url, saved.read, keys[first:stop])
        if stop == len(keys) or sum(one.scores.size for one in held) >= SCORES_PER_PART:
            yield Part.of(detector, archive.iloc[stop - len(held) : stop], held)
            held = []


def find_detections(detector: Detector, part: Part) -> pd.DataFrame:
    """`recording, class_id, start_s, end_s, low_hz, high_hz, score`, in order of recording and time.

    Every output is made from this table, and it is made just as in cross-validation. A detection that has no
    band of its own gets all that the model hears in that recording.
    """
    windows, spec = part.windows, detector.features.frames
    found = detector.task.detections(windows, np.arange(len(windows)), part.scores, detector.thresholds)
    boxes = in_seconds(windows, found.marks)
    length_s, rate = part.recordings[["length_s", "sample_rate"]].to_numpy()[boxes.recording].T
    table = pd.DataFrame(vars(boxes)).assign(
        class_id=found.marks.class_id,
        end_s=np.minimum(boxes.end_s, length_s),
        low_hz=np.fmax(boxes.low_hz, spec.low_hz),
        high_hz=np.fmin(boxes.high_hz, np.minimum(rate / 2, spec.high_hz)),
        score=found.score,
    )
    table = table[table["low_hz"] < table["high_hz"]]  # A box may lie above what a slow recording holds.
    return table.sort_values(["recording", "start_s", "class_id"], ignore_index=True)
