"""An experiment laid over its corpus: each variant's windows and folds, checked. No audio is read."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from soundfold import storage
from soundfold.corpus import chorus, synthetic
from soundfold.corpus.names import some
from soundfold.corpus.reading import read_corpus
from soundfold.corpus.records import Corpus, Problem
from soundfold.errors import UserError, suggestion
from soundfold.experiment.habits import with_habits
from soundfold.experiment.settings import Experiment
from soundfold.experiment.variants import Variant, expand
from soundfold.features.boxes import pieces
from soundfold.features.deriving import derive
from soundfold.features.regimes import Regimes, Supervision
from soundfold.features.settings import Features, LabelSettings, Partial
from soundfold.features.timeline import PRESENT
from soundfold.features.windows import Windows, index_windows
from soundfold.folds.checking import check_folds, check_pushed_down
from soundfold.folds.schemes import Fold, blocked_folds, random_folds
from soundfold.hashing import derive_seed, digest
from soundfold.losses.settings import pushes_down
from soundfold.models.settings import YoloSettings
from soundfold.settings import Settings

MAX_TRIALS = 100_000


def open_corpus(experiment: Experiment, store: str | None = None) -> Corpus:
    """Reads the corpus, after generating it if it is synthetic. `store` keeps it, and the files' headers."""
    data, store = experiment.data, store or experiment.store
    if data.root is None and experiment.synthetic is not None:
        name = f"synthetic-{digest(experiment.synthetic.model_dump())}"
        root = storage.join(store or str(storage.cache_folder()), name)
        if not storage.exists(storage.join(root, "annotations.csv")):
            if isinstance(experiment.synthetic, chorus.ChorusSettings):
                chorus.generate(experiment.synthetic, root)
            else:
                synthetic.generate(experiment.synthetic, root)
        data = data.model_copy(update={"root": root})
    return read_corpus(data, header_cache=store)


def with_derived_features(experiment: Experiment, corpus: Corpus) -> Experiment:
    """Fixes the two feature settings that depend on the corpus. The others follow from them alone."""
    asked, derived = experiment.features, derive(experiment.features, corpus).as_settings()
    update = {"sample_rate": derived.sample_rate, "window_s": asked.window_s or derived.window_s}
    return experiment.model_copy(update={"features": asked.model_copy(update=update)})


def trial_seed(settings: Experiment, fold: Fold, repeat: int) -> int:
    """Every variant gets the same seed, and so the same simulated labels, which pairs their results."""
    return derive_seed(settings.seed, fold.test_block, fold.inner_fold, repeat)


@dataclass(frozen=True, eq=False)
class View:
    """The corpus as the variants with the same windows see it, whatever their regime."""

    windows: Windows
    folds: list[Fold]
    random_folds: list[Fold]
    """Folds that ignore blocks, if they were asked for."""
    regimes: Regimes
    _supervisions: dict[tuple[LabelSettings, Fold, int], Supervision] = field(default_factory=dict)

    def supervision(self, settings: LabelSettings, fold: Fold, seed: int) -> Supervision:
        key = settings, fold, 0 if settings.regime == "full" else seed
        if key not in self._supervisions:
            self._supervisions[key] = self.regimes.supervise(settings, self.windows, fold.train, seed)
        return self._supervisions[key]


