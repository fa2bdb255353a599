"""Site-blocked nested cross-validation for detectors of whale and bird calls.

Each command is also a function here. Its module is imported when it is first used, so importing soundfold
loads neither torch nor Ray.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from soundfold.errors import TrialsFailed, UserError

if TYPE_CHECKING:
    from soundfold.commands.explain import explain
    from soundfold.commands.export import export
    from soundfold.commands.inspect import inspect
    from soundfold.commands.models import models as list_models
    from soundfold.commands.plan import plan
    from soundfold.commands.predict import predict
    from soundfold.commands.report import report as write_report
    from soundfold.commands.run import run
    from soundfold.commands.score import score
    from soundfold.commands.stress import stress
    from soundfold.commands.train import train
    from soundfold.commands.ui import ui
    from soundfold.commands.windows import windows

__all__ = [
    "TrialsFailed",
    "UserError",
    "explain",
    "export",
    "inspect",
    "list_models",
    "plan",
    "predict",
    "run",
    "score",
    "stress",
    "train",
    "ui",
    "windows",
    "write_report",
]

_RENAMED = {"list_models": "models", "write_report": "report"}
"""Commands whose own names are taken by subpackages."""


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'soundfold' has no attribute {name!r}")
    command = _RENAMED.get(name, name)
    return getattr(import_module(f"soundfold.commands.{command}"), command)
