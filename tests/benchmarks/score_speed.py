"""Times `soundfold score` on a million made-up detections, half of them near one of 250,000 calls."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

rng = np.random.default_rng(0)


def boxes(n):
    start_s, low_hz, recording = rng.uniform(0, 3590, n), rng.uniform(15, 60, n), rng.integers(10_000, size=n)
    return pd.DataFrame(
        {
            "file": [f"site-{at % 10}/{at:05}.wav" for at in recording],
            "label": rng.choice(["a", "b", "c"], n),
            "start_s": start_s,
            "end_s": start_s + rng.uniform(2, 8, n),
            "low_hz": low_hz,
            "high_hz": low_hz + rng.uniform(10, 40, n),
        }
    )


calls = boxes(250_000)
near = pd.concat([calls, calls], ignore_index=True)
near[["start_s", "end_s"]] += rng.uniform(0, 2, (len(near), 1))
found = pd.concat([near, boxes(500_000)]).sample(frac=1, random_state=0).assign(score=rng.random(1_000_000))
with tempfile.TemporaryDirectory() as folder:
    calls.round(3).to_csv(truth := Path(folder, "truth.csv"), index=False)
    found.round(6).to_csv(detections := Path(folder, "found.csv"), index=False)
    started = time.perf_counter()
    subprocess.run([sys.executable, "-m", "soundfold", "score", truth, detections, "--json"], check=True)
    print(f"{time.perf_counter() - started:.1f} s, {sum(os.times()[2:4]):.1f} s of CPU")
