#!/usr/bin/env python
"""Go through detections by keyboard, and keep the verdicts as annotations."""

from concurrent.futures import Future, ThreadPoolExecutor
from functools import lru_cache
from typing import Annotated, Any

import torch
import typer
from dash import Dash, Input, Output, State, ctx, dcc, html, no_update
from shell import Port, launch, new_app, serve, table

from soundfold import storage
from soundfold.commands.locating import open_detector
from soundfold.detect.folder import MARKER, PredictionFolder
from soundfold.errors import UserError
from soundfold.report import clips
from soundfold.report.parts import Rows
from soundfold.report.reviewing import BEST, EXPERIMENT_FILE, ORDERS, Review
from soundfold.report.verdicts import VERDICTS

BUTTONS = {"yes": ("a", "Accept"), "no": ("r", "Reject"), "unsure": ("u", "Unsure"), "undo": ("z", "Undo")}
"""The key and the word for each."""
CUTTER = ThreadPoolExecutor(max_workers=1)
BLANK = {"layout": {"height": 470, "xaxis": {"visible": False}, "yaxis": {"visible": False}}}


def layout(review: Review) -> html.Main:
    labels = sorted(review.detections["label"].unique())
    buttons = [
        html.Button([html.Kbd(key.upper()), word], id=name, **{"data-key": key})  # type: ignore[arg-type]
        for name, (key, word) in BUTTONS.items()
    ]
    choices = [
        dcc.RadioItems(ORDERS, BEST, id="order", inline=True, persistence=True),
        dcc.Dropdown(labels, None, id="label", placeholder="Every class", searchable=False),
    ]
    return html.Main(
        [
            html.Header([html.H1("Review"), html.P(id="progress")]),
            html.Div(choices, className="bar"),
            html.P(id="about"),
            html.P(id="problem", className="caution"),
            dcc.Graph(id="clip", figure=BLANK, config={"displayModeBar": False}, style={"height": 470}),
            html.Div(
                [*buttons, html.Audio(id="sound", controls=True), html.Span(_speed(review))], className="bar"
            ),
            html.P(
                "The detection lies between the dashed lines. Drag across a call before accepting it to save just "
                f"that stretch. Each verdict is saved at once in {review.verdicts.url}. To train on them: "
                f"soundfold run {storage.join(review.out, EXPERIMENT_FILE)}",
                className="aside",
            ),
            html.Div(id="tally"),
            dcc.Store(id="shown"),
        ]
    )


def build(review: Review) -> Dash:
    app = new_app("soundfold review")
    app.layout = layout(review)

    @app.callback(
        output={
            **{name: Output(name, "children") for name in ("progress", "about", "problem", "tally")},
            "shown": Output("shown", "data"),
            "figure": Output("clip", "figure"),
            "selected": Output("clip", "selectedData"),
            "sound": Output("sound", "src"),
        },
        inputs={
            "order": Input("order", "value"),
            "label": Input("label", "value"),
            "clicks": [Input(name, "n_clicks") for name in BUTTONS],
        },
        state={"shown": State("shown", "data"), "selected": State("clip", "selectedData")},
        # A key pressed before the next detection shows must not judge it unseen.
        running=[(Output(name, "disabled"), True, False) for name in BUTTONS],
    )
    def step(
        order: str, label: str | None, clicks: list[int], shown: int | None, selected: Any
    ) -> dict[str, Any]:
        pressed, again = ctx.triggered_id, None
        try:
            if pressed in VERDICTS and shown is not None:
                marked = (selected or {}).get("range", {}).get("x")
                review.judge(shown, pressed, marked and (round(min(marked), 3), round(max(marked), 3)))
            elif pressed == "undo":
                again = review.take_back()
            return _page(review, order, label, again)
        except (UserError, OSError) as error:
            kept = dict.fromkeys(
                ("progress", "about", "tally", "shown", "figure", "selected", "sound"), no_update
            )
            return kept | {"problem": f"Nothing was saved. {error}"}

    return app


def _page(review: Review, order: str, label: str | None, place: int | None) -> dict[str, Any]:
    """Shows that detection, or else the next one."""
    waiting, tally = review.waiting(order, label), review.tally(label)
    place = int(waiting[0]) if place is None and len(waiting) else place
    accepted, rejected, unsure = tally[list(VERDICTS)].sum()
    rows = [
        [
            f"{low:.3f} to {high:.3f}",
            *(f"{count:,}" for count in (total, yes, no)),
            f"{yes / (yes + no):.0%}" if yes + no else "",
        ]
        for _, low, high, total, yes, no, _ in tally.itertuples()
    ]
    page: dict[str, Any] = {
        "progress": f"{accepted:,} accepted, {rejected:,} rejected, {unsure:,} unsure, {len(waiting):,} waiting",
        "tally": table(Rows(["Scores", "Detections", "Accepted", "Rejected", "Share accepted"], rows)),
        "about": html.B("Nothing is left to review in this order."),
        "shown": place,
        "figure": BLANK,
        "selected": None,
        "sound": None,
        "problem": None,
    }
    if place is None:
        return page
    one = review.detections.iloc[place]
    when = f", on {one['day']}" if one["day"] != one["file"] else ""
    where = f" in {one['file']}, {one['start_s']:,.1f} to {one['end_s']:,.1f} s{when}"
    page["about"] = [html.B(f"{one['label']}, score {one['score']:.3f},"), where]
    try:
        coming = _media(review, place)
        for following in waiting[waiting != place][:1]:
            _media(review, int(following))  # It is ready by the time that the analyst has decided.
        return page | coming.result()
    except (UserError, OSError) as error:
        _media.cache_clear()  # The storage may come back.
        return page | {
            "problem": f"This detection cannot be shown: {error}. If the audio has moved, give --audio."
        }


@lru_cache(maxsize=4)
def _media(review: Review, place: int) -> Future[dict[str, Any]]:
    def cut() -> dict[str, Any]:
        one = review.detections.iloc[place]
        url, channel = review.recordings.loc[one["file"], ["url", "channel"]]
        clip = clips.cut_clip(review.detector, url, int(channel) - 1, *one[["label", "start_s", "end_s"]])
        return {"figure": clips.clip_figure(clip), "sound": clips.sound_url(clip)}

    return CUTTER.submit(cut)


def _speed(review: Review) -> list[Any]:
    speed = clips.playback_speed(review.detector.features.frames)
    pace = (
        "" if speed == 1 else f", {speed:g} times as fast" if speed > 1 else f", {1 / speed:g} times as slow"
    )
    return [html.Kbd("Space"), f"plays{pace}"]


def main(
    predictions: Annotated[str, typer.Argument(help="The folder that `soundfold predict` wrote.")],
    out: Annotated[str | None, typer.Option(help="The folder for the verdicts. By default the same.")] = None,
    model: Annotated[str | None, typer.Option(help="The model, if it has moved.")] = None,
    audio: Annotated[
        str | None, typer.Option(help="The folder that `file` is below, if it has moved.")
    ] = None,
    trust: Annotated[bool, typer.Option("--trust", help="Run a model of somebody's own.")] = False,
    port: Port = None,
) -> None:
    """Go through detections by keyboard, and keep the verdicts as annotations."""
    torch.set_num_threads(1)  # More would fight the browser for the processor.
    folder = PredictionFolder.open(predictions)
    detector = open_detector(model or storage.read_json(folder.path(MARKER))["model"], trust=trust)
    serve(build(Review(folder, detector, out, audio)), port)


if __name__ == "__main__":
    launch(main)
