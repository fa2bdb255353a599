"""What both dashboards stand in: a Dash app that works offline and answers on loopback alone."""

import logging
import signal
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

import typer
from dash import Dash, dcc, html
from werkzeug.serving import make_server

from soundfold.errors import UserError
from soundfold.report.page import stylesheet
from soundfold.report.parts import Rows
from soundfold.report.style import CONFIG, Figure
from soundfold.tracking.viewing import LOOPBACK, free_port

Port = Annotated[int | None, typer.Option(help="By default 8050, or any free one.")]
USUAL_PORT = 8050
GRAPH_CONFIG: Any = CONFIG


def new_app(title: str) -> Dash:
    app = Dash(title=title, update_title=None, assets_folder=str(Path(__file__).with_name("assets")))
    app.index_string = app.index_string.replace("{%css%}", f"<style>{stylesheet()}</style>{{%css%}}")
    app.server.config["TRUSTED_HOSTS"] = [
        LOOPBACK,
        "localhost",
    ]  # Or a web page could rename itself to get in.
    return app


def graph(figure: Figure) -> dcc.Graph:
    return dcc.Graph(figure=figure, config=GRAPH_CONFIG, style={"height": figure["layout"]["height"]})


def table(rows: Rows) -> html.Table:
    def line(cell: Any, texts: Sequence[str]) -> html.Tr:
        return html.Tr([cell(text, className="words" * (at in rows.words)) for at, text in enumerate(texts)])

    return html.Table(
        [html.Thead(line(html.Th, rows.header)), html.Tbody([line(html.Td, row) for row in rows.rows])]
    )


def serve(app: Dash, port: int | None) -> None:
    """Until it is interrupted."""
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    server = make_server(LOOPBACK, free_port(port, USUAL_PORT), app.server, threaded=True)
    print(f"Open http://{LOOPBACK}:{server.port}/ and press Ctrl+C here to stop.", flush=True)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt):
        server.serve_forever()


def launch(main: Callable[..., None]) -> None:
    """Takes `main`'s arguments from the command line. Exits with 2 after a user's mistake."""
    command = typer.Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
    command.command()(main)
    try:
        command()
    except UserError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)
