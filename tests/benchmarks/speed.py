"""soundfold beside its peers on a CPU, in one run, on the same synthetic audio, model, batch and threads.

    python3.12 -m venv PEER && PEER/bin/pip install opensoundscape==0.13.2
    python -m tests.benchmarks.speed --peer PEER/bin/python [--only features,resnet,arpan,sweep]
                                     [--json FILE] [--against OLD]

soundfold is timed through the functions that users call, in processes of its own, with their start-up. A peer
is timed on a sample of the same files, without its start-up.
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import torch

from soundfold.corpus.synthetic import SyntheticSettings, generate
from soundfold.experiment.loading import load
from soundfold.experiment.recipes import Recipes
from soundfold.experiment.study import Study, open_corpus
from soundfold.models.building import measure
from soundfold.results.folder import RunFolder
from soundfold.training.schedule import Schedule
from tests.benchmarks import arpan_speed
from tests.benchmarks.arpan_speed import PASSES, has_bfloat16, matrix_gflops, share_of_limit
from tests.benchmarks.plain_pytorch import Cached, Script
from tests.benchmarks.record import Record, cores, row
from tests.features.stored import inputs, store_windows
from tests.support import COMMAND

WINDOWS_PER_HOUR = 108
PAPER = (
    "data.classes=null",
    "data.exclude=[]",
    "data.block_by=site",
    "scoring.timing_block=null",
    "folds.test=null",
)
"""What lets the paper's presets run on a synthetic corpus."""


def corpus(folder, sites, recordings, duration_s=3600):
    settings = SyntheticSettings(sites=sites, recordings=recordings, duration_s=duration_s, calls_per_hour=20)
    generate(settings, str(folder))
    return folder


def seconds(*command):
    started = time.perf_counter()
    subprocess.run(list(map(str, command)), check=True, stdout=sys.stderr)
    return time.perf_counter() - started


@contextmanager
def confined(n_cores):
    """Processes started within this have so many cores, even for threads that only read audio."""
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, sorted(allowed)[-n_cores:])
    try:
        yield
    finally:
        os.sched_setaffinity(0, allowed)


def opensoundscape(work, root, threads, options):
    command = (
        options.peer,
        Path(__file__).with_name("opensoundscape_side.py"),
        work,
        root,
        options.batch,
        threads,
    )
    with confined(threads):
        return float(subprocess.check_output(list(map(str, command)), text=True).split()[-1])


def study_of(experiment):
    study = Study.of(experiment, open_corpus(experiment))
    (view,), recipes = set(study.views.values()), Recipes(study.corpus.classes)
    models = [recipes.recipe(one.settings, view.windows.features).architecture for one in study.variants]
    return study, view, models


def features(folder, options):
    """Both sides have every core."""
    root = corpus(folder / "audio", 1, options.hours)
    arguments = ["getnetupam", *PAPER, f"data.root={root}", f"store={folder / 'frames'}"]
    ours = (
        options.hours
        * WINDOWS_PER_HOUR
        / seconds(sys.executable, "-c", f"import soundfold; soundfold.windows(*{arguments})")
    )
    return [
        row("audio to features", "OpenSoundscape", opensoundscape("features", root, cores(), options), ours)
    ]


def resnet(folder, options):
    """Training is a median epoch after the first. Prediction is the whole command.

    Our epochs include validating on a twentieth as many windows, and OpenSoundscape's steps reading their audio.
    """
    root, threads = corpus(folder / "audio", 2, 3), f"cluster.cpus_per_worker={options.threads}"
    overrides = [
        *PAPER,
        f"data.root={root}",
        "model.name=resnet18",
        "folds={scheme: fixed, test: site-1, val: 0.05}",
        f"train={{epochs: 5, negatives: 1, batch_size: {options.batch}, compile: {options.compile}}}",
        threads,
    ]
    seconds(*COMMAND, "run", "getnetupam", *overrides, "--out", folder / "run")
    trial = folder / "run/trials" / RunFolder.open(folder / "run").trials["trial"].iloc[0]
    study, view, (model,) = study_of(load(folder / "run"))
    schedule = Schedule(view.windows.labels[view.folds[0].train], study.experiment.train)
    history = json.loads((trial / "result.json").read_text())["history"]
    ours = schedule.n_steps * schedule.batch_size / statistics.median(one["seconds"] for one in history[1:])
    gflops, limit = measure(model).gflops, matrix_gflops(options)
    theirs = opensoundscape("training", root, options.threads, options)
    share = share_of_limit(ours, gflops * PASSES["training"], limit)
    yield row("ResNet-18 training", "OpenSoundscape", theirs, ours, **share)

    archive = corpus(folder / "archive", 1, options.archive_hours)
    theirs = opensoundscape("prediction", archive, options.threads, options)
    for at, more in enumerate([[], *map(str.split, options.predict_with)]):
        arguments = trial, archive, threads, "cluster.ray=false", *more, "--out", folder / f"found-{at}"
        with confined(options.threads):
            ours = options.archive_hours * WINDOWS_PER_HOUR / seconds(*COMMAND, "predict", *arguments)
        title = " ".join(["ResNet-18 prediction", *more])
        yield row(title, "OpenSoundscape", theirs, ours, **share_of_limit(ours, gflops, limit))


