"""From a window's many candidates to its few boxes. A box is `start, low, end, high` on the grid."""

import math

import torch
from torch import Tensor
from torch.nn import functional

from soundfold.models.output import Candidates
from soundfold.scoring.merging import LOWEST_SCORE

CANDIDATES_PER_BOX = 16


def overlap(first: Tensor, second: Tensor) -> Tensor:
    """The intersection over union of boxes of shape (..., 4), which broadcast."""
    sides = torch.minimum(first[..., 2:], second[..., 2:]) - torch.maximum(first[..., :2], second[..., :2])
    shared = _area(sides.clamp_min(0))
    both = _area(first[..., 2:] - first[..., :2]) + _area(second[..., 2:] - second[..., :2])
    return shared / (both - shared).clamp_min(1e-12)


def suppress(candidates: Candidates) -> Tensor:
    """Greedy non-maximum suppression within each window and class, for all windows at once.

    Gives (windows, members, `most_boxes`, 6): the box, its class and its score, best first and then zeros.
    """
    (n_candidates, n_classes), most_boxes = candidates.logits.shape[-2:], candidates.most_boxes
    n_tried = min(n_candidates * n_classes, CANDIDATES_PER_BOX * most_boxes)
    logits, place = candidates.logits.reshape(-1, n_candidates * n_classes).topk(n_tried)
    boxes = candidates.boxes.flatten(0, -3).gather(1, (place // n_classes)[..., None].expand(-1, -1, 4))
    rows = torch.cat([boxes, (place % n_classes)[..., None].float(), logits.sigmoid()[..., None]], 2)
    alive, kept = ~(rows[..., 5] < LOWEST_SCORE), []  # So written, NaN stays and is noticed.
    for _ in range(most_boxes):
        remains, first = alive.float().max(1)
        best = rows.gather(1, first[:, None, None].expand(-1, 1, 6))
        kept.append(best * remains[:, None, None])
        alive = alive & (
            (rows[..., 4] != best[..., 4]) | (overlap(boxes, best[..., :4]) <= candidates.nms_iou)
        )
        if not (torch.compiler.is_exporting() or alive.any()):
            break
    found = functional.pad(torch.cat(kept, 1), (0, 0, 0, most_boxes - len(kept)))
    return torch.unflatten(found, 0, (-1, math.prod(candidates.logits.shape[1:-2])))


def _area(sides: Tensor) -> Tensor:
    return sides[..., 0] * sides[..., 1]
