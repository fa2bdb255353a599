"""The commands that show a run."""

import signal
import sys
from typing import Annotated

import typer

app = typer.Typer()

Run = Annotated[str, typer.Argument(help="A run folder or URL.")]


@app.command()
def report(
    run: Run,
    out: Annotated[
        str | None, typer.Option(help="The file to write, if not the one in the run folder.")
    ] = None,
    trust: Annotated[
        bool, typer.Option("--trust", help="Run a model of somebody's own, for its saliency.")
    ] = False,
) -> None:
    """Write a run's report.html, also if the run is unfinished."""
    from soundfold.commands.report import report

    print(report(run, out=out, trust=trust))


@app.command()
def ui(
    run: Run,
    port: Annotated[int | None, typer.Option(help="By default 5000, or any free one.")] = None,
    browser: Annotated[bool, typer.Option(help="Open the page, if this is a terminal.")] = True,
) -> None:
    """Open a run in MLflow, on this machine alone."""
    from soundfold.commands.ui import ui

    signal.signal(signal.SIGTERM, signal.default_int_handler)  # Or MLflow's server would outlive the command.
    ui(run, port=port, browser=browser and sys.stdout.isatty())
