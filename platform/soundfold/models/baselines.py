"""The networks that ARPA-N is compared with: a plain CNN, timm's models and users' own."""

from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from soundfold.errors import UserError, suggestion
from soundfold.models.output import Classifier, Output
from soundfold.models.pooling import MaxPool
from soundfold.models.settings import CnnSettings, TimmSettings

CNN_GRID = (8, 2)


class Cnn(nn.Module):
    """Four 3x3 convolutions that double the channels, and one dense layer: 9.9 M parameters at width 64."""

    def __init__(self, settings: CnnSettings, n_classes: int) -> None:
        super().__init__()
        channels = [1, *(settings.width * factor for factor in (1, 2, 4, 8))]
        layers: list[nn.Module] = []
        for before, after in pairwise(channels):
            layers += [nn.Conv2d(before, after, 3, padding=1), nn.BatchNorm2d(after), nn.ReLU()]
            layers += [nn.MaxPool2d(2, ceil_mode=True)]
        dense = nn.Linear(channels[-1] * CNN_GRID[0] * CNN_GRID[1], 16 * settings.width)
        self.embed = nn.Sequential(*layers, MaxPool(CNN_GRID), nn.Flatten(), dense, nn.ReLU())
        self.classifier = Classifier(dense.out_features, n_classes)

    def forward(self, inputs: Tensor) -> Output:
        embedding = self.embed(inputs)
        return Output(self.classifier(embedding), embedding)


class Timm(nn.Module):
    """With `download`, the backbone gets the hub's weights. Without it, nothing is contacted."""

    def __init__(self, settings: TimmSettings, n_classes: int, *, download: bool = False) -> None:
        import timm  # It takes seconds to import, and most runs do not need it.

        super().__init__()
        if not timm.is_model(settings.name):
            choices = ["tracer", "arpan", "cnn", *timm.list_models()]
            raise UserError(
                f"model.name {settings.name!r} is neither ours nor timm's. {suggestion(settings.name, choices)} "
                "A model of your own is named as package.module:name or file.py:name."
            )
        config = timm.get_pretrained_cfg(settings.name)
        fixed_size = config is not None and config.fixed_input_size
        self.size = settings.size or (config.input_size[1:] if config is not None and fixed_size else None)
        options: dict[str, Any] = {"img_size": settings.size} if fixed_size and settings.size else {}
        self.backbone = timm.create_model(
            settings.name, pretrained=download, in_chans=1, num_classes=0, **options
        )
        self.backbone.requires_grad_(not settings.freeze)
        self.frozen = settings.freeze
        self.classifier = Classifier(int(self.backbone.head_hidden_size), n_classes)  # type: ignore[arg-type]

    def train(self, mode: bool = True) -> "Timm":
        super().train(mode)
        self.backbone.train(mode and not self.frozen)  # Frozen weights go with frozen statistics.
        return self

    def forward(self, inputs: Tensor) -> Output:
        if self.size:
            inputs = functional.interpolate(inputs, self.size, mode="bilinear")
        embedding = self.backbone(inputs)
        return Output(self.classifier(embedding), embedding)


class Own(nn.Module):
    """A user's module, which may return bare logits."""

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, inputs: Tensor) -> Output:
        output = self.network(inputs)
        if isinstance(output, torch.Tensor):
            output = Output(output, output)
        return Output(output.logits.float(), output.embedding, output.maps)
