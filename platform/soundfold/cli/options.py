"""The arguments that several commands take."""

import json
from collections.abc import Callable
from typing import Annotated, Any

import typer

Experiment = Annotated[
    str | None,
    typer.Argument(
        help="A preset, a YAML file, a corpus folder or URL, or a run folder. By default the demo."
    ),
]
Overrides = Annotated[
    list[str] | None, typer.Argument(metavar="[KEY=VALUE]...", help="Such as train.epochs=10.")
]
Out = Annotated[str | None, typer.Option(help="The run folder or URL. By default one in ~/soundfold-runs.")]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON value and nothing else.")]


def show(value: Any, as_text: Callable[[Any], str], as_json: bool) -> None:
    print(json.dumps(value, indent=2, allow_nan=False) if as_json else as_text(value))
