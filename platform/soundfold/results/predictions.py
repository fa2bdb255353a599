"""A trial's `predictions.parquet`: a row for each window and class that it validated or was tested on."""

import numpy as np
import pyarrow as pa
from pyarrow import parquet

from soundfold import storage
from soundfold.experiment.trials import FoldKey
from soundfold.features.timeline import UNKNOWN, Indices
from soundfold.features.windows import Windows
from soundfold.hashing import digest
from soundfold.scoring.windows import Scores

ROWS_PER_GROUP = 1_000_000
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


def write_predictions(
    url: str,
    keys: list[FoldKey],
    windows: Windows,
    files: list[str],
    classes: tuple[str, ...],
    splits: dict[str, tuple[Indices, Scores]],
) -> None:
    """Writes the rows once for each key, unless the file holds just these already.

    `files` names every recording, and `splits` gives the windows and scores of `val` and `test`.
    """
    used = np.unique(np.concatenate([windows.recording[rows] for rows, _ in splits.values()]))
    names = [files[recording] for recording in used]
    contents = [part for rows, scores in splits.values() for part in (windows.labels[rows], scores)]
    fingerprint = digest(keys, names, *contents).encode()
    if _fingerprint(url) == fingerprint:
        return
    n_classes, file_names, class_names = len(classes), pa.array(names), pa.array(classes)
    step = max(ROWS_PER_GROUP // n_classes, 1)

    def group(key: FoldKey, split: str, rows: Indices, scores: Scores) -> pa.Table:
        labels = windows.labels[rows].ravel()
        columns = [
            *(pa.repeat(value, labels.size) for value in (*key, split)),
            file_names.take(np.repeat(np.searchsorted(used, windows.recording[rows]), n_classes)),
            *(np.repeat(seconds, n_classes) for seconds in windows.span_s(rows)),
            class_names.take(np.tile(np.arange(n_classes), len(rows))),
            pa.array(labels, mask=labels == UNKNOWN),
            scores.ravel(),
        ]
        return pa.table(columns, schema=SCHEMA)

    schema = SCHEMA.with_metadata({b"fingerprint": fingerprint})
    with storage.writing(url) as path, parquet.ParquetWriter(path, schema, compression="zstd") as writer:
        for key in keys:
            for split, (rows, scores) in splits.items():
                for at in range(0, len(rows), step):
                    writer.write_table(group(key, split, rows[at : at + step], scores[at : at + step]))


def _fingerprint(url: str) -> bytes | None:
    fs, path = storage.filesystem(url)
    try:
        with fs.open(path, "rb", cache_type="none") as file:
            return (parquet.read_schema(file).metadata or {}).get(b"fingerprint")  # type: ignore[no-any-return]
    except (FileNotFoundError, pa.ArrowInvalid):
        return None
