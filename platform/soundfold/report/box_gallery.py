"""True and detected boxes drawn on held-out spectrograms."""

import base64
import io
import warnings

import numpy as np
import pandas as pd

from soundfold import storage
from soundfold.corpus.audio import read_header
from soundfold.detect.listening import stream_inputs, window_at
from soundfold.errors import UserError
from soundfold.features.deriving import derive
from soundfold.features.grid import hz_to_grid
from soundfold.features.settings import Features, FeatureSettings
from soundfold.report.curves import tested
from soundfold.report.findings import Findings
from soundfold.report.gallery import NO_AUDIO, OF_EACH_KIND, audio_root, kept_cards
from soundfold.report.parts import Card, Cards, Part, Text
from soundfold.report.spectrograms import Cells, hertz
from soundfold.report.style import shortened
from soundfold.scoring.boxes import Boxes, partners
from soundfold.scoring.settings import ScoringSettings

FOUND, FALSE, MISSED = KINDS = ("Found", "False alarms", "Missed calls")
EDGES = ["start_s", "end_s", "low_hz", "high_hz"]
TRUE_STYLE = {"edgecolor": "white", "linestyle": (0, (3, 2)), "linewidth": 1.3}
DETECTED_STYLE = {"edgecolor": "#ff9d2e", "linewidth": 1.6}


def box_gallery(run: Findings, variant: str) -> list[Part]:
    calls, picked, detections = run.table("calls").rename(columns={"label": "class"}), [], []
    for place in run.done[run.done["variant"] == variant].drop_duplicates("test_block").itertuples():
        table = tested(run, place.trial, variant, run.manifest.classes, ["file", "class", "score", *EDGES])
        if table is not None and (result := run.result(place.trial)) is not None and len(calls):
            found, cuts = table.to_pandas(), pd.Series(result["thresholds"], result["classes"], "float32")
            detections.append(found := found[found["score"] >= found["class"].map(cuts).astype("float32")])
            own = calls[calls["test_block"] == place.test_block]
            picked.append(
                _pick(own, found, run.variants[variant].settings["scoring"]).assign(block=place.test_block)
            )
    if not picked:
        return []
    # Blocks take turns, so that one cannot hide the others.
    shown = pd.concat(picked).sort_values("turn", kind="stable").groupby("kind").head(OF_EACH_KIND)
    features = derive(FeatureSettings(**run.variants[variant].settings["features"]), None)
    cards, notes = kept_cards(
        run, shown, lambda notes: _cards(run, features, shown, calls, pd.concat(detections), notes)
    )
    groups = [
        Cards(kind, [card for card, its in zip(cards, shown["kind"], strict=True) if its == kind])
        for kind in KINDS
    ]
    return [*(Text(note, "aside") for note in notes[:1]), *(group for group in groups if group.cards)]


def _pick(calls: pd.DataFrame, found: pd.DataFrame, scoring: dict[str, object]) -> pd.DataFrame:
    """The surest false alarms, and found and missed calls from all over the block."""
    kind = pd.concat([calls, found]).groupby(["file", "class"]).ngroup().to_numpy()
    truth, detections = (
        Boxes(own, *table[EDGES].to_numpy(float).T)
        for own, table in zip(np.split(kind, [len(calls)]), (calls, found), strict=True)
    )
    rule = ScoringSettings.model_validate(scoring)
    alike, scores = (truth.recording, detections.recording), found["score"].to_numpy(float)
    call, detection = partners(truth, detections, alike, scores, rule.rule, rule.least_iou)
    kinds = {
        FOUND: found.iloc[detection].sample(frac=1, random_state=0),
        FALSE: found.drop(found.index[detection]).sort_values("score", ascending=False),
        MISSED: calls.drop(calls.index[call]).sample(frac=1, random_state=0),
    }
    tops = (rows.head(OF_EACH_KIND).assign(kind=name) for name, rows in kinds.items())
    return pd.concat(top.assign(turn=range(len(top))) for top in tops)


