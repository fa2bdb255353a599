"""The commands that take an experiment."""

from typing import Annotated

import typer

from soundfold.cli.options import Experiment, Json, Out, Overrides, show
from soundfold.errors import UserError

app = typer.Typer()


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

    show(plan(experiment, *overrides or (), out=out), plan_text, as_json)


@app.command()
def models(experiment: Experiment = None, overrides: Overrides = None, as_json: Json = False) -> None:
    """Count each variant's parameters and operations."""
    from soundfold.commands.models import models, models_text

    show(models(experiment, *overrides or ()), models_text, as_json)


@app.command()
def inspect(
    experiment: Experiment = None,
    overrides: Overrides = None,
    as_json: Json = False,
    calls: Annotated[
        str | None, typer.Option(help="Write every call as it was read to this CSV file.")
    ] = None,
) -> None:
    """Show what a corpus holds, and everything that is wrong with it."""
    from soundfold.commands.inspect import first_error, inspect, inspect_text

    found = inspect(experiment, *overrides or (), calls=calls)
    show(found, inspect_text, as_json)
    if not found["ok"]:
        raise UserError(f"The data cannot be used as they are. The first error: {first_error(found)}")
