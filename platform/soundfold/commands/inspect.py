"""`soundfold inspect`: what a corpus holds and what is wrong with it, from tables and headers alone."""

import os
from dataclasses import asdict, replace
from typing import Any

import numpy as np
import pandas as pd

from soundfold import storage
from soundfold.commands.display import table_text
from soundfold.corpus.annotations import PLAIN_COLUMNS
from soundfold.corpus.names import some
from soundfold.corpus.problems import describe
from soundfold.corpus.reading import NO_AUDIO_KIND, NO_CALLS_KIND, Survey, survey
from soundfold.corpus.records import Problem
from soundfold.corpus.settings import ABSENT_LABELS, UNKNOWN_LABELS
from soundfold.corpus.writing import to_csv
from soundfold.errors import UserError
from soundfold.experiment.loading import Source, load
from soundfold.experiment.settings import Experiment
from soundfold.experiment.study import open_corpus
from soundfold.features.deriving import derive
from soundfold.features.timeline import PRESENT, UNKNOWN
from soundfold.features.windows import Windows, index_windows

MOST_PROBLEMS_SHOWN = 20
"""Of each kind, in the text. The JSON value has more."""
MOST_CLASSES_BY_BLOCK = 12
TOO_LITTLE = (NO_AUDIO_KIND, NO_CALLS_KIND)
"""These stop a run, but are no fault to someone who only looks at the data."""
QUANTILES = {"p5": 0.05, "median": 0.5, "p95": 0.95}


def inspect(
    experiment: Source = None, *overrides: str, calls: str | os.PathLike[str] | None = None
) -> dict[str, Any]:
    """Blocks, labels and problems. `calls` names a CSV file for every row as it was read.

    Faults of the data do not raise: they are in `problems`, and `ok` is false if one of them is fatal.
    Tables without audio or without calls are `ok`, although they cannot be trained on.
    """
    settings = load(experiment, overrides)
    data = settings.data
    if data.root is None and settings.synthetic is not None:
        data = data.model_copy(update={"root": open_corpus(settings).root})
    found = survey(data, header_cache=settings.store)
    if calls is not None:
        _write_calls(found, storage.absolute(calls))
    problems = list(found.corpus.problems)
    try:
        windows = _windows(found, settings)
    except UserError as error:
        windows = None
        problems.append(Problem("features", str(error)))
    # The parts of a call that crosses files follow each other, and count as one.
    parts = (found.rows["end_s"] - found.rows["start_s"]).groupby((~found.rows["continued"]).cumsum())
    rows = found.rows.assign(length_s=parts.transform("sum", min_count=1))
    rows = rows[~rows["repeat"] & ~rows["continued"]]
    return {
        "root": found.corpus.root,
        "layout": found.layout,
        "tables": list(found.tables),
        "unread": list(found.unread),
        "classes": {name: list(labels) for name, labels in found.labels.items()},
        "features": windows.features.as_settings().model_dump(mode="json") if windows is not None else None,
        "blocks": _blocks(found, rows, windows),
        "labels": _labels(rows),
        "problems": [asdict(problem) for problem in problems],
        "ok": not any(problem.fatal and problem.kind not in TOO_LITTLE for problem in problems),
    }


def _windows(found: Survey, settings: Experiment) -> Windows | None:
    if found.corpus.recordings.empty:
        return None
    return index_windows(found.corpus, derive(settings.features, found.corpus), settings.labels)


def _write_calls(found: Survey, url: str) -> None:
    if url in found.tables.values():
        raise UserError(f"--calls would replace {url}, which is one of the tables that were read.")
    rows = found.rows
    # Read back without these settings, a user's own word for "no call" would be taken for a class.
    own_word = rows["any_class"] & ~rows["label"].isin(ABSENT_LABELS + UNKNOWN_LABELS)
    table = rows.assign(label=rows["label"].mask(own_word, ""))[PLAIN_COLUMNS]
    storage.write(url, to_csv(table.round(9)))


def _blocks(found: Survey, rows: pd.DataFrame, windows: Windows | None) -> list[dict[str, Any]]:
    recordings, classes = found.corpus.recordings, found.corpus.classes
    names = pd.Index(sorted({*recordings["block"].unique(), *rows["block"].unique()}), dtype="str")
    block = names.get_indexer(recordings["block"])
    window_block = block[windows.recording] if windows is not None else np.empty(0, np.int64)
    labels = windows.labels if windows is not None else np.empty((0, len(classes)))

    def per_block(at: np.ndarray, weights: pd.Series | None = None) -> list[Any]:
        return list(np.bincount(at, weights, minlength=len(names)).tolist())

    present = rows[rows["status"] == "present"]
    counts = (
        present.groupby(["label", "block"]).size().unstack(fill_value=0).reindex(columns=names, fill_value=0)
    )
    by_class = {
        "calls": [counts.reindex(found.labels[name]).sum().astype(int).tolist() for name in classes],
        "positive_windows": [per_block(window_block[column == PRESENT]) for column in labels.T],
        "unknown_windows": [per_block(window_block[column == UNKNOWN]) for column in labels.T],
    }
    totals = {
        "recordings": per_block(block),
        "hours": per_block(block, recordings["n_samples"] / recordings["sample_rate"] / 3600),
        "windows": per_block(window_block),
    }
    return [
        {"block": name}
        | {key: values[at] for key, values in totals.items()}
        | {
            key: {one: values[at] for one, values in zip(classes, table, strict=True)}
            for key, table in by_class.items()
        }
        for at, name in enumerate(names)
    ]


