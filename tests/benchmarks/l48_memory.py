"""Peak memory of a run on made-up metadata of L48's size: 10,000 assets, 420,000 clips and 100 classes.

    python -m tests.benchmarks.l48_memory FOLDER [key=value ...]

It trains one epoch of ROLE with R_P, which keep the largest tables, on images of the published size.
"""

import subprocess
import sys
import time
from functools import cache
from pathlib import Path

import numpy as np
import psutil

from tests.corpus.made_up_l48 import picture, write_l48
from tests.support import COMMAND

SHRUNKEN = (
    "sweep=null",
    "features={n_mels: 30, stft_hop: 3000}",
    "model={name: cnn, width: 4}",
    "loss.name=role",
    "labels.regime=checklist",
    "train={epochs: 1, batch_size: 64, consistency: {predictions: 0.1}}",
)


@cache
def noise():
    return picture([], 1, np.random.default_rng(0), size=(750, 236))


def main(folder, *overrides):
    root = Path(folder, "l48")
    if not (root / "val_split.npy").exists():
        # In the paper's Table A6, about 69,000 clips hold a call.
        write_l48(root, n_classes=100, per_class=100, n_clips=42, labelled=0.2, image=lambda *_: noise())
    arguments = [
        "run",
        "l48",
        f"data.root={root}",
        *SHRUNKEN,
        *overrides,
        "--out",
        f"{folder}/run-{time.time():.0f}",
    ]
    started, peaks = time.monotonic(), {}
    with subprocess.Popen([*COMMAND, *arguments]) as run:
        while run.poll() is None:
            try:
                for process in (driver := psutil.Process(run.pid), *driver.children(recursive=True)):
                    status = Path(f"/proc/{process.pid}/status").read_text()
                    peak_gb = int(status.split("VmHWM:")[1].split()[0]) * 1024 / 1e9
                    name = "driver" if process is driver else process.cmdline()[0][-40:]
                    peaks[name] = max(peaks.get(name, 0), peak_gb)
            except (psutil.Error, OSError, IndexError):
                pass  # A process ended while it was being looked at.
            time.sleep(0.5)
    print(f"Exit status {run.returncode} after {time.monotonic() - started:.0f} s. Peak resident memory:")
    for name, peak_gb in sorted(peaks.items(), key=lambda item: -item[1])[:6]:
        print(f"{peak_gb:6.2f} GB  {name}")


if __name__ == "__main__":
    main(*sys.argv[1:])
