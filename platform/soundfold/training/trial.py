"""One trial on one worker: train from wherever it had got to, then score the test windows."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field

import torch

from soundfold import storage
from soundfold.features.gathering import Gatherer, StoredWindows
from soundfold.features.regimes import Supervision
from soundfold.features.timeline import Indices
from soundfold.folds.schemes import Fold
from soundfold.losses.base import TrainingSet
from soundfold.losses.building import Objective, regularizers
from soundfold.losses.frames import FrameLoss
from soundfold.models.building import Architecture
from soundfold.models.settings import kind_of
from soundfold.training import files
from soundfold.training.drills import DRILLS, Drill
from soundfold.training.files import Tensors, TrialFiles
from soundfold.training.fit import Epoch, Progress, fit
from soundfold.training.hardware import Worker
from soundfold.training.learner import Learner, nest, unnest
from soundfold.training.network import Network
from soundfold.training.settings import TrainSettings
from soundfold.training.source import FrameSource

METHOD = 1
"""Part of every trial's id. Raise it with any change that gives the same settings other weights."""


@dataclass(frozen=True)
class Recipe:
    """How to train a model, whatever the data."""

    architecture: Architecture
    objective: Objective
    train: TrainSettings
    """With `precision` and `compile` decided."""
    start: str | None = None
    """The URL of weights to start from. They may be those of a part of the model."""

    @property
    def drill(self) -> Drill:
        return DRILLS[kind_of(self.architecture.settings)]

    def network(self, worker: Worker, weights: Tensors | None = None) -> Network:
        model = self.architecture.build()
        if weights is not None:
            model.load_state_dict(weights)
        assert self.train.precision != "auto"
        return Network(model, worker, self.train.precision, compiled=self.train.compile is True)

    def learner(self, network: Network, training_set: TrainingSet) -> Learner:
        @torch.no_grad()
        def embedding_size() -> int:
            window = torch.zeros(1, 1, *self.architecture.shape, device=network.worker.device)
            return int(network.model.eval()(window).embedding.numel())

        loss, train = self.objective.build(training_set), self.train
        terms = regularizers(train.consistency, training_set, embedding_size)
        if kind_of(self.architecture.settings) == "events":
            terms.append(FrameLoss())
        return Learner(
            network, loss, train.weight_decay, train.head_lr_factor, terms, train.optimizer, train.cuda_graphs
        )


@dataclass(frozen=True)
class Trial:
    files: TrialFiles
    recipe: Recipe
    seed: int
    test_digest: str | None
    """Names the test windows. None for a candidate of a search, which never sees them."""
    supervision: Supervision = field(default_factory=Supervision)


def run_trial(
    trial: Trial, stored: StoredWindows, fold: Fold, worker: Worker, on_epoch: Callable[[list[Epoch]], None]
) -> None:
    """Does what the trial's folder lacks. Every worker of the trial calls this, and the first one writes."""
    weights = trial.files.tensors(files.WEIGHTS)
    if (
        weights is None
        or trial.files.record(files.TRAINING) is None
        or not trial.files.tensors(files.VAL_SCORES)
    ):
        weights = _train(trial, stored, fold, worker, on_epoch)
    if trial.test_digest is not None:
        test = source(stored, fold.test, worker)
        scores = trial.recipe.drill.scores(
            trial.recipe.network(worker, weights), test.inputs, len(test.labels)
        )
        if not scores.isfinite().all():
            raise ArithmeticError("The model's scores for the test block are not finite.")
        if worker.rank == 0:
            trial.files.save_tensors(files.test_scores(trial.test_digest), {"scores": scores})


def source(stored: StoredWindows, rows: Indices, worker: Worker) -> FrameSource:
    return FrameSource(Gatherer(stored, rows, worker.device, worker.spare_bytes), rows)


def _train(
    trial: Trial, stored: StoredWindows, fold: Fold, worker: Worker, on_epoch: Callable[[list[Epoch]], None]
) -> Tensors:
    recipe = trial.recipe
    gather = Gatherer(stored, fold.seen, worker.device, worker.spare_bytes)
    train = recipe.drill.source(gather, fold.train, trial.supervision, recipe.train.bag_windows)
    val = recipe.drill.source(gather, fold.val)
    torch.manual_seed(trial.seed)
    network = recipe.network(worker)
    if recipe.start is not None:
        if (start := files.read_tensors(recipe.start)) is None:
            raise FileNotFoundError(f"The weights to start from, {recipe.start}, are missing or damaged.")
        network.model.load_state_dict(start, strict=False)
    prepared = recipe.drill.prepare(network.model, train)
    n_rows, n_classes = train.labels.shape
    learner = recipe.learner(
        network, TrainingSet(n_classes, n_rows, int(train.recordings.max()) + 1, train.labels)
    )
    progress = _resume(trial.files, learner)

    def after_epoch() -> None:
        if worker.rank == 0:
            if len(progress.history) < recipe.train.epochs:
                _checkpoint(trial.files, learner, progress)
            on_epoch(progress.history)

    fit(learner, recipe.drill, train, val, recipe.train, trial.seed, progress, after_epoch)
    if worker.rank == 0:
        trial.files.save_tensors(files.WEIGHTS, progress.best_weights)
        trial.files.save_tensors(files.VAL_SCORES, {"scores": progress.best_val_scores})
        record = {"best_epoch": progress.best_epoch, "device": worker.hardware().name}
        trial.files.save_record(files.TRAINING, record | prepared | {"history": progress.history})
        storage.remove(trial.files.path(files.CHECKPOINT))
    return progress.best_weights


def _checkpoint(folder: TrialFiles, learner: Learner, progress: Progress) -> None:
    record = bytearray(json.dumps([progress.history, progress.best_epoch]).encode())
    tensors = {"record": torch.frombuffer(record, dtype=torch.uint8), "val_scores": progress.best_val_scores}
    tensors |= nest("learner", learner.state()) | nest("best", progress.best_weights)
    tensors |= nest("averaged", progress.averaged)
    folder.save_tensors(files.CHECKPOINT, tensors)


def _resume(folder: TrialFiles, learner: Learner) -> Progress:
    if (tensors := folder.tensors(files.CHECKPOINT)) is None:
        return Progress()
    learner.load(unnest("learner", tensors))
    history, best_epoch = json.loads(tensors["record"].numpy().tobytes())
    return Progress(
        history, best_epoch, unnest("best", tensors), unnest("averaged", tensors), tensors["val_scores"]
    )
