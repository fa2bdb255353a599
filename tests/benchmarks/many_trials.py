"""The cost of a trial beyond its training, with MLflow, and the driver's memory as trials go by.

usage: python -m tests.benchmarks.many_trials [TRIALS]
"""

import json
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil

from soundfold.results.folder import RunFolder
from tests.cluster.services import Program
from tests.faults.runs import check_mlflow
from tests.support import COMMAND, TINY

TRIALS_PER_REPEAT = 2 * 2  # variants x inner folds, for one test block


def main(n_trials=1000):
    with tempfile.TemporaryDirectory() as folder:
        out, memory_mb = Path(folder, "out"), {}
        overrides = "folds.test=[site-1]", f"sweep.repeats={n_trials // TRIALS_PER_REPEAT}"
        started = time.monotonic()
        with Program([*COMMAND, "run", "demo", *TINY, *overrides, "--out", out], Path(folder, "log")) as run:
            while run.process.poll() is None:
                memory_mb.setdefault(len(list(out.glob("trials/*"))), run.process.memory_info().rss / 1e6)
                cpu_s = run.cpu_s()
                time.sleep(1)
            wall_s = time.monotonic() - started
            assert run.wait() == 0, run.output
        results = [json.loads(path.read_text()) for path in out.glob("trials/*/result.json")]
        check_mlflow(f"sqlite:///{out}/mlflow.db", RunFolder.open(out))
    cores, count = len(psutil.Process().cpu_affinity()), len(results)
    training_s = sum(epoch["seconds"] for result in results for epoch in result["history"])
    print(f"{count:,} trials in {wall_s:.0f} s on {cores} cores: {wall_s / count:.3f} s each, all told")
    print(f"All processes together computed for {cpu_s / count:.3f} s a trial")
    print(f"Epochs take {training_s / count:.3f} s a trial")
    print(f"Overhead a trial: {(wall_s - training_s / cores) / count:.3f} s of the run's length")
    print(f"                  {(cores * wall_s - training_s) / count:.3f} s of a core")
    done, sizes = zip(*sorted(memory_mb.items()), strict=True)
    for share in (0.1, 0.25, 0.5, 0.75, 0.95):
        print(f"Driver after {share * count:5.0f} trials: {np.interp(share * count, done, sizes):.0f} MB")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
