"""Opens a run folder in MLflow's own pages, wherever the folder was made."""

import os
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile

from soundfold import storage
from soundfold.errors import UserError
from soundfold.results.folder import RunFolder
from soundfold.tracking.database import ARTIFACT_SCHEMES, ARTIFACTS, DATABASE, Database
from soundfold.tracking.reading import Reader, TrackedRun
from soundfold.tracking.tracker import Tracker, root_key
from soundfold.tracking.tree import ROOT
from soundfold.tracking.views import view

LOOPBACK = "127.0.0.1"
START_TIMEOUT_S, STOP_TIMEOUT_S = 180, 15


@contextmanager
def opened(folder: RunFolder) -> Iterator[tuple[Database, TrackedRun]]:
    """A local database that holds the run, and whose artifacts can be reached from here.

    It is the folder's own where that can be written, and so follows a run that is still going. Otherwise it
    is a passing copy, or is built from the folder's files, as for a run that was tracked on a server.
    """
    key, local = root_key(folder), storage.is_local(folder.url)
    with TemporaryDirectory(prefix="soundfold-") as scratch:
        database = Database.of(folder, None if local and os.access(folder.url, os.W_OK) else Path(scratch))
        reachable = local or folder.url.startswith(ARTIFACT_SCHEMES)
        if reachable and storage.exists(folder.path(DATABASE)):
            if not database.path.exists():
                storage.write(str(database.path), storage.read(folder.path(DATABASE)) or b"")
            run = _find(database, key) if database.holds(key) else None
            if run and (run.status == "running" or storage.names(folder.path(ARTIFACTS))):
                database.relocate()
                yield database, run
                return
    yield _rebuilt(folder, key)


def free_port(asked: int | None, usual: int) -> int:
    """The port that was asked for, or else the usual one or any other that is free."""
    for port in (usual, 0) if asked is None else (asked,):
        try:
            with socket.create_server((LOOPBACK, port)) as probe:
                return int(probe.getsockname()[1])
        except (OSError, OverflowError) as error:
            reason = error
    raise UserError(f"Cannot listen on port {port} ({reason}). Give another --port.")


@contextmanager
def serving(database: Database, port: int) -> Iterator["subprocess.Popen[bytes]"]:
    """MLflow's server, from when it listens."""
    command = [
        sys.executable,
        "-m",
        "mlflow",
        "server",
        "--host",
        LOOPBACK,
        "--port",
        str(port),
        "--workers",
        "1",
    ]
    command += ["--backend-store-uri", database.uri, "--default-artifact-root", database.artifacts]
    # Its job runners and gateway serve language models, and cost several processes.
    switches = dict.fromkeys(("MLFLOW_SERVER_ENABLE_JOB_EXECUTION", "MLFLOW_ENABLE_AI_GATEWAY"), "false")
    with TemporaryFile() as log:
        server = subprocess.Popen(
            [*command, "--no-serve-artifacts"], env=os.environ | switches, stdout=log, stderr=log
        )
        try:
            deadline = time.monotonic() + START_TIMEOUT_S
            while not _listens(port):
                if server.poll() is not None or time.monotonic() > deadline:
                    log.seek(0)
                    raise UserError(f"MLflow did not start:\n{log.read().decode(errors='replace')[-2000:]}")
                time.sleep(0.2)
            yield server
        finally:
            server.terminate()
            server.wait(STOP_TIMEOUT_S)


def links(database: Database, run: TrackedRun, port: int) -> dict[str, str]:
    """The pages to start from. The first is a view of this run's variants, which is saved here."""
    from mlflow import MlflowClient

    [tag] = view(
        run.key, f"Variants of {run.name}", "variant", f"tags.`{ROOT}` = '{run.key}'", run.task
    ).items()
    MlflowClient(database.uri).set_experiment_tag(run.experiment_id, *tag)
    runs, mode = (
        f"http://{LOOPBACK}:{port}/#/experiments/{run.experiment_id}/runs",
        "workflowType=machine_learning",
    )
    return {"Variants": f"{runs}?{mode}&viewStateShareKey={run.key}", "Run": f"{runs}/{run.run_id}?{mode}"}


def _find(database: Database, key: str) -> TrackedRun | None:
    return next((run for run in Reader(database.uri).runs() if run.key == key), None)


def _rebuilt(folder: RunFolder, key: str) -> tuple[Database, TrackedRun]:
    """In the cache, where the next time it needs only what has changed."""
    database = Database.within(storage.cache_folder() / "mlflow" / folder.id)
    tracker = Tracker(folder, folder.experiment.tracking, mirror=database)
    try:
        tracker.replay()
    finally:
        error = tracker.close()
    if error or (run := _find(database, key)) is None:
        raise UserError(f"Cannot build MLflow's database in {database.path.parent}: {error}")
    return database, run


def _listens(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((LOOPBACK, port)) == 0
