"""Matches detected boxes with true ones by their overlap, for one class."""

from collections.abc import Iterator
from dataclasses import dataclass
from statistics import fmean
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from soundfold.errors import UserError
from soundfold.features.timeline import Indices, runs
from soundfold.scoring.windows import NAN, Curve, Mask, precision_recall_f1

Floats = NDArray[np.float64]
Rule = Literal["boxes", "time", "biodcase"]

DEFAULT_IOU: dict[Rule, float] = {"boxes": 0.5, "time": 0.5, "biodcase": 0.3}
MAP_IOUS = tuple(tenths / 10 for tenths in range(1, 10))
MAX_PAIRS = 30_000_000
PAIRS_AT_ONCE = 1_000_000
IOU_DECIMALS = 9
"""Rounding keeps a float's last bit from deciding an overlap that is exactly at the threshold."""


@dataclass(frozen=True)
class Boxes:
    """Each lasts some time. One without frequencies spans the band of whichever box it is compared with."""

    recording: Indices
    start_s: Floats
    end_s: Floats
    low_hz: Floats
    high_hz: Floats

    def __len__(self) -> int:
        return len(self.recording)

    def __getitem__(self, rows: Indices | Mask) -> "Boxes":
        return Boxes(*(column[rows] for column in vars(self).values()))


@dataclass(frozen=True)
class _Pairs:
    """Each detection and true box that share some time."""

    detection: Indices
    truth: Indices
    iou: Floats
    n_truths: int
    exclusive: bool
    """Whether an overlap must exceed the threshold, and not only reach it."""

    @classmethod
    def of(cls, truth: Boxes, detections: Boxes, rule: Rule) -> "_Pairs":
        detection, partner = overlapping(detections, truth)
        iou = np.empty(len(detection))
        for first in range(0, len(iou), PAIRS_AT_ONCE):
            some = slice(first, first + PAIRS_AT_ONCE)
            boxes = detections[detection[some]], truth[partner[some]]
            iou[some] = intersection_over_union(*boxes, with_frequency=rule == "boxes")
        return cls(detection, partner, iou, len(truth), rule == "biodcase")

    def true(self, turn: Floats | Indices, thresholds: list[float]) -> Mask:
        """Shape (detections, thresholds). From the lowest `turn` up, each takes the free box that it overlaps most."""
        order = np.flatnonzero(self.iou >= min(thresholds))
        order = order[
            np.lexsort(
                (self.truth[order], -self.iou[order], self.detection[order], turn[self.detection[order]])
            )
        ]
        matched = np.zeros((len(turn), len(thresholds)), dtype=bool)
        for column, least in enumerate(thresholds):
            matched[self.detection[self.taken(order, least)], column] = True
        return matched

    def taken(self, order: Indices, least: float) -> Indices:
        """Of the pairs in this order, those that overlap enough and whose boxes are both still free."""
        enough = order[self.iou[order] > least if self.exclusive else self.iou[order] >= least]
        used, found, pairs = bytearray(self.detection.max(initial=0) + 1), bytearray(self.n_truths), []
        for pair, ours, theirs in zip(
            enough.data, self.detection[enough].data, self.truth[enough].data, strict=True
        ):
            if not (found[theirs] or used[ours]):
                used[ours] = found[theirs] = True
                pairs.append(pair)
        return np.array(pairs, dtype=np.int64)


@dataclass(frozen=True)
class Matches:
    """Which detections are true. Matching stays within a recording, so any recordings' rows can be taken alone."""

    true: Mask
    ranked_true: Mask
    """Shape (detections, thresholds): the same with turns in order of score, at the IoU and at `MAP_IOUS`."""
    excused: Mask
    """Those that meet a doubtful stretch. If one matches nothing, it is neither true nor false."""
    scores: Floats | None

    @classmethod
    def of(
        cls,
        truth: Boxes,
        detections: Boxes,
        scores: Floats | None,
        rule: Rule,
        iou: float,
        doubtful: Boxes | None = None,
    ) -> "Matches":
        """Detections take turns in order of score; in order of row without scores, or by BioDCASE's rule."""
        excused = np.zeros(len(detections), dtype=bool)
        if doubtful is not None and len(doubtful):
            excused[overlapping(detections, doubtful)[0]] = True
        pairs, by_row = _Pairs.of(truth, detections, rule), np.arange(len(detections))
        if scores is None:
            return cls(
                pairs.true(by_row, [iou])[:, 0], np.empty((len(detections), 0), dtype=bool), excused, None
            )
        ranked = pairs.true(-scores, [iou, *MAP_IOUS])
        return cls(
            (pairs.true(by_row, [iou]) if rule == "biodcase" else ranked)[:, 0], ranked, excused, scores
        )

    def __getitem__(self, rows: Indices | Mask) -> "Matches":
        scores = None if self.scores is None else self.scores[rows]
        return Matches(self.true[rows], self.ranked_true[rows], self.excused[rows], scores)

    def metrics(self, n_truths: int) -> dict[str, float]:
        """`tp, fp, fn, precision, recall, f1` count every detection. `map` is the mean `ap` over `MAP_IOUS`."""
        tp, fp = int(self.true.sum()), int((~self.true & ~self.excused).sum())
        ap, *others = [envelope_ap(curve, n_truths) for curve in self._curves()] or [NAN, NAN]
        counts = {"tp": tp, "fp": fp, "fn": n_truths - tp}
        return counts | precision_recall_f1(tp, tp + fp, tp, n_truths) | {"ap": ap, "map": fmean(others)}

    def curve(self, n_truths: int) -> dict[str, Floats]:
        """`threshold, precision, recall` at each distinct score. Empty without scores."""
        if (curve := next(self._curves(), None)) is None:
            return {}
        precision, recall = curve.true / (curve.true + curve.false), curve.true / n_truths
        return {"threshold": np.asarray(curve.threshold, float), "precision": precision, "recall": recall}

    def _curves(self) -> Iterator[Curve]:
        if self.scores is not None:
            order = np.argsort(-self.scores)  # Once, as sorting again what is in order costs little.
            scores, excused = self.scores[order], self.excused[order]
            for true in self.ranked_true[order].T:
                yield Curve.of(true[true | ~excused], scores[true | ~excused])


