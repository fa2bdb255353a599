"""Tracer, the default network: a small residual CNN that scores every frame of a window."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from soundfold.models.output import Classifier, Output, Shape
from soundfold.models.pooling import peak
from soundfold.models.settings import TracerSettings

FRAMES_PER_STEP = 4
DILATIONS = (1, 2, 4)
CALLS_PER_WINDOW = 8
"""At first, a window has the score of a call that fills one part in so many of it."""
PRIOR_LOGIT, NEVER = -3.0, -1e4


def _layer(
    before: int,
    after: int,
    kernel: Shape = (3, 3),
    stride: Shape = (1, 1),
    dilation: int = 1,
    groups: int = 1,
) -> nn.Sequential:
    padding = kernel[0] // 2, dilation * (kernel[1] // 2)
    convolution = nn.Conv2d(before, after, kernel, stride, padding, (1, dilation), groups, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(after), nn.ReLU())


class Residual(nn.Sequential):
    def forward(self, input: Tensor) -> Tensor:
        return input + super().forward(input)  # type: ignore[no-any-return, no-untyped-call]


class FrameHead(Classifier):
    """A window's odds are the sum of its frames' odds, so it also learns from labels that give no time."""

    def __init__(self, channels: int, n_frames: int, n_classes: int) -> None:
        super().__init__(channels, FRAMES_PER_STEP * n_classes)
        nn.init.zeros_(self.weight)
        nn.init.constant_(self.bias, PRIOR_LOGIT)
        self.n_frames = n_frames
        self.offset = nn.Parameter(torch.full((n_classes,), -math.log(n_frames / CALLS_PER_WINDOW)))
        self.timed = nn.Buffer(torch.ones(n_classes, dtype=torch.bool))
        """The classes whose training labels gave times. The frames of others say nothing of a call's length."""

    def score(self, steps: Tensor) -> tuple[Tensor, Tensor]:
        """From (windows, steps, channels) to the logits (windows, classes) and (windows, classes, frames)."""
        frames = (
            self(steps).unflatten(2, (FRAMES_PER_STEP, -1)).flatten(1, 2)[:, : self.n_frames].transpose(1, 2)
        )
        return frames.logsumexp(2) + self.offset, torch.where(self.timed[:, None], frames, NEVER)


class Tracer(nn.Module):
    """Finds shapes in time and frequency, keeps the best match at any pitch, and reads those along time."""

    def __init__(self, settings: TracerSettings, shape: Shape, n_classes: int) -> None:
        super().__init__()
        (bins, n_frames), width = shape, settings.width
        self.gives_frames = settings.head == "frames"
        self.stem = _stem(settings.stem, width)
        self.pitch = nn.Parameter(torch.zeros(1, width, math.ceil(bins / 2), 1))
        """Convolutions treat all frequencies alike. This tells them which one they are at."""
        self.shapes = nn.Sequential(
            Residual(_layer(width, width)),
            _layer(width, 2 * width, stride=(2, 2)),
            Residual(_layer(2 * width, 2 * width), _layer(2 * width, 2 * width)),
            _layer(2 * width, 3 * width, stride=(2, 1)),
            Residual(_layer(3 * width, 3 * width)),
        )
        self.context = nn.Sequential(
            *(Residual(_layer(3 * width, 3 * width, (1, 3), dilation=step)) for step in DILATIONS)
        )
        self.classifier = FrameHead(3 * width, n_frames, n_classes)

    def forward(self, inputs: Tensor) -> Output:
        stem = self.stem(inputs)
        shapes = self.shapes(stem + self.pitch.to(stem.dtype))
        found = functional.max_pool2d(shapes, (shapes.shape[2], 1))
        steps = self.context(found).flatten(2).transpose(1, 2)
        (logits, frames), embedding = self.classifier.score(steps), peak(steps, (1,))[:, 0].float()
        return Output(logits, embedding, frames=frames if self.gives_frames else None)


def _stem(kind: str, width: int) -> nn.Module:
    """Halves both sides."""
    if kind == "strided":
        return _layer(1, width, (5, 5), (2, 2))
    return nn.Sequential(
        _layer(1, width, (5, 5)),
        _layer(width, width, stride=(2, 2), groups=width),
        _layer(width, width, (1, 1)),
    )
