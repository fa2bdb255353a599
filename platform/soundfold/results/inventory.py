"""What the corpus of a run holds, and what each test block's models had heard of its site."""

import numpy as np
import pandas as pd
from pydantic import BaseModel, Field

from soundfold.experiment.study import Study, View
from soundfold.folds.schemes import Fold


class BlockRecord(BaseModel):
    name: str
    sites: list[str]
    years: list[int]
    """Empty where the recordings give no time."""
    recordings: int
    hours: float
    calls: list[int]
    """For each class."""


class HeldOut(BaseModel):
    """An outer fold. Its support is audio from the tested sites that trains or validates its models."""

    blocks: list[str]
    support_blocks: list[str]
    support_years: list[int]

    @property
    def support(self) -> str:
        """In years where the recordings are dated."""
        count, unit = (
            (len(self.support_years), "year") if self.support_years else (len(self.support_blocks), "block")
        )
        years = f" ({', '.join(map(str, self.support_years))})" if self.support_years else ""
        return f"{count} {unit}{'s' * (count > 1)}{years}" if count else "none"


class Inventory(BaseModel):
    root: str = ""
    """Where the audio was when the run started."""
    synthetic: bool = False
    channels: dict[str, int] = Field(default_factory=dict)
    """By file, where it is not the first. Counted from 0."""
    blocks: list[BlockRecord] = Field(default_factory=list)
    held_out: dict[str, HeldOut] = Field(default_factory=dict)
    """By test block."""


def take_inventory(study: Study) -> Inventory:
    corpus, view = study.corpus, study.views[study.variants[0].name]
    recordings, calls = corpus.recordings, corpus.calls[~corpus.calls["unknown"]]
    block, names = pd.factorize(recordings["block"], sort=True)
    counts = np.zeros((len(names), len(corpus.classes)), dtype=np.int64)
    np.add.at(counts, (block[calls["recording"].to_numpy(np.int64)], calls["class_id"].to_numpy(np.int64)), 1)
    blocks = [
        BlockRecord(
            name=names[index],
            sites=sorted(rows["site"].unique()),
            years=_years(rows),
            recordings=len(rows),
            hours=(rows["n_samples"] / rows["sample_rate"]).sum() / 3600,
            calls=counts[index].tolist(),
        )
        for index, rows in recordings.groupby(block)
    ]
    held_out = {}
    for name, fold in _outer_folds(view).items():
        tested, seen = (
            recordings.iloc[np.unique(view.windows.recording[rows])] for rows in (fold.test, fold.seen)
        )
        support = seen[seen["site"].isin(tested["site"])]
        held_out[name] = HeldOut(
            blocks=sorted(tested["block"].unique()),
            support_blocks=sorted(support["block"].unique()),
            support_years=_years(support),
        )
    other_channels = recordings[recordings["channel"] > 0]
    return Inventory(
        root=corpus.root,
        synthetic=study.experiment.data.root is None,
        channels=dict(zip(other_channels["file"], other_channels["channel"].tolist(), strict=True)),
        blocks=blocks,
        held_out=held_out,
    )


def reviewed_hours(view: View) -> dict[str, list[float]]:
    """For each test block and class."""
    return {
        name: view.windows.reviewed_hours(fold.test).tolist() for name, fold in _outer_folds(view).items()
    }


def _outer_folds(view: View) -> dict[str, Fold]:
    """One inner fold stands for its test block: they all test the same windows."""
    return {fold.test_block: fold for fold in view.folds}


def _years(recordings: pd.DataFrame) -> list[int]:
    return sorted(recordings["start_utc"].dropna().dt.year.unique().tolist())
