"""The scores of a model that also says when each call starts and ends."""

import numpy as np
from numpy.typing import NDArray

from soundfold.scoring.merging import WindowBoxes
from soundfold.scoring.windows import Scores

MOST_EVENTS = 16
"""In one window. Keeping these in place of every frame's score bounds the size, however many classes there are."""

EventScores = NDArray[np.float32]
"""Shape (windows, members, classes + 4 * `MOST_EVENTS`): the window's score for each class, and then each
event's start and end on the grid, class and score. Score 0 is no event."""


def by_window(scores: EventScores) -> Scores:
    """The members' mean, of shape (windows, classes)."""
    return np.asarray(scores[..., : -4 * MOST_EVENTS].mean(1))


def as_boxes(scores: EventScores) -> WindowBoxes:
    """The events as boxes that span the band."""
    events = scores[..., -4 * MOST_EVENTS :].reshape(*scores.shape[:2], MOST_EVENTS, 4)
    n_used = np.flatnonzero(events[..., 3].any(axis=(0, 1))).max(initial=0) + 1
    return np.insert(events[:, :, :n_used], [1, 2], [0, 1], axis=-1)
