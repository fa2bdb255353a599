"""From a model's settings to a network, and what that network costs."""

from dataclasses import dataclass

import torch
from torch import nn
from torch.utils.flop_counter import FlopCounterMode

from soundfold.errors import UserError
from soundfold.models.arpan import Arpan
from soundfold.models.baselines import Cnn, Own, Timm
from soundfold.models.output import Shape
from soundfold.models.settings import ArpanSettings, CnnSettings, TimmSettings, TracerSettings, YoloSettings
from soundfold.models.tracer import Tracer
from soundfold.models.yolo import Yolo
from soundfold.plugins import Plugin, PluginSettings
from soundfold.settings import Settings


@dataclass(frozen=True)
class Architecture:
    """All that is needed to build a network on any node."""

    settings: Settings
    shape: Shape
    n_classes: int
    plugin: Plugin | None = None

    def build(self) -> nn.Module:
        """A network with fresh weights, which maps (windows, 1, bins, frames) to an `Output`."""
        match self.settings:
            case TracerSettings():
                return Tracer(self.settings, self.shape, self.n_classes)
            case ArpanSettings():
                return Arpan(self.settings, self.shape, self.n_classes)
            case CnnSettings():
                return Cnn(self.settings, self.n_classes)
            case TimmSettings():
                return Timm(self.settings, self.n_classes)
            case YoloSettings():
                return Yolo(self.settings, self.shape, self.n_classes)
            case PluginSettings() if self.plugin:
                return Own(self.plugin.build(self.shape, self.n_classes, **self.settings.options))
        raise TypeError(f"{self.settings!r} describes no model")


@dataclass(frozen=True)
class Size:
    parameters: int
    parameters_with_statistics: int
    """With batch norm's running means and variances, which is how the paper counts."""
    gflops: float
    """Of one window's forward pass through convolutions and matrix products; a multiply-add counts two."""


def measure(architecture: Architecture) -> Size:
    """Builds the network and runs a window through it, which also shows that it suits the features."""
    model = architecture.build().eval()
    try:
        # Attention's fused kernels are invisible to the counter, and the fast path is taken without gradients.
        with (
            torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.MATH),
            FlopCounterMode(display=False) as counter,
        ):
            logits = model(torch.zeros(1, 1, *architecture.shape)).logits
    except (RuntimeError, AssertionError, AttributeError) as error:
        raise UserError(
            f"The model fails on a window of {architecture.shape[0]} bins by {architecture.shape[1]} frames: "
            f"{error} Change the model or the features; a timm model can resize windows with model.size."
        ) from error
    if logits.shape != (1, architecture.n_classes):
        raise UserError(f"The model gives logits of shape {tuple(logits.shape)}, not (windows, classes).")
    parameters = sum(parameter.numel() for parameter in model.parameters())
    statistics = sum(
        buffer.numel()
        for name, buffer in model.named_buffers()
        if name.endswith(("running_mean", "running_var"))
    )
    return Size(parameters, parameters + statistics, counter.get_total_flops() / 1e9)
