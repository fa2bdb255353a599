"""`soundfold score`: any detector's output against annotations, without audio."""

import gc
import os
from dataclasses import dataclass
from typing import get_args

import numpy as np
import pandas as pd

from soundfold import storage
from soundfold.commands import display
from soundfold.corpus.annotations import read_annotations
from soundfold.corpus.names import folder_of, some
from soundfold.corpus.reading import require_clean
from soundfold.corpus.settings import DataSettings
from soundfold.corpus.writing import to_csv
from soundfold.detect.folder import DETECTIONS, MARKER, PredictionFolder
from soundfold.errors import UserError, suggestion
from soundfold.experiment.loading import load_settings
from soundfold.scoring.boxes import DEFAULT_IOU, Rule
from soundfold.scoring.judging import (
    ANY_CLASS,
    BIODCASE_CLASSES,
    METRICS,
    class_of_labels,
    judge,
    on_one_clock,
)
from soundfold.scoring.pairing import pair_recordings
from soundfold.settings import Settings

Place = str | os.PathLike[str]

WHOLE_FILE_S = 1e12


class ScoreSettings(Settings):
    data: DataSettings = DataSettings()
    """How to read the truth. Its `classes` hold for the detections too."""
    detections: DataSettings = DataSettings()
    """How to read the detections."""


@dataclass(frozen=True)
class Scoring:
    rule: Rule
    iou: float
    table: pd.DataFrame
    """`class, scope, tp, fp, fn, precision, recall, f1, ap, map`. A scope is `all` or a block."""
    curves: dict[str, pd.DataFrame]
    """`threshold, precision, recall`, by class."""

    @property
    def by_class(self) -> dict[str, dict[str, float | None]]:
        """Over all blocks, with None for what cannot be had: AP without scores, or recall without calls."""
        pooled = self.table.drop_duplicates("class").set_index("class")[list(METRICS)]
        return dict(pooled.astype(object).where(pooled.notna(), None).to_dict("index"))

    def text(self) -> str:
        rows = [
            [
                name,
                scope,
                *(f"{n:,}" for n in (tp, fp, fn)),
                *("-" if np.isnan(x) else f"{x:.3f}" for x in shares),
            ]
            for name, scope, tp, fp, fn, *shares in self.table.itertuples(index=False)
        ]
        header = ["class", "block", "true", "false", "missed", "precision", "recall", "F1", "AP", "mAP"]
        return f"Rule {self.rule}, IoU {self.iou:g}\n{display.table_text(header, rows, n_names=2)}"


def score(
    truth: Place,
    detections: Place,
    *overrides: str,
    rule: Rule = "boxes",
    iou: float | None = None,
    out: Place | None = None,
) -> Scoring:
    """Each is a table or a folder of them. With `out`, the table and the precision-recall curves are saved there."""
    if rule not in get_args(Rule):
        raise UserError(f"There is no rule {rule!r}. {suggestion(rule, get_args(Rule))}")
    if not 0 < (iou := DEFAULT_IOU[rule] if iou is None else iou) <= 1:
        raise UserError(f"--iou is above 0 and at most 1, not {iou:g}.")
    settings = load_settings(ScoreSettings, overrides, "score")
    calls = _read(storage.absolute(truth), settings.data)
    found, scored_files = _read_detections(storage.absolute(detections), settings)
    if (calls["file"] == "").any() or (found["file"] == "").any():
        calls, found = (on_one_clock(rows, settings.data.time_format) for rows in (calls, found))
        scored_files = None
    calls, found, blocks = _paired(calls, found, scored_files)
    calls, found = _classified(calls, found, settings.data, rule)
    _refuse(found, found["start_s"].isna(), "has no times, and only a detection with times can be matched")
    _refuse(
        found, found["score"].isna() & found["score"].notna().any(), "has no score, though others have one"
    )
    judgement = judge(_as_truth(calls), found, blocks, rule, iou)
    scoring = Scoring(rule, iou, judgement.table, judgement.curves)
    if out is not None:
        _save(scoring, storage.absolute(out))
    return scoring


def _read(url: str, settings: DataSettings) -> pd.DataFrame:
    # A long table is millions of small objects and no cycles. Searching them for cycles would double the time.
    collecting = gc.isenabled()
    gc.disable()
    try:
        annotations = read_annotations(url, settings)
    finally:
        if collecting:
            gc.enable()
    require_clean(annotations)
    for problem in {problem.kind: problem for problem in reversed(annotations.problems)}.values():
        display.say(f"Note: {problem}")
    return annotations.calls