def partners(
    truth: Boxes,
    detections: Boxes,
    class_ids: tuple[Indices, Indices],
    scores: Floats,
    rule: Rule,
    iou: float,
) -> tuple[Indices, Indices]:
    """Matched true boxes and detections, given the classes of both: within each class, then across classes."""
    pairs = _Pairs.of(truth, detections, rule)
    unlike = class_ids[0][pairs.truth] != class_ids[1][pairs.detection]
    turn = pairs.detection if rule == "biodcase" else -scores[pairs.detection]
    taken = pairs.taken(np.lexsort((pairs.truth, -pairs.iou, pairs.detection, turn, unlike)), iou)
    return pairs.truth[taken], pairs.detection[taken]


def envelope_ap(curve: Curve, n_truths: int) -> float:
    """The area under the highest precision at each recall or beyond. Tied scores make one point."""
    if not n_truths:
        return NAN
    envelope = np.maximum.accumulate((curve.true / (curve.true + curve.false))[::-1])[::-1]
    return float(np.diff(curve.true, prepend=0) @ envelope / n_truths)


def intersection_over_union(first: Boxes, second: Boxes, *, with_frequency: bool) -> Floats:
    """Of each box with the one in the same row."""
    sizes = [
        first.end_s - first.start_s,
        second.end_s - second.start_s,
        np.minimum(first.end_s, second.end_s) - np.maximum(first.start_s, second.start_s),
    ]
    if with_frequency:
        heights = [
            first.high_hz - first.low_hz,
            second.high_hz - second.low_hz,
            (np.minimum(first.high_hz, second.high_hz) - np.maximum(first.low_hz, second.low_hz)).clip(0),
        ]
        banded = (heights[0] > 0) & (heights[1] > 0)
        sizes = [np.where(banded, size * height, size) for size, height in zip(sizes, heights, strict=True)]
    return np.asarray((sizes[2].clip(0) / (sizes[0] + sizes[1] - sizes[2])).round(IOU_DECIMALS))


def overlapping(first: Boxes, second: Boxes) -> tuple[Indices, Indices]:
    """Every pair that shares some time in one recording. The work follows the number of those pairs."""
    own, other = _starting_within(first, second, "left")
    other_too, own_too = _starting_within(second, first, "right")
    return np.concatenate([own, own_too]), np.concatenate([other, other_too])


def _starting_within(outer: Boxes, inner: Boxes, side: Literal["left", "right"]) -> tuple[Indices, Indices]:
    """The pairs in which `inner` starts during `outer`. With `right`, those that start together are left out."""
    # NumPy orders complex numbers by their real part first, which makes one exact axis of all recordings.
    starts, asked = inner.recording + 1j * inner.start_s, outer.recording + 1j * outer.start_s
    inner_order, outer_order = np.argsort(starts), np.argsort(asked)  # Searching in order is far quicker.
    first = np.searchsorted(starts[inner_order], asked[outer_order], side)
    stop = np.searchsorted(starts[inner_order], (outer.recording + 1j * outer.end_s)[outer_order])
    counts = (stop - first).clip(0)
    if counts.sum() > MAX_PAIRS:
        raise UserError(
            f"Detections and calls overlap in {counts.sum():,} pairs, and the limit is {MAX_PAIRS:,}. "
            "Check that each row names its recording, or drop the detections with the lowest scores."
        )
    owner, place = runs(counts)
    return outer_order[owner], inner_order[first[owner] + place]
