"""What a run of box detectors adds to its folder."""

import pandas as pd

from soundfold.detect.formats import biodcase_table
from soundfold.experiment.study import Study
from soundfold.experiment.trials import Planned
from soundfold.results import boxes
from soundfold.results.scorebook import Scorebook


def box_tables(
    study: Study, book: Scorebook, planned: list[Planned], choice: pd.DataFrame
) -> dict[str, pd.DataFrame]:
    """By name. There are none for another task."""
    if study.experiment.task != "boxes" or not planned:
        return {}
    corpus = study.corpus
    tables = {
        "confusion": boxes.confusion(book, planned),
        "anchors": boxes.anchors(book, planned),
        "calls": boxes.true_calls(corpus, planned),
        "detections": (found := boxes.held_out_detections(corpus, book, planned, choice)),
    }
    if study.experiment.scoring.rule == "biodcase" and len(found):
        recordings = corpus.recordings.iloc[found.index]
        start_utc_s = (recordings["start_utc"] - pd.Timestamp(0, tz="UTC")).dt.total_seconds()
        dated = found.assign(url=recordings["url"].to_numpy(), start_utc_s=start_utc_s.to_numpy())
        tables["biodcase"] = biodcase_table(dated.reset_index(drop=True))
    return tables
