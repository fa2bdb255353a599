"""From settings to windows that can be trained on: the steps that `run` and `train` share."""

from dataclasses import dataclass

import numpy as np

from soundfold.commands import display
from soundfold.commands.framing import listed, stored_frames, unusable
from soundfold.corpus.l48 import ImageCorpus
from soundfold.corpus.reading import require_clean
from soundfold.corpus.records import Corpus
from soundfold.engine.cluster import Cluster
from soundfold.experiment.merging import overridden
from soundfold.experiment.recipes import Recipes
from soundfold.experiment.settings import Experiment
from soundfold.experiment.study import Study, View, open_corpus, with_derived_features
from soundfold.features.gathering import StoredWindows
from soundfold.features.settings import Features
from soundfold.features.store import FrameStore
from soundfold.hashing import digest
from soundfold.results.folder import RunFolder, is_temporary
from soundfold.results.manifest import WHERE_IT_RUNS
from soundfold.training.hardware import Hardware


@dataclass(frozen=True)
class Prepared:
    study: Study
    recipes: Recipes
    stored: dict[View, StoredWindows]
    notes: list[str]


def lay_out(experiment: Experiment, folder: RunFolder, store: str | None) -> Study:
    """Reads and checks the corpus, and keeps to the features that this folder was started with."""
    corpus = open_corpus(experiment, store)
    require_clean(corpus)
    kept = folder.decided(_key(experiment)).get("features", {})
    derived = with_derived_features(overridden(experiment, {"features": kept}, folder.url), corpus)
    return Study.of(derived, corpus)


def prepare(experiment: Experiment, folder: RunFolder, cluster: Cluster) -> Prepared:
    """Every check comes before the first costly step, which is reading the audio."""
    store = folder.store(experiment)
    study = lay_out(experiment, folder, store)
    recipes, corpus = Recipes(study.corpus.classes, store), study.corpus
    gflop = planned_gflop(study, recipes)
    for features in dict.fromkeys(view.windows.features for view in study.views.values()):
        display.say(describe_features(features))
    notes = describe_problems(corpus)
    if is_temporary(experiment.data.root or ""):
        notes.append(
            "The corpus was uploaded with the job, so experiment.yaml names a folder that goes with it."
        )
    for note in notes:
        display.say(f"Note: {note}")

    if not (decided := folder.decided(_key(experiment)).get("train")):
        cluster.require_room()
        cluster.require_reach(writable=[folder.url, store])

    images = isinstance(corpus, ImageCorpus)  # They have no frames to store.
    specs = dict.fromkeys(view.windows.features.frames for view in study.views.values() if not images)
    entries = {spec: stored_frames(corpus, FrameStore(store, spec), cluster) for spec in specs}
    decided = decided or decide(cluster.hardware, gflop)
    derived = study.experiment.features.model_dump(include={"sample_rate", "window_s"})
    folder.remember(_key(experiment), {"features": derived, "train": decided})
    if images:
        found = {view: StoredWindows.of_images(view.windows, corpus) for view in study.views.values()}
        return Prepared(study.with_train(**decided), recipes, found, notes)
    errors = unusable(corpus, next(iter(entries.values())), experiment)
    if any(errors):
        notes += [f"Skipped: {error}" for error in errors if error]
        display.say(listed("These recordings are skipped:", [error for error in errors if error]))
        study = Study.of(study.experiment, corpus, skip=np.array(errors, dtype=bool))
    stored = {
        view: StoredWindows.of(
            view.windows, FrameStore(store, spec := view.windows.features.frames), entries[spec]
        )
        for view in study.views.values()
    }
    return Prepared(study.with_train(**decided), recipes, stored, notes)


def planned_gflop(study: Study, recipes: Recipes) -> float:
    """The forward work of an average variant. Measuring it also shows that each model can be built."""
    total = 0.0
    for variant in study.variants:
        view = study.views[variant.name]
        passes = len(view.folds[0].train) * variant.settings.train.epochs * study.most_trials_of(variant)
        total += passes * recipes.size(variant.settings, view.windows.features).gflops
    return total / len(study.variants)


def decide(hardware: Hardware, gflop: float) -> dict[str, object]:
    return {"precision": hardware.precision, "compile": hardware.repays_compiling(gflop)}


def describe_features(features: Features) -> str:
    settings, (bins, frames) = features.as_settings(), features.shape
    return (
        f"Features: {settings.window_s:g} s windows every {settings.hop_s:g} s at {settings.sample_rate} Hz, "
        f"{bins} {settings.scale} bins ({settings.low_hz:g}-{settings.high_hz:g} Hz) by {frames} frames, "
        f"normalised by {settings.normalize}."
    )


def describe_problems(corpus: Corpus) -> list[str]:
    """The first problem of each kind, and how many more there are."""
    kinds: dict[str, list[str]] = {}
    for problem in corpus.problems:
        kinds.setdefault(problem.kind, []).append(": ".join(filter(None, [problem.file, problem.message])))
    more = " ({} more like this; `soundfold inspect` lists them.)"
    return [first + (more.format(len(rest)) if rest else "") for first, *rest in kinds.values()]


def _key(experiment: Experiment) -> str:
    """Stays the same when a variant is added, the corpus grows, or the run goes to another cluster.

    Another `data.root` may be another corpus, for which the old sample rate and window would be wrong.
    """
    return digest(
        experiment.model_dump(mode="json", exclude={"sweep", *WHERE_IT_RUNS}, exclude_defaults=True)
    )
