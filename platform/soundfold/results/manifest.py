"""What a run is of. With the tables, this lets the run be shown and tracked without its corpus."""

from collections import Counter
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import BaseModel, Field

from soundfold.experiment.recipes import Recipes
from soundfold.experiment.settings import Experiment
from soundfold.experiment.study import Study, View
from soundfold.features.gathering import StoredWindows
from soundfold.features.identity import annotation_digest, audio_digest
from soundfold.hashing import digest
from soundfold.results.inventory import Inventory, reviewed_hours, take_inventory

WHERE_IT_RUNS = {"name", "store", "cluster", "tracking"}
"""Settings that change no result."""
COUNTED_IF_SET = {
    "fewest_steps",
    "hard_negatives",
    "mix_noise",
    "mixup",
    "pitch",
    "average",
    "patience",
    "cuda_graphs",
}
"""Keys of `train` that some stored runs lack. Such a run keeps its key, and so its tables and its tree in MLflow."""


class VariantRecord(BaseModel):
    name: str
    key: str
    """Changes with anything that changes its results, a user's source included."""
    settings: dict[str, Any]
    """Whole and resolved, but for what a search chooses."""
    axes: dict[str, Any]
    searched: list[str] = Field(default_factory=list)
    """The settings that a search chooses for it."""
    trials: dict[str, int] = Field(default_factory=dict)
    """How many it has for each test block."""
    reviewed_hours: dict[str, list[float]] = Field(default_factory=dict)
    """For each test block and class, the hours that its false alarms are counted over."""


class Manifest(BaseModel):
    name: str
    key: str
    """Changes with anything that changes the tables."""
    base_key: str
    """The same, but for the sweep: a run keeps this key when a variant is added."""
    code_version: str
    data_fingerprint: str
    classes: tuple[str, ...]
    sites: dict[str, str]
    """The site of each test block."""
    reference: str
    variants: list[VariantRecord]
    notes: list[str]
    """What is amiss in the corpus, though not enough to stop the run."""
    corpus: Inventory = Inventory()


def describe(study: Study, recipes: Recipes, stored: dict[View, StoredWindows], notes: list[str]) -> Manifest:
    experiment, sweep = study.resolved(), study.experiment.sweep
    first = next(iter(stored.values()))
    rows = np.arange(len(first.windows))
    blocks = study.corpus.recordings[["block", "group", "split"]].to_numpy().tolist()
    fingerprint = digest(audio_digest(first, rows), annotation_digest(first, rows), blocks)
    variants, hours = [], {view: reviewed_hours(view) for view in stored}
    for variant in study.variants:
        view = study.views[variant.name]
        features = view.windows.features
        settings = variant.settings.model_copy(update={"features": features.as_settings()})
        searched = (
            sweep.model_dump(mode="json", include={"search", "candidates", "wave"}) if variant.search else {}
        )
        key = digest(
            recipes.digest(settings, features),
            settings.scoring.model_dump(),
            searched,
            sweep.repeats,
            view.regimes.fingerprint(settings.labels),
        )
        whole = settings.model_dump(mode="json", exclude={"sweep", *WHERE_IT_RUNS})
        variants.append(
            VariantRecord(
                name=variant.name,
                key=key,
                settings=whole,
                axes=variant.axes,
                searched=list(variant.search),
                trials=Counter([fold.test_block for fold in view.folds] * sweep.repeats),
                reviewed_hours=hours[view],
            )
        )
    base_key = digest(_base(experiment), fingerprint)
    reference = sweep.reference or variants[0].name
    return Manifest(
        name=experiment.name,
        key=digest(base_key, reference, [(variant.name, variant.key) for variant in variants]),
        base_key=base_key,
        code_version=code_version(),
        data_fingerprint=fingerprint,
        classes=study.corpus.classes,
        sites=study.sites,
        reference=reference,
        variants=variants,
        notes=notes,
        corpus=take_inventory(study),
    )


def _base(experiment: Experiment) -> dict[str, Any]:
    # Features are left to the variants' keys, as the same ones can be written in several ways.
    left_out = dict.fromkeys({"sweep", "features", "data", *WHERE_IT_RUNS}, True)
    unset = COUNTED_IF_SET - experiment.train.model_dump(exclude_defaults=True).keys()
    settings = experiment.model_dump(mode="json", exclude={**left_out, "train": unset})
    return settings | {"workers": experiment.cluster.workers}


@cache
def code_version() -> str:
    """The release, and a digest of the source that tells an edited copy from it."""
    try:
        release = metadata.version("soundfold")
    except metadata.PackageNotFoundError:
        release = "source"
    sources = sorted(Path(__file__).parents[1].rglob("*.py"))
    return f"{release}+{digest(*(path.read_bytes() for path in sources))[:8]}"
