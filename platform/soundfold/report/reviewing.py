"""Which detection an analyst sees next, and what their verdict on it becomes."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
import pandas as pd

from soundfold import storage
from soundfold.detect.bundle import Detector
from soundfold.detect.folder import DETECTIONS, PredictionFolder
from soundfold.errors import UserError
from soundfold.experiment.loading import dump
from soundfold.experiment.settings import Experiment
from soundfold.report.verdicts import DETECTION, VERDICTS, Verdict, Verdicts

BEST, SAMPLE, DAILY = "best", "sample", "daily"
ORDERS = {
    BEST: "Best first",
    SAMPLE: "A sample across scores",
    DAILY: "Each day's best, until one is confirmed",
}
SCORE_BANDS = 10
VERDICTS_FILE, EXPERIMENT_FILE = "verdicts.csv", "verdicts.yaml"


class Review:
    """A detection is known by its place in `detections`, which runs from the highest score down."""

    def __init__(
        self, folder: PredictionFolder, detector: Detector, out: str | None = None, audio: str | None = None
    ) -> None:
        """`out` is the folder for the verdicts, and `audio` the one that the recordings have moved to."""
        if (found := folder.detections).empty:
            raise UserError(f"{folder.path(DETECTIONS)} holds no detection. Predict with a lower threshold.")
        self.detector, self.out = detector, storage.absolute(out or folder.url)
        self.verdicts = Verdicts(storage.join(self.out, VERDICTS_FILE))
        self.recordings = folder.recordings.set_index("file")
        if audio is not None:
            self.recordings["url"] = storage.join(storage.absolute(audio), "") + self.recordings.index
        if strange := set(found["label"]).difference(detector.classes):
            raise UserError(
                f"The model has no class {min(strange)!r}. Give --model the one that made the detections."
            )
        found = found.sort_values("score", ascending=False, kind="stable", ignore_index=True)
        day = found["start_utc"].str[:10].fillna(found["file"]) if "start_utc" in found else found["file"]
        self.detections = found.assign(
            detected_from_s=found["start_s"],
            detected_to_s=found["end_s"],
            recorder=found["file"].map(self.recordings["recorder"]).fillna(""),
            day=day,  # A recording without a date stands for a day.
        )
        self._keys = _keys(self.detections)
        self._days = self.detections.groupby(["label", "recorder", "day"]).ngroup().to_numpy()
        self._order: Callable[[str], np.ndarray] = cache(self._sorted)
        self.verdicts.read()  # A table that cannot be continued should stop the review before it starts.

    def judged(self) -> pd.Series:
        """Each detection's verdict; NaN where it has none."""
        table = self.verdicts.read()
        places, verdicts = self._keys.get_indexer(_keys(table)), np.full(len(self.detections), None)
        verdicts[places[places >= 0]] = table["present"].to_numpy()[places >= 0]
        return pd.Series(verdicts)

    def waiting(self, order: str, label: str | None = None) -> np.ndarray:
        """The detections still to be judged, with the next one first."""
        judged = self.judged()
        wanted = judged.isna().to_numpy()
        if label is not None:
            wanted = wanted & (self.detections["label"] == label).to_numpy()
        if order == DAILY:
            wanted = wanted & ~np.isin(self._days, self._days[(judged == "yes").to_numpy()])
        return np.asarray(self._order(order)[wanted[self._order(order)]])

    def judge(self, place: int, verdict: Verdict, call_s: tuple[float, float] | None = None) -> None:
        """Saves at once. `call_s` is where the analyst marked an accepted call, from the recording's start."""
        one = self.detections.iloc[place]
        start_s, end_s = (
            (call_s or self._accepted_span(one)) if verdict == "yes" else one[["start_s", "end_s"]]
        )
        span = {"start_s": max(start_s, 0), "end_s": min(end_s, self.recordings.loc[one["file"], "length_s"])}
        self.verdicts.add(one[[*DETECTION, "low_hz", "high_hz"]].to_dict() | span | {"present": verdict})
        if not storage.exists(url := storage.join(self.out, EXPERIMENT_FILE)):
            storage.write(url, dump(self._experiment()))

    def take_back(self) -> int | None:
        """Removes the last verdict, and gives its detection."""
        places = self._keys.get_indexer(_keys(self.verdicts.take_back()))
        return int(places[0]) if len(places) and places[0] >= 0 else None

    def tally(self, label: str | None = None) -> pd.DataFrame:
        """`detections` and the count of each verdict in each band of scores, from the highest down."""
        rows = self.detections.assign(verdict=self.judged(), band=self._bands())
        rows = rows if label is None else rows[rows["label"] == label]
        counts = {verdict: (rows["verdict"] == verdict).groupby(rows["band"]).sum() for verdict in VERDICTS}
        spans = rows.groupby("band")["score"].agg(low="min", high="max", detections="size")
        return spans.assign(**counts).sort_index(ascending=False)

    def _accepted_span(self, one: pd.Series) -> tuple[float, float]:
        """Joined windows lose a frame at each end. Whole, they would fill just half of the windows on either
        side, and so make positives of two windows that the model did not flag."""
        features = self.detector.features
        frame_s = features.frames.stft_hop / features.frames.sample_rate
        joined = one["end_s"] - one["start_s"] > (features.window_frames + 2) * frame_s
        return round(one["start_s"] + joined * frame_s, 6), round(one["end_s"] - joined * frame_s, 6)

    def _bands(self) -> pd.Series:
        scores = self.detections["score"]
        share = (scores - scores.min()) / ((scores.max() - scores.min()) or 1)
        return np.minimum(share * SCORE_BANDS, SCORE_BANDS - 1).astype(int)

    def _sorted(self, order: str) -> np.ndarray:
        if order == SAMPLE:
            # The bands take turns, so the sample spans the scores wherever the analyst stops.
            shuffled = self.detections.assign(band=self._bands()).sample(frac=1, random_state=0)
            turn = shuffled.groupby(["label", "band"]).cumcount().sort_index()
            return np.lexsort((-self._bands(), turn))
        return np.argsort(self._days, kind="stable") if order == DAILY else np.arange(len(self.detections))

    def _experiment(self) -> Experiment:
        """With the model's features, whose windows are those that a rejected detection covers whole."""
        file, url = self.recordings.index[0], self.recordings["url"].iloc[0]
        data: dict[str, Any] = {
            "root": url.removesuffix(file).rstrip("/"),
            "annotations": [self.verdicts.url],
        }
        if self.recordings["channel"].nunique() == 1:
            data["channel"] = int(self.recordings["channel"].iloc[0])
        return Experiment.model_validate(
            {"name": "verdicts", "data": data, "features": self.detector.features.as_settings()}
        )


def _keys(table: pd.DataFrame) -> pd.MultiIndex:
    """To the millisecond, which survives a spreadsheet."""
    return pd.MultiIndex.from_frame(table[DETECTION].round(3))
