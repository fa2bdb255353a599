"""A user's own model or loss, named as `package.module:name` or `path/file.py:name`."""

import importlib
import inspect
import sys
import sysconfig
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from pydantic import ConfigDict

from soundfold.errors import UserError
from soundfold.hashing import digest
from soundfold.settings import Settings

MAX_SOURCE_BYTES = 20_000_000


class PluginSettings(Settings):
    """The import path of a factory. Every other key is passed to it."""

    model_config = ConfigDict(extra="allow")
    name: str

    @property
    def options(self) -> dict[str, Any]:
        return dict(self.model_extra or {})


@dataclass(frozen=True)
class Plugin:
    """A factory together with its source, which travels with each trial and is part of the trial's id."""

    module: str
    attribute: str
    files: tuple[tuple[str, bytes], ...]
    shipped: bool
    """False for an installed package, which every node is expected to have."""

    @property
    def fingerprint(self) -> str:
        return digest(self.module, self.attribute, *(part for file in self.files for part in file))

    def build(self, *arguments: object, **options: object) -> Any:
        factory = _factory(self)
        try:
            inspect.signature(factory).bind(*arguments, **options)
        except TypeError as error:
            raise UserError(f"{self.module}:{self.attribute} does not take its settings: {error}.") from error
        return factory(*arguments, **options)


def find(name: str) -> Plugin:
    """Imports the module once to learn its source: its package, and what it imports from beside it."""
    module, _, attribute = name.rpartition(":")
    folder = Path.cwd()
    if module.endswith(".py"):
        folder, module = Path(module).resolve().parent, Path(module).stem
    top = module.partition(".")[0]
    sys.path.insert(0, str(folder))
    importlib.invalidate_caches()
    try:
        if not callable(getattr(importlib.import_module(module), attribute, None)):
            raise UserError(f"{module} has no class or function called {attribute!r}.")
    except (ImportError, SyntaxError) as error:
        raise UserError(
            f"Cannot import {name}: {error}. Run from its folder, or give the file's path."
        ) from error
    finally:
        sys.path.remove(str(folder))
    home = _root(top).parent
    shipped = not home.is_relative_to(Path(sysconfig.get_path("purelib")).resolve())
    beside = [name for name in list(sys.modules) if shipped and _is_beside(name, home)]
    roots = [_root(name) for name in sorted({top, *beside})]
    paths = [path for root in roots for path in (sorted(root.rglob("*.py")) if root.is_dir() else [root])]
    if sum(path.stat().st_size for path in paths) > MAX_SOURCE_BYTES:
        raise UserError(
            f"The source of {name} is over {MAX_SOURCE_BYTES:,} bytes. Give it a smaller package."
        )
    files = tuple((path.relative_to(home).as_posix(), path.read_bytes()) for path in paths)
    if shipped:  # From here on the module is always imported from these very bytes.
        _forget({root.stem for root in roots})
    return Plugin(module, attribute, files, shipped)


@cache
def _factory(plugin: Plugin) -> Callable[..., Any]:
    if not plugin.shipped:
        return getattr(importlib.import_module(plugin.module), plugin.attribute)  # type: ignore[no-any-return]
    tops = {Path(Path(name).parts[0]).stem for name, _ in plugin.files}
    folder = tempfile.TemporaryDirectory(prefix="soundfold-plugin-")
    _FOLDERS.append(folder)
    for name, source in plugin.files:
        Path(folder.name, name).parent.mkdir(parents=True, exist_ok=True)
        Path(folder.name, name).write_bytes(source)
    sys.path.insert(0, folder.name)
    try:
        return getattr(importlib.import_module(plugin.module), plugin.attribute)  # type: ignore[no-any-return]
    finally:
        # Leaving no trace lets a notebook edit the source and run again.
        sys.path.remove(folder.name)
        _forget(tops)


_FOLDERS: list[tempfile.TemporaryDirectory[str]] = []
"""Unpacked sources stay until the process ends, because tracebacks and the compiler read them."""


def _root(top: str) -> Path:
    """The file or the folder of a top-level module that has been imported."""
    module = sys.modules[top]
    return Path(next(iter(getattr(module, "__path__", [])), None) or str(module.__file__)).resolve()


def _is_beside(name: str, folder: Path) -> bool:
    file = getattr(sys.modules[name], "__dict__", {}).get("__file__")
    return (
        "." not in name
        and name not in ("__main__", "soundfold")
        and bool(file)
        and _root(name).parent == folder
    )


def _forget(tops: set[str]) -> None:
    for name in [name for name in sys.modules if name.partition(".")[0] in tops]:
        del sys.modules[name]