def _labels(rows: pd.DataFrame) -> list[dict[str, Any]]:
    """Each label's rows by status, and the spread of its calls' lengths and bands."""
    counts = pd.crosstab(rows["label"], rows["status"]).reindex(
        columns=["present", "absent", "unknown"], fill_value=0
    )
    present = rows[rows["status"] == "present"]
    measures = present.groupby("label")[["length_s", "low_hz", "high_hz"]]
    spreads = {name: measures.quantile(share).to_dict() for name, share in QUANTILES.items()}

    def spread(label: str, measure: str) -> dict[str, float] | None:
        values = {name: spreads[name][measure].get(label, np.nan) for name in QUANTILES}
        return (
            None if np.isnan(values["median"]) else {name: round(value, 6) for name, value in values.items()}
        )

    return [
        {"label": label, **statuses}
        | {name: spread(label, name) for name in ("length_s", "low_hz", "high_hz")}
        for label, statuses in counts.to_dict("index").items()
    ]


def inspect_text(found: dict[str, Any]) -> str:
    tables = f"{len(found['tables']):,} tables" if len(found["tables"]) != 1 else found["tables"][0]
    lines = [f"{found['root']}: layout {found['layout']}, from {tables}"]
    if found["unread"]:
        lines.append(f"Not read: {some(found['unread'])}")
    if features := found["features"]:
        lines.append("Windows of {window_s:g} s every {hop_s:g} s, at {sample_rate} Hz".format_map(features))
    if found["blocks"]:
        lines += ["", _blocks_text(found["blocks"], list(found["classes"]))]
    if found["labels"]:
        lines += ["", _labels_text(found["labels"]), "Medians, with the 5th to 95th percentile in brackets."]
    lines += ["", describe(_problems(found), MOST_PROBLEMS_SHOWN) or "No problems found."]
    return "\n".join(lines)


def first_error(found: dict[str, Any]) -> str:
    return str(next(problem for problem in _problems(found) if problem.fatal))


def _problems(found: dict[str, Any]) -> list[Problem]:
    problems = (Problem(**problem) for problem in found["problems"])
    return [replace(problem, fatal=False) if problem.kind in TOO_LITTLE else problem for problem in problems]


def _blocks_text(blocks: list[dict[str, Any]], classes: list[str]) -> str:
    """One class shares the blocks' table. Several get a second one."""
    total: dict[str, Any] = {"block": "total"}
    total |= {key: sum(block[key] for block in blocks) for key in ("recordings", "hours", "windows")}
    for key in ("calls", "positive_windows", "unknown_windows"):
        total[key] = {name: sum(block[key][name] for block in blocks) for name in classes}

    def of_class(block: dict[str, Any], name: str) -> list[str]:
        counts = [block[key][name] for key in ("positive_windows", "unknown_windows")]
        shares = [
            f"{count:,} ({count / block['windows']:.1%})" if block["windows"] else "-" for count in counts
        ]
        return [f"{block['calls'][name]:,}", *shares]

    shown = classes if len(classes) == 1 else []
    header = ["calls", "positive windows", "unknown windows"]
    text = table_text(
        ["block", "recordings", "hours", "windows", *(header if shown else [])],
        [
            [block["block"], f"{block['recordings']:,}", f"{block['hours']:,.2f}", f"{block['windows']:,}"]
            + [cell for name in shown for cell in of_class(block, name)]
            for block in (*blocks, total)
        ],
    )
    if len(classes) < 2:
        return text
    parts = (*blocks, total) if len(blocks) > 1 and len(classes) <= MOST_CLASSES_BY_BLOCK else (total,)
    rows = [[name, block["block"], *of_class(block, name)] for name in classes for block in parts]
    return f"{text}\n\n{table_text(['class', 'block', *header], rows, n_names=2)}"


def _labels_text(labels: list[dict[str, Any]]) -> str:
    def spread(values: dict[str, float] | None) -> str:
        if values is None:
            return "-"
        median, low, high = (f"{float(f'{values[name]:.3g}'):g}" for name in ("median", "p5", "p95"))
        return f"{median} ({low}-{high})"

    rows = [
        [label["label"] or "(none)"]
        + [f"{label[status]:,}" for status in ("present", "absent", "unknown")]
        + [spread(label[measure]) for measure in ("length_s", "low_hz", "high_hz")]
        for label in labels
    ]
    return table_text(["label", "present", "absent", "unknown", "length s", "low Hz", "high Hz"], rows)
