"""What the annotations say about stretches of audio, as boxes: where calls are, and where nobody knows."""

from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from soundfold.corpus.records import EVERY_CLASS
from soundfold.features.grid import grid_to_time, hz_to_grid, time_to_grid
from soundfold.features.settings import Partial
from soundfold.features.timeline import ABSENT, PRESENT, UNKNOWN, Indices, Labels, Marks, Spans
from soundfold.features.windows import Windows

N_COLUMNS = 7
WINDOW, CLASS, START, END, LOW, HIGH, LABEL = range(N_COLUMNS)
"""The columns of `grid_boxes`."""


def grid_boxes(windows: Windows, start: Indices, end: Indices) -> NDArray[np.float64]:
    """A row for each piece of a call or of unknown time in these windows, on their grids, in order of window.

    The label is `PRESENT` or `UNKNOWN`. All that no row covers is known to hold no call.
    """
    features, spec = windows.features, windows.features.frames
    window, marks, label = pieces(windows, (start, end), windows.partial)
    times = (time_to_grid(features, edge - start[window]) for edge in (marks.start, marks.end))
    low = hz_to_grid(spec, np.nan_to_num(marks.low_hz, nan=spec.low_hz))
    high = hz_to_grid(spec, np.nan_to_num(marks.high_hz, nan=spec.high_hz))
    rows = np.column_stack([window, marks.class_id, *times, low, high, label])
    # A click or a pure tone can be marked with no extent, and a box needs some to overlap another.
    for first, last, cells in ((START, END, features.window_frames), (LOW, HIGH, spec.n_bins)):
        lack = np.maximum(1 / cells - (rows[:, last] - rows[:, first]), 0) / 2
        rows[:, first] -= lack
        rows[:, last] += lack
    return rows[np.argsort(window, kind="stable")]


def timed_boxes(windows: Windows, start: Indices, end: Indices) -> NDArray[np.float64]:
    """As `grid_boxes`, but the label of a whole clip is unknown time, as it does not say which frames hold the call."""
    rows = grid_boxes(windows, start, end)
    first, last = (
        start[rows[:, WINDOW].astype(int)] + grid_to_time(windows.features, rows[:, edge].clip(0, 1))
        for edge in (START, END)
    )
    rows[windows.fills_recording(first, last), LABEL] = UNKNOWN
    return rows


def frame_labels(rows: NDArray[np.float64], shape: tuple[int, int, int]) -> Labels:
    """From rows of `grid_boxes` to labels (windows, classes, frames). A frame is what its middle is.

    >>> frame_labels(np.array([[0, 0, 0, 0.5, 0, 1, -1], [0, 0, 0.3, 0.7, 0, 1, 1]]), (1, 1, 4)).tolist()
    [[[-1, 1, 1, 0]]]
    """
    labels, middles = np.full(shape, ABSENT, dtype=np.int8), (np.arange(shape[2]) + 0.5) / shape[2]
    for label in (UNKNOWN, PRESENT):
        own = rows[rows[:, LABEL] == label]
        row, frame = np.nonzero((own[:, START, None] <= middles) & (middles <= own[:, END, None]))
        labels[own[row, WINDOW].astype(int), own[row, CLASS].astype(int), frame] = label
    return labels


def pieces(windows: Windows, spans: Spans, partial: Partial) -> tuple[Indices, Marks, Indices]:
    """The calls and the unknown time in each span, cut to it: the span, the piece and its label.

    As for a window's label, a piece is a call if it is half of one or fills half of the span. `partial` says
    what a smaller piece is.
    """
    start, end = spans
    calls, unknown = windows.timeline.calls, unknown_time(windows)
    span, call, shared = calls.overlaps(start, end)
    holds = 2 * shared >= np.minimum((end - start)[span], (calls.end - calls.start)[call])
    kept = holds | (partial != "absent")
    label = np.where(holds | (partial == "present"), PRESENT, UNKNOWN)[kept]
    doubted, doubt, _ = unknown.overlaps(start, end)
    span = np.concatenate([span[kept], doubted])
    both = zip(vars(calls).values(), vars(unknown).values(), strict=True)
    first, last, *rest = (np.concatenate([ours[call[kept]], theirs[doubt]]) for ours, theirs in both)
    cut = Marks(np.maximum(first, start[span]), np.minimum(last, end[span]), *rest)
    return span, cut, np.concatenate([label, np.full(len(doubt), UNKNOWN)])


@lru_cache(maxsize=1)
def unknown_time(windows: Windows) -> Marks:
    """For each class, the stretches that are unreviewed, marked as unknown, or hold a call at no known time."""
    timeline = windows.timeline
    file_end = timeline.origin + timeline.n_samples
    # Counting the gaps between recordings as reviewed leaves what is unreviewed inside them.
    between = np.append(-1, file_end), np.append(timeline.origin, file_end[-1] + 1)
    found = []
    for class_id in range(timeline.n_classes):
        starts, ends = np.hstack([_of_class(timeline.reviewed, class_id), between])
        first, last = joined(starts, ends, timeline.slack_samples)
        doubts = (_of_class(marks, class_id) for marks in (timeline.unknown, timeline.somewhere))
        for start, end in ((last[:-1], first[1:]), *doubts):
            found.append((start, end, np.full(len(start), class_id)))
    start, end, class_ids = map(np.concatenate, zip(*found, strict=True))
    return Marks(start, end, class_ids, np.full(len(start), np.nan), np.full(len(start), np.nan))


def joined(start: Indices, end: Indices, slack_samples: int = 0) -> Spans:
    """Stretches that overlap or touch, as one.

    >>> [edges.tolist() for edges in joined(np.array([5, 0, 9]), np.array([7, 5, 12]))]
    [[0, 9], [7, 12]]
    """
    order = np.argsort(start)
    start, reached = start[order], np.maximum.accumulate(end[order])
    gap = np.flatnonzero(start[1:] > reached[:-1] + slack_samples)
    return np.append(start[:1], start[gap + 1]), np.append(reached[gap], reached[-1:])


def _of_class(marks: Marks, class_id: int) -> Spans:
    own = (marks.class_id == class_id) | (marks.class_id == EVERY_CLASS)
    return marks.start[own], marks.end[own]
