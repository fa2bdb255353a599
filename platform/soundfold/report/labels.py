"""Puts a name beside each point of a scatter plot without covering another. Plotly lets them overlap."""

import math
from collections.abc import Sequence

from soundfold.report.style import CHARACTER_PX

Point = tuple[float, float]
Box = tuple[float, float, float, float]
"""The centre, then half the width and half the height."""

_HALF_HEIGHT_PX, _MARKER_PX = 9, 7
_DISTANCES_PX = (13, 24, 36, 56, 80, 110, 150)
_DIRECTIONS = [math.radians(angle) for angle in (0, 180, 90, 270, 45, 135, 315, 225, 20, 160, 340, 200)]


def offsets(points: Sequence[Point], names: Sequence[str], size: Point) -> list[Point]:
    """From each point to the centre of its name, in pixels of a plot of this size.

    Each name in turn takes the nearest place that is free, or else the one that covers least.
    """
    taken: list[Box] = [(x, y, _MARKER_PX, _MARKER_PX) for x, y in points]
    found = []
    for (x, y), name in zip(points, names, strict=True):
        half = len(name) * CHARACTER_PX / 2
        places = [
            (
                x + math.cos(angle) * (far + half),
                y + math.sin(angle) * (far + _HALF_HEIGHT_PX),
                half,
                _HALF_HEIGHT_PX,
            )
            for far in _DISTANCES_PX
            for angle in _DIRECTIONS
        ]
        best = min(places, key=lambda box: _outside(box, size) + sum(_overlap(box, other) for other in taken))
        taken.append(best)
        found.append((best[0] - x, best[1] - y))
    return found


def _overlap(first: Box, second: Box) -> float:
    width, height = (first[2 + at] + second[2 + at] - abs(first[at] - second[at]) for at in (0, 1))
    return max(width, 0) * max(height, 0)


def _outside(box: Box, size: Point) -> float:
    """Weighs more than an overlap, as a name that is cut off cannot be read at all."""
    return 100 * sum(max(box[2 + at] - box[at], box[at] + box[2 + at] - size[at], 0) for at in (0, 1))
