"""The optimisers. In all of them weight decay shrinks the weights directly, so one value means one thing."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch.optim import SGD, AdamW, Optimizer, RMSprop

MOMENTUM = 0.9
LONGEST_GRADIENT = 10.0
"""For SGD, whose steps grow with the gradient. A box detector's first ones would throw its weights far off."""


def _sgd(groups: list[dict[str, Any]], weight_decay: float) -> Optimizer:
    optimizer = _decaying(SGD, groups, weight_decay, momentum=MOMENTUM)
    parameters = [one for group in groups for one in group["params"]]

    def clip(*_: object) -> None:
        torch.nn.utils.clip_grad_norm_(parameters, LONGEST_GRADIENT)

    optimizer.register_step_pre_hook(clip)
    return optimizer


def _decaying(
    kind: Callable[..., Optimizer], groups: list[dict[str, Any]], weight_decay: float, **options: float
) -> Optimizer:
    """PyTorch's SGD and RMSprop would add the decay to the gradient."""
    for group in groups:
        group["decay"] = group.pop("weight_decay", weight_decay)

    @torch.no_grad()
    def shrink(optimizer: Optimizer, *_: object) -> None:
        for group in optimizer.param_groups:
            if group["params"]:
                torch._foreach_mul_(group["params"], 1 - group["lr"] * group["decay"])

    optimizer = kind(groups, foreach=True, **options)
    optimizer.register_step_pre_hook(shrink)
    return optimizer


OPTIMIZERS: dict[str, Callable[..., Optimizer]] = {
    "adam": partial(AdamW, fused=True),
    "sgd": _sgd,
    "rmsprop": partial(_decaying, RMSprop, alpha=MOMENTUM),
}
