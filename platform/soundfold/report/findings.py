"""A run folder, read once for everything that shows it. The run may be unfinished."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import pandas as pd

from soundfold import storage
from soundfold.experiment.settings import Experiment
from soundfold.report.stability import WINDOW_AP, Measure, Stability, measures
from soundfold.report.style import Roles
from soundfold.results.folder import RunFolder
from soundfold.results.manifest import Manifest, VariantRecord
from soundfold.results.scorebook import RESULT
from soundfold.scoring.stability import FOLD_KEYS

PLACE = ["variant", "test_block", "inner_fold", "repeat"]
"""The columns that name a trial's place."""


@dataclass(frozen=True)
class Findings:
    folder: RunFolder
    trust: bool = False
    """Whether a model that is somebody's own code may be run, to explain its mistakes."""
    _tables: dict[str, pd.DataFrame] = field(default_factory=dict)
    _results: dict[str, dict[str, Any] | None] = field(default_factory=dict)

    def table(self, name: str) -> pd.DataFrame:
        if name not in self._tables:
            self._tables[name] = self.folder.table(name)
        return self._tables[name]

    def result(self, trial: str) -> dict[str, Any] | None:
        """A trial's `result.json`. None if it is not done, or its folder was left behind in a copy."""
        if trial not in self._results:
            self._results[trial] = storage.read_json(self.folder.path("trials", trial, RESULT))
        return self._results[trial]

    @cached_property
    def manifest(self) -> Manifest:
        return self.folder.manifest

    @cached_property
    def experiment(self) -> Experiment:
        return self.folder.experiment

    @cached_property
    def variants(self) -> dict[str, VariantRecord]:
        return {variant.name: variant for variant in self.manifest.variants}

    @cached_property
    def trials(self) -> pd.DataFrame:
        """Has its columns even before the run has written it."""
        trials = self.table("trials")
        return trials if len(trials) else pd.DataFrame(columns=[*FOLD_KEYS, "status", "trial"])

    @cached_property
    def places(self) -> pd.DataFrame:
        """`PLACE`, `status` and `trial`, once for each trial."""
        return self.trials.drop_duplicates(PLACE)[[*PLACE, "status", "trial"]]

    @cached_property
    def done(self) -> pd.DataFrame:
        return self.places[self.places["status"] == "done"]

    @property
    def n_planned(self) -> int:
        return len(self.places) or sum(sum(variant.trials.values()) for variant in self.manifest.variants)

    @property
    def n_failed(self) -> int:
        return int((self.places["status"] == "failed").sum())

    @property
    def n_pending(self) -> int:
        return self.n_planned - len(self.done) - self.n_failed

    @cached_property
    def choice(self) -> pd.DataFrame:
        """By scope. Empty while a trial is pending, when any such table is left from an earlier attempt."""
        choice = self.table("choice")
        return choice.set_index("scope") if len(choice) and not self.n_pending else pd.DataFrame()

    @cached_property
    def roles(self) -> Roles:
        if len(self.variants) == 1:
            return Roles()
        chosen = self.choice["variant"].dropna().get("macro") if len(self.choice) else None
        return Roles(chosen, self.manifest.reference)

    @cached_property
    def measures(self) -> list[Measure]:
        return measures(self.trials)

    @cached_property
    def headline(self) -> Stability | None:
        """None until a trial has a score."""
        first = WINDOW_AP if WINDOW_AP in self.measures else next(iter(self.measures), None)
        return first and self.stability(first)

    @cached_property
    def focus(self) -> str:
        """The variant to look into: the recommended one, or else the one with the most trials done."""
        return self.roles.recommended or str(self.done["variant"].value_counts(sort=False).idxmax())

    def stability(self, measure: Measure) -> Stability:
        return Stability.of(self.trials, self.table("summary"), measure, self.roles)
