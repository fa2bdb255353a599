"""Site-blocked nested cross-validation for detectors of whale and bird calls.

Each command is also a function here. Its module is imported when it is first used, so importing soundfold
loads neither torch nor Ray.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from soundfold.errors import TrialsFailed as TrialsFailed
from soundfold.errors import UserError as UserError

if TYPE_CHECKING:
    from soundfold.commands.inspect import inspect as inspect
    from soundfold.commands.models import models as list_models  # noqa: F401
    from soundfold.commands.plan import plan as plan
    from soundfold.commands.run import run as run
    from soundfold.commands.windows import windows as windows

_COMMANDS = {
    "run": "run",
    "plan": "plan",
    "inspect": "inspect",
    "windows": "windows",
    "list_models": "models",
}


def __getattr__(name: str) -> Any:
    if name not in _COMMANDS:
        raise AttributeError(f"module 'soundfold' has no attribute {name!r}")
    return getattr(import_module(f"soundfold.commands.{_COMMANDS[name]}"), _COMMANDS[name])
