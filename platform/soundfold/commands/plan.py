"""`soundfold plan`: what a run would do and cost. It reads headers alone, and keeps no trained weight."""

import os
from typing import Any

import torch

from soundfold.commands.display import duration, table_text
from soundfold.commands.preparing import decide, describe_features, describe_problems, lay_out, planned_gflop
from soundfold.corpus.l48 import ImageCorpus
from soundfold.experiment.loading import Source, load
from soundfold.experiment.recipes import Recipes
from soundfold.experiment.study import Study, View, trial_seed
from soundfold.experiment.variants import Variant
from soundfold.features.store import FrameStore, sources
from soundfold.features.timeline import PRESENT
from soundfold.folds.schemes import Fold
from soundfold.results.folder import RunFolder
from soundfold.training.bags import Bags
from soundfold.training.hardware import Worker, tune_process
from soundfold.training.schedule import Schedule
from soundfold.training.timing import seconds_per_window

MEASURED_BATCH_GFLOP = {"cpu": 10, "cuda": 2000}
"""Bounds the batch that is measured, so that a plan for a large network takes seconds."""
COPIES_OF_WEIGHTS = 2
"""One in the trial's folder, and one among MLflow's artifacts."""


def plan(
    experiment: Source = None, *overrides: str, out: str | os.PathLike[str] | None = None
) -> dict[str, Any]:
    """The folds, the number of trials, the storage, and the time on this machine from a few measured steps."""
    settings = load(experiment, overrides)
    study = lay_out(settings, RunFolder.choose(settings, experiment, out), settings.store)
    recipes = Recipes(study.corpus.classes)
    worker = Worker(torch.device("cuda" if torch.cuda.is_available() else "cpu"))
    decided = decide(worker.hardware(), planned_gflop(study, recipes))
    threads = torch.get_num_threads()
    tune_process(settings.cluster.cpus_per_worker)
    try:
        speeds: dict[str, tuple[float, float]] = {}
        variants = [
            _cost(study, one, recipes, worker, speeds) for one in study.with_train(**decided).variants
        ]
    finally:
        torch.set_num_threads(threads)
    features = list(dict.fromkeys(view.windows.features for view in study.views.values()))
    specs = set() if isinstance(study.corpus, ImageCorpus) else {one.frames for one in features}
    stores = [FrameStore("", spec) for spec in specs]
    slots = torch.cuda.device_count() or max((os.cpu_count() or 1) // settings.cluster.cpus_per_worker, 1)
    view = study.views[study.variants[0].name]
    positive = (view.windows.given == PRESENT).any(axis=1)
    return {
        "trials": study.most_trials,
        "search": list(settings.sweep.search),
        "classes": list(study.corpus.classes),
        "blocks": sorted(study.corpus.recordings["block"].unique()),
        "test_blocks": list(study.sites),
        "excluded": list(settings.data.exclude),
        "features": [describe_features(one) for one in features],
        "folds": [
            {"test_block": fold.test_block, "inner_fold": fold.inner_fold}
            | {name: len(getattr(fold, name)) for name in ("train", "val", "test")}
            | {
                f"{name}_positive": int(positive[getattr(fold, name)].sum())
                for name in ("train", "val", "test")
            }
            for fold in view.folds
        ],
        "variants": variants,
        "frames_bytes": sum(
            store.size_bytes(one) for store in stores for one in sources(study.corpus.recordings, store.spec)
        ),
        "weights_bytes": sum(variant["weights_bytes"] for variant in variants),
        "device": worker.hardware().name,
        **decided,
        "trials_at_once": slots,
        "estimated_s": sum(variant["estimated_s"] for variant in variants) / min(slots, study.most_trials),
        "notes": describe_problems(study.corpus),
    }


def _cost(
    study: Study, variant: Variant, recipes: Recipes, worker: Worker, speeds: dict[str, tuple[float, float]]
) -> dict[str, Any]:
    """`speeds` keeps the seconds a window of each network so far. Beside a network, a loss costs little."""
    view, train = study.views[variant.name], variant.settings.train
    size = recipes.size(variant.settings, view.windows.features)
    schedules = [_schedule(view, variant, fold) for fold in view.folds]
    affordable = int(MEASURED_BATCH_GFLOP[worker.device.type] / max(size.gflops, 1e-6))
    eager = variant.settings.model_copy(update={"train": train.model_copy(update={"compile": False})})
    recipe = recipes.recipe(eager, view.windows.features)
    batch_size = max(min(schedules[0].batch_size, affordable), 2)
    if (
        key := repr((variant.settings.model, recipe.architecture.shape, train.precision, batch_size))
    ) not in speeds:
        speeds[key] = seconds_per_window(worker, recipe, batch_size)
    training_s, scoring_s = speeds[key]
    seconds = sum(
        train.epochs * (schedule.n_steps * schedule.batch_size * training_s + schedule.n_rescored * scoring_s)
        + (train.epochs * len(fold.val) + len(fold.test)) * scoring_s
        for schedule, fold in zip(schedules, view.folds, strict=True)
    )
    trials = study.most_trials_of(variant)
    return {
        "variant": variant.name,
        "trials": trials,
        "weights_bytes": 4 * size.parameters_with_statistics * COPIES_OF_WEIGHTS * trials,
        "estimated_s": seconds / len(view.folds) * trials,
    }


def _schedule(view: View, variant: Variant, fold: Fold) -> Schedule:
    settings = variant.settings
    supervision = view.supervision(settings.labels, fold, trial_seed(settings, fold, 0))
    _, recordings, labels = supervision.select(view.windows, fold.train)
    return Schedule(labels, settings.train, bags=Bags.of(supervision, recordings, settings.train.bag_windows))


def plan_text(planned: dict[str, Any]) -> str:
    splits = ("train", "val", "test")
    folds = [
        [
            fold["test_block"],
            str(fold["inner_fold"]),
            *(f"{fold[s]:,} ({fold[f'{s}_positive']:,})" for s in splits),
        ]
        for fold in planned["folds"]
    ]
    variants = [
        [one["variant"], f"{one['trials']:,}", duration(one["estimated_s"])] for one in planned["variants"]
    ]
    compiled = " The run will compile its models, and so be quicker." if planned["compile"] else ""
    lines = [
        *(f"Note: {note}" for note in planned["notes"]),
        *planned["features"],
        f"Blocks: {', '.join(planned['blocks'])}",
        *([f"Excluded: {', '.join(planned['excluded'])}"] if planned["excluded"] else []),
        "\nWindows (with a call) in each fold",
        table_text(["test block", "inner fold", *splits], folds) + "\n",
        table_text(["variant", "trials", "worker time"], variants) + "\n",
        f"{planned['trials']:,} trials" + (", unless the search prunes some." if planned["search"] else "."),
        f"Storage: {planned['frames_bytes'] / 1e6:,.0f} MB of frames "
        f"and {planned['weights_bytes'] / 1e6:,.0f} MB of weights.",
        f"Time: about {duration(planned['estimated_s'])} of training, {planned['trials_at_once']} trial(s) at once on "
        f"this machine's {planned['device']}, from a few eager steps.{compiled}",
    ]
    return "\n".join(lines)