def _read_detections(url: str, settings: ScoreSettings) -> tuple[pd.DataFrame, pd.Series | None]:
    """Our own predictions also say where each recording is, and which were scored at all."""
    home = folder_of(url).rstrip("/") if url.endswith(f"/{DETECTIONS}") else url
    if not storage.exists(storage.join(home, MARKER)):
        own = {"classes": settings.detections.classes or settings.data.classes}
        found = _read(url, settings.detections.model_copy(update=own))
        _refuse(found, (found["label"] == "") & found["start_s"].notna(), "has no label")
        if n_others := (found["status"] != "present").sum():
            display.say(
                f"Note: {n_others:,} rows among the detections say absent or unknown, and are left out."
            )
        return found[found["status"] == "present"], None
    folder = PredictionFolder.open(home)
    if (recordings := folder.recordings).empty:
        raise UserError(f"The prediction in {home} is unfinished. Run `soundfold predict` again.")
    urls = recordings[recordings["problem"].isna()].set_index("file")["url"]
    found = folder.detections
    return found.assign(
        file=found["file"].map(urls).fillna(found["file"]), table=DETECTIONS, row=found.index + 2
    ), urls


def _paired(
    calls: pd.DataFrame, found: pd.DataFrame, scored_files: pd.Series | None
) -> tuple[pd.DataFrame, pd.DataFrame, list[str]]:
    named = found[["table", "file"]]
    if scored_files is not None:
        named = pd.concat([named, pd.DataFrame({"table": DETECTIONS, "file": scored_files})])
    in_truth, in_found, blocks = pair_recordings(calls, named)
    calls, found = calls.assign(recording=in_truth), found.assign(recording=in_found[: len(found)])
    covered, annotated = np.isin(in_truth, in_found), np.isin(found["recording"], in_truth)
    if len(in_truth) and len(in_found) and not covered.any():
        display.say(
            f"Note: no recording is in both tables. The truth names {calls['file'].iloc[0]!r}, and the "
            f"detections {named['file'].iloc[0]!r}."
        )
    elif not annotated.all():
        display.say(
            f"Note: {(~annotated).sum():,} detections count as false because the truth has no row for their "
            f"recordings, such as {found['file'][~annotated].iloc[0]!r}."
        )
    if scored_files is not None and not covered.all():
        display.say(
            f"Note: {(~covered).sum():,} rows of the truth are left out, as their recordings were not scored."
        )
        calls = calls[covered]
    return calls, found, blocks


def _classified(
    calls: pd.DataFrame, found: pd.DataFrame, data: DataSettings, rule: Rule
) -> tuple[pd.DataFrame, pd.DataFrame]:
    called, detected = (list(rows["label"].unique()) for rows in (calls[calls["status"] == "present"], found))
    labels = [*called, *detected]
    names = class_of_labels(labels, data.classes)
    if rule == "biodcase" and not data.classes:
        names |= class_of_labels(labels, BIODCASE_CLASSES)
    if called and detected and not set(map(names.get, called)) & set(map(names.get, detected)) - {None}:
        display.say(
            f"Note: no class is in both tables. The truth has {some(called)}, and the detections {some(detected)}. "
            "data.classes={name: [label, label]} joins labels."
        )
    # A doubt whose label is a word such as "unknown" is about every class.
    names = dict.fromkeys(("", *data.unknown_labels), ANY_CLASS) | names
    calls, found = (
        rows.assign(**{"class": rows["label"].map(names).astype("str")}).dropna(subset="class")
        for rows in (calls, found)
    )
    return calls, found


def _as_truth(calls: pd.DataFrame) -> pd.DataFrame:
    calls = calls[calls["status"] != "absent"]
    calls = calls.drop_duplicates(["recording", "class", "status", "start_s", "end_s", "low_hz", "high_hz"])
    whole = calls["start_s"].isna()
    if n_whole := (whole & (calls["status"] == "present")).sum():
        display.say(
            f"Note: {n_whole:,} rows of the truth have no times. Detections in their recordings are not counted."
        )
    return calls.fillna({"start_s": 0, "end_s": WHOLE_FILE_S}).assign(
        doubtful=whole | (calls["status"] == "unknown")
    )


def _refuse(found: pd.DataFrame, faulty: pd.Series, fault: str) -> None:
    if faulty.any():
        table, row = found.loc[faulty, ["table", "row"]].iloc[0]
        raise UserError(f"{table}, row {row}: The detection {fault}. Fill that in, or remove the row.")


def _save(scoring: Scoring, url: str) -> None:
    from soundfold.detect.pictures import curves_png

    storage.write(storage.join(url, "scores.csv"), to_csv(scoring.table))
    if scoring.curves:
        points = pd.concat(scoring.curves, names=["class"]).reset_index("class")
        storage.write(storage.join(url, "precision_recall.csv"), to_csv(points))
        title = f"Rule {scoring.rule}, IoU {scoring.iou:g}"
        storage.write(storage.join(url, "precision_recall.png"), curves_png(title, scoring.curves))
