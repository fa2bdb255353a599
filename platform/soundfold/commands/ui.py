"""`soundfold ui`: a run in MLflow's pages."""

import os
import webbrowser
from contextlib import suppress

from soundfold.commands import display
from soundfold.errors import UserError
from soundfold.results.folder import RunFolder
from soundfold.tracking import viewing

USUAL_PORT = 5000


def ui(run: str | os.PathLike[str] | RunFolder, *, port: int | None = None, browser: bool = True) -> None:
    """Serves the run on loopback until it is interrupted. The folder may have been moved, or be at a URL."""
    folder = run if isinstance(run, RunFolder) else RunFolder.open(run)
    port = viewing.free_port(port, USUAL_PORT)
    display.say("Starting MLflow ...")
    with suppress(KeyboardInterrupt), viewing.opened(folder) as (database, tracked):
        links = viewing.links(database, tracked, port)
        with viewing.serving(database, port) as server:
            for title, link in links.items():
                display.console().print(f"{title + ':':10}{link}")
            display.say("Press Ctrl+C to stop.")
            if browser:
                webbrowser.open(links["Variants"])
            if status := server.wait():
                raise UserError(f"MLflow stopped with status {status}.")
