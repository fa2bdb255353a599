"""The one score that variants are compared and chosen by: the AP of windows or of boxes, averaged over classes."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import logit

from soundfold.errors import UserError, suggestion

Floats = NDArray[np.float64]


def known_mean(values: Floats, axis: int = -1) -> Floats:
    """The mean of the values that are not NaN. NaN, without NumPy's warning, where there are none."""
    with np.errstate(invalid="ignore"):
        return np.asarray(np.nansum(values, axis) / np.isfinite(values).sum(axis))


@dataclass(frozen=True)
class Headline:
    """The table of trials as arrays. A fold is one (inner fold, repeat); names keep the table's order."""

    variants: list[str]
    blocks: list[str]
    ap: Floats
    """(variants, blocks, folds). NaN where no class has an AP, or the block has no such fold."""
    val_ap: Floats
    """(variants, blocks, folds)."""
    chance_ap: Floats
    """(variants, blocks, classes)."""
    failed: NDArray[np.bool_]
    """(variants, blocks): a trial failed, or one that another variant has is missing."""

    @classmethod
    def of(cls, trials: pd.DataFrame) -> "Headline":
        rows = trials[trials["level"].isin(("window", "box"))]
        keys = ("variant", "test_block", "inner_fold", "repeat", "class")
        codes, names = zip(*(pd.factorize(rows[key]) for key in keys), strict=True)
        variants, blocks, inner_folds, repeats, classes = map(len, names)

        def spread(values: pd.Series) -> Floats:
            cells = np.full((variants, blocks, inner_folds, repeats, classes), np.nan)
            cells[codes] = values.astype(float)
            return cells.reshape(variants, blocks, inner_folds * repeats, classes)

        planned = np.asarray(np.isfinite(spread(rows["inner_fold"])).any(axis=(0, 3)))
        done = np.asarray(np.isfinite(spread(rows["calls"])).any(axis=3))
        return cls(
            variants=list(names[0]),
            blocks=list(names[1]),
            ap=known_mean(spread(rows["ap"])),
            val_ap=known_mean(spread(rows["val_ap"])),
            chance_ap=known_mean(spread(rows["chance_ap"]), axis=2),
            failed=np.asarray((planned & ~done).any(axis=2)),
        )

    def index(self, variant: str) -> int:
        if variant not in self.variants:
            raise UserError(f"The run has no variant {variant!r}. {suggestion(variant, self.variants)}")
        return self.variants.index(variant)

    def like_for_like(self, first: Sequence[int], second: Sequence[int]) -> bool:
        """Whether each of the first variants has the chance AP of its partner among the second.

        Longer windows are positive more often, which raises AP without any gain in skill.
        """
        ours, theirs = self.chance_ap[list(first)], self.chance_ap[list(second)]
        scored = ~(self.failed[list(first)] | self.failed[list(second)])
        return np.allclose(ours[scored], theirs[scored], rtol=1e-3, atol=0, equal_nan=True)

    def head_start(self, first: Sequence[int], second: Sequence[int]) -> Floats:
        """For each block, the most AP that the first variants could owe to having more positive windows.

        With the same hit and false-alarm rates, odds of a positive that are r times as high raise
        precision, and so AP, by at most tanh(log(r) / 4). A class that only one side scores has no bound.
        """
        ours, theirs = self.chance_ap[list(first)], self.chance_ap[list(second)]
        bound = np.tanh(np.maximum(logit(ours) - logit(theirs), 0) / 4)
        bounds = known_mean(np.where(np.isnan(ours) != np.isnan(theirs), 1, bound))
        return np.asarray(np.nan_to_num(bounds).mean(axis=0))  # Boxes have no chance AP to owe anything to.
