"""The command line. A command imports its code when it is called, so that `--help` answers at once."""

import json
import sys
from collections.abc import Callable, Sequence
from typing import Annotated, Any

import typer

from soundfold.errors import TrialsFailed, UserError

app = typer.Typer(
    help="Find out which call detector will still work at a site that it has never heard.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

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


@app.command()
def run(experiment: Experiment = None, overrides: Overrides = None, out: Out = None) -> None:
    """Cross-validate every variant, holding out each block in turn."""
    from soundfold.commands.run import run

    run(experiment, *overrides or (), out=out)


@app.command()
def plan(
    experiment: Experiment = None, overrides: Overrides = None, out: Out = None, as_json: Json = False
) -> None:
    """Show a run's folds, trials, storage and estimated time."""
    from soundfold.commands.plan import plan, plan_text

    _show(plan(experiment, *overrides or (), out=out), plan_text, as_json)


@app.command()
def models(experiment: Experiment = None, overrides: Overrides = None, as_json: Json = False) -> None:
    """Count each variant's parameters and operations."""
    from soundfold.commands.models import models, models_text

    _show(models(experiment, *overrides or ()), models_text, as_json)


def _show(value: Any, as_text: Callable[[Any], str], as_json: bool) -> None:
    print(json.dumps(value, indent=2, allow_nan=False) if as_json else as_text(value))


def main(arguments: Sequence[str] | None = None) -> None:
    """Exits with 2 after a user's mistake, and with 1 after a failed trial."""
    try:
        app(arguments, prog_name="soundfold")
    except (UserError, TrialsFailed) as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2 if isinstance(error, UserError) else 1)
