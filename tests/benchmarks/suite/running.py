"""Runs an experiment's variants on the suite's corpora in a pool of processes, without Ray or MLflow."""

import os
import shutil
import time
from concurrent.futures import ProcessPoolExecutor, as_completed
from dataclasses import replace
from functools import cache
from multiprocessing import get_context

import numpy as np
import pandas as pd
import torch

from soundfold.experiment.loading import load
from soundfold.experiment.variants import expand
from soundfold.folds.schemes import UNUSED
from soundfold.training.hardware import Worker, tune_process
from tests.benchmarks.suite import corpora
from tests.training.in_process import Bench

BOBWHITE = "bobwhite"
PLACE = ["corpus", "variant", "site", "seed"]
METRICS = ["ap", "fp_per_hour_r90", "precision", "recall", "f1"]


@cache
def _bench(root, experiment, overrides, scratch, device):
    precision = Worker(torch.device(device)).hardware().precision
    return Bench(
        scratch / str(os.getpid()),
        f"data.root={root}",
        source=experiment,
        store=scratch / "frames",
        tiny=overrides,
        device=device,
        precision=precision,
    )


def _store(*bench):
    tune_process(1)
    _bench(*bench)


def _thinned(planned, share):
    """Keeps this share of the recordings that train, and of those that validate."""
    role, recording = planned.fold.role.copy(), planned.stored.windows.recording
    for rows in (planned.fold.train, planned.fold.val):
        place = np.unique(recording[rows], return_inverse=True)[1]
        role[rows[place * share % 1 >= share]] = UNUSED
    return replace(planned, fold=replace(planned.fold, role=role))


def _trial(bench, share, corpus, variant, site, seed):
    """The first inner fold of one held-out site, so that seeds differ in nothing else."""
    tune_process(1)
    bench, started = _bench(*bench), time.process_time()
    planned = _thinned(bench.plan(site * bench.study.experiment.folds.inner, variant, seed), share)
    result, _, _ = bench.run(planned)
    shutil.rmtree(planned.trial.files.url)
    torch.cuda.empty_cache()
    rows = pd.DataFrame(bench.book.rows.pop(planned)).query("level in ('window', 'event')")
    place = dict(zip(PLACE, (corpus, planned.key.variant, site, seed), strict=True))
    course = {"epochs": len(result["history"]), "best_epoch": result["best_epoch"]}
    table = rows[["class", "level", *METRICS]].assign(**place, **course, cpu_s=time.process_time() - started)
    return table[[*place, *table.columns.drop([*place])]]


def run(options):
    """Appends each trial's rows to `options.csv` as it ends, and skips the trials that are there already.

    Gives the names of the variants.
    """
    names = [variant.name for variant in expand(load(options.experiment, options.overrides))]
    roots = {name: options.scratch / options.part / name for name in corpora.PARTS[options.part]}
    if options.part == "untuned":
        roots[BOBWHITE] = options.data / "bobwhite-3sites"
    order, roots = list(roots), {name: roots[name] for name in options.corpora or roots}
    shared = options.experiment, tuple(options.overrides), options.scratch, options.device
    done = set(pd.read_csv(options.csv).set_index(PLACE).index) if options.csv.exists() else set()
    with ProcessPoolExecutor(options.processes, get_context("spawn")) as pool:
        stored = []
        for name, root in roots.items():
            if name != BOBWHITE:
                corpora.write(options.part, name, root, options.data, pool.map)
            stored.append(pool.submit(_store, root, *shared))
        trials = []
        for seed in options.seeds:
            for (name, root), ready in zip(roots.items(), stored, strict=True):
                ready.result()
                first = order.index(name) + seed
                trials += [
                    pool.submit(
                        _trial, (root, *shared), options.share, name, names.index(variant), site, seed
                    )
                    for variant in options.variants or names
                    for site in np.arange(first, first + options.sites) % corpora.SITES
                    if (name, variant, site, seed) not in done
                ]
        for count, trial in enumerate(as_completed(trials), 1):
            if error := trial.exception():
                print(f"A trial failed: {error!r}", flush=True)
                continue
            trial.result().round(4).to_csv(
                options.csv, mode="a", header=not options.csv.exists(), index=False
            )
            if count % 30 == 0:
                print(f"{time.strftime('%X')}: {count} of {len(trials)} trials", flush=True)
    return names
