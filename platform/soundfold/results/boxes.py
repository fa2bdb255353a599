"""The tables that only a run of box detectors has."""

import numpy as np
import pandas as pd

from soundfold.corpus.records import Corpus
from soundfold.experiment.trials import Planned
from soundfold.features.timeline import Marks
from soundfold.features.windows import Windows
from soundfold.results.analysis import together, whole_groups
from soundfold.results.scorebook import Scorebook
from soundfold.scoring.box_truth import BoxTruth, in_seconds


def confusion(book: Scorebook, planned: list[Planned]) -> pd.DataFrame:
    """The mean count over a block's folds, at their thresholds, of calls of a `class` that were `detected` as one.

    An empty `class` is no call, and an empty `detected` is no detection.
    """
    names, rows = [*book.classes, None], []
    for (variant, block), members, scored in whole_groups(book, planned, lambda one: one.key[:2]):
        windows, test, settings = members[0].stored.windows, members[0].fold.test, members[0].settings
        truth = BoxTruth.of(windows, test, settings.scoring)
        counts = np.mean(
            [
                truth.confusion(settings.scorer.detections(windows, test, own.test, book.thresholds(one)))
                for one, own in zip(members, scored, strict=True)
            ],
            axis=0,
        )
        rows += [(variant, block, names[a], names[b], counts[a, b]) for a, b in np.argwhere(counts)]
    return pd.DataFrame(rows, columns=["variant", "test_block", "class", "detected", "count"])


def anchors(book: Scorebook, planned: list[Planned]) -> pd.DataFrame:
    """Each fold's curve of `mean_iou` by the number of `anchors`, and which number it `used`."""
    rows = [
        (*one.key[:3], count, mean_iou, count == len(own.training["anchors"]))
        for _, (one,), (own,) in whole_groups(
            book, (one for one in planned if not one.key.repeat), lambda one: one
        )
        for count, mean_iou in enumerate(own.training["anchor_mean_iou"], 1)
    ]
    return pd.DataFrame(rows, columns=["variant", "test_block", "inner_fold", "anchors", "mean_iou", "used"])


def true_calls(corpus: Corpus, planned: list[Planned]) -> pd.DataFrame:
    """Every box in each test block: `test_block` and the plain layout's columns."""
    windows = planned[0].stored.windows
    table, tested = (
        _plain(corpus, windows, windows.timeline.calls),
        {one.key.test_block: one for one in planned},
    )
    return pd.concat(
        table[table.index.isin(one.stored.windows.recording[one.fold.test])].assign(test_block=block)
        for block, one in tested.items()
    )


def held_out_detections(
    corpus: Corpus, book: Scorebook, planned: list[Planned], choice: pd.DataFrame
) -> pd.DataFrame:
    """For each test block, those of the ensemble that its outer fold chose. The index is the recording."""
    chosen = set(zip(choice["variant"], choice["scope"], strict=True))
    wanted, tables = (one for one in planned if one.key[:2] in chosen and not one.key.repeat), []
    for _, members, scored in whole_groups(book, wanted, lambda one: one.key[:2]):
        windows, task = members[0].stored.windows, members[0].settings.scorer
        found = task.detections(windows, members[0].fold.test, *together(book, members, scored))
        tables.append(_plain(corpus, windows, found.marks).assign(score=found.score))
    return pd.concat(tables) if tables else pd.DataFrame()


def _plain(corpus: Corpus, windows: Windows, marks: Marks) -> pd.DataFrame:
    columns = vars(in_seconds(windows, marks)).copy()
    recording = columns.pop("recording")
    names = {
        "file": corpus.recordings["file"].to_numpy()[recording],
        "label": np.array(corpus.classes)[marks.class_id],
    }
    return pd.DataFrame(names | columns, index=recording)
