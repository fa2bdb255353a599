"""All that differs between the tasks on a worker: their targets, their scores and their validation."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from soundfold.features.boxes import END, HIGH, LABEL, LOW, START, WINDOW, grid_boxes, timed_boxes
from soundfold.features.gathering import Gatherer, to_device
from soundfold.features.regimes import Supervision
from soundfold.features.timeline import PRESENT, UNKNOWN, Indices
from soundfold.losses.bce import binary_cross_entropy
from soundfold.losses.yolo import YoloLoss
from soundfold.models.events import read_events
from soundfold.models.output import Output
from soundfold.models.suppression import suppress
from soundfold.models.tracer import Tracer
from soundfold.models.yolo import Yolo
from soundfold.scoring.events import MOST_EVENTS
from soundfold.scoring.merging import trimmed
from soundfold.scoring.settings import ScoringSettings
from soundfold.scoring.tasks import BoxTask, Kind, PresenceTask
from soundfold.scoring.windows import ratio
from soundfold.training.learner import Learner
from soundfold.training.network import Network
from soundfold.training.source import FrameSource, WindowSource

USUAL_SCORING = ScoringSettings()
"""Epochs are judged by it, so that a run's own `scoring` can change without any training."""


class Drill(Protocol):
    def source(
        self, gather: Gatherer, rows: Indices, supervision: Supervision | None = None, bag_windows: int = 1
    ) -> WindowSource: ...

    def prepare(self, model: nn.Module, train: WindowSource) -> dict[str, Any]:
        """Sets what a model takes from its training windows before the first step, and gives that for the record."""

    def scores(self, network: Network, inputs: Callable[[Indices], Tensor], n_rows: int) -> Tensor:
        """In the form that the task in `scoring.tasks` reads."""

    def validate(self, learner: Learner, val: WindowSource) -> tuple[Tensor, dict[str, float]]:
        """The scores, and their `loss`, `ap` and so on. Where the scores are not finite, nor is the loss."""


class PresenceDrill:
    def source(
        self, gather: Gatherer, rows: Indices, supervision: Supervision | None = None, bag_windows: int = 1
    ) -> WindowSource:
        return FrameSource(gather, rows, supervision, bag_windows)

    def prepare(self, model: nn.Module, train: WindowSource) -> dict[str, Any]:
        return {}

    def scores(self, network: Network, inputs: Callable[[Indices], Tensor], n_rows: int) -> Tensor:
        return network.logits(inputs, n_rows).sigmoid()

    def validate(self, learner: Learner, val: WindowSource) -> tuple[Tensor, dict[str, float]]:
        logits = learner.network.logits(val.inputs, len(val.labels))
        return logits.sigmoid(), _judged_by_window(logits, val)


class EventDrill:
    def source(
        self, gather: Gatherer, rows: Indices, supervision: Supervision | None = None, bag_windows: int = 1
    ) -> WindowSource:
        return FrameSource(gather, rows, supervision, bag_windows, timed_boxes, by_frame=True)

    def prepare(self, model: nn.Module, train: WindowSource) -> dict[str, Any]:
        assert isinstance(model, Tracer)
        model.classifier.timed.copy_(torch.from_numpy(train.timed))
        return {}

    def scores(self, network: Network, inputs: Callable[[Indices], Tensor], n_rows: int) -> Tensor:
        return network.collect(inputs, n_rows, lambda output, _: read_events(output))

    def validate(self, learner: Learner, val: WindowSource) -> tuple[Tensor, dict[str, float]]:
        """Nothing that validation decides depends on events, so none are looked for."""
        logits = learner.network.logits(val.inputs, len(val.labels))
        return functional.pad(logits.sigmoid(), (0, 4 * MOST_EVENTS))[:, None], _judged_by_window(logits, val)


def _judged_by_window(logits: Tensor, val: WindowSource) -> dict[str, float]:
    """The loss here is always cross-entropy, so that curves compare across training losses."""
    if not logits.isfinite().all():
        return {"loss": np.nan}
    labels = val.labels
    right = (logits.numpy() >= 0) == (labels == PRESENT)
    return {
        "loss": binary_cross_entropy(logits, torch.from_numpy(labels)).item(),
        **val.judge(PresenceTask(USUAL_SCORING), logits.sigmoid().numpy()),
        "accuracy": ratio(int(right[labels != UNKNOWN].sum()), int((labels != UNKNOWN).sum())),
    }


class BoxDrill:
    def source(
        self, gather: Gatherer, rows: Indices, supervision: Supervision | None = None, bag_windows: int = 1
    ) -> WindowSource:
        """A label for a whole recording places no box, so it is unknown time and makes no bags."""
        return FrameSource(
            gather, rows, supervision and replace(supervision, somewhere=None), targets=grid_boxes
        )

    def prepare(self, model: nn.Module, train: WindowSource) -> dict[str, Any]:
        assert isinstance(model, Yolo)
        calls = train.boxes[train.boxes[:, LABEL] == PRESENT]
        anchors = model.fit_anchors(calls[:, [END, HIGH]] - calls[:, [START, LOW]])
        return {"anchors": (anchors.sizes / model.size[::-1]).tolist(), "anchor_mean_iou": anchors.mean_iou}

    def scores(self, network: Network, inputs: Callable[[Indices], Tensor], n_rows: int) -> Tensor:
        def read(output: Output, _: Indices) -> Tensor:
            assert output.candidates is not None
            return suppress(output.candidates)

        return torch.from_numpy(trimmed(network.collect(inputs, n_rows, read).numpy()))

    def validate(self, learner: Learner, val: WindowSource) -> tuple[Tensor, dict[str, float]]:
        network, loss, window = learner.network, learner.loss, val.boxes[:, WINDOW].copy()
        assert isinstance(loss, YoloLoss)

        def read(output: Output, rows: Indices) -> Tensor:
            """Each window's boxes, and after them its loss."""
            assert output.candidates is not None
            wanted = val.boxes[slice(*np.searchsorted(window, [rows[0], rows[-1] + 1]))].copy()
            wanted[:, WINDOW] -= rows[0]
            losses = loss.by_window(
                output.candidates, to_device(torch.from_numpy(wanted).float(), network.worker.device)
            )
            return torch.column_stack([suppress(output.candidates).flatten(1), losses])

        collected = network.collect(val.inputs, len(val.labels), read)
        if not collected.isfinite().all():
            return collected, {"loss": np.nan}
        boxes = trimmed(collected[:, :-1].unflatten(1, (1, -1, 6)).numpy())
        judged = val.judge(BoxTask(USUAL_SCORING), boxes)
        return torch.from_numpy(boxes), {"loss": collected[:, -1].mean().item(), **judged}


DRILLS: dict[Kind, Drill] = {"presence": PresenceDrill(), "events": EventDrill(), "boxes": BoxDrill()}
