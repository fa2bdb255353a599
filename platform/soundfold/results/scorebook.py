"""Turns the scores that workers leave into each trial's results, and those into the table of trials."""

import json
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import pandas as pd

from soundfold import storage
from soundfold.corpus.records import Corpus
from soundfold.experiment.trials import FoldKey, Planned
from soundfold.features.windows import Windows
from soundfold.folds.schemes import Fold
from soundfold.results.manifest import WHERE_IT_RUNS
from soundfold.results.predictions import write_predictions
from soundfold.scoring.stability import FOLD_KEYS
from soundfold.scoring.truth import LEVELS, Row, Truth, thresholds
from soundfold.scoring.windows import Scores
from soundfold.training import files

RESULT, PREDICTIONS, ERROR = "result.json", "predictions.parquet", "error.txt"
METRICS = (
    *("ap", "precision", "recall", "f1", "fp_per_hour_r75", "fp_per_hour_r80", "fp_per_hour_r85"),
    *("fp_per_hour_r90", "fp_per_hour", "recall_v90", "fp_per_hour_v90", "time_flagged", "chance_ap"),
    *("threshold", "val_ap", "map"),
)


@dataclass(frozen=True)
class Scored:
    """What a trained and tested trial left in its folder."""

    training: dict[str, Any]
    val: Scores
    test: Scores

    @classmethod
    def read(cls, planned: Planned) -> "Scored | None":
        folder, test_digest = planned.trial.files, planned.trial.test_digest
        if test_digest is None or (training := folder.record(files.TRAINING)) is None:
            return None
        val, test = folder.scores(files.VAL_SCORES), folder.scores(files.test_scores(test_digest))
        return None if val is None or test is None else cls(training, val, test)


def validation_ap(planned: Planned) -> float | None:
    """The mean over classes at the best epoch, or its stand-in under weak labels. None until the trial is trained."""
    scores = planned.trial.files.scores(files.VAL_SCORES)
    if scores is None or planned.trial.files.record(files.TRAINING) is None:
        return None
    return [*planned.settings.scorer.validation(planned.stored.windows, planned.fold.val, scores).values()][
        -1
    ]


class Scorebook:
    """Keeps a few numbers for each trial. Scores stay in the folder, so memory does not grow with them."""

    def __init__(self, corpus: Corpus) -> None:
        self.classes = corpus.classes
        self._recordings = corpus.recordings
        self._files: list[str] = corpus.recordings["file"].tolist()
        self.rows: dict[Planned, list[Row]] = {}
        self.errors: dict[str, str] = {}
        """Why each trial failed, by its id."""
        self.truth = lru_cache(maxsize=16)(self._truth)

    def enter(self, twins: list[Planned]) -> dict[str, Any] | None:
        """Finishes the trial that these share, and gives its result; None if its scores are not all there.

        Metrics are always computed anew, so corrected test labels take effect without any training.
        """
        first = twins[0]
        if (scored := Scored.read(first)) is None:
            return None
        windows, fold, folder = first.stored.windows, first.fold, first.trial.files
        for planned in twins:
            task = planned.settings.scorer
            val = task.curves(windows, fold.val, scored.val)
            cuts = thresholds(val, planned.settings.train.threshold)
            self.rows[planned] = task.metrics(self.truth(windows, fold), scored.test, cuts, val)
        splits = {"val": (fold.val, scored.val), "test": (fold.test, scored.test)}
        write_predictions(folder.path(PREDICTIONS), twins, self._files, self.classes, splits)
        cuts = self.thresholds(first)
        # Another rule for matching boxes moves their thresholds, and leaves the weights as they are.
        if (result := folder.record(RESULT)) is None or result["thresholds"] != cuts:
            settings = first.settings.model_copy(update={"features": windows.features.as_settings()})
            result = {
                "id": first.id,
                **first.key._asdict(),
                "classes": self.classes,
                "thresholds": cuts,
                "settings": settings.model_dump(mode="json", exclude={"sweep", *WHERE_IT_RUNS}),
                **scored.training,
            }
            storage.remove(folder.path(ERROR))
            storage.write(folder.path(RESULT), json.dumps(result, indent=1))
        return result

    def thresholds(self, planned: Planned) -> list[float]:
        """Of a trial that has been entered, by class."""
        return [float(row["threshold"]) for row in self.rows[planned] if "threshold" in row]

    def fail(self, planned: Planned, error: str) -> None:
        self.errors[planned.id] = error
        storage.write(planned.trial.files.path(ERROR), error)

    def table(self, places: dict[FoldKey, Planned | None]) -> pd.DataFrame:
        """Rows for every place, in their order. Those of a trial that has no result have no metrics."""
        levels = {key.variant: one.settings.scorer.levels for key, one in places.items() if one}
        usual = next(iter(levels.values()), LEVELS)
        rows = []
        for key, planned in places.items():
            done = self.rows.get(planned) if planned else None
            status = "done" if done else "pending" if planned and planned.id not in self.errors else "failed"
            empty = (
                {"class": name, "level": level}
                for name in self.classes
                for level in levels.get(key.variant, usual)
            )
            rows += [
                key._asdict() | row | {"status": status, "trial": planned and planned.id}
                for row in done or empty
            ]
        table = pd.DataFrame(rows, columns=[*FOLD_KEYS, *METRICS, "calls", "status", "trial"])
        return table.astype(dict.fromkeys(METRICS, float) | {"calls": "Int64"})

    def _truth(self, windows: Windows, fold: Fold) -> Truth:
        return Truth.of(windows, fold.test, self.classes, self._recordings)
