"""Several tracked runs, finished or not, side by side."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import pandas as pd

from soundfold.report.stability import Measure, Stability, measures
from soundfold.report.style import Roles
from soundfold.scoring.stability import summarize
from soundfold.tracking.reading import Snapshot, TrackedRun, as_trials


def titles(runs: Sequence[TrackedRun]) -> list[str]:
    """Each run's name, with the start of its id where runs share one."""
    uses = Counter(run.name for run in runs)
    return [run.name if uses[run.name] == 1 else f"{run.name} {run.run_id[:4]}" for run in runs]


@dataclass(frozen=True)
class SideBySide:
    snapshots: Sequence[Snapshot]

    @cached_property
    def titles(self) -> list[str]:
        return titles([snapshot.run for snapshot in self.snapshots])

    @cached_property
    def places(self) -> pd.DataFrame:
        """Those of all the runs. With several, a variant's name starts with its run's."""
        parts = [
            one.places.assign(variant=[f"{title}: {name}" for name in one.places["variant"]])
            for title, one in zip(self.titles, self.snapshots, strict=True)
        ]
        return pd.concat(parts, ignore_index=True) if len(parts) > 1 else self.snapshots[0].places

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
