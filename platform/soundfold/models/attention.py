"""CBAM's two gates. Each gives weights in 0..1 by which its block multiplies the feature map."""

import torch
from torch import Tensor, nn

from soundfold.models.pooling import peak

CHANNEL_RATIO = 8


class SpatialAttention(nn.Module):
    """Where to look: (windows, channels, height, width) to (windows, 1, height, width)."""

    def __init__(self) -> None:
        super().__init__()
        self.conv = nn.Conv2d(2, 1, kernel_size=7, padding=3)
        self.norm = nn.BatchNorm2d(1)

    def forward(self, features: Tensor) -> Tensor:
        pooled = torch.cat([features.mean(1, keepdim=True), peak(features, (1,))], dim=1)
        return torch.sigmoid(self.norm(self.conv(pooled)))


class ChannelAttention(nn.Module):
    """Which channels to heed: (windows, channels, height, width) to (windows, channels, 1, 1)."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        hidden = max(channels // CHANNEL_RATIO, 1)
        self.mlp = nn.Sequential(nn.Linear(channels, hidden), nn.ReLU(), nn.Linear(hidden, channels))

    def forward(self, features: Tensor) -> Tensor:
        means, peaks = features.mean((2, 3)), peak(features, (2, 3)).flatten(1)
        return torch.sigmoid(self.mlp(means) + self.mlp(peaks))[..., None, None]
