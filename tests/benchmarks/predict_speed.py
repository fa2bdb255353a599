"""Times `soundfold predict` from command to tables, and sets its rate beside the bare model's.

python tests/benchmarks/predict_speed.py MODEL [--hours 10 1000] [--workers 2]

The archive is links to one hour of noise. With `--workers 0` no Ray is started.
"""

import argparse
import multiprocessing
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import psutil
import pyarrow.parquet
import soundfile
import torch

from soundfold.detect.bundle import load_detector
from soundfold.detect.scorer import Scorer
from soundfold.training.hardware import Worker, tune_process

BARE_S = 4


def bare_rate(model):
    """Windows a second, and a second of CPU, for inputs that are in memory already."""
    tune_process(1)
    detector = load_detector(model)
    network, inputs = (
        Scorer(detector, Worker(torch.device("cpu"))).network,
        torch.rand(16, 1, *detector.features.shape),
    )
    network.logits(lambda _: inputs, 64)
    started, cpu_started, n_windows = time.perf_counter(), time.process_time(), 0
    while time.perf_counter() - started < BARE_S:
        n_windows += len(network.logits(lambda _: inputs, 256))
    return n_windows / (time.perf_counter() - started), n_windows / (time.process_time() - cpu_started)


def predict(model, hour, hours, workers):
    """Windows, seconds, seconds of CPU and the peak of the summed resident memory, over all processes."""
    (audio := hour.with_name(f"{hours}-{workers}")).mkdir()
    for at in range(hours):
        (audio / f"{datetime(2024, 1, 1) + timedelta(hours=at):%Y%m%d_%H%M%S}.wav").hardlink_to(hour)
    out = audio.with_suffix(".out")
    pool = ["cluster.ray=true", f"cluster.workers={workers}"] if workers else ["cluster.ray=false"]
    started, peak_bytes, cpu_s = time.perf_counter(), 0, {}
    command = [sys.executable, "-m", "soundfold", "predict", model, audio, *pool, "--out", out]
    process = psutil.Popen(command, stdout=subprocess.DEVNULL)
    while process.poll() is None:
        with suppress(psutil.NoSuchProcess):
            family = [process, *process.children(recursive=True)]
            peak_bytes = max(peak_bytes, sum(one.memory_info().rss for one in family))
            cpu_s |= {one.pid: sum(one.cpu_times()[:2]) for one in family}
        with suppress(psutil.TimeoutExpired):
            process.wait(0.5)
    n_windows = pyarrow.parquet.read_metadata(out / "scores.parquet").num_rows // len(
        load_detector(model).classes
    )
    figures = n_windows, time.perf_counter() - started, sum(cpu_s.values()), peak_bytes / 1e6
    print(
        f"{hours:,} h, {workers} workers: {{:,}} windows, {{:.1f}} s, {{:.1f}} s of CPU, {{:,.0f}} MB".format(
            *figures
        )
    )
    return np.array(figures)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("--hours", type=int, nargs=2, default=[10, 1000])
    parser.add_argument("--workers", type=int, default=2)
    options = parser.parse_args()
    rate, n_processes = load_detector(options.model).features.frames.sample_rate, max(options.workers, 1)
    with tempfile.TemporaryDirectory() as folder:
        soundfile.write(
            hour := Path(folder, "hour.wav"), np.random.default_rng(0).normal(0, 0.1, 3600 * rate), rate
        )
        predict(options.model, hour, 1, 0)
        few, many = (predict(options.model, hour, hours, options.workers) for hours in options.hours)
    with multiprocessing.get_context("spawn").Pool(n_processes) as pool:
        by_clock, by_cpu = np.mean(pool.map(bare_rate, [options.model] * n_processes), axis=0) * [
            n_processes,
            1,
        ]
    print(f"Bare model: {by_clock:,.0f} windows a second, {by_cpu:,.0f} a second of CPU")
    for name, (n_windows, seconds, cpu_s, _) in (("With start-up", many), ("Each further hour", many - few)):
        shares = n_windows / seconds / by_clock, n_windows / cpu_s / by_cpu
        print(f"{name}: {shares[0]:.0%} of that by the clock, {shares[1]:.0%} by CPU")


if __name__ == "__main__":
    main()
