"""From a window's frame scores to the few stretches of it that hold a call."""

import torch
from torch import Tensor
from torch.nn import functional

from soundfold.models.output import Output
from soundfold.scoring.events import MOST_EVENTS
from soundfold.scoring.merging import LOWEST_SCORE


def scores_and_events(logits: Tensor, frames: Tensor) -> Tensor:
    """From (windows, classes) and (windows, classes, frames) to a row of `scoring.events.EventScores` each.

    An event is a peak, with the frames around it that score at least half as much. So no threshold moves its
    edges. The best event of a class has the window's score, and the others lie as far below it as their peaks.
    """
    windows, frame = (torch.arange(frames.shape[axis], device=frames.device) for axis in (0, 2))
    n_frames, lifted = len(frame), frames + (logits - frames.amax(2))[..., None]
    is_peak = (frames == functional.max_pool1d(frames, 3, 1, 1)) & (frames.sigmoid() > 0)
    peaks, events = torch.where(is_peak, lifted, -torch.inf), []
    for _ in range(MOST_EVENTS):
        best, place = peaks.flatten(1).max(1)
        if not (wanted := best.sigmoid() >= LOWEST_SCORE).any():
            break
        class_id, at = place // n_frames, (place % n_frames)[:, None]
        own = frames[windows, class_id]
        peak = own.gather(1, at)
        low = own.sigmoid() < peak.sigmoid() / 2
        start = torch.where(low & (frame < at), frame + 1, 0).amax(1)
        end = torch.where(low & (frame > at), frame, n_frames).amin(1)
        inside = (frame >= start[:, None]) & (frame < end[:, None])
        wanted &= ~(inside & (own > peak)).any(1)  # That is a bump on the side of a better event.
        event = torch.stack([start / n_frames, end / n_frames, class_id, best.sigmoid()], 1)
        events.append(torch.where(wanted[:, None], event, 0))
        peaks[windows, class_id] = peaks[windows, class_id].masked_fill(inside, -torch.inf)
    return functional.pad(torch.cat([logits.sigmoid(), *events], 1), (0, 4 * (MOST_EVENTS - len(events))))


def read_events(output: Output, n_members: int = 1) -> Tensor:
    """`EventScores`, from one model's output or from an ensemble's, whose members' classes lie side by side."""
    assert output.frames is not None
    n_windows, _, n_frames = output.frames.shape
    rows = n_windows * n_members
    found = scores_and_events(output.logits.reshape(rows, -1), output.frames.reshape(rows, -1, n_frames))
    return found.view(n_windows, n_members, -1)
