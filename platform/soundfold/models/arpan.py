"""ARPA-N, the network of GetNetUPAM, with each component of its ablation as a setting."""

import math
from collections.abc import Callable
from typing import cast

import torch
from torch import Tensor, nn
from torch.nn import functional

from soundfold.models.attention import ChannelAttention, SpatialAttention
from soundfold.models.output import Classifier, Output, Shape
from soundfold.models.pooling import MaxPool
from soundfold.models.settings import ArpanSettings

EMBEDDING = 256
TOKEN_GRID = (4, 4)
HEADS = 4

Attended = tuple[Tensor, Tensor | None]
"""A block's new features, and its map of spatial attention if it has one."""


class Block(nn.Module):
    """Convolution, batch norm, spatial dropout, activation, attention and pooling."""

    def __init__(
        self,
        channels: tuple[int, int],
        kernel: int,
        dropout: float,
        activation: nn.Module,
        attention: str,
        pool: nn.Module,
    ) -> None:
        super().__init__()
        self.conv = nn.Conv2d(*channels, kernel, padding=kernel // 2)
        self.norm = nn.BatchNorm2d(channels[1])
        self.dropout = nn.Dropout2d(dropout)
        self.activation = activation
        self.channel = ChannelAttention(channels[1]) if attention in ("channel", "both") else None
        self.spatial = SpatialAttention() if attention in ("spatial", "both") else None
        self.pool = pool

    def forward(self, features: Tensor) -> Attended:
        return self.finish(self._convolve(features))

    def finish(self, features: Tensor) -> Attended:
        """All that follows the convolution."""
        features = self.activation(self.dropout(self.norm(features)))
        if self.channel is not None:
            features = features * self.channel(features)
        if self.spatial is None:
            return self.pool(features), None
        where = self.spatial(features)
        return self.pool(features * where), where

    def _convolve(self, features: Tensor) -> Tensor:
        if not (torch.compiler.is_compiling() and self.conv.in_channels == 1):
            return self.conv(features)  # type: ignore[no-any-return]
        # With one channel the compiler cannot tell that memory is channels-last, and reorders the largest map.
        inputs, weight = (functional.pad(part, (0, 0, 0, 0, 0, 1)) for part in (features, self.conv.weight))
        return functional.conv2d(inputs, weight, self.conv.bias, padding=self.conv.padding)


class Tokens(nn.Module):
    """Reads the last map's cells as a sequence, with a GRU or a transformer layer."""

    def __init__(self, kind: str, channels: int) -> None:
        super().__init__()
        self.layer = (
            nn.GRU(channels, channels, batch_first=True)
            if kind == "gru"
            else nn.TransformerEncoderLayer(channels, HEADS, dim_feedforward=channels, batch_first=True)
        )

    def forward(self, tokens: Tensor) -> Tensor:
        read = self.layer(tokens)
        return torch.as_tensor(read[0] if isinstance(self.layer, nn.GRU) else read)


class Arpan(nn.Module):
    def __init__(self, settings: ArpanSettings, shape: Shape, n_classes: int) -> None:
        super().__init__()
        width = settings.width
        stem_kernels = ((7, 5) if settings.large_kernels else (3, 3))[: 1 + settings.second_conv]
        stages = [(width, kernel) for kernel in stem_kernels] + [(2 * width, 3)] * 3 + [(4 * width, 3)]
        self.noise = settings.noise
        self.blocks = nn.ModuleList()
        channels = 1
        for index, (out_channels, kernel) in enumerate(stages):
            in_stem, last = index < len(stem_kernels), index == len(stages) - 1
            if last:
                pooled = shape if settings.sequence == "none" else TOKEN_GRID
            elif in_stem:
                pooled = shape if index + 1 < len(stem_kernels) else _halved(shape, settings.pool_to)
            else:
                pooled = _halved(shape, None)
            block = Block(
                (channels, out_channels),
                kernel,
                dropout=settings.dropout if in_stem or settings.dropout_in == "all" else 0.0,
                activation=nn.Sigmoid() if last and settings.last_activation == "sigmoid" else nn.ReLU(),
                attention=settings.attention if last or settings.attention_in == "all" else "none",
                pool=MaxPool(pooled),
            )
            self.blocks.append(block)
            channels, shape = out_channels, pooled
        self.sequence = nn.Identity() if settings.sequence == "none" else Tokens(settings.sequence, channels)
        self.embed = nn.Sequential(
            nn.Flatten(), nn.Linear(channels * math.prod(shape), EMBEDDING), nn.BatchNorm1d(EMBEDDING)
        )
        self.classifier = Classifier(EMBEDDING, n_classes)

    def forward(self, inputs: Tensor, run: Callable[[Block, Tensor], Attended] | None = None) -> Output:
        """`run` may be a quicker way to take features through a block."""
        features = inputs
        if self.training and self.noise:
            features = features + self.noise * torch.randn_like(features).abs()
        maps = []
        for block in self.blocks:
            features, where = run(cast(Block, block), features) if run else block(features)
            if where is not None:
                maps.append(where)
        cells = features.flatten(2).transpose(1, 2)  # In channels-last memory this moves nothing.
        embedding = torch.sigmoid(self.embed(self.sequence(cells)).float())
        return Output(self.classifier(embedding), embedding, tuple(maps))


def _halved(shape: Shape, most: Shape | None) -> Shape:
    height, width = (min(max(size // 2, 1), limit) for size, limit in zip(shape, most or shape, strict=True))
    return height, width
