"""What every model returns, and the last layer that they share."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

Shape = tuple[int, int]
"""A window's bins and frames."""


class Candidates(NamedTuple):
    """Every box that a detector proposes, as `start, low, end, high` on the window's grid, in float32."""

    boxes: Tensor
    """Shape (windows, candidates, 4). An ensemble's have an axis for its members after the first."""
    logits: Tensor
    """Shape (windows, candidates, classes)."""
    cells: Tensor
    """Shape (candidates, 4): the cell in which each looks for a call's centre."""
    anchors: Tensor
    """Shape (candidates, 2): the width and height that each starts from."""
    nms_iou: float
    most_boxes: int
    """How they are to be thinned out, as `YoloSettings` has it."""


class Output(NamedTuple):
    logits: Tensor
    """Float32, of shape (windows, classes)."""
    embedding: Tensor
    """Shape (windows, features): what the last layer saw."""
    maps: tuple[Tensor, ...] = ()
    """Any maps over the window, such as attention, each of shape (windows, 1, height, width)."""
    candidates: Candidates | None = None
    """Of a box detector, whose `logits` are those of each window's best candidates."""
    frames: Tensor | None = None
    """Of a model that scores each frame: float32 logits of shape (windows, classes, frames)."""


class Classifier(nn.Linear):
    """A last layer that stays in float32, as coarser scores tie and ties distort average precision."""

    def forward(self, input: Tensor) -> Tensor:
        with torch.autocast(input.device.type, enabled=False):
            return super().forward(input.float())
