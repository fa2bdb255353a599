#!/usr/bin/env python
"""Follow sweeps live from MLflow, and compare runs."""

from collections.abc import Sequence
from contextlib import ExitStack
from typing import Annotated, Any

import typer
from dash import Dash, Input, Output, State, dcc, html, no_update
from shell import Port, graph, launch, new_app, serve

from soundfold.errors import UserError
from soundfold.hashing import digest
from soundfold.report import figures, learning
from soundfold.report.stability import WINDOW_AP
from soundfold.results.folder import RunFolder
from soundfold.tracking.following import SideBySide
from soundfold.tracking.reading import Reader, Snapshot, TrackedRun
from soundfold.tracking.viewing import opened

EVERY_S = 5
MOST_CURVES = 12
STATUSES = ("done", "running", "failed", "pending")
STORES = ("http://", "https://", "sqlite:", "postgresql", "mysql", "mssql")

Runs = dict[str, tuple[Reader, TrackedRun]]


def listed(readers: Sequence[Reader]) -> Runs:
    return {run.run_id: (reader, run) for reader in readers for run in reader.runs()}


def build(readers: Sequence[Reader], first: list[str]) -> Dash:
    """`first` are the runs that a new page shows."""
    app = new_app("soundfold stability")
    choices = [
        dcc.Dropdown([{"label": "…", "value": run} for run in first], first, id="runs", multi=True),
        dcc.Dropdown([WINDOW_AP.title], WINDOW_AP.title, id="measure", clearable=False, searchable=False),
    ]
    app.layout = html.Main(
        [
            html.Header(
                [html.H1("Fold stability"), html.P(f"From MLflow, every {EVERY_S} s", className="aside")]
            ),
            html.Div(choices, className="bar"),
            html.P(id="problem", className="caution"),
            html.Div(id="page"),
            dcc.Interval(id="tick", interval=1000 * EVERY_S),
            dcc.Store(id="drawn"),
        ]
    )

    @app.callback(
        Output("problem", "children"),
        Output("runs", "options"),
        Output("measure", "options"),
        Output("page", "children"),
        Output("drawn", "data"),
        Input("runs", "value"),
        Input("measure", "value"),
        Input("tick", "n_intervals"),
        State("drawn", "data"),
        # Dash drops an answer that the next tick overtakes, so a slow store would never be drawn.
        running=[(Output("tick", "disabled"), True, False)],
    )
    def refresh(chosen: list[str], measure: str, _: int, drawn: str | None) -> tuple[Any, ...]:
        try:
            runs = listed(readers)
            shown = SideBySide([runs[key][0].snapshot(runs[key][1]) for key in chosen or () if key in runs])
            options = [{"label": _title(run), "value": key} for key, (_, run) in runs.items()]
            state = digest(
                options, chosen, measure, [(one.places.to_csv(), repr(one.roles)) for one in shown.snapshots]
            )
            if state == drawn:  # Drawing again would undo the user's zoom.
                return None, *[no_update] * 4
            if not shown.snapshots:
                return None, options, no_update, html.P("Choose a run."), state
            names = list(dict.fromkeys([*(one.title for one in shown.measures), measure]))
            return None, options, names, _page(shown, measure, runs), state
        except UserError as error:
            return f"{error} This page keeps trying.", *[no_update] * 4

    return app


def _page(shown: SideBySide, title: str, runs: Runs) -> list[Any]:
    parts: list[Any] = [
        _progress(prefix, one) for prefix, one in zip(shown.prefixes, shown.snapshots, strict=True)
    ]
    parts.append(html.P(shown.caution or None, className="caution"))
    # A run of box detectors has no window AP, which is what the page opens on.
    headline = next(iter(shown.measures), None) if title == WINDOW_AP.title else None
    if measure := next((one for one in shown.measures if one.title == title), headline):
        stability = shown.stability(measure)
        about = f"A block gets its mean when all of its folds are done. {stability.left_out}"
        parts += [
            html.H2(f"Every fold: {measure.title}"),
            html.P(about, className="aside"),
            graph(figures.fold_scores(stability)),
        ]
        if stability.scope("macro")["mean"].count() > 1:
            parts += [html.H2("Mean against deviation"), graph(figures.mean_against_deviation(stability))]
    else:
        parts.append(html.P("No trial has this score yet."))
    training = [
        (runs[one.run.run_id][0], trial)
        for one in shown.snapshots
        for trial in one.places[one.places["status"] == "running"].itertuples()
    ]
    histories = {
        f"{trial.variant}, {trial.test_block}, fold {trial.inner_fold}": [history]
        for reader, trial in training[:MOST_CURVES]
        if (history := reader.history(trial.run_id))
    }
    return [*parts, html.H2("Training now"), graph(learning.loss_curves(histories))] if histories else parts


def _title(run: TrackedRun) -> str:
    return f"{run.name} ({run.started:%d %b %H:%M}, {run.status})"


def _progress(prefix: str, snapshot: Snapshot) -> html.Div:
    counts, total = snapshot.places["status"].value_counts(), len(snapshot.places)
    words = ", ".join(f"{counts[status]:,} {status}" for status in STATUSES if status in counts)
    bar = html.Progress(value=str(counts.get("done", 0)), max=str(max(total, 1)))
    return html.Div(
        [html.B(prefix + _title(snapshot.run)), f" {words} of {total:,} trials", bar], className="run"
    )


def main(
    sources: Annotated[
        list[str], typer.Argument(help="Run folders, MLflow servers or MLflow database URIs.")
    ],
    port: Port = None,
) -> None:
    """Follow sweeps live from MLflow, and compare runs."""
    with ExitStack() as stack:
        readers, first = [], []
        for source in sources:
            if source.startswith(STORES):
                readers.append(Reader(source))
                first += [run.run_id for run in readers[-1].runs()[:1]]
            else:
                database, run = stack.enter_context(opened(RunFolder.open(source)))
                readers.append(Reader(database.uri))
                first.append(run.run_id)
        serve(build(readers, list(dict.fromkeys(first))), port)


if __name__ == "__main__":
    launch(main)
