"""The training loop."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor

from soundfold.features.timeline import Indices
from soundfold.scoring.proxies import STAND_INS
from soundfold.scoring.windows import Scores
from soundfold.training.augment import augment
from soundfold.training.drills import Drill
from soundfold.training.files import Tensors
from soundfold.training.learner import Learner
from soundfold.training.mixing import draw_mixes
from soundfold.training.network import Network
from soundfold.training.schedule import Schedule
from soundfold.training.settings import TrainSettings
from soundfold.training.source import WindowSource

Epoch = dict[str, float]
"""`epoch`, `lr`, `train_loss`, `val_loss`, `val_ap`, for presence `val_accuracy`, and `seconds`.
Where weak labels leave `val_ap` NaN, there is also `val_recording_ap` or `val_proxy_mrr`."""


class Diverged(ArithmeticError):
    """The loss or the scores stopped being finite. Trying again would do the same."""


@dataclass
class Progress:
    """The epochs so far, and the best of them."""

    history: list[Epoch] = field(default_factory=list)
    best_epoch: int = 0
    best_weights: Tensors = field(default_factory=dict)
    averaged: Tensors = field(default_factory=dict)
    best_val_scores: Tensor = field(default_factory=lambda: torch.empty(0))


def fit(
    learner: Learner,
    drill: Drill,
    train: WindowSource,
    val: WindowSource,
    settings: TrainSettings,
    seed: int,
    progress: Progress,
    after_epoch: Callable[[], None],
) -> None:
    """Trains for the epochs that `progress` lacks, and brings it up to date after each.

    Every worker calls this alike. An epoch's randomness comes from the seed and its number alone, so a run
    that resumes from a checkpoint ends with the same weights as one that never stopped.
    """
    network, worker = learner.network, learner.network.worker
    schedule = Schedule(train.labels, settings, worker.world_size, train.bags)
    for epoch in range(len(progress.history) + 1, settings.epochs + 1):
        if settings.patience and epoch - progress.best_epoch > settings.patience:
            break
        started, hardness = time.perf_counter(), None
        if settings.hard_negatives and epoch > 1 and len(schedule.negatives):
            hardness = _logits(network, train, schedule.negatives)
        bag_logits = (
            _logits(network, train, train.bags.rows) if train.bags and train.bags.needs_logits else None
        )
        steps = schedule.draw(np.random.default_rng([seed, epoch]), worker.rank, bag_logits, hardness)
        own_rng = np.random.default_rng([seed, epoch, 1 + worker.rank])
        torch.manual_seed(own_rng.integers(2**32))

        learner.begin_epoch(epoch)
        total = torch.zeros((), device=worker.device)
        mixes = draw_mixes(train.labels, steps.size, settings, own_rng)
        for step, batch in enumerate(train.batches(steps, own_rng if settings.shift else None, mixes)):
            total += learner.step(augment(batch, settings), schedule.learning_rate(epoch, step))
        train_loss = worker.sum(total).item() / (len(steps) * worker.world_size)

        own = _take_average(network, progress, settings.average) if settings.average else None
        if settings.recalibrate:
            network.recalibrate(map(train.inputs, steps[: schedule.n_recalibrating // schedule.batch_size]))
        network.agree()
        scores, judged = drill.validate(learner, val)
        if not (math.isfinite(train_loss) and math.isfinite(judged["loss"])):
            raise Diverged(
                f"The loss stopped being finite in epoch {epoch}. Lower train.lr, or check the loss."
            )

        record = {"epoch": epoch, "lr": schedule.learning_rate(epoch, 0), "train_loss": train_loss}
        record |= {f"val_{name}": value for name, value in judged.items()}
        record["seconds"] = time.perf_counter() - started
        progress.history.append(record)
        if _merit(record, settings) >= _merit(progress.history[progress.best_epoch - 1], settings):
            progress.best_epoch, progress.best_val_scores = epoch, scores
            weights = network.model.state_dict()
            progress.best_weights = {name: value.to("cpu", copy=True) for name, value in weights.items()}
        if own:
            network.model.load_state_dict(own, strict=False)
        after_epoch()


def _take_average(network: Network, progress: Progress, most_decay: float) -> Tensors:
    """Puts the moving average in the model, and gives the weights from which training goes on."""
    own = {name: value.detach().clone() for name, value in network.model.named_parameters()}
    n_before = len(progress.history)
    decay = min(most_decay, n_before / (n_before + 4))  # The first epochs are soon forgotten.
    before = progress.averaged or own
    progress.averaged = {name: value.lerp(before[name].to(value), decay) for name, value in own.items()}
    network.model.load_state_dict(progress.averaged, strict=False)
    return own


def _logits(network: Network, train: WindowSource, rows: Indices) -> Scores:
    return network.logits(lambda places: train.inputs(rows[places]), len(rows)).numpy()


def _merit(record: Epoch, settings: TrainSettings) -> tuple[float, float]:
    if settings.checkpoint == "loss":
        return 0, -record["val_loss"]
    stand_ins = (key for name in STAND_INS if (key := f"val_{name}") in record)
    key = "epoch" if settings.checkpoint == "last" else next(stand_ins, f"val_{settings.checkpoint}")
    return record[key], -record["val_loss"]
