"""Ray, started or joined when there is first work for it, and what a trial gets of it."""

import logging
import os
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from soundfold import storage
from soundfold.engine import autoscaling, reach
from soundfold.engine.allocation import Allocation
from soundfold.engine.starting import hushed, start_ray
from soundfold.errors import UserError
from soundfold.experiment.cluster_settings import ClusterSettings
from soundfold.training.hardware import Hardware, Worker

WAITING_TRIALS = 4
"""On a cluster that may grow, so many trials wait beyond those that fit. Their demand is what grows it."""

_log = logging.getLogger(__name__)


class Cluster:
    """Uses a Ray that is running in this process or named by `RAY_ADDRESS`, or else starts a private one."""

    def __init__(self, settings: ClusterSettings) -> None:
        self.settings = settings
        self._ending = ExitStack()
        self._reached: set[str] = set()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._ending.close()

    def start(self) -> None:
        if not ray.is_initialized():
            self._ending.enter_context(hushed())
            self._ending.callback(ray.shutdown)
            start_ray()

    @property
    def is_this_machine(self) -> bool:
        """Whether all work would run here anyway. Asking starts nothing."""
        if os.environ.get("RAY_ADDRESS"):
            return False
        return not ray.is_initialized() or [bool(node.get("CPU")) for node in _resources()] == [True]

    @cached_property
    def allocation(self) -> Allocation:
        """Waits for an autoscaler to make room for one trial, and raises if there can never be any."""
        self.start()
        may_grow = autoscaling.may_grow()
        # A cluster that has scaled down to no GPU may still get one, so that is asked for first.
        has_gpus = any(node.get("GPU") for node in _resources())
        wishes = [True] if has_gpus else [True, False] if may_grow else [False]
        for allocation in dict.fromkeys(Allocation.of(self.settings, has_gpus=wish) for wish in wishes):
            if allocation.slots(_resources()) or (may_grow and autoscaling.grow_to_fit(allocation)):
                return allocation
        cpus, gpus = (sum(node.get(name, 0) for node in _resources()) for name in ("CPU", "GPU"))
        raise UserError(
            f"A trial needs {allocation}, and the cluster has {cpus:g} CPU(s) and {gpus:g} GPU(s) on "
            f"{len(_resources())} node(s){' and cannot grow to fit it' if may_grow else ''}. "
            "Change the `cluster` settings, or add nodes."
        )

    @cached_property
    def hardware(self) -> Hardware:
        """What trials compute on."""
        hardware = self.on_worker(Worker.hardware)
        if self.allocation.gpus_per_worker and hardware.kind != "cuda":
            _log.warning("Note: PyTorch cannot use the GPUs that the cluster declares. Trials run on CPUs.")
        return hardware

    def require_room(self) -> None:
        """Raises now, if the cluster can never run a trial."""
        _ = self.allocation

    def slots(self) -> int:
        """How many trials the cluster has room for now. Nodes come and go during a run."""
        return self.allocation.slots(_resources())

    def trials_at_once(self) -> int:
        """How many trials to hand to Ray now. One always waits, so that a node that returns has work."""
        wanted = max(self.slots() + WAITING_TRIALS * autoscaling.may_grow(), 1)
        return min(wanted, self.settings.trials_at_once or wanted)

    def require_reach(self, writable: Sequence[str] = (), readable: Sequence[str] = ()) -> None:
        """Raises unless every node that takes work can write in these folders and see these files."""
        self.start()
        here = ray.get_runtime_context().get_node_id()
        nodes = [
            node["NodeID"] for node in _nodes() if node["Resources"].get("CPU") and node["NodeID"] != here
        ]
        writable = [folder for folder in writable if folder not in self._reached]
        if not nodes or not (writable or readable):
            return
        marks = [storage.join(folder, f".reach-{uuid.uuid4().hex[:8]}") for folder in writable]
        current = Path.cwd()
        probe = ray.remote(num_cpus=0)(reach.obstacle)
        try:
            for mark in marks:
                storage.write(mark, "")
            # Softly, so that a node that is lost just now fails nothing.
            places = [NodeAffinitySchedulingStrategy(node, soft=True) for node in nodes]
            found = ray.get([probe.options(scheduling_strategy=at).remote(marks, readable) for at in places])
        finally:
            for mark in marks:
                storage.remove(mark)
        # A second node on this machine unpacks a job's folder anew, under the same name, for its first task.
        os.chdir(current)
        if obstacles := list(filter(None, found)):
            raise UserError(
                f"{len(obstacles)} of the cluster's nodes cannot use the run's storage. {obstacles[0]}\n"
                "The audio and --out must be on a disk that all nodes share, or at a URL for which each has "
                "credentials."
            )
        self._reached |= set(writable)

    def on_worker[Result](self, work: Callable[..., Result], *arguments: object) -> Result:
        """Calls `work(worker, *arguments)` where a trial would run, with any GPU to itself."""
        from soundfold.engine.working import call  # With all that training needs, which frames do not.

        allocation = self.allocation
        task = ray.remote(call).options(
            num_cpus=allocation.cpus_per_worker,
            num_gpus=int(allocation.gpus_per_worker > 0),
            max_retries=self.settings.retries,
        )
        with unwrapped():
            return ray.get(task.remote(allocation, work, *arguments))  # type: ignore[no-any-return]


@contextmanager
def unwrapped() -> Iterator[None]:
    """Lets a user's mistake that was found on a worker through without Ray's traceback."""
    try:
        yield
    except ray.exceptions.RayTaskError as error:
        cause: BaseException | None = error.cause
        while cause is not None and not isinstance(cause, UserError):
            cause = cause.__cause__  # Ray Data wraps it once more.
        if cause is not None:
            raise cause from None
        raise


def _nodes() -> list[dict[str, Any]]:
    return [node for node in ray.nodes() if node["Alive"]]


def _resources() -> list[dict[str, float]]:
    return [node["Resources"] for node in _nodes()]
