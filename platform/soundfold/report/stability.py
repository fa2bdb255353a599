"""One measure of a run, fold by fold and block by block: what the stability figures are drawn from."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import pandas as pd

from soundfold.report.style import Roles
from soundfold.scoring.stability import AVERAGES

MOST_VARIANTS, MOST_BLOCKS = 40, 11
"""What a figure has room for. The tables hold them all."""

_NAMES = {
    "ap": "AP",
    "map": "mAP",
    "f1": "F1",
    "recall": "recall",
    "precision": "precision",
    "fp_per_hour": "false alarms an hour",
    "fp_per_hour_r90": "false alarms an hour at 90% recall",
}


class Measure(NamedTuple):
    level: str
    metric: str

    @property
    def title(self) -> str:
        return f"{self.level.capitalize()} {_NAMES[self.metric]}"

    @property
    def is_share(self) -> bool:
        """From 0 to 1, and better when higher. The others are rates of false alarms."""
        return not self.metric.startswith("fp_")

    def format(self, value: float) -> str:
        return "\N{EN DASH}" if pd.isna(value) else f"{value:.3f}" if self.is_share else f"{value:,.1f}"


WINDOW_AP = Measure("window", "ap")


def measures(trials: pd.DataFrame) -> list[Measure]:
    """Those that some trial has, with the headline first. Any level of the table counts."""
    if trials.empty:
        return []
    counts = trials.groupby("level", sort=False)[[name for name in _NAMES if name in trials]].count()
    return [Measure(*key) for key, count in counts.stack().items() if count]


@dataclass(frozen=True)
class Stability:
    """All figures are means over classes."""

    measure: Measure
    roles: Roles
    folds: pd.DataFrame
    """`variant, test_block, inner_fold, repeat, score, chance` for every trial. NaN where it has none."""
    spread: pd.DataFrame
    """`mean, std` by variant and scope. NaN until all of the scope's trials are done."""

    @classmethod
    def of(cls, trials: pd.DataFrame, summary: pd.DataFrame, measure: Measure, roles: Roles) -> "Stability":
        rows = trials[trials["level"] == measure.level]
        scores = rows.assign(
            score=rows[measure.metric], chance=rows.get("chance_ap") if measure.metric == "ap" else None
        ).astype({"score": float, "chance": float})
        keys = ["variant", "test_block", "inner_fold", "repeat"]
        folds = scores.groupby(keys, sort=False, as_index=False)[["score", "chance"]].mean()
        own = summary[(summary["level"] == measure.level) & (summary["metric"] == measure.metric)]
        scopes = [folds["variant"].unique(), [*folds["test_block"].unique(), *AVERAGES]]
        spread = own.groupby(["variant", "scope"])[["mean", "std"]].mean()
        whole = pd.MultiIndex.from_product(scopes, names=["variant", "scope"])
        return cls(measure, roles, folds, spread.reindex(whole))

    def scope(self, name: str) -> pd.DataFrame:
        """`mean, std` by variant."""
        return self.spread.xs(name, level="scope")

    @cached_property
    def ranked(self) -> list[str]:
        """From the best macro mean down. Unfinished variants come last, in the run's order."""
        means = self.scope("macro")["mean"]
        return list(means.sort_values(ascending=not self.measure.is_share, kind="stable").index)

    @cached_property
    def variants(self) -> list[str]:
        """The best that there is room for, and those with a role."""
        return [name for at, name in enumerate(self.ranked) if at < MOST_VARIANTS or self.roles.of(name)]

    @cached_property
    def all_blocks(self) -> list[str]:
        return list(self.folds["test_block"].unique())

    @cached_property
    def blocks(self) -> list[str]:
        """The hardest that there is room for, in the run's order."""
        means = self.folds.groupby("test_block", sort=False)["score"].mean()
        hardest = set(means.sort_values(ascending=self.measure.is_share).index[:MOST_BLOCKS])
        return [block for block in self.all_blocks if block in hardest]

    @property
    def left_out(self) -> str:
        """A sentence on what the figures have no room for, if anything."""
        parts = [
            f"the {len(shown)} {which} of {len(whole):,} {what}"
            for shown, whole, which, what in (
                (self.variants, self.ranked, "leading", "variants"),
                (self.blocks, self.all_blocks, "hardest", "blocks"),
            )
            if len(shown) < len(whole)
        ]
        return f"Shown are {' and '.join(parts)}." if parts else ""

    def dots(self, block: str) -> pd.DataFrame:
        """A block's folds with `y`: the variant's row, fanned out so that equal scores stay visible."""
        rows = self.folds[(self.folds["test_block"] == block) & self.folds["variant"].isin(self.variants)]
        by_variant = rows.groupby("variant")["score"]
        fan = (by_variant.cumcount() + 0.5) / by_variant.transform("size") - 0.5
        return rows.assign(y=rows["variant"].map(self.variants.index).astype(float) + 0.5 * fan)

    def chance(self, scope: str) -> pd.Series:
        """What random scores would get at a block, or over all of them, for each variant that is shown."""
        rows = self.folds if scope == "macro" else self.folds[self.folds["test_block"] == scope]
        by_block = rows.groupby(["variant", "test_block"])["chance"].mean()
        return by_block.groupby("variant").mean().reindex(self.variants)
