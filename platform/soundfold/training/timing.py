"""What a model costs: inference on a block once it is trained, and a few steps before it is."""

import itertools
import time
from collections.abc import Callable
from functools import partial

import torch
from torch.profiler import ProfilerActivity, profile

from soundfold.features.batch import Batch
from soundfold.features.boxes import N_COLUMNS
from soundfold.features.gathering import StoredWindows
from soundfold.folds.schemes import Fold
from soundfold.losses.base import TrainingSet
from soundfold.training import files
from soundfold.training.hardware import Worker
from soundfold.training.network import SCORING_BATCH, Network
from soundfold.training.trial import Recipe, Trial, source

MEASURED_S = 0.3


def time_inference(worker: Worker, trial: Trial, stored: StoredWindows, fold: Fold) -> None:
    """Times stored frames to scores for the test block, after a warm-up, and saves the figures."""
    assert trial.test_digest is not None
    network = trial.recipe.network(worker, trial.files.tensors(files.WEIGHTS))
    test = source(stored, fold.test, worker)
    n_windows = len(test.labels)
    score = partial(trial.recipe.drill.scores, network, test.inputs)
    score(1)
    started = time.perf_counter()
    score(n_windows)
    seconds = time.perf_counter() - started
    record = {
        "block": fold.test_block,
        "windows": n_windows,
        "inference_s": seconds,
        "inference_s_per_window": seconds / n_windows,
        "peak_memory_mb": _peak_bytes(network, lambda: score(1)) / 1e6,
        "device": worker.hardware().name,
    }
    trial.files.save_record(files.timing(trial.test_digest), record)


def seconds_per_window(worker: Worker, recipe: Recipe, batch_size: int) -> tuple[float, float]:
    """For training and for scoring, measured on random inputs."""
    network, n_classes = recipe.network(worker), recipe.architecture.n_classes
    learner = recipe.learner(network, TrainingSet(n_classes, batch_size, batch_size))
    n_scored = SCORING_BATCH[worker.device.type]
    with worker.device:
        inputs, rows = (
            torch.rand(max(batch_size, n_scored), 1, *recipe.architecture.shape),
            torch.arange(batch_size),
        )
        labels = torch.randint(2, (batch_size, n_classes), dtype=torch.int8)
        batch = Batch(inputs[:batch_size], labels, torch.empty(0, N_COLUMNS), rows, rows)
        batch = batch._replace(frames=labels[..., None].expand(-1, -1, inputs.shape[3]))
    learner.begin_epoch(1)
    training_s = _seconds_per_call(lambda: learner.step(batch, 1e-4).item())
    scoring_s = _seconds_per_call(lambda: network.logits(lambda _: inputs[:n_scored], n_scored))
    return training_s / batch_size, scoring_s / n_scored


def _seconds_per_call(step: Callable[[], object]) -> float:
    step()
    started, calls = time.perf_counter(), 0
    while not calls or time.perf_counter() - started < MEASURED_S:
        step()
        calls += 1
    return (time.perf_counter() - started) / calls


def _peak_bytes(network: Network, score_one_batch: Callable[[], object]) -> int:
    """The weights, and the most that tensors take beyond them."""
    weights = sum(tensor.nbytes for tensor in network.state_dict().values())
    if network.worker.device.type == "cuda":
        torch.cuda.reset_peak_memory_stats()
        before = torch.cuda.memory_allocated()
        score_one_batch()
        return int(weights + torch.cuda.max_memory_allocated() - before)
    with profile(activities=[ProfilerActivity.CPU], profile_memory=True) as profiler:
        score_one_batch()
    events = sorted(profiler.events() or [], key=lambda event: event.time_range.start)
    return int(weights + max(itertools.accumulate(event.self_cpu_memory_usage for event in events)))
