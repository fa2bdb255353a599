"""Corpora that have no audio behind them, for all that needs only lengths and labels."""

import numpy as np
import pandas as pd

from soundfold.corpus.records import EVERY_CLASS, Corpus
from soundfold.samples import to_samples


def made_up(lengths_s, calls=(), *, blocks=None, reviewed=None, rate=250, band=(np.nan, np.nan), **columns):
    """`calls` and `reviewed` hold (recording, start_s, end_s). A call without times labels its whole file."""
    blocks = blocks or ["site-0"] * len(lengths_s)
    files = [f"{block}/{index}.wav" for index, block in enumerate(blocks)]
    recordings = {
        "file": files,
        "url": files,
        "stamp": files,
        "group": files,
        "block": blocks,
        "site": blocks,
    }
    recordings |= {"split": "", "channel": 0, "sample_rate": rate, "n_samples": to_samples(lengths_s, rate)}

    def stretches(rows, class_id):
        times = np.array([(start or 0, end or lengths_s[at]) for at, start, end in rows]).reshape(-1, 2)
        table = pd.DataFrame(to_samples(times, rate), columns=["start_samples", "end_samples"])
        return table.assign(recording=np.array([row[0] for row in rows], dtype=int), class_id=class_id)

    marks = stretches(calls, 0).assign(low_hz=band[0], high_hz=band[1], unknown=False)
    marks["whole_file"] = np.array([start is None for _, start, _ in calls], dtype=bool)
    whole = [(index, None, None) for index in range(len(lengths_s))]
    table = pd.DataFrame(recordings | columns).assign(start_utc=pd.NaT)
    return Corpus("made-up", ("call",), table, marks, stretches(reviewed or whole, EVERY_CLASS))
