"""Joins the Ray cluster that `RAY_ADDRESS` names, or starts a Ray that keeps to this machine."""

import json
import logging
import os
import secrets
import site
import socket
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any
from unittest.mock import patch

import ray
from ray._private import ray_constants
from ray._private.node import Node

from soundfold import storage
from soundfold.errors import UserError

PACKAGE = Path(__file__).parents[1]
CONNECT_TIMEOUT_S = 20
QUIET: dict[str, Any] = {"logging_level": logging.CRITICAL, "log_to_driver": False}
PRIVATE = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "disabled",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # Despite its name, this binds every listener to loopback.
    "GLOO_SOCKET_IFNAME": "lo0" if os.uname().sysname == "Darwin" else "lo",
    "NCCL_SOCKET_IFNAME": "lo",
}
"""The environment of a Ray of our own, which neither listens to nor calls anything but this machine."""
WARM_WORKERS = {
    # Workers that Ray starts beforehand would have the wrong home, and so never be used.
    "RAY_enable_worker_prestart": "0",
    "RAY_prestart_worker_first_driver": "0",
    # Those that computed the frames have imported torch, and after a short sweep can time the models.
    "RAY_idle_worker_killing_time_threshold_ms": "30000",
}
IDLE_SERVICES = ("start_api_server", "start_log_monitor", "start_monitor")
"""Each costs a process and most of a CPU-second, and no option turns it off. A private Ray has no dashboard, shows
no worker's output and cannot grow. A Ray that names them otherwise just starts them."""


def start_ray() -> None:
    # Under `uv run`, workers would otherwise each build an empty environment.
    ray_constants.RAY_ENABLE_UV_RUN_RUNTIME_ENV = False
    if address := os.environ.get("RAY_ADDRESS"):
        _join(address)
    else:
        _start_private()


def hushed() -> AbstractContextManager[object]:
    """Keeps the raylet's warnings off the terminal, which no option does. They are in Ray's logs too."""
    return patch("ray._private.worker.print_to_stdstream", lambda *_, **__: None, create=True)


def _join(address: str) -> None:
    """Ships this very package to the nodes, so that they cannot run another version of it."""
    if "://" in address:
        raise UserError(
            f"RAY_ADDRESS is {storage.redacted(address)}, which is for submitting jobs. Submit one with "
            "`ray job submit`, give the head's host:port on a node of the cluster, or unset it to run here."
        )
    _require_listener(address)
    job = json.loads(os.environ.get("RAY_JOB_CONFIG_JSON_ENV_VAR", "{}")).get("runtime_env") or {}
    try:
        ray.init(runtime_env={} if job.get("py_modules") else {"py_modules": [str(PACKAGE)]}, **QUIET)
    except ConnectionError as error:
        raise UserError(f"Cannot reach the Ray cluster that RAY_ADDRESS names: {error}") from None


def _require_listener(address: str) -> None:
    """Ray itself would keep trying for a quarter of an hour."""
    host, _, port = address.rpartition(":")
    try:
        if port.isdigit():
            socket.create_connection((host.strip("[]"), int(port)), CONNECT_TIMEOUT_S).close()
    except (OSError, OverflowError) as error:
        raise UserError(
            f"No Ray head answers at RAY_ADDRESS={address} ({error}). Start one, or unset it to run here."
        ) from None


def _start_private() -> None:
    # Ray asks the cloud providers' metadata addresses where it runs, unless its home holds this file.
    # So its own processes get a home of ours, which shares the user's token, and workers get the real one.
    home, real_home = storage.cache_folder() / "ray-home", Path.home()
    storage.write(str(home / "ray_bootstrap_config.yaml"), "{}")
    token = real_home / ".ray" / "auth_token"
    if not (token.exists() or {"RAY_AUTH_TOKEN", "RAY_AUTH_TOKEN_PATH"} & os.environ.keys()):
        token.parent.mkdir(parents=True, exist_ok=True)  # As Ray would do, but for the line that it prints.
        token.touch(mode=0o600)
        token.write_text(secrets.token_hex(32))
    values = {
        "HOME": str(home),
        "PYTHONUSERBASE": site.getuserbase(),
        "PYTHONPATH": os.pathsep.join(filter(None, [str(PACKAGE.parent), os.environ.get("PYTHONPATH")])),
    }
    if token.exists() and "RAY_AUTH_TOKEN_PATH" not in os.environ:
        values["RAY_AUTH_TOKEN_PATH"] = str(token)
    ray_constants.ENABLE_RAY_CLUSTER = False
    idle: dict[str, Any] = dict.fromkeys(IDLE_SERVICES, lambda *_, **__: None)
    with environment(PRIVATE | WARM_WORKERS | values), patch.multiple(Node, create=True, **idle):
        ray.init(
            "local", include_dashboard=False, runtime_env={"env_vars": {"HOME": str(real_home)}}, **QUIET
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
