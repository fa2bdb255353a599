"""The three YOLOv4 networks, up to their last layers. Each gives one map for each head, the finest first.

Blocks are made in the order in which Darknet's weight files hold them.
"""

from itertools import cycle, islice
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

POOLED = (13, 9, 5)
"""The sizes of spatial pyramid pooling."""


class Block(nn.Module):
    def __init__(self, before: int, after: int, kernel: int, stride: int = 1) -> None:
        super().__init__()
        self.conv = nn.Conv2d(before, after, kernel, stride, kernel // 2, bias=False)
        self.bn = nn.BatchNorm2d(after)

    def forward(self, x: Tensor) -> Tensor:
        return functional.leaky_relu(self.bn(self.conv(x)), 0.1, inplace=True)


class _TinyStage(nn.Module):
    """Half of the channels take a longer way. Gives that way's result, and both ways pooled."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.entry = Block(channels, channels, 3)
        self.first, self.second = (Block(channels // 2, channels // 2, 3) for _ in range(2))
        self.join = Block(channels, channels, 1)

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        x = self.entry(x)
        first = self.first(x.chunk(2, dim=1)[1])
        joined = self.join(torch.cat([self.second(first), first], 1))
        return joined, functional.max_pool2d(torch.cat([x, joined], 1), 2)


class _TwoScales(nn.Module):
    """YOLOv4-tiny's neck: the coarse map is enlarged, and joins the fine one."""

    def __init__(self, coarse: int, channels: int) -> None:
        super().__init__()
        self.reduce, self.coarse = Block(coarse, channels, 1), Block(channels, 2 * channels, 3)
        self.up, self.fine = Block(channels, channels // 2, 1), Block(channels * 3 // 2, channels, 3)

    def forward(self, fine: Tensor, coarse: Tensor) -> list[Tensor]:
        coarse = self.reduce(coarse)
        return [self.fine(torch.cat([_doubled(self.up(coarse)), fine], 1)), self.coarse(coarse)]


class Tiny(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.stem = nn.Sequential(Block(1, width, 3, 2), Block(width, 2 * width, 3, 2))
        self.stages = nn.ModuleList(_TinyStage(width * factor) for factor in (2, 4, 8))
        self.last = Block(16 * width, 16 * width, 3)
        self.neck = _TwoScales(16 * width, 8 * width)
        self.strides, self.channels = (16, 32), (8 * width, 16 * width)

    def forward(self, x: Tensor) -> list[Tensor]:
        x = self.stem(x)
        for stage in self.stages:
            fine, x = stage(x)
        return self.neck(fine, self.last(x))  # type: ignore[no-any-return]


class Resnet50(nn.Module):
    """The last two stages of timm's ResNet-50, under YOLOv4-tiny's neck."""

    def __init__(self, *, download: bool) -> None:
        super().__init__()
        self.backbone = _from_timm("resnet50", (3, 4), download)
        self.lateral, self.neck = Block(1024, 256, 1), _TwoScales(2048, 256)
        self.strides, self.channels = (16, 32), (256, 512)

    def forward(self, x: Tensor) -> list[Tensor]:
        fine, coarse = self.backbone(x)
        return self.neck(self.lateral(fine), coarse)  # type: ignore[no-any-return]


class _Up(nn.Module):
    """Carries what a coarse map knows to the next finer one."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.up, self.lateral = (Block(2 * channels, channels, 1) for _ in range(2))
        self.mix = _alternating(2 * channels, channels, 5)

    def forward(self, fine: Tensor, coarse: Tensor) -> Tensor:
        return self.mix(torch.cat([self.lateral(fine), _doubled(self.up(coarse))], 1))  # type: ignore[no-any-return]


class _Down(nn.Module):
    """Carries what a fine map knows back to the next coarser one."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.down, self.mix = Block(channels // 2, channels, 3, 2), _alternating(2 * channels, channels, 5)

    def forward(self, fine: Tensor, coarse: Tensor) -> Tensor:
        return self.mix(torch.cat([self.down(fine), coarse], 1))  # type: ignore[no-any-return]


class CspDarknet53(nn.Module):
    """YOLOv4 in full: timm's backbone, spatial pyramid pooling and a path aggregation network."""

    def __init__(self, activation: str, *, download: bool) -> None:
        super().__init__()
        self.backbone = _from_timm("cspdarknet53", (3, 4, 5), download, act_layer=activation)
        self.before_pooling, self.after_pooling = _alternating(1024, 512, 3), _alternating(2048, 512, 3)
        self.up_to_middle, self.up_to_fine, self.fine = _Up(256), _Up(128), Block(128, 256, 3)
        self.down_to_middle, self.middle = _Down(256), Block(256, 512, 3)
        self.down_to_coarse, self.coarse = _Down(512), Block(512, 1024, 3)
        self.strides, self.channels = (8, 16, 32), (256, 512, 1024)

    def forward(self, x: Tensor) -> list[Tensor]:
        fine, middle, coarse = self.backbone(x)
        coarse = self.before_pooling(coarse)
        pooled = [functional.max_pool2d(coarse, size, 1, size // 2) for size in POOLED]
        coarse = self.after_pooling(torch.cat([*pooled, coarse], 1))
        middle = self.up_to_middle(middle, coarse)
        fine = self.up_to_fine(fine, middle)
        middle = self.down_to_middle(fine, middle)
        return [self.fine(fine), self.middle(middle), self.coarse(self.down_to_coarse(middle, coarse))]


def _alternating(before: int, channels: int, count: int) -> nn.Sequential:
    """1x1 blocks to these channels, with 3x3 blocks to twice as many between them."""
    rest = islice(cycle([(channels, 2 * channels, 3), (2 * channels, channels, 1)]), count - 1)
    return nn.Sequential(Block(before, channels, 1), *(Block(*sizes) for sizes in rest))


def _doubled(x: Tensor) -> Tensor:
    return functional.interpolate(x, scale_factor=2.0)


def _from_timm(name: str, stages: tuple[int, ...], download: bool, **options: Any) -> nn.Module:
    import timm  # It takes seconds to import, and most runs do not need it.

    return timm.create_model(
        name, pretrained=download, in_chans=1, features_only=True, out_indices=stages, **options
    )
