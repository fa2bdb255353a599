"""All recordings laid end to end on one axis of samples, so that any stretches are labelled in one pass."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from soundfold.corpus.records import EVERY_CLASS, Corpus
from soundfold.features.settings import Features, Partial
from soundfold.samples import at_rate

Indices = NDArray[np.int64]
Labels = NDArray[np.int8]
Spans = tuple[Indices, Indices]

PRESENT, ABSENT, UNKNOWN = 1, 0, -1


def runs(counts: Indices) -> tuple[Indices, Indices]:
    """Which run each element is in, and its place there, for consecutive runs of the given lengths.

    >>> [part.tolist() for part in runs(np.array([2, 0, 1]))]
    [[0, 0, 2], [0, 1, 0]]
    """
    owner = np.repeat(np.arange(len(counts)), counts)
    return owner, np.arange(len(owner)) - (np.cumsum(counts) - counts)[owner]


def touched(spans: Spans, others: Spans) -> NDArray[np.bool_]:
    """Which of the spans overlap any of the others."""
    begun = np.searchsorted(np.sort(others[0]), spans[1], side="left")
    ended = np.searchsorted(np.sort(others[1]), spans[0], side="right")
    return begun > ended


@dataclass(frozen=True)
class Marks:
    """Stretches `[start, end)` of the timeline, each for a class. Frequencies may be NaN."""

    start: Indices
    end: Indices
    class_id: Indices
    low_hz: NDArray[np.float64]
    high_hz: NDArray[np.float64]

    @classmethod
    def of(cls, table: pd.DataFrame) -> "Marks":
        times = (table[name].to_numpy(np.int64) for name in ("start", "end", "class_id"))
        band = table.reindex(columns=["low_hz", "high_hz"]).to_numpy(np.float64).T
        return cls(next(times), next(times), next(times), band[0], band[1])

    def overlaps(self, start: Indices, end: Indices) -> tuple[Indices, Indices, Indices]:
        """Every overlapping pair of a window and a mark: the window, the mark and the samples they share."""
        order = np.argsort(start, kind="stable")
        first = np.searchsorted(start[order], self.start - (end - start).max(initial=0), side="right")
        mark, place = runs(np.searchsorted(start[order], self.end) - first)
        window = order[first[mark] + place]
        shared = np.minimum(end[window], self.end[mark]) - np.maximum(start[window], self.start[mark])
        return window[shared > 0], mark[shared > 0], shared[shared > 0]


@dataclass(frozen=True)
class Timeline:
    n_classes: int
    origin: Indices
    """Where each recording starts."""
    n_samples: Indices
    """Each recording's length at the features' rate."""
    calls: Marks
    """Calls that can be placed in a window."""
    somewhere: Marks
    """Recordings of several windows that hold a call at some unknown time."""
    unknown: Marks
    reviewed: Marks
    slack_samples: int
    """Gaps in the review that are this short come from rounding."""

    @classmethod
    def blank(cls, n_samples: Indices, features: Features) -> "Timeline":
        """Recordings of these lengths, with no classes and no marks."""
        hop, n_samples = features.frames.stft_hop, np.maximum(n_samples, 1)
        slots = n_samples + 2 * hop  # The gap keeps reviewed stretches from joining across files.
        times, band = np.empty(0, dtype=np.int64), np.empty(0)
        none = Marks(times, times, times, band, band)
        return cls(0, np.cumsum(slots) - slots, n_samples, none, none, none, none, slack_samples=hop)

    @classmethod
    def of(cls, corpus: Corpus, features: Features) -> "Timeline":
        spec, rates = features.frames, corpus.recordings["sample_rate"].to_numpy()
        blank = cls.blank(at_rate(corpus.recordings["n_samples"], rates, spec.sample_rate), features)
        origin, n_samples = blank.origin, blank.n_samples

        def placed(table: pd.DataFrame) -> pd.DataFrame:
            recording = table["recording"].to_numpy(np.int64)
            start, end = (
                at_rate(table[name], rates[recording], spec.sample_rate)
                for name in ("start_samples", "end_samples")
            )
            start = np.minimum(start, n_samples[recording] - 1)
            return table.assign(
                start=origin[recording] + start, end=origin[recording] + np.maximum(end, start + 1)
            )

        calls = placed(corpus.calls)
        unknown = calls["unknown"].to_numpy(bool)
        several_windows = spec.count_frames(n_samples) > features.window_frames + 1
        weak = calls["whole_file"].to_numpy(bool) & several_windows[calls["recording"].to_numpy(np.int64)]
        return replace(
            blank,
            n_classes=len(corpus.classes),
            calls=Marks.of(calls[~unknown & ~weak]),
            somewhere=Marks.of(calls[~unknown & weak]),
            unknown=Marks.of(calls[unknown]),
            reviewed=Marks.of(_joined(placed(corpus.reviewed), spec.stft_hop)),
        )

    def recording_at(self, sample: Indices) -> Indices:
        return np.searchsorted(self.origin, sample, side="right") - 1

    def label(self, start: Indices, end: Indices, partial: Partial) -> Labels:
        """Labels of shape (windows, classes).

        A window is positive when it holds half of a call or a call fills half of it. It is negative only
        when all of it was reviewed and nothing casts doubt on it.
        """
        labels = np.full((len(start), self.n_classes), UNKNOWN, dtype=np.int8)
        length = end - start

        def put(window: Indices, class_id: Indices, value: int) -> None:
            every = class_id == EVERY_CLASS
            labels[window[every]] = value
            labels[window[~every], class_id[~every]] = value

        window, mark, shared = self.reviewed.overlaps(start, end)
        covered = shared >= length[window] - self.slack_samples
        put(window[covered], self.reviewed.class_id[mark[covered]], ABSENT)
        for doubts in (self.unknown, self.somewhere):
            window, mark, _ = doubts.overlaps(start, end)
            put(window, doubts.class_id[mark], UNKNOWN)
        window, mark, shared = self.calls.overlaps(start, end)
        if partial != "absent":
            put(window, self.calls.class_id[mark], PRESENT if partial == "present" else UNKNOWN)
        holds = 2 * shared >= np.minimum(length[window], (self.calls.end - self.calls.start)[mark])
        put(window[holds], self.calls.class_id[mark[holds]], PRESENT)
        return labels


def _joined(stretches: pd.DataFrame, slack_samples: int) -> pd.DataFrame:
    """Stretches of one class that overlap or touch, as one."""
    stretches = stretches.sort_values(["class_id", "start"])
    reached = stretches.groupby("class_id")["end"].cummax().groupby(stretches["class_id"]).shift()
    piece = (reached.isna() | (stretches["start"] > reached + slack_samples)).cumsum()
    return stretches.groupby(piece).agg({"start": "min", "end": "max", "class_id": "first"})
