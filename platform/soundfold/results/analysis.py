"""The tables that look across trials: ensembles, comparisons, the random split, the search and efficiency."""

import json
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import asdict
from functools import partial

import numpy as np
import pandas as pd

from soundfold.experiment.recipes import Recipes
from soundfold.experiment.search import Candidate
from soundfold.experiment.study import Study
from soundfold.experiment.trials import Planned
from soundfold.results.manifest import Manifest
from soundfold.results.scorebook import METRICS, Scorebook, Scored
from soundfold.scoring.choice import choose
from soundfold.scoring.comparison import Resamples, compare
from soundfold.scoring.effects import component_effects
from soundfold.scoring.variance import variance_sources
from soundfold.scoring.windows import Scores, pooled
from soundfold.training import files

TIMING = ("block", "windows", "inference_s", "inference_s_per_window", "peak_memory_mb", "device")


def comparisons(
    study: Study, manifest: Manifest, book: Scorebook, planned: list[Planned], trials: pd.DataFrame
) -> dict[str, pd.DataFrame]:
    tables = {"variance": variance_sources(trials, manifest.sites), "choice": choose(trials).table}
    if len(study.variants) > 1:
        against = manifest.reference, manifest.sites, _resamples(study, book, planned)
        tables["comparison"] = compare(trials, *against)
        if study.experiment.sweep.grid:
            axes = {variant.name: variant.axes for variant in study.variants}
            tables["effects"] = component_effects(trials, axes, *against)
    return tables


def ensembles(book: Scorebook, planned: list[Planned]) -> pd.DataFrame:
    """The mean score of a block's inner models, at the mean of their thresholds."""
    keys, rows = ["variant", "test_block", "repeat"], []
    for key, members, scored in whole_groups(book, planned, lambda one: (*one.key[:2], one.key.repeat)):
        if len(members) > 1:
            windows, task = members[0].stored.windows, members[0].settings.scorer
            curves = (
                task.curves(windows, one.fold.val, own.val) for one, own in zip(members, scored, strict=True)
            )
            val = list(map(pooled, zip(*curves, strict=True)))
            scores, cuts = together(book, members, scored)
            metrics = task.metrics(book.truth(windows, members[0].fold), scores, cuts, val)
            rows += [dict(zip(keys, key, strict=True)) | row for row in metrics]
    return pd.DataFrame(rows, columns=[*keys, "class", "level", *METRICS, "calls"])


def together(book: Scorebook, members: list[Planned], scored: list[Scored]) -> tuple[Scores, list[float]]:
    """The test scores of these trials as one ensemble, and the mean of their thresholds."""
    cuts = np.mean([book.thresholds(one) for one in members], axis=0)
    return members[0].settings.scorer.ensemble([one.test for one in scored]), cuts.tolist()


def random_split(book: Scorebook, planned: list[Planned], shuffled: list[Planned]) -> pd.DataFrame:
    """The AP of models that heard the test block and of models that did not, on the very same windows."""
    blocked, rows = {one.key: one for one in planned}, []
    for (variant, block), members, scored in whole_groups(book, shuffled, lambda one: one.key[:2]):
        for member, theirs in zip(members, scored, strict=True):
            if (ours := Scored.read(blocked[member.key])) is None:
                continue
            curves_of = partial(member.settings.scorer.curves, member.stored.windows, member.fold.test)
            same = np.searchsorted(blocked[member.key].fold.test, member.fold.test)
            curves = zip(book.classes, curves_of(ours.test[same]), curves_of(theirs.test), strict=True)
            rows += [(variant, name, block, *(c.average_precision() for c in pair)) for name, *pair in curves]
    folds = pd.DataFrame(rows, columns=["variant", "class", "scope", "blocked_ap", "random_ap"])
    blocks = folds.groupby(["variant", "class", "scope"], sort=False, as_index=False).mean()
    macro = blocks.drop(columns="scope").groupby(["variant", "class"], sort=False, as_index=False).mean()
    table = pd.concat([blocks, macro.assign(scope="macro")], ignore_index=True)
    return table.assign(flattery=table["random_ap"] - table["blocked_ap"])


def searches(candidates: dict[tuple[str, str], list[Candidate]]) -> pd.DataFrame:
    return pd.DataFrame(
        {"variant": variant, "test_block": block, "candidate": candidate.number, "state": candidate.state}
        | {"folds": len(candidate.val_aps), "val_ap": candidate.val_ap}
        | {
            key: json.dumps(value) if isinstance(value, list | dict) else value
            for key, value in candidate.values.items()
        }
        for (variant, block), tried in candidates.items()
        for candidate in tried
    )


def efficiency(study: Study, recipes: Recipes, timed: dict[str, Planned]) -> pd.DataFrame:
    """`timed` gives the trial that stands for each variant, if it has one that finished."""
    rows = []
    for variant in study.variants:
        planned, timing = timed.get(variant.name), {}
        if planned and planned.trial.test_digest:
            timing = planned.trial.files.record(files.timing(planned.trial.test_digest)) or {}
        size = recipes.size((planned or variant).settings, study.views[variant.name].windows.features)
        rows.append(
            {"variant": variant.name, **asdict(size), **{key: timing.get(key, np.nan) for key in TIMING}}
        )
    return pd.DataFrame(rows)


def _resamples(study: Study, book: Scorebook, planned: list[Planned]) -> Resamples:
    group = pd.factorize(study.corpus.recordings["group"], sort=True)[0]
    # Numbered over all variants, as one with longer windows may have dropped a short recording.
    units: dict[str, set[int]] = defaultdict(set)
    for view in set(study.views.values()):
        for fold in view.folds:
            units[fold.test_block].update(np.unique(group[view.windows.recording[fold.test]]).tolist())
    resamples = {}
    for (variant, block), members, scored in whole_groups(book, planned, lambda one: one.key[:2]):
        windows, rows = members[0].stored.windows, members[0].fold.test
        unit, scores = np.searchsorted(sorted(units[block]), group), [one.test for one in scored]
        resamples[variant, block] = members[0].settings.scorer.resampled(
            windows, rows, scores, unit, len(units[block]), study.experiment.seed
        )
    return resamples


def whole_groups[Key: Hashable](
    book: Scorebook, planned: Iterable[Planned], key: Callable[[Planned], Key]
) -> Iterator[tuple[Key, list[Planned], list[Scored]]]:
    """Each group of trials of which none failed, with their scores, one group in memory at a time."""
    groups: dict[Key, list[Planned]] = defaultdict(list)
    for one in planned:
        groups[key(one)].append(one)
    for name, members in groups.items():
        if all(member in book.rows for member in members):
            yield name, members, [scored for member in members if (scored := Scored.read(member))]
