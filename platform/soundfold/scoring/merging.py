"""Joins what overlapping windows, and the members of an ensemble, found into one detection for each call.

A view is what one model found in one window. Boxes of different views are the same call if they agree where
both windows listen, so a call that a window's edge cuts joins its other part, while calls in different bands
or of different classes stay apart. The views then vote, each by how near its middle the call lies.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from soundfold.features.grid import Floats, grid_to_hz, grid_to_time
from soundfold.features.timeline import Indices, Marks
from soundfold.features.windows import Windows
from soundfold.scoring.boxes import Boxes, intersection_over_union, overlapping
from soundfold.scoring.windows import Mask, Scores

WindowBoxes = NDArray[np.float32]
"""Shape (windows, members, boxes, 6): `start, low, end, high` on the grid, class and score. Score 0 is no box."""

LOWEST_SCORE = 0.02
SAME_CALL_IOU = 0.3
EDGE = 0.03
"""A box that ends within this share of a window from its edge may go on in the next."""
PAIRS_AT_ONCE = 4_000_000


@dataclass(frozen=True)
class Detections:
    """On the timeline."""

    marks: Marks
    score: Scores

    def __getitem__(self, rows: Indices | Mask) -> "Detections":
        return Detections(Marks(*(column[rows] for column in vars(self.marks).values())), self.score[rows])

    def reaching(self, thresholds: Sequence[float]) -> "Detections":
        """Those that score at least their class's threshold."""
        return self[self.score >= np.array(thresholds, dtype=np.float32)[self.marks.class_id]]


def trimmed(boxes: WindowBoxes) -> WindowBoxes:
    """Without the places that no window fills, which are most of them."""
    return np.ascontiguousarray(boxes[:, :, : max(np.count_nonzero(boxes[..., 5].any(axis=(0, 1))), 1)])


def stacked(parts: Sequence[WindowBoxes], axis: int) -> WindowBoxes:
    """The windows (axis 0) or members (axis 1) of all the parts, however each was trimmed."""
    most = max(part.shape[2] for part in parts)
    padded = [np.pad(part, [(0, 0), (0, 0), (0, most - part.shape[2]), (0, 0)]) for part in parts]
    return np.concatenate(padded, axis)


def window_scores(boxes: WindowBoxes, n_classes: int) -> Scores:
    """(windows, classes): the members' mean of the highest score of a box."""
    highest = np.zeros((*boxes.shape[:2], n_classes), dtype=np.float32)
    found = np.nonzero(boxes[..., 5])
    np.maximum.at(highest, (*found[:2], boxes[found][:, 4].astype(int)), boxes[found][:, 5])
    return np.asarray(highest.mean(1))


def merge(windows: Windows, rows: Indices, boxes: WindowBoxes) -> Detections:
    """The detections of these windows, which are in order and need not be all of their recordings'."""
    views = _Views.of(windows, rows, boxes)
    n_boxes = len(views.score)
    first, second = np.concatenate([np.empty((2, 0), int), *_links(views)], axis=1)
    graph = coo_array((np.ones(len(first), bool), (first, second)), shape=(n_boxes, n_boxes))
    n_calls, call = connected_components(graph, directed=False)

    def mean(values: Indices | Floats, weights: Floats) -> Floats:
        return np.asarray(np.bincount(call, weights * values, n_calls) / np.bincount(call, weights, n_calls))

    def edge(times: Indices, outermost: np.ufunc) -> Indices:
        """Only the windows that reach a call's edge know where it is."""
        furthest = np.zeros(n_calls, np.int64)
        furthest[call] = times
        outermost.at(furthest, call, times)
        place = views.place(views.window, furthest[call])
        weights = views.score * (np.sin(np.pi * place) ** 2 + 1e-6) * (np.abs(place - 0.5) <= 0.5)
        return furthest + np.rint(mean(times - furthest[call], weights)).astype(np.int64)

    start = edge(views.start, np.minimum)
    end = np.maximum(edge(views.end, np.maximum), start + 1)
    votes = views.score * views.attention(views.window, start[call], end[call])
    heights = (mean(y, votes + 1e-12) for y in (views.low, views.high))
    band = (grid_to_hz(windows.features.frames, y).round(3) for y in heights)
    class_id = np.zeros(n_calls, np.int64)
    class_id[call] = views.class_id
    marks = Marks(start, end, class_id, *band)
    # A window that heard the call's time and found nothing votes against it.
    window, heard, _ = marks.overlaps(*views.spans)
    voters = np.bincount(heard, views.attention(window, start[heard], end[heard]), n_calls) * boxes.shape[1]
    score = np.minimum(np.bincount(call, votes, n_calls) / voters, 1).astype(np.float32)
    kept = np.flatnonzero((score >= LOWEST_SCORE) & (marks.high_hz > marks.low_hz))
    return Detections(marks, score)[kept[np.lexsort((class_id[kept], start[kept]))]]


