"""A finished run, opened to look closer at its models: their trials, the corpus and its frames."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from soundfold.corpus.l48 import ImageCorpus
from soundfold.corpus.records import Corpus
from soundfold.detect.bundle import Detector
from soundfold.errors import UserError, suggestion
from soundfold.experiment.study import open_corpus
from soundfold.features.gathering import StoredWindows
from soundfold.features.settings import LabelSettings
from soundfold.features.store import FrameStore
from soundfold.features.windows import index_windows
from soundfold.results.folder import RunFolder


@dataclass(frozen=True)
class FinishedRun:
    folder: RunFolder
    corpus: Corpus
    trials: dict[str, dict[str, str]]
    """For each variant and test block, the folder of its first trial."""

    @classmethod
    def of(cls, folder: RunFolder, variants: Sequence[str], block: str | None) -> "FinishedRun":
        """Without `variants`, the run's choice and its reference."""
        manifest, table, choice = folder.manifest, folder.trials, folder.table("choice")
        if table.empty or (done := table[table["status"] == "done"]).empty:
            raise UserError(f"The run in {folder.url} has no finished trial yet.")
        finished = list(done["variant"].unique())
        usual = [
            name
            for name in (*choice.get("variant", pd.Series()).tail(1), manifest.reference)
            if name in finished
        ]
        names = list(dict.fromkeys(variants or usual or finished[:1]))
        for name in names:
            require(name, finished, "The run has no finished variant")
        firsts = done[done["variant"].isin(names)].groupby(["test_block", "variant"])["trial"].first()
        shared = firsts.unstack().dropna()
        if block is not None:
            shared = shared.loc[[require(block, list(shared.index), "The run has no finished test block")]]
        if shared.empty:
            raise UserError("No test block has a finished trial of each of these variants.")
        trials = {
            name: {at: folder.path("trials", trial) for at, trial in shared[name].items()} for name in names
        }
        corpus = open_corpus(folder.experiment, folder.store(folder.experiment))
        if isinstance(corpus, ImageCorpus):
            raise UserError(f"The run in {folder.url} is on L48's images, and this command needs audio.")
        if corpus.classes != manifest.classes:
            raise UserError(f"The corpus no longer has the classes of the run in {folder.url}. Run it again.")
        return cls(folder, corpus, trials)

    def stored(self, variant: str, detector: Detector) -> StoredWindows:
        """The variant's windows. Ray is imported here, and starts only if frames are missing."""
        from soundfold.commands.framing import stored_frames
        from soundfold.engine.cluster import Cluster

        experiment = self.folder.experiment
        store = FrameStore(self.folder.store(experiment), detector.features.frames)
        with Cluster(experiment.cluster) as cluster:
            entries = stored_frames(self.corpus, store, cluster)
        settings = next(one.settings for one in self.folder.manifest.variants if one.name == variant)
        skip = np.array([entry.error for entry in entries], dtype=bool)
        windows = index_windows(self.corpus, detector.features, LabelSettings(**settings["labels"]), skip)
        return StoredWindows.of(windows, store, entries)


def require(name: str, choices: Sequence[str], lack: str) -> str:
    if name not in choices:
        raise UserError(f"{lack} {name!r}. {suggestion(name, choices)}")
    return name
