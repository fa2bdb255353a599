"""Drives a sweep's waves of trials: those of any search, then those that are tested."""

import math
import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from soundfold import storage
from soundfold.commands import display
from soundfold.commands.preparing import Prepared
from soundfold.commands.roll import Roll, Twins
from soundfold.engine.cluster import Cluster
from soundfold.errors import UserError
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


class Sweep:
    def __init__(
        self, prepared: Prepared, folder: RunFolder, cluster: Cluster, tracker: Tracker | None = None
    ) -> None:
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
                    self.places[key] = self._plan(variant, settings, fold, repeat) if settings else None
            self.shuffled += [
                self._plan(variant, settings, fold, folder="random_split")
                for fold in view.random_folds
                if (settings := chosen[fold.test_block])
            ]
        try:
            self._wave("Trials", [*filter(None, self.places.values()), *self.shuffled], self._enter)
        except BaseException:
            with storage.patient(0), suppress(UserError):  # The tables as they stand, if that can be done.
                self._write_tables()
            raise
        self._write_tables()

    def train_only(self, n_folds: int | None) -> list[Planned]:
        """Runs any search, then trains the only variant's first folds. Empty if no candidate trains."""
        self._search()
        (variant,) = self._study.variants
        folds = self._study.views[variant.name].folds[:n_folds]
        settings = self._chosen(variant, folds[0].test_block)
        wave = [self._plan(variant, settings, fold, test=False) for fold in folds] if settings else []
        self._wave("Training", wave, lambda twins: validation_ap(twins[0]) is not None)
        return wave

    def _search(self) -> None:
        """Each search goes on as soon as its own trials have ended, so that together they fill the cluster."""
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
        asked: dict[tuple[str, str], list[Planned]] = defaultdict(list)
        scores: dict[str, float] = {}

        def score(twins: Twins) -> bool:
            if (ap := validation_ap(twins[0])) is not None:
                scores[twins[0].id] = ap
            return ap is not None

        def ask(ended: set[str]) -> list[Planned]:
            """The next wave of each search whose last has ended."""
            further = []
            for key, (variant, folds, steps) in list(searches.items()):
                if any(planned.trial.files.url not in ended for planned in asked[key]):
                    continue
                told = [scores.get(planned.id, math.nan) for planned in asked[key]]
                asked[key] = [
                    self._plan(
                        variant, overridden(variant.settings, values, "sweep.search"), folds[at], test=False
                    )
                    for values, at in self._advance(key, steps, told)
                ]
                further += asked[key]
                if not asked[key]:
                    del searches[key]
            return further

        self.candidates = {key: [] for key in searches}  # In this order, whichever search ends first.
        self._wave("Search", ask(set()), score, ask)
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

    def _wave(
        self,
        title: str,
        wave: list[Planned],
        collect: Callable[[Twins], bool],
        follow: Callable[[set[str]], list[Planned]] = lambda _: [],
    ) -> None:
        """Runs those trials that `collect` does not find done already, and those that `follow` from them."""
        roll = Roll(self._folder.url, collect, follow)
        missing = roll.admit(wave)
        if title == "Trials":
            display.say(f"Trials: {len(roll):,}, of which {len(roll.ended):,} are done already.")
            self._write_tables()
        if not missing:
            return
        from soundfold.engine.trials import run_wave  # Tune takes seconds to import.

        self._cluster.require_room()
        shards = {url for planned in missing for url in planned.stored.shard_urls[:1]}
        self._cluster.require_reach(writable=[self._folder.url], readable=sorted(shards))
        with display.bar(title, _work(missing)) as bar:
            shares: dict[Planned, float] = defaultdict(float)
            done = 0.0

            def show(planned: Planned, share: float) -> None:
                nonlocal done
                done += (share - shares[planned]) * _work([planned])
                shares[planned] = share
                bar.show(done, f"{len(roll.ended):,} of {len(roll):,} trials")

            def on_progress(planned: Planned, history: list[Epoch]) -> None:
                self._folder.check_claim()
                for tracker, twin in self._tracked(roll.twins(planned)):
                    tracker.progressed(twin.key, twin.id, history)
                show(planned, len(history) / planned.settings.train.epochs)

            def on_end(planned: Planned, error: str) -> list[Planned]:
                if error or not roll.collect(roll.twins(planned)):
                    unshared = f"The trial's node does not share {self._folder.url}."
                    self._fail(roll.twins(planned), error or unshared)
                if further := roll.end(planned):
                    bar.extend(_work(further))
                show(planned, 1)
                if time.monotonic() - self._written > TABLES_EVERY_S:
                    self._write_tables()
                return further

            run_wave(self._cluster, missing, on_progress, on_end)

    def _enter(self, twins: Twins) -> bool:
        result = self.book.enter(twins)
        for tracker, planned in self._tracked(twins) if result else ():
            tracker.finished(planned.key, result or {}, self.book.rows[planned])
        return result is not None

    def _fail(self, twins: Twins, error: str) -> None:
        self.failures.append((twins[0], error))
        self.book.fail(twins[0], error)
        for tracker, planned in self._tracked(twins):
            tracker.failed(planned.key, planned.id, error)

    def _tracked(self, twins: Twins) -> list[tuple[Tracker, Planned]]:
        """MLflow's folds are the rows of the tables, and not candidates or the random split."""
        return [(self._tracker, one) for one in twins if self._tracker and self.places.get(one.key) is one]

    def _write_tables(self) -> None:
        if self.places:
            trials = self.book.table(self.places)
            self._folder.write_table("trials", trials)
            self._folder.write_table("summary", summarize(trials.drop(columns=["status", "trial"])))
        self._written = time.monotonic()


def _work(trials: list[Planned]) -> float:
    return sum(planned.gflop or 1 for planned in trials)
