"""The loss of a box detector: how well each call's candidates fit it, and how every candidate is scored."""

import math

import torch
from torch import Tensor
from torch.nn import functional

from soundfold.features.batch import Batch
from soundfold.features.boxes import CLASS, END, HIGH, LABEL, LOW, START, WINDOW
from soundfold.features.timeline import PRESENT
from soundfold.losses.base import Loss
from soundfold.models.output import Candidates, Output
from soundfold.models.suppression import overlap

LEAST_ANCHOR_IOU = 0.213
"""As in YOLOv4, a call also trains every other anchor that has this much of its shape."""


class YoloLoss(Loss):
    def __init__(self, box_weight: float, ignore_iou: float) -> None:
        super().__init__()
        self._box_weight, self._ignore_iou = box_weight, ignore_iou

    def forward(self, output: Output, batch: Batch) -> Tensor:
        assert output.candidates is not None
        return self.by_window(output.candidates, batch.calls).mean()

    def by_window(self, candidates: Candidates, rows: Tensor) -> Tensor:
        """Given the rows of `grid_boxes`. A window without any is a true negative in every candidate.

        Masks stand in for indexing throughout, so that the host never waits for a GPU.
        """
        window, class_id = rows[:, WINDOW].long(), rows[:, CLASS].long()
        wanted = torch.stack([rows[:, side, None] for side in (START, LOW, END, HIGH)], dim=2)
        is_call = rows[:, LABEL, None] == PRESENT
        n_windows, n_candidates, n_classes = candidates.logits.shape
        boxes = candidates.boxes[window]
        iou = overlap(boxes, wanted)
        owns = _assign(candidates, wanted, is_call, window)

        def by_class(values: Tensor) -> Tensor:
            """From (rows, candidates) to the highest for each (window, candidate, class)."""
            place = (window * n_classes + class_id)[:, None].expand_as(values)
            table = rows.new_zeros(n_windows * n_classes, n_candidates)
            table.scatter_reduce_(0, place, values.to(rows.dtype), "amax")
            return table.view(n_windows, n_classes, n_candidates).transpose(1, 2)

        cells = candidates.cells
        in_doubt = ~is_call & (cells[:, 0] < wanted[..., 2]) & (cells[:, 2] > wanted[..., 0])
        positive = by_class(owns)
        excused = by_class(in_doubt | (is_call & (iou > self._ignore_iou)))
        # A box that fits better aims at a higher score, so that suppression keeps the right one.
        aim = by_class(owns * (1 + iou.detach()) / 2)
        scoring = functional.binary_cross_entropy_with_logits(
            candidates.logits, aim, torch.maximum(positive, 1 - excused), reduction="none"
        )
        fitting = (owns * (1 - _complete_iou(iou, boxes, wanted))).sum(1)
        return scoring.sum((1, 2)).index_add(0, window, self._box_weight * fitting)


@torch.no_grad()
def _assign(candidates: Candidates, wanted: Tensor, is_call: Tensor, window: Tensor) -> Tensor:
    """(rows, candidates): those in the cells that hold a call's centre whose anchors are like it.

    Calls that share a cell share out its anchors, and each has first claim to the one that fits it best.
    """
    centre = ((wanted[..., :2] + wanted[..., 2:]) / 2).clamp(0, 1 - 1e-6)
    inside = ((candidates.cells[:, :2] <= centre) & (centre < candidates.cells[:, 2:])).all(2) & is_call
    shapes = (wanted[..., 2:] - wanted[..., :2], candidates.anchors)
    fit = overlap(*(functional.pad(shape, (2, 0)) for shape in shapes)) * inside
    best = torch.zeros_like(fit).scatter_(1, fit.argmax(1, keepdim=True), 1) * inside
    claim = fit * (fit > LEAST_ANCHOR_IOU) + best
    strongest = fit.new_zeros(candidates.logits.shape[:2])
    strongest.scatter_reduce_(0, window[:, None].expand_as(claim), claim, "amax")
    return (claim > 0) & (claim == strongest[window])


def _complete_iou(iou: Tensor, boxes: Tensor, wanted: Tensor) -> Tensor:
    """Zheng et al.'s CIoU: the IoU, less terms for the distance of the centres and for unlike proportions."""
    hull = torch.maximum(boxes[..., 2:], wanted[..., 2:]) - torch.minimum(boxes[..., :2], wanted[..., :2])
    apart = (boxes[..., :2] + boxes[..., 2:] - wanted[..., :2] - wanted[..., 2:]) / 2
    ours, theirs = (torch.atan2(*(one[..., 2:] - one[..., :2]).unbind(-1)) for one in (boxes, wanted))
    unlike = (2 / math.pi * (ours - theirs)).square()
    weight = (unlike / (1 - iou + unlike + 1e-7)).detach()
    return iou - apart.square().sum(-1) / hull.square().sum(-1) - weight * unlike
