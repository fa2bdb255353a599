"""The box shapes that a detector starts from, by k-means with overlap in place of distance."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

import numpy as np
from numpy.typing import NDArray

Sizes = NDArray[np.float64]
"""Shape (boxes, 2): widths and heights."""

CURVE_ANCHORS = 15
MOST_BOXES = 4000
"""More than a sample of this many would hardly move the anchors."""
STARTS, MOST_ROUNDS = 3, 30


@dataclass(frozen=True)
class Anchors:
    sizes: Sizes
    """From the smallest area up."""
    mean_iou: list[float]
    """Of the boxes with their nearest anchor, for 1, 2, 3 ... anchors, and for at least 15."""


def fit_anchors(boxes: Sizes, count: int) -> Anchors:
    """The same boxes always give the same anchors, whatever a trial's seed."""
    rng = np.random.default_rng(0)
    boxes = rng.permutation(boxes)[:MOST_BOXES]
    solutions = list(islice(_solutions(boxes, rng), max(count, CURVE_ANCHORS)))
    sizes = solutions[count - 1]
    return Anchors(sizes[np.argsort(sizes.prod(1))], [_mean_iou(boxes, one) for one in solutions])


def shape_iou(boxes: Sizes, anchors: Sizes) -> NDArray[np.float64]:
    """Shape (boxes, anchors), with each pair laid on one centre."""
    (width, height), (across, up) = boxes.T[..., None], anchors.T
    shared = np.minimum(width, across) * np.minimum(height, up)
    return np.asarray(shared / (width * height + across * up - shared))


def _solutions(boxes: Sizes, rng: np.random.Generator) -> Iterator[Sizes]:
    """For 1, 2, 3 ... anchors. Each starts from the one before and a box that it fits badly, so none is worse."""
    anchors = np.median(boxes, axis=0, keepdims=True)
    while True:
        yield anchors
        misfit = (1 - shape_iou(boxes, anchors).max(1)) ** 2 + 1e-12
        added = boxes[rng.choice(len(boxes), STARTS, p=misfit / misfit.sum())]
        tries = [_refined(boxes, np.vstack([anchors, box])) for box in added]
        anchors = max(tries, key=lambda one: _mean_iou(boxes, one))


def _refined(boxes: Sizes, anchors: Sizes) -> Sizes:
    """Moves each anchor to the median of the boxes nearest to it, for as long as that helps."""
    overlap = shape_iou(boxes, anchors)
    for _ in range(MOST_ROUNDS):
        nearest, moved = overlap.argmax(1), anchors.copy()
        for index in np.unique(nearest):
            moved[index] = np.median(boxes[nearest == index], axis=0)
        after = shape_iou(boxes, moved)
        if after.max(1).mean() <= overlap.max(1).mean() + 1e-4:
            break
        anchors, overlap = moved, after
    return anchors


def _mean_iou(boxes: Sizes, anchors: Sizes) -> float:
    return float(shape_iou(boxes, anchors).max(1).mean())