@dataclass(frozen=True)
class Study:
    experiment: Experiment
    corpus: Corpus
    variants: list[Variant]
    views: dict[str, View]
    """By the variant's name."""

    @classmethod
    def of(cls, experiment: Experiment, corpus: Corpus, skip: NDArray[np.bool_] | None = None) -> "Study":
        """Recordings marked in `skip` get no windows."""
        if experiment.task == "boxes" and (corpus.calls["whole_file"] | corpus.calls["unknown"]).all():
            raise UserError(
                "No call of this corpus has a start and an end, so none has a box. Set task=presence."
            )
        variants = [replace(one, settings=with_habits(one.settings, corpus)) for one in expand(experiment)]
        shared: dict[tuple[Features, Partial], View] = {}
        views, regimes = {}, Regimes(corpus, experiment.data)
        for variant in variants:
            features, labels = derive(variant.settings.features, corpus), variant.settings.labels
            if (key := (features, labels.partial)) not in shared:
                shared[key] = _view(experiment, regimes, index_windows(corpus, features, labels, skip))
            views[variant.name] = shared[key]
        study = cls(experiment, _with_notes(regimes, variants), variants, views)
        if study.most_trials > MAX_TRIALS:
            raise UserError(f"The sweep has {study.most_trials:,} trials, and the limit is {MAX_TRIALS:,}.")
        for variant in variants:
            study.timing_fold(variant)
            _check_room_for_boxes(variant.settings.model, views[variant.name].windows)
        if experiment.task == "presence":  # A box detector also learns from the empty parts of a window.
            study._check_losses()
        return study

    def _check_losses(self) -> None:
        alike: dict[tuple[View, LabelSettings, bool, bool, bool], Variant] = {}
        for variant in self.variants:
            own = variant.settings
            key = self.views[variant.name], own.labels, *pushes_down(own.loss), own.train.negatives > 0
            alike.setdefault(key, variant)
        for (view, labels, by_absent, by_unknown, negatives), variant in alike.items():
            pushes = {"by_absent": by_absent, "by_unknown": by_unknown, "negatives": negatives}
            try:
                for fold in view.folds + view.random_folds:
                    told = view.supervision(labels, fold, trial_seed(variant.settings, fold, 0))
                    check_pushed_down(
                        view.windows, fold, told, self.corpus.classes, self.experiment.folds, **pushes
                    )
            except UserError as error:
                raise UserError(
                    f"Variant {variant.name}: {error}" if len(self.variants) > 1 else error
                ) from None

    @cached_property
    def most_trials(self) -> int:
        return sum(map(self.most_trials_of, self.variants))

    def most_trials_of(self, variant: Variant) -> int:
        """If a search prunes none of its candidates. Its winner's trials are among theirs."""
        view, sweep = self.views[variant.name], self.experiment.sweep
        losers = sweep.candidates - 1 if variant.search else 0
        return len(view.folds) * (sweep.repeats + losers) + len(view.random_folds)

    @property
    def sites(self) -> dict[str, str]:
        """The site of each test block. A test block that joins several sites stands as one of its own."""
        if self.experiment.folds.scheme == "all":
            raise UserError("folds.scheme=all tests on no block. It is for `soundfold train`.")
        view, site = self.views[self.variants[0].name], self.corpus.recordings["site"].to_numpy()
        held = {
            fold.test_block: set(site[np.unique(view.windows.recording[fold.test])]) for fold in view.folds
        }
        return {block: sites.pop() if len(sites) == 1 else block for block, sites in held.items()}

    def timing_fold(self, variant: Variant) -> Fold:
        """The fold whose model and test block inference is timed with."""
        folds, named = self.views[variant.name].folds, variant.settings.scoring.timing_block
        blocks = set(self.corpus.recordings["block"]) | {fold.test_block for fold in folds}
        tested = next((fold for fold in folds if fold.test_block == named), None)
        if named is not None and named not in blocks:
            raise UserError(f"scoring.timing_block {named!r} is no block. {suggestion(named, blocks)}")
        return tested or folds[0]

    def resolved(self) -> Experiment:
        """The experiment with its features spelled out, unless that would change what a variant overrides."""
        if any(variant.settings.features != self.experiment.features for variant in self.variants):
            return self.experiment
        features = self.views[self.variants[0].name].windows.features
        return self.experiment.model_copy(update={"features": features.as_settings()})

    def with_train(self, **decided: object) -> "Study":
        """The same study, in which training settings that were `auto` are decided."""

        def fixed(settings: Experiment) -> Experiment:
            update = {key: value for key, value in decided.items() if getattr(settings.train, key) == "auto"}
            return settings.model_copy(update={"train": settings.train.model_copy(update=update)})

        variants = [replace(variant, settings=fixed(variant.settings)) for variant in self.variants]
        return replace(self, experiment=fixed(self.experiment), variants=variants)


def _check_room_for_boxes(model: Settings, windows: Windows) -> None:
    if isinstance(model, YoloSettings):
        window, _, label = pieces(windows, windows.span(np.arange(len(windows))), windows.partial)
        if (most := np.bincount(window[label == PRESENT]).max(initial=0)) > model.most_boxes:
            raise UserError(
                f"One window holds {most} calls, and model.most_boxes lets it give {model.most_boxes}. "
                "Raise that, or shorten features.window_s."
            )


def _with_notes(regimes: Regimes, variants: list[Variant]) -> Corpus:
    """The corpus, with a note for each regime whose negatives are not quite what its name says."""
    notes = []
    for labels in dict.fromkeys(variant.settings.labels for variant in variants):
        source, kind = regimes.source(labels), f"{labels.regime} negatives"
        if isinstance(source, pd.DataFrame):
            notes.append(Problem(kind, f"The {kind} are simulated from {some(list(source))}.", fatal=False))
        elif source is not None and (n_open := source.all(axis=1).sum()):
            message = (
                f"{n_open:,} of {len(source):,} recordings get no {kind}: nothing is ruled out for them."
            )
            notes.append(Problem(kind, message, fatal=False))
    problems = regimes.corpus.problems
    return replace(
        regimes.corpus, problems=(*problems, *(note for note in dict.fromkeys(notes) if note not in problems))
    )


def _view(experiment: Experiment, regimes: Regimes, windows: Windows) -> View:
    settings, corpus, recordings = experiment.folds, regimes.corpus, regimes.corpus.recordings
    folds = blocked_folds(
        windows, recordings, settings, experiment.seed, search=bool(experiment.sweep.search)
    )
    shuffled = random_folds(windows, recordings, folds, experiment.seed) if settings.random else []
    shuffled = [fold for fold in shuffled if len(fold.test)]
    check_folds(windows, folds + shuffled, corpus.classes, settings, boxes=experiment.task == "boxes")
    return View(windows, folds, shuffled, regimes)
