"""The commands that take an experiment."""

import typer

from soundfold.cli.options import Experiment, Json, Out, Overrides, show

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