def arpan(_, options):
    return arpan_speed.measured(options)


def sweep(folder, options):
    """Both sides have every core, and soundfold starts with an empty compiler cache.

    The script's time is that of a batch of each variant, trained and scored, multiplied out over epochs and folds.
    """
    root = corpus(folder / "audio", 3, 2, duration_s=options.sweep_recording_s)
    overrides = [
        *PAPER,
        f"data.root={root}",
        f"model.width={options.width}",
        f"train={{epochs: {options.sweep_epochs}, batch_size: {options.batch}, compile: true}}",
        *options.sweep_overrides,
    ]
    study, view, models = study_of(load("getnetupam-ablation", overrides))
    train, labels = study.experiment.train, view.windows.labels
    trained = train.epochs * sum(Schedule(labels[one.train], train).windows_per_epoch for one in view.folds)
    scored = sum(train.epochs * len(one.val) + len(one.test) for one in view.folds)

    torch.set_num_threads(cores())
    cache = folder / "cached.npy"
    np.save(cache, inputs(store_windows(study.corpus, view.windows, folder / "frames"))[:, None])
    dataset, batch = Cached(cache, labels == 1), view.folds[0].train[: options.batch].tolist()

    def script_s(model, bfloat16):
        script = Script(model.build(), dataset, options.batch, bfloat16=bfloat16)
        return trained * per_window_s(script.train, batch) + scored * per_window_s(script.score, batch)

    theirs_s = sum(script_s(model, False) for model in models)
    mixed_s = sum(script_s(model, True) for model in models) if has_bfloat16(options) else None
    limit = matrix_gflops(options) * cores() / options.threads
    cold = f"TORCHINDUCTOR_CACHE_DIR={folder / 'compiled'}"
    ours_s = seconds("env", cold, *COMMAND, "run", "getnetupam-ablation", *overrides, "--out", folder / "run")

    windows = trained * len(models)
    gflop = (PASSES["training"] * trained + scored) * sum(measure(model).gflops for model in models)
    yield (
        row("ablation sweep", "plain PyTorch", windows / theirs_s, windows / ours_s)
        | {"theirs_in_bfloat16": mixed_s and windows / mixed_s, "theirs_s": theirs_s, "ours_s": ours_s}
        | {"trials": len(models) * len(view.folds)}
        | share_of_limit(1 / ours_s, gflop, limit)
    )


def per_window_s(work, batch):
    work(batch[:2])
    started = time.perf_counter()
    work(batch)
    return (time.perf_counter() - started) / len(batch)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (features, resnet, arpan, sweep)}
    arguments = arpan_speed.parser(__doc__)
    arguments.add_argument("--peer", help="the Python of an environment that has OpenSoundscape")
    arguments.add_argument("--only", default=",".join(parts))
    arguments.add_argument("--hours", type=int, default=2000, help="of audio to turn into features")
    arguments.add_argument("--archive-hours", type=int, default=150, help="of audio to predict on")
    arguments.add_argument("--compile", default="false", help="whether ResNet-18 is compiled for training")
    arguments.add_argument(
        "--predict-with", action="append", default=[], metavar="key=value", help="adds a row of prediction"
    )
    arguments.add_argument("--sweep-epochs", type=int, default=2)
    arguments.add_argument("--sweep-recording-s", type=int, default=1080, help="each site has two recordings")
    arguments.add_argument("sweep_overrides", nargs="*", metavar="key=value", help="for the sweep")
    arguments.set_defaults(device="cpu")
    options = arguments.parse_args()
    names = options.only.split(",")
    if unknown := set(names) - set(parts):
        arguments.error(f"--only takes {', '.join(parts)}, and not {', '.join(sorted(unknown))}")
    if {"features", "resnet"} & set(names) and not options.peer:
        arguments.error("features and resnet need --peer")
    record = Record(options)
    for name in names:
        with tempfile.TemporaryDirectory() as scratch:
            for figures in parts[name](Path(scratch), options):
                record.add([figures])
