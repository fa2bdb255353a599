"""The table of presence by recorder and hour or day, with the effort behind each row."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from soundfold.detect.formats import utc_text
from soundfold.scoring.presence import PERIODS_S, effort, period_of

KEYS = ["recorder", "hour", "class_id"]
ROWS_PER_TABLE = 100_000


def hourly_counts(found: pd.DataFrame) -> pd.Series:
    """How many of these described detections each of `KEYS` has, while its recorder was deployed."""
    start_s, end_s = (found["start_utc_s"] + found[edge] for edge in ("start_s", "end_s"))
    kept = ((start_s + end_s) / 2).between(found["deployed_utc_s"], found["recovered_utc_s"], "left")
    hour = period_of(start_s[kept].to_numpy(), end_s[kept].to_numpy(), PERIODS_S["hour"])
    return found[kept].assign(hour=hour).groupby(KEYS).size()


def presence_tables(
    recordings: pd.DataFrame, hourly: pd.Series, classes: tuple[str, ...], level: str, min_count: int
) -> Iterator[pd.DataFrame]:
    """`recorder, start_utc, class, effort_h, detections, present`, in pieces. Without effort the last two are empty."""
    period_s, n_classes = PERIODS_S[level], len(classes)
    heard = recordings.assign(
        start_s=recordings["start_utc_s"].clip(lower=recordings["deployed_utc_s"]),
        end_s=(recordings["start_utc_s"] + recordings["length_s"]).clip(upper=recordings["recovered_utc_s"]),
    )
    counted = dict(iter(hourly.rename("n").reset_index().groupby("recorder")))
    for recorder, own in heard[heard["start_s"] < heard["end_s"]].groupby("recorder"):
        periods, effort_s = effort(own["start_s"].to_numpy(), own["end_s"].to_numpy(), period_s)
        counts = np.zeros((len(periods), n_classes), dtype=np.int32)
        if (found := counted.get(recorder)) is not None:
            place = np.searchsorted(periods, found["hour"] * PERIODS_S["hour"] // period_s)
            np.add.at(counts, (place, found["class_id"]), found["n"])
        for first in range(0, counts.size, ROWS_PER_TABLE):
            row, class_id = np.divmod(np.arange(first, min(first + ROWS_PER_TABLE, counts.size)), n_classes)
            detections = pd.Series(counts[row, class_id], dtype="Int64").mask(effort_s[row] == 0)
            yield pd.DataFrame(
                {
                    "recorder": recorder,
                    "start_utc": utc_text(periods[row] * float(period_s), "s"),
                    "class": np.array(classes, dtype=object)[class_id],
                    "effort_h": (effort_s[row] / 3600).round(6),
                    "detections": detections,
                    "present": (detections >= min_count).astype("Int64"),
                }
            )
