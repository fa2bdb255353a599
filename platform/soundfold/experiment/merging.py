"""Settings as plain mappings: dotted keys, laying one mapping over another, and validating the result."""

from collections.abc import Mapping
from typing import Any

from pydantic import ValidationError

from soundfold.errors import UserError
from soundfold.experiment.settings import Experiment
from soundfold.settings import Settings

Tree = dict[str, Any]
Path = tuple[str, ...]

KEYED_BY_SETTING = (("sweep", "grid"), ("sweep", "search"))
"""Mappings whose keys are themselves dotted settings."""
KEYED_BY_NAME = (("sweep", "variants"), ("data", "classes"))
"""Mappings whose keys are users' names, in which a dot is only a dot."""
SETTINGS_SECTIONS = ("data", "features", "labels", "model", "loss", "train", "scoring", "folds", "sweep")


def nested(tree: Mapping[str, Any], at: Path = ()) -> Tree:
    """The same settings without dotted keys.

    >>> nested({"model.width": 8, "sweep.grid.train.lr": [1, 2]})
    {'model': {'width': 8}, 'sweep': {'grid': {'train.lr': [1, 2]}}}
    """
    result: Tree = {}
    for dotted, value in tree.items():
        literal = at in KEYED_BY_SETTING or at in KEYED_BY_NAME or (at[:1] == ("data",) and len(at) > 1)
        key, _, rest = (dotted, "", "") if literal else dotted.partition(".")
        if rest and (*at, key) in KEYED_BY_NAME:
            name, _, rest = rest.partition(".")
            value = {name: {rest: value} if rest else value}
        elif rest:
            value = {rest: value}
        if isinstance(value, Mapping):
            value = nested(value, (*at, key))
        result[key] = _united(result.get(key), value)
    return result


def _united(first: Any, second: Any) -> Any:
    if not (isinstance(first, dict) and isinstance(second, dict)):
        return second
    return first | {key: _united(first.get(key), value) for key, value in second.items()}


def merged(base: Tree, update: Tree, at: Path = ()) -> Tree:
    """Mappings merge key by key. A new `name` drops a model's or loss's old keys, and null drops a mapping.

    >>> merged({"model": {"name": "arpan", "width": 8}}, {"model": {"name": "resnet18"}})
    {'model': {'name': 'resnet18'}}
    """
    if at in (("model",), ("loss",)):
        old_name = base.get("name", getattr(Experiment.model_fields[at[0]].default, "name", None))
        base = base if update.get("name", old_name) == old_name else {}
    if at[:-1] == ("sweep", "search"):
        base = {}  # A new range replaces the old one, whatever its kind.
    result = dict(base)
    for key, value in update.items():
        old = result.get(key)
        is_entry = at in KEYED_BY_SETTING or at in KEYED_BY_NAME
        if isinstance(value, dict):
            result[key] = merged(old if isinstance(old, dict) else {}, value, (*at, key))
        elif value is None and at == ("sweep", "variants") and key not in result:
            result[key] = {}  # In YAML a variant without overrides is easily written as a bare name.
        elif value is None and (is_entry or isinstance(old, dict) or (not at and key in SETTINGS_SECTIONS)):
            result.pop(key, None)
        else:
            result[key] = value
    return result


def validated[Kind: Settings](kind: type[Kind], tree: Tree, origin: str) -> Kind:
    try:
        return kind.model_validate(tree)
    except ValidationError as error:
        lines = [_explained(detail) for detail in error.errors(include_url=False)]
        raise UserError(f"{origin}: " + "\n  ".join(dict.fromkeys(lines))) from None


def overridden(experiment: Experiment, overrides: Mapping[str, Any], origin: str) -> Experiment:
    """A copy with some settings, dotted or nested, changed."""
    return validated(Experiment, merged(experiment.model_dump(mode="json"), nested(overrides)), origin)


def _explained(detail: Mapping[str, Any]) -> str:
    # Pydantic puts the members of a union in the path, such as `constrained-float`.
    keys = [
        str(part) for part in detail["loc"] if not any(mark in str(part) for mark in ("[", "constrained-"))
    ]
    where = ".".join(key for key in keys if key not in ("bool", "int", "float", "str"))
    message = detail["msg"].removeprefix("Value error, ")
    if detail["type"] != "value_error":
        message = f"{message[0].lower()}{message[1:]}, not {detail['input']!r:.80}"
    return f"{where}: {message}" if where else message
