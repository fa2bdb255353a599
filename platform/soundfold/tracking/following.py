"""Several tracked runs, finished or not, side by side."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import pandas as pd

from soundfold.report.stability import Measure, Stability, measures
from soundfold.report.style import Roles
from soundfold.scoring.stability import summarize
from soundfold.tracking.reading import Snapshot, as_trials


@dataclass(frozen=True)
class SideBySide:
    snapshots: Sequence[Snapshot]

    @cached_property
    def prefixes(self) -> list[str]:
        """Numbers tell several runs apart: their names would crowd the figures, and may be the same."""
        return [f"{at}: " for at in range(1, len(self.snapshots) + 1)] if len(self.snapshots) > 1 else [""]

    @cached_property
    def places(self) -> pd.DataFrame:
        """Those of all the runs, with each run's prefix before the names of its variants."""
        parts = [
            one.places.assign(variant=[prefix + name for name in one.places["variant"]])
            for prefix, one in zip(self.prefixes, self.snapshots, strict=True)
        ]
        return pd.concat(parts, ignore_index=True)

    @cached_property
    def trials(self) -> pd.DataFrame:
        return as_trials(self.places)

    @property
    def measures(self) -> list[Measure]:
        return measures(self.trials)

    @property
    def caution(self) -> str:
        """Why the runs' means do not compare, if they do not."""
        if len({one.run.data_fingerprint for one in self.snapshots}) > 1:
            return "These runs are of different audio or annotations, so their scores do not compare."
        if len({frozenset(one.places["test_block"]) for one in self.snapshots}) > 1:
            return "These runs test different blocks, so compare them block by block and not by their means."
        return ""

    def stability(self, measure: Measure) -> Stability:
        roles = self.snapshots[0].roles if len(self.snapshots) == 1 else Roles()
        return Stability.of(self.trials, summarize(self.trials), measure, roles)
