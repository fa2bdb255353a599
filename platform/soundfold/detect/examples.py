"""The windows that are worth a look: a run's surest hits and worst mistakes, or those that a user names."""

import io
import math
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import chain, zip_longest

import pandas as pd

from soundfold import storage
from soundfold.corpus.audio import read_header
from soundfold.detect.bundle import Detector
from soundfold.detect.listening import stream_inputs, window_at
from soundfold.detect.pictures import Seen
from soundfold.detect.saliency import explain_inputs
from soundfold.errors import UserError
from soundfold.results.scorebook import PREDICTIONS, RESULT

KINDS = {"hits": (1, True), "false-alarms": (0, True), "misses": (1, False)}
"""The label of each kind's windows, and whether they were flagged."""


@dataclass(frozen=True)
class Example:
    file: str
    start_s: float
    block: str = ""


def parse_window(text: str) -> tuple[str, float]:
    """
    >>> parse_window("site@sea/a.wav@12.5")
    ('site@sea/a.wav', 12.5)
    """
    file, _, start = text.rpartition("@")
    try:
        if file and math.isfinite(start_s := float(start)):
            return file, start_s
    except ValueError:
        pass
    raise UserError(f"--window {text} is not FILE@START_S, such as site-1/a.wav@12.5.")


def top_examples(
    trials: Mapping[str, str], variant: str, class_name: str, top: int
) -> dict[str, list[Example]]:
    """Up to `top` of each of `KINDS`, from the folder of one trial for each test block.

    Blocks take turns, so that one cannot hide the others, and no two windows of a kind overlap.
    """
    by_kind: dict[str, list[list[Example]]] = {kind: [] for kind in KINDS}
    for folder in trials.values():
        result = storage.read_json(storage.join(folder, RESULT))
        wanted = [("variant", "==", variant), ("split", "==", "test"), ("class", "==", class_name)]
        table = pd.read_parquet(
            io.BytesIO(storage.read(storage.join(folder, PREDICTIONS)) or b""), filters=wanted
        )
        window_s = result["settings"]["features"]["window_s"]
        flagged = table["score"] >= result["thresholds"][result["classes"].index(class_name)]
        for kind, (label, was_flagged) in KINDS.items():
            rest = table[(table["label"] == label) & (flagged == was_flagged)]
            picked: list[Example] = []
            while len(picked) < top and len(rest):
                one = rest.loc[rest["score"].idxmax() if was_flagged else rest["score"].idxmin()]
                # A box is shown in the middle of a window.
                start_s = (
                    max((one["start_s"] + one["end_s"] - window_s) / 2, 0)
                    if "low_hz" in one
                    else one["start_s"]
                )
                picked.append(Example(one["file"], start_s, one["test_block"]))
                overlaps = (rest["start_s"] < one["end_s"]) & (rest["end_s"] > one["start_s"])
                rest = rest[~(overlaps & (rest["file"] == one["file"]))]
            by_kind[kind].append(picked)
    return {kind: list(filter(None, chain(*zip_longest(*lists))))[:top] for kind, lists in by_kind.items()}


def side_by_side(
    models: Mapping[str, Detector], url: str, channel: int, start_s: float, class_name: str
) -> list[Seen]:
    """The first model's window starts at `start_s`. The others' may be of other lengths, and share its middle."""
    header, views = read_header(url), list[Seen]()
    first_s = next(iter(models.values())).features.as_settings().window_s or 0
    for name, detector in models.items():
        own_s = start_s + (first_s - (detector.features.as_settings().window_s or 0)) / 2
        if views:
            own_s = min(max(own_s, 0), (header.n_samples - 1) / header.sample_rate)
        window = window_at(detector.features, header, own_s, url)
        inputs = next(stream_inputs(window, url, channel, header.sample_rate))
        class_id, spec = detector.classes.index(class_name), detector.features.frames
        explained = explain_inputs(detector, inputs, class_id)
        views.append(
            Seen(
                name,
                spec,
                int(window.start_frame[0]) * spec.stft_hop / spec.sample_rate,
                float(explained.scores[0]),
                detector.thresholds[class_id],
                inputs[0, 0].numpy(),
                explained.saliency[0],
                None if explained.attention is None else explained.attention[0],
            )
        )
    return views
