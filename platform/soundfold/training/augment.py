"""Augmentation on the device. Shifts are the source's work, as they need frames outside the window."""

import torch
from torchaudio.functional import mask_along_axis_iid

from soundfold.features.batch import Batch
from soundfold.features.boxes import END, HIGH, LOW, START, WINDOW
from soundfold.training.settings import TrainSettings


def augment(batch: Batch, settings: TrainSettings) -> Batch:
    if settings.flip:
        batch = reverse_time(batch, torch.rand(len(batch.inputs), device=batch.inputs.device) < 0.5)
    if settings.pitch:
        factors = 1 + settings.pitch * (2 * torch.rand(len(batch.inputs), device=batch.inputs.device) - 1)
        batch = transpose(batch, factors)
    if most_bins := int(settings.mask * batch.inputs.shape[2]):
        batch = batch._replace(inputs=mask_along_axis_iid(batch.inputs, most_bins + 1, 0.0, axis=2))
    return batch


def transpose(batch: Batch, factors: torch.Tensor) -> Batch:
    """Stretches each window's frequency axis from its foot, and its calls with it. What comes in is blank."""
    n_bins, calls = batch.inputs.shape[2], batch.calls.clone()
    middles = torch.arange(n_bins, device=factors.device) + 0.5
    weights = (1 - (middles[:, None] / factors[:, None, None] - middles).abs()).clamp(min=0)
    calls[:, LOW : HIGH + 1] *= factors[calls[:, WINDOW].long(), None]
    return batch._replace(inputs=weights[:, None] @ batch.inputs, calls=calls)


def reverse_time(batch: Batch, chosen: torch.Tensor) -> Batch:
    """Reverses the chosen windows, and their calls with them."""
    reversed_calls = batch.calls.clone()
    reversed_calls[:, START], reversed_calls[:, END] = 1 - batch.calls[:, END], 1 - batch.calls[:, START]
    frames = batch.frames
    return batch._replace(
        frames=None if frames is None else torch.where(chosen[:, None, None], frames.flip(-1), frames),
        inputs=torch.where(chosen[:, None, None, None], batch.inputs.flip(-1), batch.inputs),
        calls=torch.where(chosen[batch.calls[:, WINDOW].long(), None], reversed_calls, batch.calls),
    )
