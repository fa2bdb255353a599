"""Finds the model that a user names, and checks where the results are to go."""

import os

from soundfold import storage
from soundfold.detect.bundle import Detector, load_detector
from soundfold.errors import UserError
from soundfold.results.folder import is_temporary

REGISTRY = "models:/"

Model = str | os.PathLike[str]
"""A bundle, a trial's folder, or a `models:/` address in MLflow's registry."""


def address(model: Model) -> str:
    return os.fspath(model) if os.fspath(model).startswith(REGISTRY) else storage.absolute(model)


def lasting(out: str | os.PathLike[str]) -> str:
    if is_temporary(url := storage.absolute(out)):
        raise UserError("--out is in the job's temporary folder. Give an absolute path or a URL.")
    return url


def own_folder(out: str | os.PathLike[str], marker: str) -> str:
    """A new or empty folder, or one that the same command has written, which the file `marker` shows."""
    url = lasting(out)
    fs, path = storage.filesystem(url)
    if fs.isfile(path):
        raise UserError(f"{url} is a file. Give --out a folder.")
    names = [name for name in storage.names(url) if not name.startswith(".")]
    if names and marker not in names:
        raise UserError(f"{url} holds other files, such as {names[0]}. Give --out a new folder.")
    return url


def open_detector(model: Model, *, trust: bool, tracking_uri: str | None = None) -> Detector:
    if not address(model).startswith(REGISTRY):
        return load_detector(model, trust=trust)
    from soundfold.tracking.registry import load_registered

    return load_registered(os.fspath(model), tracking_uri, trust=trust)
