"""Augmentation on the device. Shifts are the source's work, as they need frames outside the window."""

import torch
from torchaudio.functional import mask_along_axis_iid

from soundfold.features.batch import Batch
from soundfold.features.boxes import END, HIGH, LOW, START, WINDOW
from soundfold.training.settings import TrainSettings


def augment(batch: Batch, settings: TrainSettings) -> Batch:
    if settings.flip:
        batch = reverse_time(batch, torch.rand(len(batch.inputs), device=batch.inputs.device) < 0.5)
    if most_bins := round(settings.pitch * batch.inputs.shape[2]):
        n_windows, device = len(batch.inputs), batch.inputs.device
        batch = transpose(batch, torch.randint(-most_bins, most_bins + 1, (n_windows,), device=device))
    if most_bins := int(settings.mask * batch.inputs.shape[2]):
        batch = batch._replace(inputs=mask_along_axis_iid(batch.inputs, most_bins + 1, 0.0, axis=2))
    return batch


def transpose(batch: Batch, bins_up: torch.Tensor) -> Batch:
    """Moves each window up by so many bins, and its calls with it. What comes in at the edge is blank."""
    n_bins, calls = batch.inputs.shape[2], batch.calls.clone()
    source = (torch.arange(n_bins, device=bins_up.device) - bins_up[:, None])[:, None, :, None]
    moved = batch.inputs.gather(2, source.clamp(0, n_bins - 1).expand_as(batch.inputs))
    calls[:, LOW : HIGH + 1] += bins_up[calls[:, WINDOW].long(), None] / n_bins
    return batch._replace(inputs=moved * ((source >= 0) & (source < n_bins)), calls=calls)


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
