"""Drives a sweep's waves of trials: those of any search, then those that are tested."""

import math
import time
from collections import defaultdict
from collections.abc import Callable
from typing import Any

from soundfold.commands import display
from soundfold.commands.preparing import Prepared
from soundfold.engine.cluster import Cluster
from soundfold.experiment.merging import overridden
from soundfold.experiment.search import Candidate, Search, search
from soundfold.experiment.settings import Experiment
from soundfold.experiment.trials import FoldKey, Planned, Planner
from soundfold.experiment.variants import Variant
from soundfold.folds.schemes import Fold
from soundfold.hashing import derive_seed
from soundfold.results.folder import RunFolder
from soundfold.results.scorebook import Scorebook, validation_ap
from soundfold.scoring.stability import summarize
from soundfold.tracking.tracker import Tracker
from soundfold.training.fit import Diverged, Epoch

TABLES_EVERY_S = 30

Twins = list[Planned]
"""The places that one trial fills: more than one where variants have the same settings."""


class Sweep:
    def __init__(self, prepared: Prepared, folder: RunFolder, cluster: Cluster, tracker: Tracker) -> None:
        self._study, self._folder, self._cluster, self._tracker = prepared.study, folder, cluster, tracker
        self._planner = Planner(prepared.recipes, prepared.stored, cluster.settings.workers)
        self._written = time.monotonic()
        self.book = Scorebook(prepared.study.corpus)
        self.candidates: dict[tuple[str, str], list[Candidate]] = {}
        """Of the search for each variant and test block."""
        self.places: dict[FoldKey, Planned | None] = {}
        """The trial of each row of the tables. None where a search found nothing that trains."""
        self.shuffled: list[Planned] = []
        """The trials of the random split."""
        self.failures: list[tuple[Planned, str]] = []

    def run(self) -> None:
        self._search()
        for variant in self._study.variants:
            view = self._study.views[variant.name]
            chosen = {
                block: self._chosen(variant, block) for block in {fold.test_block for fold in view.folds}
            }
            for fold in view.folds:
                for repeat in range(self._study.experiment.sweep.repeats):
                    settings = chosen[fold.test_block]
                    key = FoldKey(variant.name, fold.test_block, fold.inner_fold, repeat)
                    self.places[key] = settings and self._plan(variant, settings, fold, repeat)
            self.shuffled += [
                self._plan(variant, settings, fold, folder="random_split")
                for fold in view.random_folds
                if (settings := chosen[fold.test_block])
            ]
        try:
            self._wave("Trials", [*filter(None, self.places.values()), *self.shuffled], self._enter)
        finally:
            self._write_tables()

    def _search(self) -> None:
        """Takes every search forward together, so that one wave fills the cluster."""
        experiment, searches = self._study.experiment, {}
        for variant in self._study.variants:
            by_block: dict[str, list[Fold]] = defaultdict(list)
            for fold in self._study.views[variant.name].folds if variant.search else ():
                by_block[fold.test_block].append(fold)
            for block, folds in by_block.items():
                seed = derive_seed(experiment.seed, "search", block)
                searches[variant.name, block] = (
                    variant,
                    folds,
                    search(variant.search, len(folds), experiment.sweep, seed),
                )
        asked: dict[tuple[str, str], list[Planned]] = {}
        scores: dict[str, float] = {}

        def score(twins: Twins) -> bool:
            if (ap := validation_ap(twins[0])) is not None:
                scores[twins[0].id] = ap
            return ap is not None

        while searches:
            for key, (variant, folds, steps) in list(searches.items()):
                told = [scores.get(planned.id, math.nan) for planned in asked.pop(key, [])]
                if wave := self._advance(key, steps, told):
                    settings = [
                        (overridden(variant.settings, values, "sweep.search"), at) for values, at in wave
                    ]
                    asked[key] = [self._plan(variant, one, folds[at], test=False) for one, at in settings]
                else:
                    del searches[key]
            self._wave("Search", [planned for wave in asked.values() for planned in wave], score)
        # A learning rate that is too high is a finding of the search, and no fault of the run.
        self.failures = [
            (planned, error) for planned, error in self.failures if Diverged.__name__ not in error
        ]

    def _advance(
        self, key: tuple[str, str], steps: Search, told: list[float]
    ) -> list[tuple[dict[str, Any], int]]:
        try:
            return steps.send(told) if told else next(steps)
        except StopIteration as stop:
            self.candidates[key] = stop.value
            return []

    def _chosen(self, variant: Variant, block: str) -> Experiment | None:
        if not variant.search:
            return variant.settings
        winners = (one for one in self.candidates[variant.name, block] if one.state == "winner")
        return next((overridden(variant.settings, one.values, "sweep.search") for one in winners), None)

    def _plan(
        self,
        variant: Variant,
        settings: Experiment,
        fold: Fold,
        repeat: int = 0,
        folder: str = "trials",
        test: bool = True,
    ) -> Planned:
        view = self._study.views[variant.name]
        return self._planner.plan(
            variant.name, settings, view, fold, repeat, self._folder.path(folder), test=test
        )

    def _wave(self, title: str, wave: list[Planned], collect: Callable[[Twins], bool]) -> None:
        """Runs those trials that `collect` does not find done already."""
        groups: dict[str, Twins] = defaultdict(list)
        for planned in wave:
            groups[planned.trial.files.url].append(planned)
        missing = {twins[0]: twins for twins in groups.values() if not collect(twins)}
        if title == "Trials":
            display.say(f"Trials: {len(groups):,}, of which {len(groups) - len(missing):,} are done already.")
            self._write_tables()
        if not missing:
            return
        from soundfold.engine.trials import run_wave  # Tune takes seconds to import.

        with display.bar(title, sum(planned.gflop or 1 for planned in missing)) as bar:
            shares, done, ended = dict.fromkeys(missing, 0.0), 0.0, len(groups) - len(missing)

            def show(planned: Planned, share: float) -> None:
                nonlocal done
                done += (share - shares[planned]) * (planned.gflop or 1)
                shares[planned] = share
                bar.show(done, f"{ended:,} of {len(groups):,} trials")

            def on_progress(planned: Planned, history: list[Epoch]) -> None:
                for twin in self._tracked(missing[planned]):
                    self._tracker.progressed(twin.key, twin.id, history)
                show(planned, len(history) / planned.settings.train.epochs)

            def on_end(planned: Planned, error: str) -> None:
                nonlocal ended
                if error or not collect(missing[planned]):
                    self._fail(
                        missing[planned], error or f"The trial's node does not share {self._folder.url}."
                    )
                ended += 1
                show(planned, 1)
                if time.monotonic() - self._written > TABLES_EVERY_S:
                    self._write_tables()

            run_wave(self._cluster, list(missing), self._folder.path(".ray"), on_progress, on_end)

    def _enter(self, twins: Twins) -> bool:
        result = self.book.enter(twins)
        for planned in self._tracked(twins) if result else ():
            self._tracker.finished(planned.key, result or {}, self.book.rows[planned])
        return result is not None

    def _fail(self, twins: Twins, error: str) -> None:
        self.failures.append((twins[0], error))
        self.book.fail(twins[0], error)
        for planned in self._tracked(twins):
            self._tracker.failed(planned.key, planned.id, error)

    def _tracked(self, twins: Twins) -> Twins:
        """MLflow's folds are the rows of the tables, and not candidates or the random split."""
        return [planned for planned in twins if self.places.get(planned.key) is planned]

    def _write_tables(self) -> None:
        if self.places:
            trials = self.book.table(self.places)
            self._folder.write_table("trials", trials)
            self._folder.write_table("summary", summarize(trials.drop(columns=["status", "trial"])))
        self._written = time.monotonic()
