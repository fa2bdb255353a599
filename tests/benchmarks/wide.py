"""Times everything that a user waits for, on a small synthetic corpus and on ten times as much.

    python -m tests.benchmarks.wide [--cases presence,s3] [--steps run,predict] [--json FILE]

Each case differs from `presence` (250 Hz, one class, a local disk) in one way. Its steps are Python functions in one
process, with libraries imported and Ray running, so that what grows with the input is not hidden by start-up. The
case `commands` is the small `presence` through the command line, start-up included. Models are tiny and train for
one epoch, which leaves the time around them. Steps that a chosen one needs are run too.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager, redirect_stdout
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

import soundfold
from soundfold import storage
from soundfold.corpus.synthetic import SyntheticSettings, generate
from soundfold.engine.cluster import Cluster
from soundfold.experiment.settings import ClusterSettings
from tests.cluster.services import S3, Program, free_ports, listens
from tests.support import COMMAND

SITES, RECORDINGS, DURATION_S, GROWTH = 2, 6, 60, 10
SETTINGS = (
    "features={sample_rate: 250, window_s: 8.192, n_fft: 64, stft_hop: 64}",
    "folds={scheme: fixed, test: [site-1], val: 0.3}",
    "model={name: tracer, width: 8}",
    "train={epochs: 1, batch_size: 16, compile: false}",
)
NEEDS = {"report": "run", "explain": "run", "ui": "run", "train": "run"}
NEEDS |= {"predict": "train", "int8": "train", "export": "train", "score": "predict"}
SAME_AT_ANY_SIZE = {"models", "export"}


@dataclass(frozen=True)
class Case:
    settings: tuple[str, ...] = ()
    synthetic: dict = field(default_factory=dict)
    n_classes: int = 1


CASES = {
    "presence": Case(),
    "boxes": Case(("task=boxes", "model={name: yolo-tiny, width: 8}")),
    "weak": Case(("labels={regime: target-only, timed: false}", "loss.name=an"), n_classes=2),
    "48kHz": Case(
        ("features={sample_rate: 48000, n_fft: 4096, stft_hop: 4096, scale: mel, n_mels: 32}",),
        {"sample_rate": 48_000},
    ),
    "100classes": Case(synthetic={"calls_per_hour": 3600, "duration_s": 3 * DURATION_S}, n_classes=100),
    "s3": Case(),
    "commands": Case(),
}


def write_corpus(root, case, size):
    usual = {"sites": SITES, "recordings": RECORDINGS * size, "duration_s": DURATION_S, "calls_per_hour": 180}
    generate(SyntheticSettings(**usual | case.synthetic), root)
    calls = pd.read_csv(url := f"{root}/annotations.csv")
    calls["label"] = [f"call-{at % case.n_classes}" for at in range(len(calls))]
    storage.write(url, calls.to_csv(index=False))


def functions(at, settings):
    audio, run, model = f"{at}/audio", f"{at}/run", f"{at}/model"
    return {
        "inspect": lambda: soundfold.inspect(audio, *settings),
        "models": lambda: soundfold.list_models(audio, *settings),
        "plan": lambda: soundfold.plan(audio, *settings, out=f"{at}/planned"),
        "windows": lambda: soundfold.windows(audio, *settings, out=f"{at}/windows"),
        "run": lambda: soundfold.run(audio, *settings, out=run),
        "report": lambda: soundfold.write_report(run),
        "explain": lambda: soundfold.explain(run, out=f"{at}/explained", top=1, embeddings=0),
        "train": lambda: soundfold.train(run, out=model),
        "predict": lambda: soundfold.predict(model, audio, "cluster.ray=false", out=f"{at}/found"),
        "int8": lambda: soundfold.predict(model, audio, "cluster.ray=false", "precision=int8", out=f"{at}/8"),
        "score": lambda: soundfold.score(f"{audio}/annotations.csv", f"{at}/found", rule="time"),
        "export": lambda: soundfold.export(model, out=f"{at}/model.onnx"),
    }


def commands(at, settings):
    audio, run, model = f"{at}/audio", f"{at}/run", f"{at}/model"

    def command(*arguments):
        return lambda: subprocess.run([*COMMAND, *arguments], check=True, stdout=sys.stderr)

    def ui():
        (port,) = free_ports(1)
        with Program([*COMMAND, "ui", run, "--port", port, "--no-browser"], f"{at}/ui.log") as program:
            program.until(lambda: listens(port), "MLflow listened")

    return {
        **{name: command(name, audio, *settings) for name in ("inspect", "models", "plan")},
        "run": command("run", audio, *settings, "--out", run),
        "report": command("report", run),
        "explain": command("explain", run, "--top=1", "--embeddings=0", "--out", f"{at}/explained"),
        "ui": ui,
        "train": command("train", run, "--out", model),
        "predict": command("predict", model, audio, "--out", f"{at}/found"),
        "score": command("score", f"{audio}/annotations.csv", f"{at}/found", "--rule=time"),
        "export": command("export", model, "--out", f"{at}/model.onnx"),
    }


@contextmanager
def place(name):
    with tempfile.TemporaryDirectory() as folder, ExitStack() as servers:
        if name == "s3":
            os.environ.update(servers.enter_context(S3(Path(folder))).variables)
        if name != "commands":  # After the store, so that workers get its keys.
            servers.enter_context(Cluster(ClusterSettings())).start()
        yield "s3://whales" if name == "s3" else folder


def measure(name, wanted):
    """A function's first round pays for imports and for starting workers, so it is not reported."""
    case = CASES[name]
    rounds = {"small": 1} if name == "commands" else {"first": 1, "small": 1, "large": GROWTH}
    with place(name) as root:
        for title, size in rounds.items():
            write_corpus(f"{root}/{title}/audio", case, size)
            steps = (commands if name == "commands" else functions)(
                f"{root}/{title}", SETTINGS + case.settings
            )
            for step, work in steps.items():
                if (wanted and step not in wanted) or (step in SAME_AT_ANY_SIZE and title == "large"):
                    continue
                started = time.perf_counter()
                with redirect_stdout(sys.stderr):
                    work()
                if title != "first":
                    yield {"case": name, "step": step, "size": size, "seconds": time.perf_counter() - started}


def with_needs(steps):
    return {*steps, *with_needs([NEEDS[step] for step in steps if step in NEEDS])} if steps else set()


def table(rows):
    """Markdown, with the seconds at each size."""
    cells = pd.DataFrame(rows).groupby(["step", "case"], sort=False)["seconds"]
    grid = cells.agg(lambda both: " / ".join(f"{one:.1f}" for one in both)).unstack(sort=False).fillna("")
    lines = [["", *grid.columns], ["---"] * (1 + grid.shape[1]), *grid.itertuples()]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--cases", type=lambda text: text.split(","), default=list(CASES))
    parser.add_argument("--steps", type=lambda text: text.split(","), default=[])
    parser.add_argument("--json", type=Path)
    options, rows = parser.parse_args(), []
    if unknown := {*options.cases} - CASES.keys() | {*options.steps} - {"ui", *functions("", ())}:
        parser.error(f"there is no {min(unknown)}")
    for name in options.cases:
        for row in measure(name, with_needs(options.steps)):
            print(json.dumps(row), flush=True)
            rows.append(row)
            if options.json:
                options.json.write_text(json.dumps(rows, indent=1))
    print(table(rows))


if __name__ == "__main__":
    main()
