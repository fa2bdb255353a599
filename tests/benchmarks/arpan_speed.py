"""Full-size ARPA-N on soundfold's path, beside the same network in eager float32 PyTorch.

    python tests/benchmarks/arpan_speed.py [--device cuda] [--batch 16] [--threads 1] [--json FILE]

Each side runs in a process of its own, with the same batch and threads. It needs neither Ray nor MLflow.
"""

import argparse
import json
import statistics
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import torch

from soundfold.features.batch import Batch
from soundfold.losses.bce import Bce
from soundfold.models.arpan import Arpan
from soundfold.models.settings import ArpanSettings
from soundfold.training.hardware import Hardware, Worker, tune_process
from soundfold.training.learner import Learner
from soundfold.training.network import Network

SHAPE = (128, 256)


def windows_per_second(step, options, warm_up):
    """The median over steps, and the seconds that warming up took."""
    seconds = []
    while len(seconds) < warm_up + 3 or sum(seconds[warm_up:]) < options.seconds:
        started = time.perf_counter()
        step()
        if options.device == "cuda":
            torch.cuda.synchronize()
        seconds.append(time.perf_counter() - started)
    return options.batch / statistics.median(seconds[warm_up:]), sum(seconds[:warm_up])


def setting(options):
    torch.manual_seed(0)
    inputs = torch.rand(options.batch, 1, *SHAPE, device=options.device)
    labels = torch.randint(2, (options.batch, 1), device=options.device)
    return Arpan(ArpanSettings(width=options.width), SHAPE, 1).to(options.device), inputs, labels


def eager(options):
    torch.set_num_threads(options.threads)
    model, inputs, labels = setting(options)
    optimizer = torch.optim.Adam(model.parameters())

    def train():
        optimizer.zero_grad()
        torch.nn.functional.binary_cross_entropy_with_logits(model(inputs).logits, labels.float()).backward()
        optimizer.step()

    training = windows_per_second(train, options, warm_up=1)
    model.eval()
    with torch.no_grad():
        return training, windows_per_second(lambda: model(inputs), options, warm_up=1)


def tuned(options):
    tune_process(options.threads)
    model, inputs, labels = setting(options)
    worker = Worker(torch.device(options.device))
    hardware = Hardware.of(worker.device)
    network = Network(model, worker, hardware.precision, hardware.can_compile)
    learner = Learner(network, Bce(), weight_decay=0)
    rows = torch.arange(options.batch)
    batch = Batch(inputs, labels.to(torch.int8), torch.empty(0, 6), rows, rows)
    learner.begin_epoch(1)
    training = windows_per_second(lambda: learner.step(batch, 0.001), options, warm_up=2)
    network.eval()
    with torch.no_grad():
        return training, windows_per_second(lambda: network(inputs), options, warm_up=2)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    parser.add_argument("--batch", type=int, default=16)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--width", type=int, default=64)
    parser.add_argument("--seconds", type=float, default=10, help="how long each figure is measured for")
    parser.add_argument("--json", type=Path)
    options = parser.parse_args()
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        sides = [pool.submit(side, options).result() for side in (eager, tuned)]
    hardware = Hardware.of(torch.device(options.device))
    print(f"{hardware.name}, {hardware.precision}, batch {options.batch}, {options.threads} threads")
    print(f"{'windows/s':10} {'eager':>9} {'soundfold':>9} {'ratio':>6} {'warm-up s':>10}")
    figures = {}
    for work, (plain, _), (ours, warm_up_s) in zip(("training", "inference"), *sides, strict=True):
        print(f"{work:10} {plain:9.1f} {ours:9.1f} {ours / plain:6.2f} {warm_up_s:10.0f}")
        figures[work] = {"eager": plain, "soundfold": ours, "ratio": ours / plain, "warm_up_s": warm_up_s}
    if options.json:
        options.json.write_text(json.dumps({"hardware": hardware.name, **figures}, indent=2))


if __name__ == "__main__":
    main()
