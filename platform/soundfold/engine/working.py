"""What runs in Ray's worker processes: a trial under either launcher."""

import traceback
import uuid
from collections.abc import Callable
from typing import Any, TypeVar

import ray
import torch

from soundfold import storage
from soundfold.engine.cluster import Allocation, environment
from soundfold.training.fit import Epoch
from soundfold.training.hardware import Worker, tune_process
from soundfold.training.trial import run_trial

Result = TypeVar("Result")

QUICK_TRAINER = {
    "RAY_TRAIN_HEALTH_CHECK_INTERVAL_S": "0.1",
    "RAY_TRAIN_ENABLE_PREEMPTION_WATCHER": "0",
    "RAY_TRAIN_METRICS_ENABLED": "0",
}
"""Saves about 7 s a trial. Checkpoints and retries are ours and Tune's, so Train has nothing to watch for."""

PASSING = (OSError, ray.exceptions.RayError, torch.distributed.DistError)
"""Faults of a process, a node or the storage, after which a trial is worth trying again."""


def call(allocation: Allocation, work: Callable[..., Result], *arguments: object) -> Result:
    return work(_alone(allocation), *arguments)


def trainable(config: dict[str, int], board: Any, allocation: Allocation, scratch: str) -> dict[str, str]:
    """Tune's function. An error that would come again is returned, so that Tune retries only the others."""
    try:
        if allocation.in_trainer:
            _in_trainer(config["index"], board, allocation, scratch)
        else:
            _work(config["index"], board, _alone(allocation))
    except PASSING:
        raise
    except Exception:
        return {"error": traceback.format_exc()}
    return {"error": ""}


def _work(index: int, board: Any, worker: Worker) -> None:
    def on_epoch(history: list[Epoch]) -> None:
        board.post.remote(index, history)

    trial, stored, fold = ray.get(ray.get(board.job.remote(index)))
    run_trial(trial, stored, fold, worker, on_epoch)


def _alone(allocation: Allocation) -> Worker:
    tune_process(allocation.cpus_per_worker)
    device = torch.device("cuda" if allocation.gpus_per_worker else "cpu")
    return Worker(device, memory_share=min(allocation.gpus_per_worker, 1))


def _in_trainer(index: int, board: Any, allocation: Allocation, scratch: str) -> None:
    with environment(QUICK_TRAINER):
        from ray import train
        from ray.train.torch import TorchTrainer, get_device

        def loop() -> None:
            tune_process(allocation.cpus_per_worker)
            context = train.get_context()
            share = min(allocation.gpus_per_worker, 1)
            _work(
                index, board, Worker(get_device(), context.get_world_rank(), context.get_world_size(), share)
            )

        trainer = TorchTrainer(
            loop,
            scaling_config=train.ScalingConfig(
                num_workers=allocation.workers,
                use_gpu=allocation.gpus_per_worker > 0,
                resources_per_worker=allocation.resources,
            ),
            run_config=train.RunConfig(
                name=uuid.uuid4().hex,  # Train would resume a run of a name that it has seen.
                failure_config=train.FailureConfig(max_failures=0, controller_failure_limit=0),
                **ray_storage(scratch),
            ),
        )
        try:
            trainer.fit()
        except train.WorkerGroupError as error:
            causes = list(error.worker_failures.values())
            # When one worker raises, the others lose their connection to it. Its error is the one to tell.
            own = [
                cause for cause in causes if not isinstance(cause, PASSING) and "Connection" not in str(cause)
            ]
            raise (
                own[0] if own and type(own[0]).__module__.partition(".")[0] != "ray" else OSError(str(error))
            ) from error
        except train.TrainingFailedError as error:
            raise OSError(str(error)) from error


def ray_storage(url: str) -> dict[str, Any]:
    """Where Tune and Train keep their own notes, which every node must reach."""
    from pyarrow.fs import FSSpecHandler, PyFileSystem

    fs, path = storage.filesystem(url)
    return {
        "storage_path": path,
        "storage_filesystem": None if storage.is_local(url) else PyFileSystem(FSSpecHandler(fs)),
    }
