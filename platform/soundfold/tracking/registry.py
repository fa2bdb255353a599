"""Model bundles in MLflow's registry."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from urllib.parse import unquote

import pandas as pd
import torch

from soundfold import storage
from soundfold.corpus.audio import UnreadableAudio
from soundfold.corpus.listing import list_files
from soundfold.detect.bundle import Detector, load_detector
from soundfold.detect.detections import Part
from soundfold.detect.formats import scores_table
from soundfold.detect.scorer import Recording, Scorer
from soundfold.errors import UserError
from soundfold.tracking import tree  # noqa: F401 (it switches MLflow's telemetry off)
from soundfold.tracking.database import Database
from soundfold.training.hardware import Worker

ARTIFACT = "detector"

_ADDRESS = re.compile(r"models:/([^/@]+)(?:/(\d+)|@([^/]+)|/latest)?")


def register(bundle: str, name: str, uri: str, experiment: str, metrics: dict[str, float]) -> str:
    """Uploads the bundle as a new version of the named model, and gives its `models:/` address."""
    with _mlflow(uri, f"The model is saved in {bundle}, but cannot be registered") as client:
        from mlflow import pyfunc
        from mlflow.models import Model

        found = client.get_experiment_by_name(experiment)
        # MLflow would keep a database's artifacts under whichever folder is current.
        artifacts = Database.within(path.parent).artifacts if (path := _database(uri)) else None
        home = found.experiment_id if found else client.create_experiment(experiment, artifacts)
        _create(client, name)
        run = client.create_run(home, tags={"level": "detector"}, run_name=name).info
        with TemporaryDirectory(prefix="soundfold-") as folder:
            for entry in list_files(bundle):
                storage.write(storage.join(folder, entry.file), storage.read(entry.url) or b"")
            model = Model()
            pyfunc.add_to_model(model, loader_module=__name__)
            model.save(Path(folder, "MLmodel"))
            client.log_artifacts(run.run_id, folder, ARTIFACT)
        for key, value in metrics.items():
            client.log_metric(run.run_id, key, value)
        client.set_terminated(run.run_id)
        version = client.create_model_version(name, f"{run.artifact_uri}/{ARTIFACT}", run.run_id).version
    return f"models:/{name}/{version}"


def load_registered(address: str, uri: str | None, *, trust: bool) -> Detector:
    """`models:/NAME/VERSION`, `models:/NAME/latest` or `models:/NAME@ALIAS`."""
    if not (uri := uri or os.environ.get("MLFLOW_TRACKING_URI")):
        raise UserError(f"Say which MLflow holds {address}: set MLFLOW_TRACKING_URI, or add tracking.uri=...")
    if (path := _database(uri)) and not path.exists():
        raise UserError(f"There is no database {uri}.")
    if not (parts := _ADDRESS.fullmatch(address)):
        raise UserError(f"{address} is not models:/NAME/VERSION, models:/NAME/latest or models:/NAME@ALIAS.")
    with _mlflow(uri, f"Cannot load {address}") as client, TemporaryDirectory(prefix="soundfold-") as folder:
        name, number, alias = parts.groups()
        if alias or not number:
            version = client.get_model_version_by_alias(name, alias or "latest")
        else:
            version = client.get_model_version(name, number)
        # By way of its run, whose artifacts are still found after a run folder has moved.
        return load_detector(client.download_artifacts(version.run_id, ARTIFACT, folder), trust=trust)


def _database(uri: str) -> Path | None:
    return Path(unquote(uri.removeprefix("sqlite:///"))) if uri.startswith("sqlite:///") else None


def _create(client: Any, name: str) -> None:
    from mlflow import MlflowException

    try:
        client.create_registered_model(name)
    except MlflowException as error:
        if error.error_code != "RESOURCE_ALREADY_EXISTS":
            raise


@contextmanager
def _mlflow(uri: str, failure: str) -> Iterator[Any]:
    from mlflow import MlflowClient, MlflowException

    try:
        yield MlflowClient(uri, uri)
    except (MlflowException, OSError) as error:
        raise UserError(storage.redacted(f"{failure}: {error}")) from None


class _PythonFunction:
    def __init__(self, detector: Detector) -> None:
        self._detector, self._scorer = detector, Scorer(detector, Worker(torch.device("cpu")))

    def predict(self, model_input: list[str] | pd.DataFrame) -> pd.DataFrame:
        """From the URLs of recordings, in a list or a table's first column, to the rows of `scores.parquet`."""
        urls = list(model_input.iloc[:, 0] if isinstance(model_input, pd.DataFrame) else model_input)
        scored = []
        for recording, outcome in self._scorer.score(Recording(url, 0, url) for url in urls):
            if isinstance(outcome, str):
                raise UnreadableAudio(recording.url, outcome)
            scored.append(outcome)
        part = Part.of(self._detector, pd.DataFrame({"file": urls, "start_utc_s": float("nan")}), scored)
        return scores_table(part, self._detector.classes).drop_columns("start_utc").to_pandas()


def _load_pyfunc(path: str) -> _PythonFunction:
    """What `mlflow.pyfunc.load_model` calls. It gives no way to say that a model's own source is trusted."""
    return _PythonFunction(load_detector(path))
