"""An experiment's trials, planned and run in this process without Ray."""

import torch

from soundfold.experiment.loading import load
from soundfold.experiment.recipes import Recipes
from soundfold.experiment.study import Study, open_corpus
from soundfold.experiment.trials import Planner
from soundfold.features.gathering import StoredWindows
from soundfold.results.scorebook import Scorebook
from soundfold.training.hardware import Worker
from soundfold.training.trial import run_trial
from tests.features.stored import store_windows
from tests.support import TINY


class Bench:
    def __init__(
        self,
        folder,
        *overrides,
        source="demo",
        store=None,
        tiny=(*TINY, "sweep=null"),
        device="cpu",
        precision="float32",
    ):
        experiment, store = load(source, [*tiny, *overrides]), str(store or folder / "store")
        self.corpus = open_corpus(experiment, store)
        self.study = Study.of(experiment, self.corpus).with_train(precision=precision, compile=False)
        self.worker = Worker(torch.device(device))
        views = set(self.study.views.values())
        stored = {
            view: store_windows(self.corpus, view.windows, store)
            if view.windows.images is None
            else StoredWindows.of_images(view.windows, self.corpus)
            for view in views
        }
        self._planner = Planner(Recipes(self.corpus.classes, store), stored, world_size=1)
        self._folder, self.book = folder, Scorebook(self.corpus)

    def plan(self, fold=0, variant=0, repeat=0):
        variant = self.study.variants[variant]
        view, folder = self.study.views[variant.name], str(self._folder / "trials")
        return self._planner.plan(
            variant.name, variant.settings, view, view.folds[fold], repeat, folder, test=True
        )

    def run(self, planned=None, on_epoch=lambda history: None):
        """The trial's result, its weights and its window-level metrics for the first class."""
        planned = planned or self.plan()
        run_trial(planned.trial, planned.stored, planned.fold, self.worker, on_epoch)
        result = self.book.enter([planned])
        return result, planned.trial.files.tensors("weights.safetensors"), self.book.rows[planned][0]


def same(ours, theirs):
    return ours.keys() == theirs.keys() and all(torch.equal(ours[name], theirs[name]) for name in ours)
