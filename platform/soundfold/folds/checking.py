"""Whether each fold has what training needs. Test blocks are not looked at: they may lack any class."""

from dataclasses import replace

import numpy as np

from soundfold.corpus.names import some
from soundfold.errors import UserError
from soundfold.features.regimes import Supervision
from soundfold.features.timeline import ABSENT, PRESENT, UNKNOWN, Timeline
from soundfold.features.windows import Windows
from soundfold.folds.schemes import Fold
from soundfold.folds.settings import FoldSettings


def check_folds(
    windows: Windows,
    folds: list[Fold],
    classes: tuple[str, ...],
    settings: FoldSettings,
    *,
    boxes: bool = False,
) -> None:
    """Both sides of each fold need calls, and validation needs something to set them against."""
    mend = "Add recordings at the other blocks" + (", or lower folds.inner" if settings.inner > 2 else "")
    for fold in folds:
        where = _name(fold)
        for purpose, rows in (("train", fold.train), ("validate", fold.val)):
            if not len(rows):
                raise UserError(f"{where} has no windows to {purpose} on. {mend}.")
            labels = windows.recording_labels(rows)[1]
            missing = [classes[index] for index in np.flatnonzero(~(labels == PRESENT).any(axis=0))]
            if len(missing) == len(classes):
                raise UserError(f"{where} has no call of {some(missing, 10)} to {purpose} on. {mend}.")
            if missing and settings.missing_class == "error":
                raise UserError(
                    f"{where} has no call of {some(missing, 10)} to {purpose} on. {mend}; or leave rare "
                    "classes out of data.classes; or set folds.missing_class=allow to score them regardless."
                )
        if boxes:
            _check_boxes(windows, fold, classes)
        # Several classes can be ranked against each other, even if none is known to be absent.
        elif len(classes) == 1 and not (windows.labels[fold.val] == ABSENT).any():
            raise UserError(
                f"{where} has no window known to be without a call to validate on. {mend}, or shorten "
                "features.window_s. `soundfold inspect` shows what time counts as reviewed."
            )
        divided = np.intersect1d(windows.recording[fold.train], windows.recording[fold.val])
        if windows.somewhere[divided].any():
            raise UserError(
                "Some labels name a whole recording, so its windows cannot be divided between training and "
                "validation. Set folds.inner_by=recordings."
            )


def _check_boxes(windows: Windows, fold: Fold, classes: tuple[str, ...]) -> None:
    timeline = windows.timeline
    for purpose, rows in (("train", fold.train), ("validate", fold.val)):
        if not (timeline.label(*windows.span(rows), windows.partial) == PRESENT).any():
            raise UserError(
                f"{_name(fold)} has no call with a start and an end to {purpose} on, and a label for a whole "
                "recording places no box. Add such calls, or set task=presence."
            )
    uncalled = replace(timeline, calls=Timeline.blank(timeline.n_samples, windows.features).calls)
    reviewed = (uncalled.label(*windows.span(fold.train), "absent") == ABSENT).any(axis=0)
    if not reviewed.all():
        raise UserError(
            f"{_name(fold)} has no training window in which every call of {classes[reviewed.argmin()]} was marked, "
            "so nothing would teach the model where there is none. `soundfold inspect` shows what counts as reviewed."
        )


def check_pushed_down(
    windows: Windows,
    fold: Fold,
    supervision: Supervision,
    classes: tuple[str, ...],
    settings: FoldSettings,
    *,
    by_absent: bool,
    by_unknown: bool,
    negatives: bool,
) -> None:
    """Refuses training in which nothing lowers a class's scores, as it would learn to fire all the time.

    `by_absent` and `by_unknown` say on which labels the loss lowers a score, and `negatives` whether
    windows without a call are drawn.
    """
    _, recording, labels = supervision.select(windows, fold.train)
    if supervision.somewhere is not None:
        labels[supervision.somewhere[recording]] = PRESENT
    positive = (labels == PRESENT).any(axis=1)
    if not positive.any():
        raise UserError(f"{_name(fold)} has no window with its recording's target to train on.")
    drawn = labels[positive | (negatives & (labels == ABSENT).any(axis=1))]
    pushed = (by_absent & (drawn == ABSENT).any(axis=0)) | (by_unknown & (drawn == UNKNOWN).any(axis=0))
    if pushed.all() or (pushed.any() and settings.missing_class == "allow"):
        return
    names = some([classes[index] for index in np.flatnonzero(~pushed)], 10)
    mends = [
        "add recordings that are known to lack it (`soundfold inspect` shows what time counts as reviewed)"
    ]
    if not by_unknown and (drawn == UNKNOWN).any():
        mends.insert(0, "choose a loss that gives unknown labels a cost, such as loss.name=ls")
    if not by_absent:
        mends.insert(0, "raise loss.a or loss.b")
    if not negatives:
        mends.append("raise train.negatives")
    if pushed.any():
        mends.append("set folds.missing_class=allow")
    raise UserError(
        f"{_name(fold)} has no window known to be without a call of {names} that the loss would train on, "
        f"so nothing pushes those scores down. To mend that, {'; or '.join(mends)}."
    )


def _name(fold: Fold) -> str:
    where = f"With {fold.test_block} held out, inner fold" if len(fold.test) else "Inner fold"
    return f"{where} {fold.inner_fold}"
