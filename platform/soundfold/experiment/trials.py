"""Trials, and the ids that let a run do only what is missing."""

from dataclasses import dataclass
from typing import NamedTuple

from soundfold import storage
from soundfold.experiment.recipes import Recipes
from soundfold.experiment.settings import Experiment
from soundfold.experiment.study import View, trial_seed
from soundfold.features.gathering import StoredWindows
from soundfold.features.identity import annotation_digest, audio_digest
from soundfold.folds.schemes import Fold
from soundfold.hashing import digest
from soundfold.training.files import TrialFiles
from soundfold.training.trial import Trial


class FoldKey(NamedTuple):
    """A trial's place in the tables."""

    variant: str
    test_block: str
    inner_fold: int
    repeat: int


@dataclass(frozen=True, eq=False)
class Planned:
    """A trial, its data and its place. Variants with the same settings share a trial, and so its id."""

    id: str
    key: FoldKey
    settings: Experiment
    trial: Trial
    stored: StoredWindows
    fold: Fold
    gflop: float
    """A measure of its work: one forward pass for each training window in each epoch."""


class Planner:
    def __init__(self, recipes: Recipes, stored: dict[View, StoredWindows], world_size: int) -> None:
        self._recipes, self._stored, self._world_size = recipes, stored, world_size
        self._digests: dict[Fold, tuple[str, str, int]] = {}

    def plan(
        self,
        variant: str,
        settings: Experiment,
        view: View,
        fold: Fold,
        repeat: int,
        folder: str,
        *,
        test: bool,
    ) -> Planned:
        """A trial under `folder`. Nothing of the test block enters its id or its seed but the name."""
        stored, features = self._stored[view], view.windows.features
        if fold not in self._digests:
            seen = fold.seen
            data = digest(fold.role[seen], audio_digest(stored, seen), annotation_digest(stored, seen))
            if (unscored := view.windows.unscored) is not None and unscored[fold.val].any():
                data = digest(data, unscored[fold.val])
            self._digests[fold] = data, audio_digest(stored, fold.test), len(fold.train)
        data, test_digest, n_train = self._digests[fold]
        seed = trial_seed(settings, fold, repeat)
        supervision = view.supervision(settings.labels, fold, seed)
        trial_id = digest(
            self._recipes.digest(settings, features), data, seed, self._world_size, *supervision.parts
        )
        files = TrialFiles(storage.join(folder, trial_id))
        trial = Trial(
            files, self._recipes.recipe(settings, features), seed, test_digest if test else None, supervision
        )
        gflop = self._recipes.size(settings, features).gflops * n_train * settings.train.epochs
        key = FoldKey(variant, fold.test_block, fold.inner_fold, repeat)
        return Planned(trial_id, key, settings, trial, stored, fold, gflop)