@dataclass(frozen=True)
class _Views:
    """Every box, in order of window, with its times on the timeline and its band still on the grid."""

    spans: tuple[Indices, Indices]
    """Of the windows."""
    window_samples: int
    recording: Indices
    window: Indices
    view: Indices
    class_id: Indices
    start: Indices
    end: Indices
    low: Floats
    high: Floats
    score: Floats

    @classmethod
    def of(cls, windows: Windows, rows: Indices, boxes: WindowBoxes) -> "_Views":
        features, spans = windows.features, windows.span(rows)
        window, member, _ = found = np.nonzero(boxes[..., 5])
        x0, low, x1, high, class_id, score = boxes[found].astype(np.float64).T
        first, last = spans[0][window], spans[1][window]
        start, end = (np.clip(first + grid_to_time(features, x), first, last) for x in (x0, x1))
        view = window * boxes.shape[1] + member
        columns = windows.recording[rows[window]], window, view, class_id.astype(np.int64), start, end
        inside = end > start  # A box may lie wholly in the padding of a short recording.
        return cls(spans, int(grid_to_time(features, 1)), *(c[inside] for c in (*columns, low, high, score)))

    def place(self, window: Indices, time: Indices) -> Floats:
        return (time - self.spans[0][window]) / self.window_samples

    def attention(self, window: Indices, start: Indices, end: Indices) -> Floats:
        """The area under a Hann taper over the window between these times, kept above zero at its edges."""
        first, last = (self.place(window, time).clip(0, 1) for time in (start, end))
        waves = (np.sin(2 * np.pi * last) - np.sin(2 * np.pi * first)) / (2 * np.pi)
        return np.asarray(1.001 * (last - first) - waves)


def _links(views: _Views) -> list[Indices]:
    """Pairs (2, links) of boxes that are each other's best match in their two views."""
    margin = round(EDGE * views.window_samples)
    opens, closes = (times[views.window] for times in views.spans)
    # Windows, and boxes at their edges, are taken to reach a little further, so those that only touch overlap.
    start = np.where(views.start - opens <= margin, opens - margin, views.start)
    end = np.where(closes - views.end <= margin, closes + margin, views.end)
    kind = views.recording * (views.class_id.max(initial=0) + 1) + views.class_id
    boxes = Boxes(kind, start.astype(np.float64), end.astype(np.float64), views.low, views.high)
    # The boxes of a window may meet those of all the windows up to its reach.
    edges = np.searchsorted(views.window, np.arange(len(views.spans[0]) + 1))
    reaches = edges[np.searchsorted(views.spans[0], views.spans[1] + 2 * margin)]
    most_pairs = np.diff(edges) * (reaches - edges[:-1])
    firsts = np.unique((most_pairs.cumsum() - most_pairs) // PAIRS_AT_ONCE, return_index=True)[1]
    links = []
    for window, after in pairwise([*firsts, len(reaches)]):
        begin, stop, reach = edges[window], edges[after], reaches[after - 1]
        pairs = np.add(overlapping(boxes[np.arange(begin, stop)], boxes[np.arange(begin, reach)]), begin)
        first, second = pairs
        # Two windows that share little cannot tell one call from two, so that is left to any between them.
        can_tell = 4 * (closes[first] - opens[second]) >= views.window_samples
        can_tell |= views.window[second] - views.window[first] <= 1
        first, second = pairs = pairs[:, can_tell & (views.view[first] < views.view[second])]
        shared = opens[second] - margin, closes[first] + margin
        heard = (
            replace(one, start_s=one.start_s.clip(*shared), end_s=one.end_s.clip(*shared))
            for one in (boxes[first], boxes[second])
        )
        iou = intersection_over_union(*heard, with_frequency=True)
        merit = (iou * views.score[first] * views.score[second])[iou >= SAME_CALL_IOU]
        first, second = pairs = pairs[:, iou >= SAME_CALL_IOU]
        mutual = _best(first, views.view[second], merit) & _best(second, views.view[first], merit)
        links.append(pairs[:, mutual])
    return links


def _best(box: Indices, view: Indices, merit: Floats) -> NDArray[np.bool_]:
    """Which pairs are the best that their box has in that view."""
    order = np.lexsort((-merit, view, box))
    best = np.zeros(len(box), dtype=bool)
    best[order] = (np.diff(box[order], prepend=-1) != 0) | (np.diff(view[order], prepend=-1) != 0)
    return best
