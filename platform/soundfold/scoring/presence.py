"""Presence by recorder and hour or day. Two false alarms an hour make every day look present."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from soundfold.features.timeline import ABSENT, Indices, Labels, Spans, runs
from soundfold.features.windows import Windows
from soundfold.scoring.windows import NAN, Curve, Mask, Scores, precision_recall_f1, ratio

Seconds = NDArray[np.float64]

PERIODS_S = {"hour": 3600, "day": 86_400}
LONGEST_GAP_S = 366 * 86_400
"""A longer gap gets no rows: it lies between two deployments, or follows a recording with a wrong date."""


def period_of(start_s: Seconds, end_s: Seconds, period_s: int) -> Indices:
    """A window, a call or a detection belongs to the period that holds its middle."""
    return ((start_s + end_s) / 2 // period_s).astype(np.int64)


def effort(start_s: Seconds, end_s: Seconds, period_s: int) -> tuple[Indices, Seconds]:
    """The periods from one recorder's first recording to its last, and the seconds that it recorded in each.

    >>> [part.tolist() for part in effort(np.array([5.0, 8, 30]), np.array([12.0, 14, 31]), 10)]
    [[0, 1, 2, 3], [5.0, 4.0, 0.0, 1.0]]
    """
    order = np.argsort(start_s)
    end_s = np.maximum.accumulate(end_s[order])
    before_s = np.concatenate([start_s[order[:1]], end_s[:-1]])
    start_s = np.maximum(start_s[order], before_s)  # Time that two recordings share counts once.
    first = (np.where(start_s - before_s > LONGEST_GAP_S, start_s, before_s) // period_s).astype(np.int64)
    recording, place = runs(np.ceil(end_s / period_s).astype(np.int64) - first)
    period = first[recording] + place
    heard_s = np.minimum(end_s[recording], (period + 1) * period_s) - np.maximum(
        start_s[recording], period * period_s
    )
    periods, row = np.unique(period, return_inverse=True)
    return periods, np.bincount(row, heard_s.clip(0), len(periods)).astype(np.float64)


@dataclass(frozen=True)
class Periods:
    """The hours or days of a set of windows, numbered from 0. The number after the last stands for none."""

    keys: NDArray[np.complex128]
    """The recorder and the period of each, as the two parts of a number that NumPy sorts and searches."""
    windows: Windows
    recorder: Indices
    start_utc_s: Seconds
    period_s: int

    @classmethod
    def of(cls, windows: Windows, rows: Indices, recordings: pd.DataFrame, level: str) -> "Periods":
        """A recording without a date has hours of its own, counted from its start, and is in no day."""
        start_utc_s = (recordings["start_utc"] - pd.Timestamp(0, tz="UTC")).dt.total_seconds().to_numpy()
        undated = np.isnan(start_utc_s)
        recorder = np.where(undated, -1 - np.arange(len(recordings)), pd.factorize(recordings["site"])[0])
        clock = windows, recorder, np.nan_to_num(start_utc_s), PERIODS_S[level]
        placed = rows if level == "hour" else rows[~undated[windows.recording[rows]]]
        return cls(np.unique(cls(np.empty(0, complex), *clock)._keys(windows.span(placed))), *clock)

    def holding(self, spans: Spans) -> Indices:
        keys = self._keys(spans)
        place = np.searchsorted(self.keys, keys)
        return np.where(np.append(self.keys, np.nan)[place] == keys, place, len(self.keys))

    def count(self, spans: Spans) -> Indices:
        return np.bincount(self.holding(spans), minlength=len(self.keys) + 1)[:-1]

    def _keys(self, spans: Spans) -> NDArray[np.complex128]:
        timeline, rate = self.windows.timeline, self.windows.features.frames.sample_rate
        recording = timeline.recording_at(spans[0])
        start_s, end_s = (
            self.start_utc_s[recording] + (edge - timeline.origin[recording]) / rate for edge in spans
        )
        return np.asarray(self.recorder[recording] + 1j * period_of(start_s, end_s, self.period_s))


def presence_metrics(
    period: Indices, labels: Labels, scores: Scores, called: Mask, flagged: Mask
) -> dict[str, float]:
    """Given each window's period, label and score, and which periods hold a call and which are flagged.

    A period without a call counts only if all its windows are known to be absent. AP ranks periods by their
    highest score.
    """
    doubtful = np.bincount(period[labels != ABSENT], minlength=len(called) + 1)[:-1] > 0
    highest = np.zeros(len(called) + 1, dtype=np.float32)
    np.maximum.at(highest, period, scores)
    known = called | ~doubtful
    curve, true = Curve.of(called[known], highest[:-1][known]), int((flagged & called).sum())
    n_flagged, ap = int((flagged & known).sum()), curve.average_precision()
    metrics = precision_recall_f1(true, n_flagged, true, curve.positives)
    if not curve.negatives:  # Every flag would be right.
        metrics |= {"precision": NAN, "f1": NAN}
    return metrics | {
        "ap": ap,
        "chance_ap": NAN if np.isnan(ap) else curve.positives / known.sum(),
        "time_flagged": ratio(n_flagged, int(known.sum())),
    }
