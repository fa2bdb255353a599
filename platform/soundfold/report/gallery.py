"""A variant's worst mistakes on held-out blocks, each as the model saw it and with what it looked at."""

import json
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict
from functools import cache, partial

import numpy as np
import pandas as pd

from soundfold import storage
from soundfold.detect.bundle import load_detector
from soundfold.detect.listening import window_input
from soundfold.detect.saliency import explain_inputs
from soundfold.errors import UserError
from soundfold.features.deriving import derive
from soundfold.features.settings import FeatureSettings
from soundfold.hashing import digest
from soundfold.report.curves import tested
from soundfold.report.findings import Findings
from soundfold.report.parts import Card, Cards, Part, Text
from soundfold.report.spectrograms import hertz, saliency_url, spectrogram_url

KEPT = "gallery.json"
"""The pictures stay in the run folder, so a report made away from the audio still has them."""
OF_EACH_KIND = 6
KINDS = {0: "False alarms", 1: "Missed calls"}
"""By the window's label."""
NO_AUDIO, NO_SALIENCY = "The audio is out of reach, so pictures are left out.", "Saliency is left out."

_WINDOW = ["file", "start_s", "end_s", "class", "label"]


def worst_mistakes(run: Findings, variant: str) -> pd.DataFrame:
    """Up to `OF_EACH_KIND` windows for each label. Blocks take turns, so that one cannot hide the others."""
    done = run.done[run.done["variant"] == variant]
    parts = [
        _mistakes(run, variant, list(rows["trial"])).assign(block=block)
        for block, rows in done.groupby("test_block")
    ]
    if not (parts := [part for part in parts if len(part)]):
        return pd.DataFrame()
    mistakes = pd.concat(parts).sort_values(["turn", "error"], ascending=[True, False], kind="stable")
    return mistakes.groupby("label").head(OF_EACH_KIND).reset_index(drop=True)


def gallery(run: Findings, variant: str, *, trust: bool = False) -> list[Part]:
    """`trust` lets a model of the user's own run, which its saliency needs."""
    mistakes = worst_mistakes(run, variant)
    if mistakes.empty:
        return [Text(f"The predictions of {variant} in this folder hold no mistake on a held-out block.")]
    cards, notes = kept_cards(run, mistakes, partial(_cards, run, variant, mistakes, trust))
    groups = [
        Cards(title, [card for card, its in zip(cards, mistakes["label"], strict=True) if its == label])
        for label, title in KINDS.items()
    ]
    return [*(Text(note, "aside") for note in notes[:1]), *(group for group in groups if group.cards)]


def kept_cards(
    run: Findings, shown: pd.DataFrame, draw: Callable[[list[str]], list[Card]]
) -> tuple[list[Card], list[str]]:
    """The cards for these rows, and the notes that `draw` made of why a picture is missing."""
    key, kept = digest(run.manifest.key, shown.to_csv()), storage.read_json(run.folder.path(KEPT)) or {}
    if kept.get("key") == key:
        return [Card(**card) for card in kept["cards"]], []
    cards = draw(notes := list[str]())
    if not notes:
        with suppress(UserError, OSError):  # The folder may be somebody else's.
            storage.write(run.folder.path(KEPT), json.dumps({"key": key, "cards": list(map(asdict, cards))}))
    return cards, notes


def _mistakes(run: Findings, variant: str, trials: list[str]) -> pd.DataFrame:
    """One block's windows that some fold gets wrong, from the largest error of the folds' mean score down."""
    classes, windows, used = run.manifest.classes, None, list[str]()
    for trial in trials:
        table = tested(run, trial, variant, classes, [*(_WINDOW if windows is None else ()), "score"])
        if table is None or (result := run.result(trial)) is None:
            continue
        if windows is None:
            windows = table.select(_WINDOW).to_pandas().assign(total=0.0, wrong=0, worst=-1.0, trial=0)
            class_id, present = (
                pd.Index(classes).get_indexer(windows["class"]),
                windows["label"].to_numpy() == 1,
            )
        score = table["score"].to_numpy()
        wrong = (score >= np.array(result["thresholds"], np.float32)[class_id]) != present
        # Saliency is shown for the model that erred most, since another fold's may have been right.
        error = np.where(wrong, np.abs(score - present), -1)
        windows["trial"] = np.where(error > windows["worst"], len(used), windows["trial"])
        windows["worst"] = np.maximum(error, windows["worst"])
        windows["total"] += score
        windows["wrong"] += wrong
        used.append(trial)
    if windows is None:
        return pd.DataFrame()
    windows = windows.assign(score=windows["total"] / len(used), folds=len(used))
    windows = windows.assign(error=(windows["score"] - windows["label"]).abs())[windows["wrong"] > 0]
    picked = []
    for _, rest in windows.groupby("label"):
        for turn in range(OF_EACH_KIND):
            if rest.empty:
                break
            one = rest.loc[rest["error"].idxmax()]
            picked.append(one.to_dict() | {"turn": turn, "trial": used[one["trial"]]})
            same_sound = (rest["start_s"] < one["end_s"]) & (rest["end_s"] > one["start_s"])
            rest = rest[~(same_sound & (rest["file"] == one["file"]))]
    return pd.DataFrame(picked)


def _cards(run: Findings, variant: str, mistakes: pd.DataFrame, trust: bool, notes: list[str]) -> list[Card]:
    """Adds to `notes` why a picture is missing."""
    features = derive(FeatureSettings(**run.variants[variant].settings["features"]), None)
    band = hertz(features.frames.high_hz), hertz(features.frames.low_hz)
    detector_of, root, cards = cache(partial(load_detector, trust=trust)), audio_root(run), []
    audible = True
    for row in mistakes.to_dict("records"):
        images = {}
        try:
            if audible:  # Storage that is out of reach can take long to say so, and is asked only once.
                channel, audible = run.manifest.corpus.channels.get(row["file"], 0), False
                inputs = window_input(features, storage.join(root, row["file"]), row["start_s"], channel)
                images["Input"], audible = spectrogram_url(values := inputs[0, 0].numpy()), True
                detector = detector_of(run.folder.path("trials", row["trial"]))
                explained = explain_inputs(detector, inputs, detector.classes.index(row["class"]))
                images["Saliency"] = saliency_url(values, explained.saliency[0])
        except (UserError, OSError) as error:
            notes.append(f"{NO_SALIENCY if audible else NO_AUDIO} {error}")
        lines = [
            row["file"],
            f"At {row['start_s']:,.1f} s; score {row['score']:.2f}; wrong in {row['wrong']} of {row['folds']} folds",
        ]
        cards.append(Card(f"{row['block']}: {row['class']}", lines, images, *band))
    return cards


def audio_root(run: Findings) -> str:
    """A synthetic corpus lies in the store, and so moves with the run folder."""
    corpus = run.manifest.corpus
    if not corpus.synthetic:
        return corpus.root
    return storage.join(run.folder.store(run.experiment), corpus.root.rpartition("/")[2])
