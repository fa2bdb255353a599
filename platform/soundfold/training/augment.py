"""Augmentation on the device. Shifts are the source's work, as they need frames outside the window."""

import torch
from torchaudio.functional import mask_along_axis_iid

from soundfold.features.batch import Batch
from soundfold.features.boxes import END, START, WINDOW
from soundfold.training.settings import TrainSettings


def augment(batch: Batch, settings: TrainSettings) -> Batch:
    if settings.flip:
        batch = reverse_time(batch, torch.rand(len(batch.inputs), device=batch.inputs.device) < 0.5)
    if most_bins := int(settings.mask * batch.inputs.shape[2]):
        batch = batch._replace(inputs=mask_along_axis_iid(batch.inputs, most_bins + 1, 0.0, axis=2))
    return batch


def reverse_time(batch: Batch, chosen: torch.Tensor) -> Batch:
    """Reverses the chosen windows, and their calls with them."""
    reversed_calls = batch.calls.clone()
    reversed_calls[:, START], reversed_calls[:, END] = 1 - batch.calls[:, END], 1 - batch.calls[:, START]
    return batch._replace(
        inputs=torch.where(chosen[:, None, None, None], batch.inputs.flip(-1), batch.inputs),
        calls=torch.where(chosen[batch.calls[:, WINDOW].long(), None], reversed_calls, batch.calls),
    )
