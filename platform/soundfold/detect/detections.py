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
from soundfold.scoring.calls import first_windows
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
            np.concatenate([one.scores for one in scored]),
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

    Every output is made from this table. Flagged windows join just as they do in cross-validation, a
    detection has the highest of their scores, and its band is all that the model hears in that recording.
    """
    spans, found = part.windows.span(np.arange(len(part.windows))), []
    for class_id, threshold in enumerate(detector.thresholds):
        scores = part.scores[:, class_id]
        rows = np.flatnonzero(flagged := scores >= threshold)
        first = first_windows(flagged, *spans, detector.scoring.most_joined)
        start_s, end_s = part.span_s(rows)
        highest = (np.maximum.reduceat(values, first) for values in (end_s, scores[rows]))
        found.append(
            (part.windows.recording[rows[first]], np.full(len(first), class_id), start_s[first], *highest)
        )
    recording, class_ids, start_s, end_s, score = map(np.concatenate, zip(*found, strict=True))
    spec = detector.features.frames
    columns = {"recording": recording, "class_id": class_ids, "start_s": start_s, "end_s": end_s}
    high_hz = np.minimum(part.recordings["sample_rate"].to_numpy()[recording] / 2, spec.high_hz)
    table = pd.DataFrame(columns | {"low_hz": spec.low_hz, "high_hz": high_hz, "score": score})
    return table.sort_values(["recording", "start_s", "class_id"], ignore_index=True)
