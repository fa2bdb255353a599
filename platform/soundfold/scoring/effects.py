"""What each component of a grid adds, averaged over the settings of the others."""

from collections.abc import Mapping

import pandas as pd

from soundfold.scoring.comparison import ANSWER_COLUMNS, Judge, Resamples
from soundfold.scoring.headline import Headline


def component_effects(
    trials: pd.DataFrame,
    axes: Mapping[str, Mapping[str, object]],
    reference: str,
    sites: Mapping[str, str],
    resampled: Resamples | None,
) -> pd.DataFrame:
    """Each value of each axis against the reference variant's value, with `compare`'s two answers.

    `axes` gives each variant's place in the grid, such as {"wide": {"model.width": 128, "train.lr": 0.1}}.
    An effect is the mean difference over the `pairs` of variants that differ on that axis alone.
    """
    headline = Headline.of(trials)
    # As text, since a value can be a list or a mapping.
    points = [{axis: str(value) for axis, value in axes[name].items()} for name in headline.variants]
    base = points[headline.index(reference)]
    places = {frozenset(point.items()): place for place, point in enumerate(points)}
    contrasts: dict[tuple[str, str], list[tuple[int, int]]] = {}
    for axis, base_value in base.items():
        for place, point in enumerate(points):
            partner = places.get(frozenset({**point, axis: base_value}.items()))
            if partner is not None and point.get(axis, base_value) != base_value:
                contrasts.setdefault((axis, point[axis]), []).append((place, partner))

    judge = Judge(headline, sites, resampled, comparisons=len(contrasts))
    failed = [blocks.any() for blocks in headline.failed]
    rows = []
    for (axis, value), pairs in contrasts.items():
        # Where both fail, another axis is to blame. Dropping a pair with one failure would flatter that side.
        kept = [(a, b) for a, b in pairs if not (failed[a] and failed[b])] or pairs
        names = {"axis": axis, "value": value, "reference": base[axis], "pairs": len(kept)}
        rows += [{**names, **answer} for answer in judge.answers(kept)]
    return pd.DataFrame(rows, columns=["axis", "value", "reference", "pairs", *ANSWER_COLUMNS])
