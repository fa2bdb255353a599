"""Time, storage and memory to prepare a synthetic corpus of the paper's size and to start training on it.

usage: python -m tests.benchmarks.paper_corpus FOLDER [HOURS]

The corpus (3.4 GB) is generated in FOLDER if it is not there. The run is stopped once full-size ARPA-N has
trained for a while, and is then started again to see which audio it opens.
"""

import os
import shutil
import signal
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil

from soundfold.corpus.synthetic import SyntheticSettings, generate
from tests.cluster.services import Program, title
from tests.support import COMMAND

SITES = 10
TRAINING_CPU_S = 12
"""A worker that has computed for this long is well into its first epoch."""


def own_bytes(process):
    """Without mapped files, whose pages the system shares and takes back at need."""
    status = Path(f"/proc/{process.pid}/status").read_text()
    return sum(1024 * int(line.split()[1]) for line in status.splitlines() if line.startswith("RssAnon"))


def watch(run, is_over):
    """The most memory of each kind of process until then."""
    peaks = {}

    def look():
        for process in run.family():
            with suppress(OSError):
                name = title(process)
                kind = name.split(".")[0].strip() if name.startswith("ray::") else "other"
                kind = "driver" if process is run.process else kind
                peaks[kind] = max(peaks.get(kind, 0), own_bytes(process))
        run.cpu_s()
        time.sleep(0.3)
        return is_over()

    run.until(look, "the next stage", 3600)
    return ", ".join(f"{kind} {size / 1e9:.2f} GB" for kind, size in peaks.items() if size > 2e8)


def is_training(run):
    with suppress(psutil.Error):
        trials = [process for process in run.family() if ".train" in title(process)]
        return any(process.cpu_times().user > TRAINING_CPU_S for process in trials)


def main(folder, hours=1880):
    corpus, out, hours = Path(folder, f"corpus-{hours}").resolve(), Path(folder, "run").resolve(), int(hours)
    if not (corpus / "annotations.csv").exists():
        settings = SyntheticSettings(
            sites=SITES, recordings=hours // SITES, duration_s=3600, calls_per_hour=10, decoys_per_hour=5
        )
        generate(settings, str(corpus))
    shutil.rmtree(out, ignore_errors=True)
    features = "features={sample_rate: 250, window_s: 65.536, hop_s: 32.768, n_fft: 256, stft_hop: 64}"
    arguments = [*COMMAND, "run", corpus, features, "train.compile=false", "--out", out]

    started = time.monotonic()
    with Program(arguments, Path(folder, "first.log")) as run:
        peaks = watch(run, lambda: "Trials:" in run.output)
        size_gb = sum(path.stat().st_size for path in (out / "frames").rglob("*.*")) / 1e9
        print(f"Prepared {hours:,} hours in {time.monotonic() - started:.0f} s into {size_gb:.2f} GB")
        print(f"All processes together computed for {run.cpu_s():.0f} s")
        print(f"Most own memory while preparing: {peaks}")
        print(f"Most own memory while starting to train: {watch(run, lambda: is_training(run))}", flush=True)
        os.kill(run.process.pid, signal.SIGINT)
        run.wait()

    started, trace = time.monotonic(), Path(folder, "trace")
    tracer = ["strace", "-f", "--seccomp-bpf", "-e", "trace=openat", "-o", trace]
    with Program([*tracer, *arguments], Path(folder, "second.log")) as run:
        run.until(lambda: "Trials:" in run.output, "its trials")
    opened = trace.read_text(errors="replace")
    assert "annotations.csv" in opened
    print(f"A second run came to its trials in {time.monotonic() - started:.0f} s under strace, ", end="")
    print(f"and opened {opened.count('.wav')} audio files")


if __name__ == "__main__":
    main(*sys.argv[1:])
