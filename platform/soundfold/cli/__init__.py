"""The command line. A command imports its code when it is called, so that `--help` answers at once."""

import sys
from collections.abc import Sequence

import typer

from soundfold import storage
from soundfold.cli import detectors, sweeps, viewing
from soundfold.errors import TrialsFailed, UserError

app = typer.Typer(
    help="Find out which call detector will still work at a site that it has never heard.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for group in (sweeps, viewing, detectors):
    app.add_typer(group.app)


def main(arguments: Sequence[str] | None = None) -> None:
    """Exits with 2 after a user's mistake, and with 1 after a failed trial."""
    try:
        with storage.explaining():
            app(arguments, prog_name="soundfold")
    except (UserError, TrialsFailed) as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2 if isinstance(error, UserError) else 1)
