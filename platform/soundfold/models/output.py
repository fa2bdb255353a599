"""What every model returns, and the last layer that they share."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

Shape = tuple[int, int]
"""A window's bins and frames."""


class Output(NamedTuple):
    logits: Tensor
    """Float32, of shape (windows, classes)."""
    embedding: Tensor
    """Shape (windows, features): what the last layer saw."""
    maps: tuple[Tensor, ...] = ()
    """Any maps over the window, such as attention, each of shape (windows, 1, height, width)."""


class Classifier(nn.Linear):
    """A last layer that stays in float32, as coarser scores tie and ties distort average precision."""

    def forward(self, input: Tensor) -> Tensor:
        with torch.autocast(input.device.type, enabled=False):
            return super().forward(input.float())
