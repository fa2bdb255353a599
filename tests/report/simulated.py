"""A run folder of any size, filled with simulated results around the settings and weights of a real one."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import soundfile
from pyarrow import parquet
from scipy.special import expit

from soundfold.experiment.loading import dump, load
from soundfold.experiment.variants import expand
from soundfold.hashing import digest
from soundfold.results.folder import RunFolder
from soundfold.results.inventory import BlockRecord, HeldOut, Inventory
from soundfold.results.predictions import SCHEMA
from soundfold.results.scorebook import METRICS
from soundfold.scoring.choice import choose
from soundfold.scoring.comparison import compare
from soundfold.scoring.stability import FOLD_KEYS, summarize
from soundfold.scoring.variance import variance_sources
from soundfold.scoring.windows import Curve, window_metrics

ABLATION = [variant.name for variant in expand(load("getnetupam-ablation"))]
WINDOWS_AN_HOUR = 108
FILES_A_BLOCK = 4


def simulate(real, out, variants=("a", "b"), blocks=("north", "south"), folds=2, windows=400, classes=None):
    """`windows` are tested in each block, and half as many again validate. Later variants are mostly better."""
    out, rng, classes = Path(out), np.random.default_rng(0), classes or real.manifest.classes
    template = Path(real.path("trials", real.trials["trial"].iloc[-1]))
    result, hours = json.loads((template / "result.json").read_text()), windows / WINDOWS_AN_HOUR
    folder = _begin(real, out, variants, blocks, folds, classes, hours)
    names, rows = [f"recording <i>{at}.wav" for at in range(FILES_A_BLOCK)], []
    skill = np.linspace(1.6, 2.6, len(variants)) + rng.normal(0, 0.15, len(variants))
    for at, block in enumerate(blocks):
        labels = rng.random((windows * 5 // 2, len(classes))) < 0.04 + 0.04 * (at % 3)
        noise, val = rng.normal(size=labels.shape), np.arange(len(labels)) >= windows
        (out / "audio" / str(at)).mkdir(parents=True)
        for name in names:
            soundfile.write(out / "audio" / str(at) / name, rng.normal(0, 0.1, 250 * 120), 250)
        start_s = np.repeat(rng.integers(0, 100, len(labels)).astype(float), len(classes))
        shared = {
            "split": pa.array(np.repeat(np.where(val, "val", "test"), len(classes))),
            "file": pa.array(np.repeat([f"{at}/{rng.choice(names)}" for _ in labels], len(classes))),
            "start_s": start_s,
            "end_s": start_s + 8.192,
            "class": pa.array(np.tile(classes, len(labels))),
            "label": labels.ravel().astype(np.int8),
        }
        for variant, own in zip(variants, skill, strict=True):
            for fold in range(folds):
                gain = own + rng.normal(0, 0.2) + 0.4 * (at % 3)
                logits = gain * labels + 0.8 * noise + 0.6 * rng.normal(size=labels.shape) - 2
                scores, trial = expit(logits).astype(np.float32), digest(variant, block, fold)
                key = {"variant": variant, "test_block": block, "inner_fold": fold, "repeat": 0}
                columns = {name: pa.repeat(value, scores.size) for name, value in key.items()}
                (home := out / "trials" / trial).mkdir(parents=True)
                table = pa.table(columns | shared | {"score": scores.ravel()}, SCHEMA)
                parquet.write_table(table, home / "predictions.parquet", compression="zstd")
                shutil.copy(template / "weights.safetensors", home)
                record = {"id": trial, "classes": classes, "thresholds": [0.5] * len(classes)}
                record |= {"history": _history(rng, overfits=own < 1.9)}
                (home / "result.json").write_text(json.dumps(result | key | record))
                for name, label, score in zip(classes, labels.T, scores.T, strict=True):
                    metrics = window_metrics(
                        label[~val], score[~val], hours, 0.5, Curve.of(label[val], score[val])
                    )
                    done = {"calls": label[~val].sum(), "status": "done", "trial": trial}
                    rows.append(key | {"class": name, "level": "window"} | metrics | done)
    trials = pd.DataFrame(rows, columns=[*FOLD_KEYS, *METRICS, "calls", "status", "trial"])
    write_tables(
        folder,
        trials.sort_values("variant", key=lambda names: names.map(list(variants).index), kind="stable"),
    )
    gflops = rng.choice([1.2, 3.4, 7.9, 7.91, 7.92], len(variants))
    costs = {"gflops": gflops, "parameters": gflops * 6e5, "inference_s_per_window": gflops / 300}
    folder.write_table(
        "efficiency", pd.DataFrame({"variant": variants, **costs, "device": "a simulated CPU"})
    )
    return folder


def write_tables(folder, trials):
    """Those that a run with these trials would have."""
    manifest = folder.manifest
    tables = {"trials": trials, "summary": summarize(trials.drop(columns=["status", "trial"]))}
    if not (trials["status"] == "pending").any():
        tables |= {"choice": choose(trials).table, "variance": variance_sources(trials, manifest.sites)}
        if len(manifest.variants) > 1:
            tables["comparison"] = compare(trials, manifest.reference, manifest.sites, None)
    for name, table in tables.items():
        folder.write_table(name, table)


def undo(folder, status, which):
    """Makes the trials that `which` picks from the table pending or failed."""
    trials = folder.trials
    picked = which(trials)
    trials.loc[picked, [*METRICS, "calls"]] = np.nan
    trials.loc[picked, "status"] = status
    for trial in trials.loc[picked, "trial"].unique():
        shutil.rmtree(home := Path(folder.path("trials", trial)))
        if status == "failed":
            home.mkdir()
            (home / "error.txt").write_text("Traceback:\nMemoryError: <b>out</b> of memory\n")
    write_tables(folder, trials)


def copied(folder, out):
    return RunFolder.open(shutil.copytree(folder.url, out))


def _begin(real, out, variants, blocks, folds, classes, hours):
    out.mkdir(parents=True, exist_ok=True)
    marker = json.loads(Path(real.path("run.json")).read_text())
    (out / "run.json").write_text(json.dumps(marker | {"id": digest(str(out))}))
    (out / "experiment.yaml").write_text(dump(real.experiment))
    shared = {
        "trials": dict.fromkeys(blocks, folds),
        "reviewed_hours": dict.fromkeys(blocks, [hours] * len(classes)),
    }
    record = {"years": [], "recordings": FILES_A_BLOCK, "hours": hours, "calls": [100] * len(classes)}
    manifest = real.manifest.model_copy(
        update={
            "name": "simulated",
            "classes": tuple(classes),
            "sites": {block: block for block in blocks},
            "reference": variants[0],
            "variants": [
                real.manifest.variants[-1].model_copy(update=shared | {"name": name}) for name in variants
            ],
            "corpus": Inventory(
                root=str(out / "audio"),
                blocks=[BlockRecord(name=block, sites=[block], **record) for block in blocks],
                held_out={
                    block: HeldOut(blocks=[block], support_blocks=[], support_years=[]) for block in blocks
                },
            ),
        }
    )
    (out / "manifest.json").write_text(manifest.model_dump_json())
    return RunFolder.open(out)


def _history(rng, overfits):
    epochs = np.arange(1, 31)
    train = 0.05 + 0.5 * np.exp(-epochs / 4)
    val = (train + 0.08 + overfits * 0.004 * epochs) * rng.normal(1, 0.02, 30) * rng.normal(1, 0.08)
    return [
        {"epoch": int(at), "train_loss": one, "val_loss": other}
        for at, one, other in zip(epochs, train, val, strict=True)
    ]
