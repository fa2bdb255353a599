"""One wave of trials as one Tune experiment."""

import logging
import signal
import threading
import time
import uuid
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch

import ray
from ray import tune
from ray.tune.execution import class_cache
from ray.tune.search import Searcher
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from soundfold import storage
from soundfold.engine.backlog import Backlog
from soundfold.engine.board import Board
from soundfold.engine.cluster import Cluster
from soundfold.engine.outcomes import Outcome
from soundfold.engine.starting import environment
from soundfold.engine.trainable import TrialActor
from soundfold.experiment.trials import Planned
from soundfold.training.fit import Epoch

POLL_S, COUNT_NODES_S = 0.25, 2.0
ON_THE_HEAD = {"node:__internal_head__": 0.001}
"""All that a trial asks for when it only drives a trainer. On another node it could block its own workers."""
TUNE = {
    "RAY_AIR_NEW_OUTPUT": "0",  # The new output prints a banner however quiet it is asked to be.
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    "TUNE_DISABLE_STRICT_METRIC_CHECKING": "1",
    "TUNE_GLOBAL_CHECKPOINT_S": "86400",  # A run resumes from the trials' folders, not from Tune's state.
    "TUNE_MAX_PENDING_TRIALS_PG": "1000",  # The backlog decides how many start.
}

OnEnd = Callable[[Planned, str], Sequence[Planned] | None]

_log = logging.getLogger(__name__)


def run_wave(
    cluster: Cluster,
    wave: list[Planned],
    on_progress: Callable[[Planned, list[Epoch]], None],
    on_end: OnEnd,
) -> None:
    """Calls back in this thread, with a trial's epochs so far, and at its end with any error.

    `on_end` may give further trials, which join the wave and so find its workers warm.
    Raises `StorageError` if a trial finds a disk full or the storage gone. Whatever is raised, by that, by a
    callback or by Ctrl-C, the running trials are stopped first.
    """
    allocation, name = cluster.allocation, f"soundfold-{uuid.uuid4().hex}"
    on_gpus = allocation.workers > 1 and cluster.hardware.kind == "cuda"
    board = _board(name)
    relay = _Relay(cluster, wave, board, on_progress, on_end)
    resources = tune.PlacementGroupFactory([ON_THE_HEAD if allocation.in_trainer else allocation.resources])
    shared = {"board": name, "allocation": asdict(allocation), "backend": "nccl" if on_gpus else "gloo"}
    try:
        with _tune_set_up() as notes, relay.catching_signals():
            tune.Tuner(
                tune.with_resources(TrialActor, resources),
                param_space=shared,
                tune_config=tune.TuneConfig(search_alg=_Feeder(relay), num_samples=-1, reuse_actors=True),
                run_config=tune.RunConfig(
                    name=name,
                    storage_path=notes,
                    verbose=0,
                    callbacks=[relay],
                    checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
                ),
            ).fit()
    except Exception:
        if relay.stopped_by is None:
            raise
    finally:
        ray.kill(board)
    if relay.stopped_by is not None:
        raise relay.stopped_by


def _board(name: str) -> Any:
    options = {
        "num_cpus": 0,
        "max_restarts": -1,
        "max_task_retries": -1,
        "scheduling_strategy": NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), False),
    }
    return ray.remote(Board).options(name=name, **options).remote()


@contextmanager
def _tune_set_up() -> Iterator[str]:
    """Gives a folder for Tune's own notes, which no other node needs, as trials give Tune no checkpoint."""
    logging.getLogger("ray.tune").setLevel(logging.CRITICAL)
    with (
        environment(TUNE),
        warnings.catch_warnings(action="ignore"),
        # Tune would copy the driver's AWS keys into each actor's runtime environment, which Ray keeps, and
        # where they would outlive their expiry. Nodes use their own, as they do for the frames.
        patch.multiple(class_cache, DEFAULT_ENV_VARS={}, ENV_VARS_TO_PROPAGATE=set()),
        TemporaryDirectory(prefix="soundfold-") as notes,
    ):
        yield notes