def _cards(
    run: Findings,
    features: Features,
    shown: pd.DataFrame,
    calls: pd.DataFrame,
    found: pd.DataFrame,
    notes: list[str],
) -> list[Card]:
    """Adds to `notes` why pictures are missing."""
    spec, root, cards = features.frames, audio_root(run), []
    window_s = features.window_frames * spec.stft_hop / spec.sample_rate
    for row in shown.to_dict("records"):
        file, images = row["file"], {}
        try:
            if not notes:  # Storage that is out of reach can take long to say so, and is asked only once.
                header = read_header(url := storage.join(root, file))
                window = window_at(
                    features, header, max((row["start_s"] + row["end_s"] - window_s) / 2, 0), url
                )
                channel = run.manifest.corpus.channels.get(file, 0)
                values = next(stream_inputs(window, url, channel, header.sample_rate))[0, 0].numpy()
                start_s = int(window.start_frame[0]) * spec.stft_hop / spec.sample_rate
                boxes = (
                    _on_grid(features, own[own["file"] == file], start_s, window_s) for own in (calls, found)
                )
                images[f"{window_s:.3g} s"] = _drawn(values, *boxes)
        except (UserError, OSError) as error:
            notes.append(f"{NO_AUDIO} {error}")
        band = "" if pd.isna(row["low_hz"]) else f", {hertz(row['low_hz'])} to {hertz(row['high_hz'])}"
        lines = [f"{file}, {row['start_s']:,.2f} to {row['end_s']:,.2f} s{band}"]
        cards.append(
            Card(f"{row['block']}: {row['class']}", lines, images, hertz(spec.high_hz), hertz(spec.low_hz))
        )
    return cards


def _on_grid(features: Features, boxes: pd.DataFrame, start_s: float, window_s: float) -> pd.DataFrame:
    spec, boxes = features.frames, boxes[(boxes["end_s"] > start_s) & (boxes["start_s"] < start_s + window_s)]
    return boxes.assign(
        left=(boxes["start_s"] - start_s) / window_s,
        right=(boxes["end_s"] - start_s) / window_s,
        bottom=hz_to_grid(spec, boxes["low_hz"].fillna(spec.low_hz)),
        top=hz_to_grid(spec, boxes["high_hz"].fillna(spec.high_hz)),
    )


def _drawn(values: Cells, calls: pd.DataFrame, found: pd.DataFrame) -> str:
    from matplotlib.figure import Figure  # Takes half a second, and a run that is up to date draws nothing.
    from matplotlib.patches import Rectangle

    figure = Figure((3.5, 1.5), dpi=180)
    axes = figure.add_axes((0, 0, 1, 1), xlim=(0, 1), ylim=(0, 1), autoscale_on=False)
    axes.set_axis_off()
    axes.imshow(values, "viridis", vmin=0, vmax=1, origin="lower", aspect="auto", extent=(0, 1, 0, 1))
    for boxes, style in ((calls, TRUE_STYLE), (found, DETECTED_STYLE)):
        for box in boxes.to_dict("records"):
            size = box["right"] - box["left"], box["top"] - box["bottom"]
            axes.add_patch(Rectangle((box["left"], box["bottom"]), *size, fill=False, **style))  # type: ignore[arg-type]
            is_true = style is TRUE_STYLE
            words = shortened(box["class"], 16) + ("" if is_true else f" {box['score']:.2f}")
            height = max(box["bottom"] - 0.02, 0.08) if is_true else min(box["top"] + 0.01, 0.92)
            look = {
                "color": style["edgecolor"],
                "size": 7,
                "va": "top" if is_true else "bottom",
                "parse_math": False,
            }
            axes.text(max(box["left"], 0), height, words, **look)  # type: ignore[arg-type]
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # Of letters that its font lacks.
        figure.savefig(image := io.BytesIO(), format="jpeg", pil_kwargs={"quality": 85, "subsampling": 0})
    return f"data:image/jpeg;base64,{base64.b64encode(image.getvalue()).decode()}"
