"""soundfold beside its peers on a CPU, in one run, on the same synthetic audio, model, batch and threads.

    python -m venv PEER && PEER/bin/pip install opensoundscape
    python -m tests.benchmarks.speed --peer PEER/bin/python [--only features,resnet,arpan,sweep] [--json FILE]

soundfold is timed through the functions that users call, in processes of its own, with their start-up. A peer
is timed on a sample of the same files, without its start-up.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import torch

from soundfold.corpus.synthetic import SyntheticSettings, generate
from soundfold.experiment.loading import load
from soundfold.experiment.recipes import Recipes
from soundfold.experiment.study import Study, open_corpus
from soundfold.results.folder import RunFolder
from soundfold.training.schedule import Schedule
from tests.benchmarks import arpan_speed
from tests.benchmarks.plain_pytorch import Cached, Script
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


def row(work, against, theirs, ours, **more):
    return {"work": work, "against": against, "theirs": theirs, "ours": ours, "ratio": ours / theirs, **more}


def beside_opensoundscape(title, work, root, threads, ours, options):
    script = Path(__file__).with_name("opensoundscape_side.py")
    output = subprocess.check_output(
        list(map(str, [options.peer, script, work, root, options.batch, threads])), text=True
    )
    return row(title, "OpenSoundscape", float(output.split()[-1]), ours)


def features(folder, options):
    """Both sides have every core."""
    root = corpus(folder / "audio", 1, options.hours)
    arguments = ["getnetupam", *PAPER, f"data.root={root}", f"store={folder / 'frames'}"]
    ours = (
        options.hours
        * WINDOWS_PER_HOUR
        / seconds(sys.executable, "-c", f"import soundfold; soundfold.windows(*{arguments})")
    )
    return [beside_opensoundscape("audio to features", "features", root, os.cpu_count(), ours, options)]


def resnet(folder, options):
    """Training is an epoch with its validation; prediction is the whole command."""
    root, threads = corpus(folder / "audio", 2, 3), f"cluster.cpus_per_worker={options.threads}"
    overrides = [
        *PAPER,
        f"data.root={root}",
        "model.name=resnet18",
        "folds={scheme: fixed, test: site-1, val: 0.05}",
    ]
    overrides += [
        f"train={{epochs: 3, negatives: 1, batch_size: {options.batch}, compile: {options.compile}}}",
        threads,
    ]
    seconds(*COMMAND, "run", "getnetupam", *overrides, "--out", folder / "run")
    trial = folder / "run/trials" / RunFolder.open(folder / "run").trials["trial"].iloc[0]
    experiment = load(folder / "run")
    (view,) = Study.of(experiment, open_corpus(experiment)).views.values()
    schedule = Schedule(view.windows.labels[view.folds[0].train], experiment.train)
    epoch_s = json.loads((trial / "result.json").read_text())["history"][-1]["seconds"]
    training = schedule.n_steps * schedule.batch_size / epoch_s

    archive = corpus(folder / "archive", 1, options.archive_hours)
    alone = "cluster.ray=false", f"compile={options.compile}"
    whole_s = seconds(*COMMAND, "predict", trial, archive, threads, *alone, "--out", folder / "found")
    prediction = options.archive_hours * WINDOWS_PER_HOUR / whole_s
    return [
        beside_opensoundscape("ResNet-18 training", "training", root, options.threads, training, options),
        beside_opensoundscape(
            "ResNet-18 prediction", "prediction", archive, options.threads, prediction, options
        ),
    ]


def arpan(_, options):
    return arpan_speed.measured(options)


def sweep(folder, options):
    """Both sides have every core, and soundfold starts with an empty compiler cache.

    The script's time is that of one epoch and one test of each variant, multiplied out over epochs and folds.
    """
    root = corpus(folder / "audio", 3, 2, duration_s=1080)
    overrides = [
        *PAPER,
        f"data.root={root}",
        f"model.width={options.width}",
        f"train.batch_size={options.batch}",
    ]
    overrides += [f"train.epochs={options.sweep_epochs}", *options.sweep_overrides]
    cold = f"TORCHINDUCTOR_CACHE_DIR={folder / 'compiled'}"
    ours_s = seconds("env", cold, *COMMAND, "run", "getnetupam-ablation", *overrides, "--out", folder / "run")

    torch.set_num_threads(os.cpu_count())
    experiment = load("getnetupam-ablation", overrides)
    study = Study.of(experiment, open_corpus(experiment))
    (view,), recipes = set(study.views.values()), Recipes(study.corpus.classes)
    np.save(
        folder / "cached.npy", inputs(store_windows(study.corpus, view.windows, folder / "frames"))[:, None]
    )
    dataset, fold = Cached(folder / "cached.npy", view.windows.labels == 1), view.folds[0]
    schedules = [Schedule(view.windows.labels[one.train], experiment.train) for one in view.folds]
    trained = options.sweep_epochs * sum(schedule.windows_per_epoch for schedule in schedules)
    scored = sum(options.sweep_epochs * len(one.val) + len(one.test) for one in view.folds)
    theirs_s, batch = 0.0, fold.train[: options.batch].tolist()
    for variant in study.variants:
        script = Script(
            recipes.recipe(variant.settings, view.windows.features).architecture.build(),
            dataset,
            options.batch,
        )
        for work, windows in ((script.train, trained), (script.score, scored)):
            work(batch[:2])
            started = time.perf_counter()
            work(batch)
            theirs_s += windows * (time.perf_counter() - started) / len(batch)
    windows = trained * len(study.variants)
    return [
        row(
            "ablation sweep",
            "plain PyTorch",
            windows / theirs_s,
            windows / ours_s,
            theirs_s=theirs_s,
            ours_s=ours_s,
        )
    ]


if __name__ == "__main__":
    parts = {part.__name__: part for part in (features, resnet, arpan, sweep)}
    arguments = arpan_speed.parser(__doc__)
    arguments.add_argument("--peer", help="the Python of an environment that has OpenSoundscape")
    arguments.add_argument("--only", default=",".join(parts))
    arguments.add_argument("--hours", type=int, default=2000, help="of audio to turn into features")
    arguments.add_argument("--archive-hours", type=int, default=150, help="of audio to predict on")
    arguments.add_argument("--compile", default="false", help="whether ResNet-18 is compiled")
    arguments.add_argument("--sweep-epochs", type=int, default=2)
    arguments.add_argument("sweep_overrides", nargs="*", metavar="key=value", help="for the sweep")
    arguments.set_defaults(device="cpu")
    options, rows = arguments.parse_args(), []
    for name in options.only.split(","):
        with tempfile.TemporaryDirectory() as scratch:
            rows += parts[name](Path(scratch), options)
    arpan_speed.publish(rows, options)
