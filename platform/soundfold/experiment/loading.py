"""From a preset's name, a YAML file or a corpus folder, and `key=value` overrides, to an experiment."""

import datetime
import io
import itertools
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePosixPath
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from soundfold import storage
from soundfold.corpus.listing import RUN_MARKER
from soundfold.errors import UserError, suggestion
from soundfold.experiment.merging import Tree, merged, nested, validated
from soundfold.experiment.settings import Experiment
from soundfold.settings import Settings

Source = str | os.PathLike[str] | Experiment | None
"""A preset's name, a YAML file, a corpus folder or URL, or settings. None is the demo."""

PRESETS = Path(__file__).with_name("presets")
EXPERIMENT_FILE = "experiment.yaml"
MAX_FILE_BYTES = 1_000_000
MAX_VALUES = 200_000

_PLUGIN_FILE = re.compile(r"(.+\.py)(:\w+)")
_OVERRIDE = re.compile(r"[\w.+-]+=")


def load(source: Source = None, overrides: Sequence[str] = ()) -> Experiment:
    """Relative paths in a file are taken from its folder, and those in overrides from the current one."""
    if isinstance(source, str) and is_override(source):
        overrides, source = [source, *overrides], None
    if isinstance(source, Experiment):
        origin, tree = source.name, source.model_dump(mode="json")
    else:
        origin = "demo" if source is None else os.fspath(source)
        tree = _read(origin, ())
    for override in overrides:
        tree = merged(tree, _parse_override(override))
    return validated(Experiment, _anchored(tree, str(Path.cwd())), origin)


def load_settings[Kind: Settings](kind: type[Kind], overrides: Sequence[str], origin: str) -> Kind:
    """Settings of any kind, from their defaults and `key=value` overrides."""
    tree: Tree = {}
    for override in overrides:
        tree = merged(tree, _parse_override(override))
    return validated(kind, tree, origin)


def is_override(argument: str) -> bool:
    """Whether an argument is `key=value`, and not the name of a file that looks like that."""
    return bool(_OVERRIDE.match(argument)) and not Path(argument).exists()


def dump(experiment: Experiment) -> str:
    """YAML that `load` reads back to the same experiment."""
    yaml, text = YAML(typ="safe", pure=True), io.StringIO()
    yaml.default_flow_style = False
    yaml.representer.sort_base_mapping_type_on_output = False
    yaml.dump(experiment.model_dump(mode="json"), text)
    return text.getvalue()


def is_run(source: Source) -> bool:
    """Whether this names a run folder, which stands for its `experiment.yaml`."""
    if source is None or isinstance(source, Experiment) or source in presets():
        return False
    return storage.exists(storage.join(storage.absolute(source), RUN_MARKER))


def presets() -> list[str]:
    return sorted(path.stem for path in PRESETS.glob("*.yaml"))


def _read(source: str, extended_by: tuple[str, ...]) -> Tree:
    url = str(PRESETS / f"{source}.yaml") if source in presets() else storage.absolute(source)
    fs, path = storage.filesystem(url)
    name = PurePosixPath(path)
    if not fs.exists(path):
        raise UserError(f"{source} is no preset, file or folder. {suggestion(name.stem, presets())}")
    if is_run(url):
        return _read(storage.join(url, EXPERIMENT_FILE), extended_by)
    if name.suffix.lower() not in (".yaml", ".yml", ".json"):
        return {"name": name.name, "data": {"root": url}}
    if url in extended_by:
        raise UserError(f"{source} extends itself, by way of {extended_by[-1]}.")
    if fs.size(path) > MAX_FILE_BYTES:
        raise UserError(f"{source} is over the limit of {MAX_FILE_BYTES:,} bytes for an experiment.")
    tree = _parse(fs.cat_file(path), source) or {}
    if not isinstance(tree, dict):
        raise UserError(f"{source} must hold settings as `key: value` lines.")
    folder, parent, base = url.rpartition("/")[0], tree.pop("extends", None), {}
    if parent is not None:
        base = _read(parent if parent in presets() else _beside(folder, str(parent)), (*extended_by, url))
    return merged(base, {"name": name.stem} | _anchored(nested(tree), folder))


def _parse_override(override: str) -> Tree:
    key, equals, text = override.partition("=")
    if not (key and equals):
        raise UserError(f"{override!r} is no override. Write key=value, such as train.epochs=10.")
    if key == "extends":
        raise UserError("`extends` belongs in a file. Give the preset's name as the experiment.")
    # YAML would cut a path or a name short at " #", and read one with ": " as a mapping.
    is_text = not text.startswith(("[", "{", "'", '"')) and re.search(r" #|: |^[^\w.~+-]", text)
    return nested({key: text if is_text else _parse(text, override)})


def _parse(text: str | bytes, origin: str) -> Any:
    try:
        return _plain(YAML(typ="safe", pure=True).load(text), itertools.count())
    except (YAMLError, ValueError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        where = f"{origin}, line {mark.line + 1}" if mark else origin
        raise UserError(f"{where}: cannot read this as YAML: {getattr(error, 'problem', error)}") from None


def _plain(value: Any, counter: Iterator[int]) -> Any:
    """JSON's types alone: a block named 2017-01-31 is text, and so is a variant named 1."""
    if next(counter) > MAX_VALUES:
        raise ValueError(f"its aliases expand to over {MAX_VALUES:,} values")
    if isinstance(value, dict):
        return {str(key): _plain(item, counter) for key, item in value.items()}
    if isinstance(value, list):
        return [_plain(item, counter) for item in value]
    return value.isoformat() if isinstance(value, datetime.date) else value


def _anchored(tree: Tree, folder: str) -> Tree:
    """Makes paths absolute, so that they mean the same in the run folder and on every node."""

    def plugins(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: plugins(item) for key, item in value.items()}
        if isinstance(value, list):
            return [plugins(item) for item in value]
        match = _PLUGIN_FILE.fullmatch(value) if isinstance(value, str) else None
        return _beside(folder, match[1]) + match[2] if match else value

    tree = dict(plugins(tree))
    for section, key in (
        (tree, "store"),
        (tree.get("data"), "root"),
        (tree.get("train"), "start"),
        (tree.get("model"), "darknet"),
    ):
        if isinstance(section, dict) and isinstance(section.get(key), str | int):
            section[key] = _beside(folder, str(section[key]))
    return tree


def _beside(folder: str, path: str) -> str:
    is_absolute = "://" in path or path.startswith("~") or Path(path).is_absolute()
    return storage.absolute(path if is_absolute else storage.join(folder, path))
