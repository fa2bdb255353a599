"""Times `soundfold report` on 255 trials: 17 variants, 3 blocks of 200 hours and 5 folds, all simulated.

Usage: python -m tests.benchmarks.report_speed RUN [OUT]

RUN is any finished run of one class, which lends its settings and one trial's weights.
"""

import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from soundfold.results.folder import RunFolder
from tests.report.simulated import ABLATION, WINDOWS_AN_HOUR, simulate
from tests.support import command

BLOCKS, HOURS = ("Kerguelen2015", "Casey2017", "BallenyIslands2015"), 200


def main(real, out):
    folder = simulate(RunFolder.open(real), out, ABLATION, BLOCKS, folds=5, windows=HOURS * WINDOWS_AN_HOUR)
    started = time.perf_counter()
    command("report", folder.url, check=True)
    seconds, size_mb = time.perf_counter() - started, Path(folder.path("report.html")).stat().st_size / 1e6
    print(f"{folder.trials['trial'].nunique()} trials: {seconds:.1f} s, {size_mb:.1f} MB")


if __name__ == "__main__":
    with TemporaryDirectory() as scratch:
        main(sys.argv[1], sys.argv[2] if len(sys.argv) > 2 else scratch)
