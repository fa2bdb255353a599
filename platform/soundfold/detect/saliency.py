"""What in a window a detector's score depends on, and where its attention lies."""

from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from soundfold.detect.bundle import Detector

Maps = NDArray[np.float32]
"""Shape (windows, bins, frames), with low frequencies first."""

BATCH = 8


@dataclass(frozen=True)
class Explanation:
    scores: NDArray[np.float32]
    """Of the class that was asked about, in float32 throughout."""
    saliency: Maps
    """The size of the gradient of the class's logit at each cell, as a share of the window's largest."""
    attention: Maps | None
    """The geometric mean of the model's attention maps, each stretched over the window. None if it has none."""


def explain_inputs(detector: Detector, inputs: Tensor, class_id: int = 0) -> Explanation:
    """For inputs of shape (windows, 1, bins, frames). An ensemble's logit is the mean of its members'."""
    model = detector.build()
    scores, gradients, attention = [], [], []
    for batch in inputs.split(BATCH):
        with torch.enable_grad():
            batch = batch.detach().clone().requires_grad_()
            output = model(batch)
            # The logit, as the score's gradient vanishes for just the windows that the model is sure of.
            (gradient,) = torch.autograd.grad(
                output.logits[:, class_id :: len(detector.classes)].sum(), batch
            )
        scores.append(model.scores(output.logits.detach())[:, class_id])
        gradients.append(gradient[:, 0].abs())
        if output.maps:
            maps = [
                functional.interpolate(one.detach(), batch.shape[2:], mode="bilinear") for one in output.maps
            ]
            attention.append(torch.cat(maps, 1).clamp_min(1e-12).log().mean(1).exp())
    sizes = torch.cat(gradients)
    return Explanation(
        torch.cat(scores).numpy(),
        (sizes / sizes.amax((1, 2), keepdim=True).clamp_min(1e-30)).numpy(),
        torch.cat(attention).numpy() if attention else None,
    )
