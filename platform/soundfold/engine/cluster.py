"""Ray, started or joined when there is first work for it, and what a trial gets of it."""

import json
import logging
import os
import secrets
import site
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self, TypeVar

import ray
from ray._private import ray_constants

from soundfold import storage
from soundfold.errors import UserError
from soundfold.experiment.cluster_settings import ClusterSettings

Result = TypeVar("Result")

PACKAGE = Path(__file__).parents[1]
PRIVATE = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "disabled",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # Despite its name, this binds every listener to loopback.
    "GLOO_SOCKET_IFNAME": "lo0" if os.uname().sysname == "Darwin" else "lo",
    "NCCL_SOCKET_IFNAME": "lo",
}
"""The environment of a Ray of our own, which neither listens to nor calls anything but this machine."""


@dataclass(frozen=True)
class Allocation:
    """What one trial gets."""

    workers: int
    cpus_per_worker: int
    gpus_per_worker: float
    in_trainer: bool
    slots: int
    """How many trials the cluster has room for now."""

    @property
    def resources(self) -> dict[str, float]:
        """Of one worker."""
        return {"CPU": self.cpus_per_worker} | ({"GPU": self.gpus_per_worker} if self.gpus_per_worker else {})


class Cluster:
    """Uses a Ray that is running in this process or named by `RAY_ADDRESS`, or else starts a private one."""

    def __init__(self, settings: ClusterSettings) -> None:
        self.settings = settings
        self._started_here = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._started_here:
            ray.shutdown()

    def start(self) -> None:
        if ray.is_initialized():
            return
        self._started_here = True
        # Under `uv run`, workers would otherwise each build an empty environment.
        ray_constants.RAY_ENABLE_UV_RUN_RUNTIME_ENV = False
        quiet: dict[str, Any] = {"logging_level": logging.CRITICAL, "log_to_driver": False}
        if os.environ.get("RAY_ADDRESS"):
            _join(quiet)
        else:
            _start_private(quiet)

    @cached_property
    def allocation(self) -> Allocation:
        self.start()
        settings, workers = self.settings, self.settings.workers
        nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
        gpus = settings.gpus_per_trial
        gpus = float(any(node.get("GPU") for node in nodes)) if gpus is None else gpus / workers
        fitting = [node.get("CPU", 0) // settings.cpus_per_worker for node in nodes]
        if gpus:
            fitting = [
                min(n, _fitting_gpus(node.get("GPU", 0), gpus))
                for n, node in zip(fitting, nodes, strict=True)
            ]
        if sum(fitting) < workers:
            raise UserError(
                f"A trial needs {workers} worker(s), each with {settings.cpus_per_worker} CPU(s) and {gpus:g} "
                f"GPU(s), and the cluster has room for {sum(fitting):g}. Change the `cluster` settings."
            )
        in_trainer = settings.launcher == "train" or (
            settings.launcher == "auto" and (gpus > 0 or workers > 1)
        )
        return Allocation(workers, settings.cpus_per_worker, gpus, in_trainer, int(sum(fitting) // workers))

    def on_worker(self, work: Callable[..., Result], *arguments: object) -> Result:
        """Calls `work(worker, *arguments)` where a trial would run, with any GPU to itself."""
        from soundfold.engine.working import call

        allocation = self.allocation
        task = ray.remote(call).options(
            num_cpus=allocation.cpus_per_worker, num_gpus=int(allocation.gpus_per_worker > 0)
        )
        with unwrapped():
            return ray.get(task.remote(allocation, work, *arguments))  # type: ignore[no-any-return]


@contextmanager
def unwrapped() -> Iterator[None]:
    """Lets a user's mistake that was found on a worker through without Ray's traceback."""
    try:
        yield
    except ray.exceptions.RayTaskError as error:
        if isinstance(error.cause, UserError):
            raise error.cause from None
        raise


def _fitting_gpus(gpus: float, wanted: float) -> float:
    """A fraction cannot straddle two GPUs."""
    return gpus * int(1 / wanted + 1e-9) if wanted < 1 else gpus // wanted


def _join(options: dict[str, Any]) -> None:
    """Ships this very package to the nodes, so that they cannot run another version of it."""
    job = json.loads(os.environ.get("RAY_JOB_CONFIG_JSON_ENV_VAR", "{}")).get("runtime_env") or {}
    try:
        ray.init(runtime_env={} if job.get("py_modules") else {"py_modules": [str(PACKAGE)]}, **options)
    except ConnectionError as error:
        raise UserError(f"Cannot reach the Ray cluster that RAY_ADDRESS names: {error}") from None


def _start_private(options: dict[str, Any]) -> None:
    # Ray asks the cloud providers' metadata addresses where it runs, unless its home holds this file.
    # So its own processes get a home of ours, which shares the user's token, and workers get the real one.
    home, real_home = storage.cache_folder() / "ray-home", Path.home()
    storage.write(str(home / "ray_bootstrap_config.yaml"), "{}")
    token = real_home / ".ray" / "auth_token"
    if not (token.exists() or {"RAY_AUTH_TOKEN", "RAY_AUTH_TOKEN_PATH"} & os.environ.keys()):
        token.parent.mkdir(parents=True, exist_ok=True)  # As Ray would do, but for the line that it prints.
        token.touch(mode=0o600)
        token.write_text(secrets.token_hex(32))
    values = PRIVATE | {
        "HOME": str(home),
        "PYTHONUSERBASE": site.getuserbase(),
        "PYTHONPATH": os.pathsep.join(filter(None, [str(PACKAGE.parent), os.environ.get("PYTHONPATH")])),
    }
    if token.exists() and "RAY_AUTH_TOKEN_PATH" not in os.environ:
        values["RAY_AUTH_TOKEN_PATH"] = str(token)
    ray_constants.ENABLE_RAY_CLUSTER = False
    with environment(values):
        ray.init(
            "local", include_dashboard=False, runtime_env={"env_vars": {"HOME": str(real_home)}}, **options
        )


@contextmanager
def environment(values: dict[str, str]) -> Iterator[None]:
    before = {name: os.environ.get(name) for name in values}
    os.environ.update(values)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                del os.environ[name]
            else:
                os.environ[name] = value
