"""One wave of trials as one Tune experiment."""

import logging
import time
import warnings
from collections.abc import Callable
from typing import Any

import ray
from ray import tune
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from soundfold import storage
from soundfold.engine.board import Board
from soundfold.engine.cluster import Cluster, environment
from soundfold.engine.working import ray_storage, trainable
from soundfold.experiment.trials import Planned
from soundfold.training.fit import Epoch

POLL_S = 0.25
ON_THE_HEAD = {"node:__internal_head__": 0.001}
"""All that a trial asks for when it only drives a trainer. On another node it could block its own workers."""
QUIET_TUNE = {
    "RAY_AIR_NEW_OUTPUT": "0",  # The new output prints a banner however quiet it is asked to be.
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    "TUNE_DISABLE_STRICT_METRIC_CHECKING": "1",
    "TUNE_GLOBAL_CHECKPOINT_S": "86400",  # A run resumes from the trials' folders, not from Tune's state.
}


def run_wave(
    cluster: Cluster,
    wave: list[Planned],
    scratch: str,
    on_progress: Callable[[Planned, list[Epoch]], None],
    on_end: Callable[[Planned, str], None],
) -> None:
    """Calls back in this thread, with a trial's epochs so far, and at its end with any error.

    `scratch` is a folder that every node can reach.
    """
    allocation = cluster.allocation
    wave = sorted(
        wave, key=lambda planned: -planned.gflop
    )  # The longest first, so that no node idles at the end.
    shared = {
        part: ray.put(part) for part in {part for planned in wave for part in (planned.stored, planned.fold)}
    }
    jobs = [[ray.put(planned.trial), shared[planned.stored], shared[planned.fold]] for planned in wave]
    here = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=False)
    board = ray.remote(Board).options(num_cpus=0, scheduling_strategy=here).remote(jobs)

    def trial(config: dict[str, int]) -> dict[str, str]:
        return trainable(config, board, allocation, scratch)

    resources = tune.PlacementGroupFactory([ON_THE_HEAD if allocation.in_trainer else allocation.resources])
    try:
        with environment(QUIET_TUNE), warnings.catch_warnings(action="ignore"):
            logging.getLogger("ray.tune").setLevel(logging.CRITICAL)
            tune.Tuner(
                tune.with_resources(trial, resources),
                param_space={"index": tune.grid_search(list(range(len(wave))))},
                tune_config=tune.TuneConfig(reuse_actors=True, max_concurrent_trials=allocation.slots),
                run_config=tune.RunConfig(
                    name="tune",
                    verbose=0,
                    callbacks=[_Relay(wave, board, on_progress, on_end)],
                    failure_config=tune.FailureConfig(max_failures=cluster.settings.retries),
                    **ray_storage(scratch),
                ),
            ).fit()
    finally:
        ray.kill(board)
    storage.remove(scratch)


class _Relay(tune.Callback):
    def __init__(
        self,
        wave: list[Planned],
        board: Any,
        on_progress: Callable[[Planned, list[Epoch]], None],
        on_end: Callable[[Planned, str], None],
    ) -> None:
        self._wave, self._board, self._on_progress, self._on_end = wave, board, on_progress, on_end
        self._polled = time.monotonic()
        self._ended: set[int] = set()
        self._untold: list[tuple[int, str]] = []

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return tune.Callback, ()  # Tune pickles its callbacks, for a restore that we never ask for.

    def on_trial_complete(self, iteration: int, trials: list[Any], trial: Any, **info: Any) -> None:
        self._untold.append((trial.config["index"], trial.last_result["error"]))

    def on_trial_error(self, iteration: int, trials: list[Any], trial: Any, **info: Any) -> None:
        self._untold.append(
            (trial.config["index"], str(trial.get_error() or "The trial's process was lost."))
        )

    def on_step_end(self, iteration: int, trials: list[Any], **info: Any) -> None:
        """The one place that calls back, as Tune would blame a trial for an exception in the others."""
        while self._untold:
            index, error = self._untold.pop(0)
            self._ended.add(index)
            self._on_end(self._wave[index], error)
        if time.monotonic() - self._polled > POLL_S:
            self._polled = time.monotonic()
            for index, history in ray.get(self._board.take.remote()).items():
                if index not in self._ended:
                    self._on_progress(self._wave[index], history)
