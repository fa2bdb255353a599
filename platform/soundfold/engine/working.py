"""What runs in Ray's worker processes: a trial under either launcher."""

import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from tempfile import TemporaryDirectory
from typing import Any

import ray
import torch

from soundfold import storage
from soundfold.engine.allocation import Allocation
from soundfold.engine.outcomes import Outcome
from soundfold.engine.starting import environment
from soundfold.features import cache
from soundfold.training.fit import Epoch
from soundfold.training.hardware import Worker, tune_process
from soundfold.training.trial import run_trial

TRAINER = {
    # These save about 7 s a trial. Checkpoints and retries are ours, so Train has nothing to watch for.
    "RAY_TRAIN_HEALTH_CHECK_INTERVAL_S": "0.1",
    "RAY_TRAIN_ENABLE_PREEMPTION_WATCHER": "0",
    "RAY_TRAIN_METRICS_ENABLED": "0",
    # A trial may have to wait for another to end, or for a new node.
    "RAY_TRAIN_WORKER_GROUP_START_TIMEOUT_S": "604800",
}


def call[Result](allocation: Allocation, work: Callable[..., Result], *arguments: object) -> Result:
    with _working(allocation) as worker:
        return work(worker, *arguments)


def attempt(index: int, board: Any, allocation: Allocation, backend: str) -> Outcome:
    """Takes the trial as far as it will go."""
    try:
        if allocation.in_trainer:
            return _in_trainer(index, board, allocation, backend)
        with _working(allocation) as worker:
            _work(index, board, worker)
    except Exception as error:
        return Outcome.of(error)
    return Outcome("done")


@contextmanager
def _working(
    allocation: Allocation, card: torch.device | None = None, rank: int = 0, world_size: int = 1
) -> Iterator[Worker]:
    tune_process(allocation.cpus_per_worker)
    on_gpu = allocation.gpus_per_worker > 0 and torch.cuda.is_available()
    device = (card or torch.device("cuda")) if on_gpu else torch.device("cpu")
    try:
        with storage.patient(allocation.storage_wait_s):
            yield Worker(device, rank, world_size, memory_share=allocation.gpus_per_worker)
    finally:
        cache.release()


def _work(index: int, board: Any, worker: Worker) -> None:
    def on_epoch(history: list[Epoch]) -> None:
        board.post.remote(index, history)

    if worker.device.type == "cuda" and worker.memory_share < 1:
        # Ray only counts fractions. Without this, one trial's cache of memory could starve its neighbours.
        torch.cuda.set_per_process_memory_fraction(worker.memory_share, torch.cuda.current_device())
    while (job := ray.get(board.job.remote(index))) is None:
        time.sleep(0.1)
    trial, stored, fold = ray.get(job)
    run_trial(trial, stored, fold, worker, on_epoch)


def _in_trainer(index: int, board: Any, allocation: Allocation, backend: str) -> Outcome:
    name = uuid.uuid4().hex  # Train would resume a run of a name that it has seen.
    # Train's own notes are of no use afterwards, and workers that give it no checkpoint need not reach them.
    with environment(TRAINER), TemporaryDirectory(prefix="soundfold-", ignore_cleanup_errors=True) as notes:
        from ray import train
        from ray.train.torch import TorchConfig, TorchTrainer, get_device

        def loop() -> None:
            context = train.get_context()
            try:
                with _working(
                    allocation, get_device(), context.get_world_rank(), context.get_world_size()
                ) as worker:
                    _work(index, board, worker)
            except Exception as error:
                ray.get(board.blame.remote(name, Outcome.of(error)))
                raise

        trainer = TorchTrainer(
            loop,
            torch_config=TorchConfig(backend=backend),
            scaling_config=train.ScalingConfig(
                num_workers=allocation.workers,
                use_gpu=allocation.gpus_per_worker > 0,
                resources_per_worker=allocation.resources,
            ),
            run_config=train.RunConfig(
                name=name,
                storage_path=notes,
                # With retries of its own, Train leaks its workers' resources when the driver is killed.
                failure_config=train.FailureConfig(max_failures=0, controller_failure_limit=0),  # type: ignore[call-arg]
            ),
        )
        try:
            trainer.fit()
        except train.TrainingFailedError as error:
            # If no worker raised, one of Train's processes died.
            return ray.get(board.cause.remote(name)) or Outcome("lost", storage.redacted(str(error)))
    return Outcome("done")
