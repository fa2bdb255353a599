"""A trial's `predictions.parquet`: each window and class, or each box, of its validation and its test."""

import numpy as np
import pyarrow as pa
from pyarrow import parquet

from soundfold import storage
from soundfold.experiment.trials import FoldKey, Planned
from soundfold.features.identity import annotation_digest
from soundfold.features.timeline import UNKNOWN, Indices, Labels
from soundfold.hashing import digest
from soundfold.scoring.box_truth import in_seconds
from soundfold.scoring.merging import Detections
from soundfold.scoring.windows import Scores

SCHEMA = pa.schema(
    {
        "variant": pa.string(),
        "test_block": pa.string(),
        "inner_fold": pa.int64(),
        "repeat": pa.int64(),
        "split": pa.string(),
        "file": pa.string(),
        "start_s": pa.float64(),
        "end_s": pa.float64(),
        "class": pa.string(),
        "label": pa.int8(),
        "score": pa.float32(),
    }
)
BAND = ("low_hz", "high_hz")
"""The columns that boxes add."""


def write_predictions(
    url: str,
    twins: list[Planned],
    files: list[str],
    classes: tuple[str, ...],
    splits: dict[str, tuple[Indices, Scores]],
) -> None:
    """Writes the rows once for each place that the trial fills, unless the file holds just these already.

    `files` names every recording, and `splits` gives the windows and scores of `val` and `test`.
    """
    stored, windows = twins[0].stored, twins[0].stored.windows
    used = np.unique(np.concatenate([windows.recording[rows] for rows, _ in splits.values()]))
    names = [files[recording] for recording in used]
    contents = [
        part
        for rows, scores in splits.values()
        for part in (windows.labels[rows], annotation_digest(stored, rows), scores)
    ]
    places = [(one.key, one.settings.scoring.rule, one.settings.scoring.iou) for one in twins]
    fingerprint = digest(places, names, *contents).encode()
    if _fingerprint(url) == fingerprint:
        return
    band = BAND if twins[0].settings.task == "boxes" else ()
    schema = pa.schema([*SCHEMA, *((name, pa.float64()) for name in band)], {b"fingerprint": fingerprint})
    file_names, class_names = pa.array(names), pa.array(classes)

    def group(key: FoldKey, split: str, found: Detections, labels: Labels) -> pa.Table:
        boxes = in_seconds(windows, found.marks)
        columns = [
            *(pa.repeat(value, labels.size) for value in (*key, split)),
            file_names.take(np.searchsorted(used, boxes.recording)),
            boxes.start_s,
            boxes.end_s,
            class_names.take(found.marks.class_id),
            pa.array(labels, mask=labels == UNKNOWN),
            found.score,
            *(getattr(boxes, name) for name in band),
        ]
        return pa.table(columns, schema=schema)

    with storage.writing(url) as path, parquet.ParquetWriter(path, schema, compression="zstd") as writer:
        for planned in twins:
            for split, (rows, scores) in splits.items():
                for found, labels in planned.settings.scorer.predictions(windows, rows, scores):
                    writer.write_table(group(planned.key, split, found, labels))


def _fingerprint(url: str) -> bytes | None:
    fs, path = storage.filesystem(url)
    try:
        with fs.open(path, "rb", cache_type="none") as file:
            return (parquet.read_schema(file).metadata or {}).get(b"fingerprint")
    except (FileNotFoundError, pa.ArrowInvalid):
        return None