class _Relay(tune.Callback):
    """Between Tune's loop and the caller. Each attempt at a trial is one Tune trial."""

    def __init__(
        self,
        cluster: Cluster,
        wave: list[Planned],
        board: Any,
        on_progress: Callable[[Planned, list[Epoch]], None],
        on_end: OnEnd,
    ) -> None:
        self._cluster, self._board = cluster, board
        self._on_progress, self._on_end = on_progress, on_end
        self.backlog = Backlog(cluster.settings.retries)
        self.at_once, self._has_room = cluster.trials_at_once(), True
        self.stopped_by: BaseException | None = None
        self._polled = self._counted = time.monotonic()
        self._wave: list[Planned] = []
        self._jobs: dict[int, list[Any]] = {}
        self._put = cache(ray.put)  # What trials share is stored once, and each node reads it in place.
        self._add(wave)
        self._progress = board.take.remote()
        self._untold: list[tuple[int, Outcome]] = []
        self._telling = False

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return tune.Callback, ()  # Tune pickles its callbacks, for a restore that we never ask for.

    @contextmanager
    def catching_signals(self) -> Iterator[None]:
        """Raised in the midst of Tune's loop, an interrupt would leave its actors running."""

        def handle(number: int, _: object) -> None:
            impatient = self.stopped_by is not None
            self.stopped_by = KeyboardInterrupt() if number == signal.SIGINT else SystemExit(128 + number)
            if self._telling or impatient:
                raise self.stopped_by

        numbers = (
            (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
        )
        heeded = [number for number in numbers if signal.getsignal(number) != signal.SIG_IGN]
        before = {number: signal.signal(number, handle) for number in heeded}
        try:
            yield
        finally:
            for number, handler in before.items():
                signal.signal(number, handler or signal.SIG_DFL)

    def on_trial_complete(self, iteration: int, trials: list[Any], trial: Any, **info: Any) -> None:
        self._untold.append((trial.config["index"], Outcome(**trial.last_result["outcome"])))

    def on_trial_error(self, iteration: int, trials: list[Any], trial: Any, **info: Any) -> None:
        text = Path(trial.error_file).read_text() if trial.error_file else ""
        self._untold.append((trial.config["index"], TrialActor.outcome_in(storage.redacted(text))))

    def on_step_end(self, iteration: int, trials: list[Any], **info: Any) -> None:
        """The one place that calls back, as Tune would blame a trial for an exception in the others."""
        try:
            self._telling = True
            if self.stopped_by is None:
                self._tell()
        except BaseException as error:
            self.stopped_by = error
        finally:
            self._telling = False
        if self.stopped_by is not None:
            for trial in trials:
                if trial.status == "RUNNING" and trial.temporary_state.ray_actor:
                    ray.kill(trial.temporary_state.ray_actor)  # Tune would wait for it to finish.
            raise RuntimeError("The wave was stopped.")  # After an ordinary exception, Tune cleans up.

    def _add(self, trials: Sequence[Planned]) -> None:
        added = dict(enumerate(trials, start=len(self._wave)))
        jobs = {
            at: [ray.put(one.trial), self._put(one.stored), self._put(one.fold)] for at, one in added.items()
        }
        self._wave += trials
        self._jobs |= jobs
        self._board.fill.remote(jobs)
        self.backlog.add({at: one.gflop for at, one in added.items()})

    def _tell(self) -> None:
        now = time.monotonic()
        if now - self._polled > POLL_S and ray.wait([self._progress], timeout=0)[0]:
            taken, self._progress, self._polled = self._progress, self._board.take.remote(), now
            with suppress(ray.exceptions.RayActorError):
                filled, progress = ray.get(taken)
                if not filled:
                    self._board.fill.remote(self._jobs)
                for index, history in progress.items():
                    self.backlog.progressed(index, len(history))
                    if index in self.backlog.running:
                        self._on_progress(self._wave[index], history)
        while self._untold:
            self._end(*self._untold.pop(0))
        if now - self._counted > COUNT_NODES_S:
            self._counted, self.at_once = now, self._cluster.trials_at_once()
            had_room, self._has_room = self._has_room, self._cluster.slots() > 0
            if had_room and not self._has_room:
                _log.warning(f"Waiting for nodes: none has room for {self._cluster.allocation}.")

    def _end(self, index: int, outcome: Outcome) -> None:
        if outcome.kind == "halted":
            raise storage.StorageError(outcome.text)
        planned = self._wave[index]
        if (error := self.backlog.end(index, outcome)) is not None:
            if further := self._on_end(planned, error):
                self._add(further)
        else:
            what = "ran out of memory" if outcome.kind == "crowded" else "lost its worker"
            _log.warning(f"Trial {planned.id} {what}, and will resume from its last epoch.")


class _Feeder(Searcher):
    """Gives Tune the backlog's trials one by one, as the cluster has room for them."""

    def __init__(self, relay: _Relay) -> None:
        super().__init__()
        self._relay = relay

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return Searcher, ()

    def suggest(self, trial_id: str) -> Any:
        if not self._relay.backlog:
            return Searcher.FINISHED
        index = self._relay.backlog.start(self._relay.at_once)
        return None if index is None else {"index": index}

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        pass

    def save(self, checkpoint_path: str) -> None:
        Path(checkpoint_path).touch()
