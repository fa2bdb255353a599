"""YOLOv4: each cell of a few grids stretches each of its anchors to a box, and scores it for every class."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from soundfold.models.anchors import Anchors, Sizes, fit_anchors
from soundfold.models.output import Candidates, Output, Shape
from soundfold.models.settings import COARSEST_STRIDE, YoloSettings
from soundfold.models.yolo_bodies import CspDarknet53, Resnet50, Tiny

REACH = 1.2
"""In cells, the range of a box's centre. Above 1, a cell's border is reached without an infinite logit."""
MOST_STRETCH = math.log(64)
PRIOR = 0.005
"""An untrained candidate's score. Nearly all are empty, and at 0.5 they would swamp the first steps."""


class Yolo(nn.Module):
    """With `download`, a backbone from timm gets the hub's weights. Without it, nothing is contacted."""

    def __init__(
        self, settings: YoloSettings, shape: Shape, n_classes: int, *, download: bool = False
    ) -> None:
        super().__init__()
        self.size = settings.size or tuple(-(-side // COARSEST_STRIDE) * COARSEST_STRIDE for side in shape)
        self.body = _body(settings, download)
        self._per_head = settings.n_anchors // len(self.body.strides)
        self.heads = nn.ModuleList(
            _Head(channels, self._per_head, n_classes) for channels in self.body.channels
        )
        sides = 2.0 * torch.tensor(self.body.strides).repeat_interleave(self._per_head)
        self.anchors = nn.Buffer(sides[:, None].repeat(1, 2))
        """Widths and heights in cells of the resized input, smallest first. They are saved with the weights."""
        self._cells, self._anchor = (nn.Buffer(table, persistent=False) for table in self._lay_out())
        self._extent = nn.Buffer(torch.tensor(self.size[::-1]), persistent=False)
        self._thinning = settings.nms_iou, settings.most_boxes

    def fit_anchors(self, boxes: Sizes) -> Anchors:
        """Takes the anchors that suit boxes of these sizes on the grid."""
        fitted = fit_anchors(boxes * self.size[::-1], len(self.anchors))
        self.anchors.copy_(torch.from_numpy(fitted.sizes))
        return fitted

    def forward(self, inputs: Tensor) -> Output:
        if inputs.shape[2:] != self.size:
            shrinks = inputs.shape[2] > self.size[0] or inputs.shape[3] > self.size[1]
            inputs = functional.interpolate(inputs, self.size, mode="bilinear", antialias=shrinks)
        maps = self.body(inputs)
        with torch.autocast(inputs.device.type, enabled=False):
            raw = torch.cat([head(one.float()) for head, one in zip(self.heads, maps, strict=True)], 1)
            candidates = self._decode(raw)
        return Output(candidates.logits.amax(1), maps[-1].mean((2, 3)), candidates=candidates)

    def _decode(self, raw: Tensor) -> Candidates:
        cells, anchors = self._cells / self._extent.repeat(2), self.anchors[self._anchor] / self._extent
        first, last = cells[:, :2], cells[:, 2:]
        centre = (first + last) / 2 + (raw[..., :2].sigmoid() - 0.5) * REACH * (last - first)
        half = anchors * raw[..., 2:4].clamp(-MOST_STRETCH, MOST_STRETCH).exp() / 2
        # A score is the chance of a call times that of the class, and this is its logit.
        any_call, of_class = raw[..., 4:5], raw[..., 5:]
        logits = of_class - functional.softplus(of_class - functional.softplus(any_call))
        logits = logits + functional.logsigmoid(any_call)
        return Candidates(
            torch.cat([centre - half, centre + half], -1), logits, cells, anchors, *self._thinning
        )

    def _lay_out(self) -> tuple[Tensor, Tensor]:
        """Each candidate's cell and anchor: head by head, row by row, column by column."""
        cells, anchor = [], []
        for head, stride in enumerate(self.body.strides):
            rows, columns = (torch.arange(0, side, stride) for side in self.size)
            y, x, own = torch.cartesian_prod(rows, columns, torch.arange(self._per_head)).T
            cells.append(torch.stack([x, y, x + stride, y + stride], 1))
            anchor.append(head * self._per_head + own)
        return torch.cat(cells), torch.cat(anchor)


class _Head(nn.Linear):
    """YOLO's last 1x1 convolution. It gives (windows, candidates, 5 + classes)."""

    def __init__(self, channels: int, n_anchors: int, n_classes: int) -> None:
        super().__init__(channels, n_anchors * (5 + n_classes))
        self._values = 5 + n_classes
        nn.init.normal_(self.weight, std=0.01)
        nn.init.zeros_(self.bias)
        nn.init.constant_(self.bias[4 :: self._values], math.log(2 * PRIOR))

    def forward(self, input: Tensor) -> Tensor:
        by_cell = super().forward(input.permute(0, 2, 3, 1))
        return torch.unflatten(by_cell, 3, (-1, self._values)).flatten(1, 3)


def _body(settings: YoloSettings, download: bool) -> Tiny | Resnet50 | CspDarknet53:
    if settings.name == "yolo-tiny":
        return Tiny(settings.width)
    if settings.name == "yolo-resnet50":
        return Resnet50(download=download)
    # YOLOv4 has Mish, but timm's weights were trained with a leaky ReLU and mean nothing without it.
    return CspDarknet53("leaky_relu" if settings.pretrained else "mish", download=download)
