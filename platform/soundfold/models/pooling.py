"""Max pooling, in the form that suits the way the model runs."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from soundfold.models.output import Shape

MOST_UNROLLED = 16


class MaxPool(nn.Module):
    """Adaptive max pooling: (windows, channels, height, width) to (windows, channels, *grid)."""

    def __init__(self, grid: Shape) -> None:
        super().__init__()
        self.grid = grid

    def forward(self, features: Tensor) -> Tensor:
        (height, width), grid = features.shape[2:], self.grid
        if (height, width) == grid:
            return features
        if height % grid[0] or width % grid[1]:
            return (pool_by_axis if features.is_cuda else functional.adaptive_max_pool2d)(features, grid)
        tile = height // grid[0], width // grid[1]
        if self.training and torch.compiler.is_compiling() and tile[0] * tile[1] <= MOST_UNROLLED:
            return _TileMax.apply(features, tile)  # type: ignore[no-any-return]
        return functional.max_pool2d(features, tile)


def pool_by_axis(features: Tensor, grid: Shape) -> Tensor:
    """`adaptive_max_pool2d` with gradients that CUDA repeats to the bit.

    CUDA adds the gradients of overlapping tiles in any order. Here a cell is in two tiles at most, and a sum of
    two is the same either way.
    """
    for axis, size in enumerate(grid, 2):
        if features.shape[axis] < size:
            features = features.repeat_interleave(-(-size // features.shape[axis]), axis)
        features = functional.adaptive_max_pool2d(
            features, (grid[0], size if axis == 3 else features.shape[3])
        )
    return features


def peak(features: Tensor, axes: tuple[int, ...]) -> Tensor:
    """`amax` that keeps its axes, for features that are not negative."""
    if features.requires_grad and torch.compiler.is_compiling():
        return _Peak.apply(features, axes)  # type: ignore[no-any-return]
    return features.amax(axes, keepdim=True)


class _Peak(torch.autograd.Function):
    """Shares the gradient among the cells within rounding of the peak.

    A compiled backward pass may work the features out again with less rounding. `amax` then finds no cell equal
    to its peak, and divides by zero.
    """

    @staticmethod
    def forward(ctx: Any, features: Tensor, axes: tuple[int, ...]) -> Tensor:
        highest = features.amax(axes, keepdim=True)
        ctx.save_for_backward(features, highest)
        ctx.axes = axes
        return highest

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, None]:
        features, highest = ctx.saved_tensors
        least = highest.float() * (1 - max(1.5 * torch.finfo(features.dtype).eps, 1e-5))
        tied = (features >= least).float()
        return (tied * (gradients[0] / tied.sum(ctx.axes, keepdim=True).clamp(min=1))).to(
            features.dtype
        ), None


class _TileMax(torch.autograd.Function):
    """`max_pool2d` for tiles that do not overlap, with a backward pass that is one comparison for each cell.

    The general one looks indices up, which the compiler cannot vectorise: it took a quarter of a step.
    """

    @staticmethod
    def forward(ctx: Any, features: Tensor, tile: Shape) -> Tensor:
        cells = [
            features[:, :, row :: tile[0], column :: tile[1]]
            for row in range(tile[0])
            for column in range(tile[1])
        ]
        best, winner = cells[0], torch.zeros_like(cells[0])
        for place, cell in enumerate(cells[1:], 1):
            best, winner = torch.maximum(best, cell), torch.where(cell > best, place, winner)
        ctx.save_for_backward(winner)
        ctx.tile = tile
        return best

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, None]:
        # Channels last: (windows, height, tile row, width, tile column, channels).
        gradient, winner = (
            part.movedim(1, -1)[:, :, None, :, None] for part in (gradients[0], *ctx.saved_tensors)
        )
        place = torch.arange(ctx.tile[0] * ctx.tile[1], device=winner.device).view(
            ctx.tile[0], 1, ctx.tile[1], 1
        )
        spread = torch.where(winner == place.to(winner.dtype), gradient, 0)
        return spread.flatten(3, 4).flatten(1, 2).movedim(-1, 1), None
