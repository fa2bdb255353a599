"""Wide convolutions with large kernels on a CPU, as products in the Fourier domain.

A map is cut into overlapping tiles, whose transforms are small enough to be matrix products themselves. For
ARPA-N's 5x5 convolution of 64 channels that is a quarter of the multiplications. The transform keeps lengths,
so unlike Winograd's it is accurate enough in bfloat16.
"""

import itertools
import math
from functools import cache
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from soundfold.training.hardware import multiplies_by_vectors

TILE = 16
"""The side of a tile of the output. A tile of the input also has the kernel's reach."""
TILES_AT_ONCE = 128
"""For each thread. Their spectra then stay in the processor's cache between the products."""
LEAST_PRODUCTS = 1500
"""For each value of the input and of the output. With fewer, the direct sum is as quick."""
LEAST_TILES = 8
LARGEST_KERNEL = 11


def gains(conv: nn.Conv2d, inputs: Tensor) -> bool:
    """Whether this way is open and quicker. In float32, moving the spectra costs what the products save."""
    size = conv.kernel_size[0]
    plain = (conv.stride, conv.dilation, conv.groups, conv.padding_mode) == ((1, 1), (1, 1), 1, "zeros")
    return (
        plain
        and size in range(5, LARGEST_KERNEL + 1, 2)
        and (conv.kernel_size, conv.padding) == ((size, size), (size // 2, size // 2))
        and size**2 * min(conv.in_channels, conv.out_channels) >= LEAST_PRODUCTS
        and math.prod(inputs.shape[2:]) >= LEAST_TILES * TILE**2
        and inputs.dtype == torch.bfloat16
        and multiplies_by_vectors()
    )


def convolve(conv: nn.Conv2d, inputs: Tensor) -> Tensor:
    """`conv(inputs)` up to rounding, with its gradients."""
    return _Convolution.apply(inputs, conv.weight, conv.bias, torch.is_grad_enabled())  # type: ignore[no-any-return]


class _Transforms(NamedTuple):
    """Real matrices. Between `down` and `across` a number is two real ones, and in a spectrum it is three.

    Those three are Gauss's: (a + ib)(c + id) follows from (a + b)c, a(d - c) and b(c + d).
    """

    down: Tensor
    across: Tensor
    back_across: Tensor
    back_down: Tensor
    kernel: Tensor


@cache
@torch.inference_mode(False)
def _transforms(size: int, dtype: torch.dtype) -> _Transforms:
    side = TILE + size - 1
    places = torch.arange(side, dtype=torch.float64)
    # Downwards the frequencies lie halfway between the usual ones, so that all come in conjugate pairs.
    down, across = (
        torch.exp(-2j * math.pi / side * torch.outer(frequencies, places))
        for frequencies in (places[: side // 2] + 0.5, places)
    )
    a, b = torch.cat([across.real, -across.imag], 1), torch.cat([across.imag, across.real], 1)
    back = across.conj().T[:TILE] / side
    back = torch.cat([back * (1 + 1j), back * 1j, -back], 1)
    kernel = torch.einsum("kh,lw->klhw", down[:, :size], across[:, :size]).conj().flatten(2)
    c, d = kernel.real, kernel.imag
    real_down = torch.stack([down.real, down.imag], 1).flatten(0, 1)
    matrices = (
        real_down,
        torch.cat([a + b, a, b]).repeat(side // 2, 1, 1),
        torch.cat([back.real, back.imag]).repeat(side // 2, 1, 1),
        real_down.T[:TILE] * 2 / side,
        torch.cat([c, d - c, c + d], 1).flatten(0, 1),
    )
    return _Transforms(*(matrix.to(dtype).contiguous() for matrix in matrices))


class Filters:
    """A convolution's weights in the Fourier domain. Maps here are (windows, height, width, channels)."""

    def __init__(self, weight: Tensor, bias: Tensor | None, dtype: torch.dtype) -> None:
        n_out, n_in, self._size, _ = weight.shape
        self._to = _transforms(self._size, dtype)
        with torch.autocast("cpu", enabled=False):  # The weights are rounded once, after their transform.
            spectra = _transforms(self._size, weight.dtype).kernel @ weight.permute(2, 3, 1, 0).reshape(
                -1, n_in * n_out
            )
        self._spectra = spectra.to(dtype).view(-1, n_in, n_out)
        self._bias = (weight.new_zeros(n_out) if bias is None else bias).to(dtype)

    def __call__(self, inputs: Tensor, kept: list[Tensor] | None = None, relu: bool = False) -> Tensor:
        """Takes and gives (windows, channels, height, width). `kept` gains what `gradients` needs."""
        to, maps, reach = self._to, inputs.movedim(1, -1), self._size // 2
        n_windows, height, width, n_in = maps.shape
        rows, columns, at_once = _grid(maps)
        padded = maps.new_zeros(at_once, rows * TILE + 2 * reach, columns * TILE + 2 * reach, n_in)
        result = maps.new_empty(n_windows, rows * TILE, columns * TILE, len(self._bias))
        for some, into in zip(maps.split(at_once), result.split(at_once), strict=True):
            padded[: len(some), reach : reach + height, reach : reach + width] = some
            spectra = self._spectra_of(_tiles(padded[: len(some)], TILE + 2 * reach), to.down, to.across)
            if kept is not None:
                kept.append(spectra)
            tiles = _tiles(into, TILE)
            values = _values_of(spectra @ self._spectra, to.back_across, to.back_down)
            torch.add(values.view(tiles.shape), self._bias, out=tiles)
            if relu:
                into.relu_()
        return result[:, :height, :width].contiguous().movedim(-1, 1)

    def gradients(self, upstream: Tensor, kept: tuple[Tensor, ...]) -> tuple[Tensor, Tensor, Tensor]:
        """Of the inputs, the weight and the bias: each step of the convolution transposed, from the last."""
        to, maps, reach = self._to, upstream.movedim(1, -1), self._size // 2
        (n_windows, height, width, n_out), n_in = maps.shape, self._spectra.shape[1]
        rows, columns, at_once = _grid(maps)
        if height % TILE or width % TILE:
            maps = nn.functional.pad(maps, (0, 0, 0, -width % TILE, 0, -height % TILE))
        padded = maps.new_empty(at_once, rows * TILE + 2 * reach, columns * TILE + 2 * reach, n_in)
        of_inputs = maps.new_empty(n_windows, height, width, n_in)
        of_weight, of_bias = torch.zeros(self._size**2, n_in * n_out), torch.zeros(n_out)
        transposed, halves = self._spectra.mT.contiguous(), (slice(None, TILE), slice(TILE, None))
        for some, into, theirs in zip(maps.split(at_once), of_inputs.split(at_once), kept, strict=True):
            spectra = self._spectra_of(_tiles(some, TILE), to.back_down.mT, to.back_across.mT)
            of_weight += to.kernel.T @ (theirs.mT @ spectra).flatten(1)
            of_bias += some.sum((0, 1, 2))
            tiles = _tiles(padded[: len(some)].zero_(), TILE + 2 * reach)
            values = _values_of(spectra @ transposed, to.across.mT, to.down.mT).view(tiles.shape)
            for quarter in itertools.product(
                halves, halves
            ):  # Tiles overlap, but these parts of them do not.
                tiles[quarter].add_(values[quarter])
            into.copy_(padded[: len(some), reach : reach + height, reach : reach + width])
        of_weight = of_weight.view(self._size, self._size, n_in, n_out).permute(3, 2, 0, 1)
        return of_inputs.movedim(-1, 1), of_weight, of_bias

    def _spectra_of(self, tiles: Tensor, down: Tensor, across: Tensor) -> Tensor:
        """Shape (frequencies, tiles, channels)."""
        halfway = (down @ tiles.reshape(len(tiles), -1)).view(len(across), across.shape[2], -1)
        return (across @ halfway).view(len(self._spectra), -1, tiles.shape[-1])


def _values_of(spectra: Tensor, across: Tensor, down: Tensor) -> Tensor:
    return down @ (across @ spectra.view(len(across), across.shape[2], -1)).view(down.shape[1], -1)


def _grid(maps: Tensor) -> tuple[int, int, int]:
    """The rows and columns of tiles, and how many windows to take at once."""
    rows, columns = (math.ceil(side / TILE) for side in maps.shape[1:3])
    return (
        rows,
        columns,
        min(math.ceil(TILES_AT_ONCE * torch.get_num_threads() / (rows * columns)), len(maps)),
    )


def _tiles(maps: Tensor, side: int) -> Tensor:
    """A view of shape (side, side, windows, rows, columns, channels)."""
    return maps.unfold(1, side, TILE).unfold(2, side, TILE).permute(4, 5, 0, 1, 2, 3)


class _Convolution(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, inputs: Tensor, weight: Tensor, bias: Tensor | None, learning: bool) -> Tensor:
        kept: list[Tensor] = []
        ctx.filters = Filters(weight, bias, inputs.dtype)
        result: Tensor = ctx.filters(inputs, kept if learning else None)
        ctx.save_for_backward(*kept)
        return result.detach()  # A view could not be changed in place.

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        found = *ctx.filters.gradients(upstream, ctx.saved_tensors), None
        return tuple(one if needed else None for one, needed in zip(found, ctx.needs_input_grad, strict=True))
