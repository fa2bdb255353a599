"""Regimes: what training is told of each recording. Validation and test labels never pass through here."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from soundfold.corpus.context import Mask, locate, read_context, read_species
from soundfold.corpus.l48 import ImageCorpus
from soundfold.corpus.records import Corpus
from soundfold.corpus.settings import DataSettings
from soundfold.errors import UserError
from soundfold.features.settings import LabelSettings
from soundfold.features.simulation import draw_targets, simulate_negatives
from soundfold.features.timeline import ABSENT, PRESENT, UNKNOWN, Indices, Labels
from soundfold.features.windows import Windows
from soundfold.hashing import digest

TABLES = {"geo": "possible", "checklist": "listed"}
"""The setting that names each regime's table of species."""


@dataclass(frozen=True, eq=False)
class Supervision:
    """How the labels of a fold's training windows differ from the annotations'. By default they do not.

    Each table has a row for each recording that trains, in order.
    """

    target: Indices | None = None
    """The one class whose calls are shown, or -1."""
    ruled_out: Mask | None = None
    """Shape (recordings, classes): absent from the whole recording."""
    somewhere: Mask | None = None
    """Shape (recordings, classes): present at some time that is not told."""
    group: Indices | None = None
    """Equal for clips of one longer recording."""

    @property
    def parts(self) -> list[object]:
        """For a trial's id, to which the default adds nothing."""
        return [part for item in vars(self).items() if item[1] is not None for part in item]

    def shown(self, recording: Indices, class_id: Indices) -> Mask:
        """Whether training may know of such calls, and their times."""
        shown = np.ones(np.broadcast_shapes(recording.shape, class_id.shape), dtype=bool)
        if self.target is not None:
            shown &= self.target[recording] == class_id
        if self.somewhere is not None:
            shown &= ~self.somewhere[recording, class_id]
        return shown

    def times_shown(self, recording: Indices, class_id: Indices) -> Mask:
        """Whether frames get labels. With a target, none would be known to lie outside a call."""
        return self.shown(recording, class_id) & (self.target is None)

    def relabel(self, labels: Labels, recording: Indices) -> Labels:
        """From the annotations' labels (windows, classes) to training's, given each window's recording."""
        shown = self.shown(recording[:, None], np.arange(labels.shape[1]))
        if self.target is not None:
            shown &= labels == PRESENT
        labels = np.where(shown, labels, np.int8(UNKNOWN))
        if self.ruled_out is not None:
            labels[self.ruled_out[recording]] = ABSENT
        return labels

    def select(self, windows: Windows, rows: Indices) -> tuple[Indices, Indices, Labels]:
        """Those of a fold's training rows that are used, with the recording and the labels of each.

        As in the paper, a regime with a target leaves out the windows that lack it.
        """
        recording = np.unique(windows.recording[rows], return_inverse=True)[1]
        labels = self.relabel(windows.given[rows], recording)
        if self.target is None:
            return rows, recording, labels
        used = (labels == PRESENT).any(axis=1)
        if self.somewhere is not None:
            used |= self.somewhere[recording].any(axis=1)
        return rows[used], recording[used], labels[used]


@dataclass(frozen=True, eq=False)
class Regimes:
    """Makes each fold's supervision. It reads each table once, so that an edit during a run changes nothing."""

    corpus: Corpus
    data: DataSettings
    _sources: dict[LabelSettings, Mask | pd.DataFrame] = field(default_factory=dict)

    def supervise(self, settings: LabelSettings, windows: Windows, rows: Indices, seed: int) -> Supervision:
        """Nothing but the training rows, their recordings' context and the seed has a say."""
        own, told = windows.recording_labels(rows)
        present, somewhere = told == PRESENT, windows.somewhere[own]
        if not settings.timed:
            somewhere = present
        target = ruled_out = None
        if settings.regime != "full" and settings.keep == "one":
            corpus = self.corpus
            target = corpus.target[own] if isinstance(corpus, ImageCorpus) else draw_targets(present, seed)
            somewhere = somewhere & (target[:, None] == np.arange(present.shape[1]))
        if (source := self.source(settings)) is not None:
            if isinstance(source, pd.DataFrame):
                ruled_out = simulate_negatives(told, source.iloc[own], settings, seed)
            else:
                ruled_out = ~source[own] & ~present
        group, names = pd.factorize(self.corpus.recordings["group"].iloc[own])
        return Supervision(
            target,
            ruled_out,
            somewhere if somewhere.any() else None,
            group if len(names) < len(own) else None,
        )

    def source(self, settings: LabelSettings) -> Mask | pd.DataFrame | None:
        """Where negatives come from: the species that each recording allows, or context to simulate from."""
        if settings.regime in TABLES and settings not in self._sources:
            self._sources[settings] = self._read(settings, TABLES[settings.regime])
        return self._sources.get(settings)

    def fingerprint(self, settings: LabelSettings) -> str:
        """Changes when the regime's table does."""
        source = self.source(settings)
        return digest(source.to_csv() if isinstance(source, pd.DataFrame) else source)

    def _read(self, settings: LabelSettings, key: str) -> Mask | pd.DataFrame:
        corpus = self.corpus
        if url := self._find(settings, key, by_default=settings.context is None):
            return read_species(url, corpus, self.data)
        if isinstance(corpus, ImageCorpus) and settings.context is None:
            return corpus.possible if key == "possible" else corpus.listed
        if url := self._find(settings, "context", by_default=True):
            return read_context(url, corpus, self.data)
        months = corpus.recordings["start_utc"].dt.strftime("%m").fillna("")
        return corpus.recordings[["site"]].assign(month=months)

    def _find(self, settings: LabelSettings, key: str, *, by_default: bool) -> str | None:
        if (name := getattr(settings, key)) is None:
            return locate(self.corpus, f"{self.corpus.root}/{key}.csv") if by_default else None
        if (url := locate(self.corpus, name)) is None:
            raise UserError(f"labels.{key}: there is no table {name!r}, in {self.corpus.root} or here.")
        return url
