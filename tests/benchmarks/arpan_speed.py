"""Full-size ARPA-N on soundfold's path, beside the same network in a plain PyTorch script.

    python -m tests.benchmarks.arpan_speed [--device cuda] [--batch 16] [--threads 1] [--json FILE] [--against OLD]

Each side runs in a process of its own, with the same windows, batch and threads. It needs neither Ray nor MLflow.
"""

import argparse
import statistics
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context

import numpy as np
import torch

from soundfold.experiment.loading import load
from soundfold.experiment.study import open_corpus
from soundfold.losses.bce import Bce
from soundfold.models.arpan import Arpan
from soundfold.models.building import Architecture, measure
from soundfold.models.settings import ArpanSettings
from soundfold.training.hardware import Worker, tune_process
from soundfold.training.learner import Learner
from soundfold.training.network import Network
from soundfold.training.trial import source
from tests.benchmarks.plain_pytorch import Cached, Script
from tests.benchmarks.record import Record, row
from tests.features.stored import index, inputs, store_windows

FEATURES = {"sample_rate": 250, "window_s": 65.536, "n_fft": 256, "stft_hop": 64, "normalize": "minmax"}
SHAPE = (128, 256)
STEPS = {"cpu": 1, "cuda": 50}
"""Timed together, so that a GPU's queue stays full."""
PASSES = {"training": 3, "inference": 1}
"""Work as a multiple of the forward pass."""


def per_second(work, amount, options):
    """The median rate after a warm-up."""
    seconds = []
    while len(seconds) < 4 or sum(seconds[1:]) < options.seconds:
        started = time.perf_counter()
        work()
        if options.device == "cuda":
            torch.cuda.synchronize()
        seconds.append(time.perf_counter() - started)
    return amount / statistics.median(seconds[1:])


def rows_of(stored, options):
    return np.arange(STEPS[options.device] * options.batch) % len(stored.windows)


def has_bfloat16(options):
    """Emulated, one step of it takes minutes."""
    return Worker(torch.device(options.device)).hardware().precision == "bfloat16"


def plain(options, stored, cache, bfloat16):
    if bfloat16 and not has_bfloat16(options):
        return [None] * len(PASSES)
    torch.set_num_threads(options.threads)
    model, rows = Arpan(ArpanSettings(width=options.width), SHAPE, 1), rows_of(stored, options).tolist()
    script = Script(model, Cached(cache, stored.windows.labels == 1), options.batch, options.device, bfloat16)
    return [per_second(partial(work, rows), len(rows), options) for work in (script.train, script.score)]


def ours(options, stored, _):
    tune_process(options.threads)
    worker, rows = Worker(torch.device(options.device)), rows_of(stored, options)
    model, hardware = Arpan(ArpanSettings(width=options.width), SHAPE, 1), worker.hardware()
    network = Network(model, worker, hardware.precision, hardware.can_compile)
    learner, windows = (
        Learner(network, Bce(), weight_decay=0, cuda_graphs=options.cuda_graphs),
        source(stored, rows, worker),
    )
    steps = np.arange(len(rows)).reshape(-1, options.batch)

    def train():
        learner.begin_epoch(1)
        assert sum(learner.step(batch, 0.001) for batch in windows.batches(steps, None)).isfinite()

    @torch.no_grad()
    def score():
        if options.device == "cpu":
            return network.logits(windows.inputs, len(rows)).sigmoid()
        network.eval()
        return torch.cat([network(windows.inputs(step)).logits for step in steps]).sigmoid().cpu()

    return [per_second(work, len(rows), options) for work in (train, score)]


def matrix_gflops(options):
    torch.set_num_threads(options.threads)
    dtype = getattr(torch, Worker(torch.device(options.device)).hardware().precision)
    size = 8192 if options.device == "cuda" else 2048
    matrix = torch.rand(size, size, device=options.device).to(dtype)
    return per_second(
        lambda: matrix @ matrix, 2 * size**3 / 1e9, argparse.Namespace(**vars(options) | {"seconds": 1})
    )


def share_of_limit(rate, gflop_per_window, limit):
    """Products are counted as the plain network has them, so a method that saves some can pass 1."""
    return {"share_of_limit": rate * gflop_per_window / limit, "limit_gflops": limit}


def measured(options):
    """A row of figures for training and one for inference."""
    with (
        tempfile.TemporaryDirectory() as folder,
        ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool,
    ):
        corpus = open_corpus(load("demo", ["synthetic={recordings: 1, duration_s: 3600}"]), folder)
        stored, cache = store_windows(corpus, index(corpus, **FEATURES), folder), f"{folder}/cached.npy"
        np.save(cache, inputs(stored)[:, None])
        sides = partial(plain, bfloat16=False), partial(plain, bfloat16=True), ours
        rates = [pool.submit(side, options, stored, cache).result() for side in sides]
        limit = pool.submit(matrix_gflops, options).result()
    gflops = measure(Architecture(ArpanSettings(width=options.width), SHAPE, 1)).gflops
    return [
        row(f"ARPA-N {work}", "plain PyTorch", theirs, own, theirs_in_bfloat16=mixed)
        | share_of_limit(own, gflops * passes, limit)
        for (work, passes), theirs, mixed, own in zip(PASSES.items(), *rates, strict=True)
    ]


def parser(description):
    parser = argparse.ArgumentParser(description=description.splitlines()[0])
    parser.add_argument("--batch", type=int, default=16)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--width", type=int, default=64, help="of ARPA-N")
    parser.add_argument(
        "--seconds", type=float, default=5, help="the least time for which a rate is measured"
    )
    parser.add_argument("--cuda-graphs", action="store_true")
    Record.add_options(parser)
    return parser


if __name__ == "__main__":
    arguments = parser(__doc__)
    arguments.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    options = arguments.parse_args()
    Record(options).add(measured(options))
