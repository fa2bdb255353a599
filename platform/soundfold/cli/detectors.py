"""The commands that make a detector and use it."""

import typer

app = typer.Typer()
