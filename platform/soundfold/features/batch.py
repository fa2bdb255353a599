"""What a model and a loss are given at each step."""

from typing import NamedTuple

from torch import Tensor


class Batch(NamedTuple):
    inputs: Tensor
    """Shape (windows, 1, bins, frames), in 0..1, with low frequencies first."""
    labels: Tensor
    """Int8 of shape (windows, classes): 1 present, 0 absent, -1 unknown."""
    calls: Tensor
    """For `task: boxes`, a row for each piece of a call or of unknown time, however many each window has: the
    window's place in the batch, the class, the start, end, bottom and top on its grid, and the label."""
    rows: Tensor
    """Each window's number among the trial's training windows, the same in every epoch."""
    recordings: Tensor
    """The number of each window's recording among the trial's training recordings. Clips that were cut
    from one recording, and so share a group, share a number."""
    somewhere: Tensor | None = None
    """Boolean of shape (bags, windows, classes), where the batch is a row of bags: the labels that say only
    that one of the bag's windows holds the call."""
    frames: Tensor | None = None
    """For a model that scores each frame, their labels, of shape (windows, classes, frames)."""
