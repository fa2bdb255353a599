"""Detections and scores in the forms that other programs read."""

import re
from collections.abc import Iterator

import numpy as np
import pandas as pd
import pyarrow as pa

from soundfold.corpus.names import folder_of, name_of
from soundfold.detect.detections import Part
from soundfold.scoring.presence import Seconds

RAVEN_HEADER = (
    "Selection\tView\tChannel\tBegin Time (s)\tEnd Time (s)\tLow Freq (Hz)\tHigh Freq (Hz)\t"
    "Begin File\tBegin Path\tFile Offset (s)\tAnnotation\tScore\n"
)
SCORES_SCHEMA = pa.schema(
    {
        "file": pa.string(),
        "start_s": pa.float64(),
        "end_s": pa.float64(),
        "start_utc": pa.timestamp("ms", "UTC"),
        "class": pa.string(),
        "score": pa.float32(),
    }
)

_BREAKS = re.compile(r"[\t\r\n]")


def described(detections: pd.DataFrame, recordings: pd.DataFrame, classes: tuple[str, ...]) -> pd.DataFrame:
    """Each detection with its `label` and the columns of its recording."""
    label = pd.Series(classes, dtype="str").to_numpy()[detections["class_id"]]
    return detections.assign(label=label).join(recordings.reset_index(drop=True), on="recording")


def utc_text(seconds: Seconds | pd.Series, unit: str = "ms") -> pd.Series:
    """ISO 8601, or empty text for NaN.

    >>> utc_text(np.array([86_400.25, np.nan])).tolist()
    ['1970-01-02T00:00:00.250+00:00', '']
    """
    times = _as_datetime(np.asarray(seconds)).astype(f"datetime64[{unit}]")
    text = np.where(np.isnat(times), "", np.strings.add(times.astype(str), "+00:00"))
    return pd.Series(text, getattr(seconds, "index", None), dtype="str")


def plain_table(found: pd.DataFrame, *, dated: bool) -> pd.DataFrame:
    table = found[["file", "label", "start_s", "end_s", "low_hz", "high_hz", "score"]]
    return table.assign(**dict(zip(("start_utc", "end_utc"), _times(found), strict=True))) if dated else table


def biodcase_table(found: pd.DataFrame) -> pd.DataFrame:
    """The dataset is the folder that a recording is in. Rows are placed by date, so undated ones are left out."""
    found = found[found["start_utc_s"].notna()]
    names = {
        "dataset": [name_of(folder_of(url).rstrip("/")) for url in found["url"]],
        "filename": list(map(name_of, found["url"])),
        "annotation": found["label"],
    }
    times = dict(zip(("start_datetime", "end_datetime"), _times(found), strict=True))
    return pd.DataFrame(names | times, found.index, dtype="str")


def raven_rows(found: pd.DataFrame) -> Iterator[tuple[int, float, float, str]]:
    """The channel, the times in the file, and the cells after them, which are the same in any table."""
    columns = found[["channel", "start_s", "end_s", "low_hz", "high_hz", "url", "label", "score"]]
    for channel, start_s, end_s, low_hz, high_hz, url, label, score in columns.itertuples(index=False):
        path, name = _cell(url), _cell(label)
        rest = f"{low_hz:.3f}\t{high_hz:.3f}\t{name_of(path)}\t{path}\t{start_s}\t{name}\t{score:.6f}"
        yield channel + 1, start_s, end_s, rest


def raven_lines(rows: list[tuple[int, float, float, str]], n_before: int = 0, offset_s: float = 0) -> str:
    """In a table over many files, selections are numbered on, and times run on from `offset_s`."""
    return "".join(
        f"{number}\tSpectrogram 1\t{channel}\t{round(offset_s + start_s, 9)}\t{round(offset_s + end_s, 9)}\t{rest}\n"
        for number, (channel, start_s, end_s, rest) in enumerate(rows, n_before + 1)
    )


def audacity_lines(found: pd.DataFrame) -> Iterator[str]:
    """A label, and below it the line on which Audacity keeps its band."""
    columns = found[["start_s", "end_s", "label", "low_hz", "high_hz"]]
    for start_s, end_s, label, low_hz, high_hz in columns.itertuples(index=False):
        yield f"{start_s:.6f}\t{end_s:.6f}\t{_cell(label)}\n\\\t{low_hz:.6f}\t{high_hz:.6f}\n"


def scores_table(part: Part, classes: tuple[str, ...]) -> pa.Table:
    """A row for each window and class."""
    rows = np.repeat(np.arange(len(part.windows)), len(classes))
    recording, (start_s, end_s) = part.windows.recording[rows], part.span_s(rows)
    columns = [
        pa.array(part.recordings["file"].tolist()).take(recording),
        start_s,
        end_s,
        pa.array(_as_datetime(part.recordings["start_utc_s"].to_numpy()[recording] + start_s)),
        pa.array(classes).take(np.tile(np.arange(len(classes)), len(part.windows))),
        part.scores.ravel(),
    ]
    return pa.table(columns, schema=SCORES_SCHEMA)


def _times(found: pd.DataFrame) -> Iterator[pd.Series]:
    return (utc_text(found["start_utc_s"] + found[edge]) for edge in ("start_s", "end_s"))


def _as_datetime(seconds: Seconds) -> np.typing.NDArray[np.datetime64]:
    return np.asarray(seconds * 1e3).round().astype("datetime64[ms]")


def _cell(text: str) -> str:
    """Neither Raven nor Audacity has a way to quote a tab or a line break."""
    return _BREAKS.sub(" ", text)
