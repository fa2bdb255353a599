"""Kills processes of a sweep at random moments, and compares its results with an unbroken sweep's.

usage: python -m tests.benchmarks.soak [KILLS] [SEED] [key=value ...]

Only descendants of the sweeps that this script starts are killed. A sweep whose driver, or whose Ray, was
killed is started again with the same command. After any other kill it must carry on by itself.
"""

import random
import sys
import tempfile
import time
from collections import Counter
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path

import psutil
from pandas.testing import assert_frame_equal

from soundfold.results.folder import RunFolder
from tests.cluster.services import title
from tests.faults.runs import check_mlflow, diary, experiment, scores, start

VICTIMS = {"trial": 10, "helper": 4, "driver": 4, "raylet": 1, "gcs_server": 1}
"""The odds of each. A helper is any other worker of Ray's: one that computes frames, the board and so on."""
FATAL = {"driver", "raylet", "gcs_server"}
START_S, LONGEST_SILENCE_S = 10, 150
SITES = ("site-1", "site-2", "site-3")
VARIANTS = {name: {"loss.label": name, "train.lr": lr} for name, lr in [("quick", 0.01), ("slow", 0.003)]}
SWEEP = ("train.epochs=10",)
TABLES = ("summary", "comparison", "variance", "ensembles")


def kind_of(process, run):
    name = title(process)
    if process is run.process:
        return "driver"
    if name.startswith("ray::") and "Agent" not in name:
        return "trial" if "Train" in name or "Trial" in name else "helper"
    return name.partition(" ")[0].rpartition("/")[2]


def processes_of(kind, run):
    return [process for process in run.family() if kind_of(process, run) == kind]


def moments(rng, kills, n_epochs):
    """Epochs begun, and seconds after that. By the clock alone, most kills would fall in some start-up."""
    early = [(0, rng.uniform(0, START_S)) for _ in range(kills // 10)]
    return early + sorted(
        (rng.randrange(1, int(0.85 * n_epochs)), rng.random()) for _ in range(kills - len(early))
    )


def main(kills=20, seed=0, *overrides):
    rng, folder = random.Random(int(seed)), Path(tempfile.mkdtemp(prefix="soak-"))
    print(f"Logs and results: {folder}", flush=True)
    calm, stormy = folder / "calm", folder / "stormy"
    with start(calm, *experiment(calm, SITES, VARIANTS), *SWEEP, *overrides, "--out", calm / "out") as run:
        assert run.wait(1800) == 0, run.output

    # The pause keeps the sweep going for all the kills, and changes no number.
    arguments = [
        *experiment(stormy, SITES, VARIANTS, pause_s=0.4),
        *SWEEP,
        *overrides,
        "--out",
        stormy / "out",
    ]
    killed, finished = Counter(), {}
    with ExitStack() as runs:
        run = runs.enter_context(start(stormy, *arguments))
        for epochs, delay_s in moments(rng, int(kills), len(diary(calm))):
            run.until(
                lambda due=epochs: (
                    len(diary(stormy).drop_duplicates(["label", "trial", "epoch", "rank"])) >= due
                ),
                "a kill",
            )
            time.sleep(delay_s)
            (kind,) = rng.choices(list(VICTIMS), list(VICTIMS.values()))
            victims = run.until(partial(processes_of, kind, run), f"a {kind} could be killed")
            for path in stormy.glob("out/trials/*/training.json"):
                finished.setdefault(path, path.stat().st_mtime_ns)
            victim = rng.choice(victims)
            print(f"{len(finished):2} trials done; killing {kind}: {title(victim)[:40]}", flush=True)
            with suppress(psutil.NoSuchProcess):
                victim.kill()
                killed[kind] += 1
            if kind in FATAL:
                run.kill()  # As when a machine is lost, and a scheduler starts the job again.
                run = runs.enter_context(start(stormy, *arguments))
        while run.process.poll() is None:
            time.sleep(1)
            news = max(path.stat().st_mtime for path in (run.log, *stormy.glob("diary")))
            assert time.time() - news < LONGEST_SILENCE_S, f"The sweep hangs:\n{run.output}"
        assert run.wait() == 0, run.output

    broken, unbroken = RunFolder.open(stormy / "out"), RunFolder.open(calm / "out")
    assert_frame_equal(scores(broken), scores(unbroken), check_exact=True)
    for name in TABLES:
        assert len(unbroken.table(name))
        assert_frame_equal(broken.table(name), unbroken.table(name), check_exact=True)
    assert all(path.stat().st_mtime_ns == written for path, written in finished.items())
    _, folds = check_mlflow(f"sqlite:///{broken.url}/mlflow.db", broken)
    print(f"After {dict(killed)}: the tables of {len(folds)} trials are the same, and MLflow is whole.")
    print(f"No finished trial was repeated; {len(diary(stormy)) - len(diary(calm))} epochs were.")


if __name__ == "__main__":
    main(*sys.argv[1:])
