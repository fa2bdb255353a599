"""A search within one outer fold. It is told validation scores and nothing else.

The sampler is seeded and asked in a fixed order, so a search that is run again asks for the same trials,
finds them done, and thereby resumes.
"""

import math
import statistics
from collections.abc import Generator
from dataclasses import dataclass, field
from typing import Any, Literal

import optuna
from optuna.trial import TrialState

from soundfold.experiment.settings import Range, SweepSettings

Values = dict[str, Any]


@dataclass
class Candidate:
    number: int
    values: Values
    val_aps: list[float] = field(default_factory=list)
    """One for each inner fold that it has been trained on."""
    state: Literal["running", "failed", "pruned", "complete", "winner"] = "running"

    @property
    def val_ap(self) -> float:
        return statistics.fmean(self.val_aps)


Wave = list[tuple[Values, int]]
"""Values to train with, each on one inner fold."""

Search = Generator[Wave, list[float], list[Candidate]]
"""Yields waves, is sent their validation APs (NaN for a failure), and returns all its candidates."""


def search(ranges: dict[str, Range], n_folds: int, sweep: SweepSettings, seed: int) -> Search:
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    study = optuna.create_study(
        direction="maximize",
        sampler=optuna.samplers.TPESampler(seed=seed, n_startup_trials=sweep.wave),
        pruner=optuna.pruners.MedianPruner(n_startup_trials=min(sweep.wave, 3)),
    )
    candidates: list[Candidate] = []
    while len(candidates) < sweep.candidates:
        asked = [study.ask() for _ in range(min(sweep.wave, sweep.candidates - len(candidates)))]
        candidates += [Candidate(trial.number, _suggest(trial, ranges)) for trial in asked]
        for fold in range(n_folds):
            running = [(trial, candidates[trial.number]) for trial in asked]
            running = [(trial, candidate) for trial, candidate in running if candidate.state == "running"]
            scores = (yield [(candidate.values, fold) for _, candidate in running]) if running else []
            for (trial, candidate), score in zip(running, scores, strict=True):
                candidate.val_aps.append(score)
                _judge(study, trial, candidate, last=fold == n_folds - 1)
    if complete := [candidate for candidate in candidates if candidate.state == "complete"]:
        max(complete, key=lambda candidate: candidate.val_ap).state = "winner"
    return candidates


def _judge(study: optuna.Study, trial: optuna.Trial, candidate: Candidate, *, last: bool) -> None:
    if math.isnan(candidate.val_ap):
        candidate.state = "failed"
        study.tell(trial, state=TrialState.FAIL)
        return
    trial.report(candidate.val_ap, step=len(candidate.val_aps))
    if last:
        candidate.state = "complete"
        study.tell(trial, candidate.val_ap)
    elif trial.should_prune():
        candidate.state = "pruned"
        study.tell(trial, state=TrialState.PRUNED)


def _suggest(trial: optuna.Trial, ranges: dict[str, Range]) -> Values:
    values: Values = {}
    for key, span in ranges.items():
        if span.choice is not None:
            # By place, since Optuna takes no lists or mappings as choices.
            values[key] = span.choice[trial.suggest_categorical(key, range(len(span.choice)))]
        elif span.integer is not None:
            values[key] = trial.suggest_int(key, *span.integer)
        else:
            values[key] = trial.suggest_float(key, *span.extremes, log=span.log is not None)
    return values
