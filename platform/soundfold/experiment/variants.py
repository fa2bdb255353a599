"""Named variants and a grid, expanded into the whole settings of each variant."""

import itertools
import json
import math
from collections import Counter
from dataclasses import dataclass
from typing import Any

from soundfold.errors import UserError, suggestion
from soundfold.experiment.merging import nested, overridden
from soundfold.experiment.settings import Experiment, Range, SweepSettings

MAX_VARIANTS = 1_000
VARIED = ("features", "labels", "model", "loss", "train", "scoring")
"""Variants share their task, data and folds, which is what lets them be compared fold by fold."""
SEARCHED = ("model", "loss", "train")
"""Other features or labels would change the validation score without changing the skill."""


@dataclass(frozen=True)
class Variant:
    name: str
    settings: Experiment
    """Whole, and with no sweep of its own."""
    axes: dict[str, Any]
    """Its place in the grid. Named variants make an axis called `variant`."""
    search: dict[str, Range]
    """The settings that a search chooses for it: all that it does not set itself."""


def expand(experiment: Experiment) -> list[Variant]:
    sweep = experiment.sweep
    count = max(len(sweep.variants), 1) * math.prod(len(values) for values in sweep.grid.values())
    if count > MAX_VARIANTS:
        raise UserError(f"The sweep has {count:,} variants, and the limit is {MAX_VARIANTS:,}. Use a search.")
    if both := sweep.grid.keys() & sweep.search.keys():
        raise UserError(f"{min(both)} is in both sweep.grid and sweep.search. Keep one.")
    _check_sections(sweep.grid, VARIED, "sweep.grid")
    _check_sections(sweep.search, SEARCHED, "sweep.search")
    base = experiment.model_copy(update={"sweep": SweepSettings()})
    variants = [
        _variant(base, name, dict(zip(sweep.grid, values, strict=True)), sweep)
        for name in sweep.variants or [None]
        for values in itertools.product(*sweep.grid.values())
    ]
    names = Counter(variant.name for variant in variants)
    if len(names) < len(variants):
        raise UserError(
            f"Two variants are called {names.most_common(1)[0][0]!r}. Is a grid's value repeated?"
        )
    if sweep.reference is not None and sweep.reference not in names:
        raise UserError(
            f"sweep.reference {sweep.reference!r} is no variant. {suggestion(sweep.reference, names)}"
        )
    return variants


def _variant(base: Experiment, name: str | None, point: dict[str, Any], sweep: SweepSettings) -> Variant:
    own = nested(sweep.variants[name]) if name is not None else {}
    _check_sections(own, VARIED, f"sweep.variants.{name}")
    if clash := [key for key in point if _sets(own, key)]:
        raise UserError(f"sweep.variants.{name} sets {clash[0]}, which sweep.grid sets too. Keep one.")
    parts = [f"{_short(key, list(point))}={_text(value)}" for key, value in point.items()]
    label = ",".join(([] if name is None else [name]) + parts) or "default"
    origin = f"variant {label}"
    # A grid over `model.name` drops the old model's keys, but not those that the variant gives.
    renamed = {key: value for key, value in point.items() if key.endswith(".name")}
    settings = overridden(overridden(overridden(base, renamed, origin), own, origin), point, origin)
    search = {key: values for key, values in sweep.search.items() if not _sets(own, key)}
    for key, values in search.items():
        for value in values.extremes:
            overridden(settings, {key: value}, f"sweep.search for {origin}")
    return Variant(label, settings, ({} if name is None else {"variant": name}) | point, search)


def _check_sections(settings: dict[str, Any], allowed: tuple[str, ...], origin: str) -> None:
    for key in settings:
        if (section := key.partition(".")[0]) not in allowed:
            raise UserError(f"{origin} cannot set {key}. {suggestion(section, allowed)}")


def _sets(tree: Any, dotted: str) -> bool:
    key, _, rest = dotted.partition(".")
    return isinstance(tree, dict) and key in tree and (not rest or _sets(tree[key], rest))


def _short(key: str, keys: list[str]) -> str:
    """`width` for `model.width` and `loss` for `loss.name`, where no other key is shortened alike."""

    def last(dotted: str) -> str:
        return dotted.removesuffix(".name").rpartition(".")[2]

    return last(key) if sum(last(other) == last(key) for other in keys) == 1 else key


def _text(value: Any) -> str:
    return value.rpartition("/")[2] if isinstance(value, str) else json.dumps(value, separators=(",", ":"))
