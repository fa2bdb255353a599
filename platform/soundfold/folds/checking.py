"""Whether each fold has what training needs. Test blocks are not looked at: they may lack any class."""

import numpy as np

from soundfold.errors import UserError
from soundfold.features.timeline import ABSENT, PRESENT
from soundfold.features.windows import Windows
from soundfold.folds.schemes import Fold
from soundfold.folds.settings import FoldSettings


def check_folds(
    windows: Windows, folds: list[Fold], classes: tuple[str, ...], settings: FoldSettings
) -> None:
    labels = windows.labels
    if len(windows.timeline.somewhere.start) and not (labels == PRESENT).any():
        raise UserError(
            "Each label names a whole recording of several windows, so no window is known to hold a call. "
            "Give the calls' times, or make features.window_s as long as the recordings."
        )
    for fold in folds:
        for purpose, rows in (("train", fold.train), ("validate", fold.val)):
            where = f"With {fold.test_block} held out, inner fold" if len(fold.test) else "Inner fold"
            where += f" {fold.inner_fold}"
            present, absent = ((labels[rows] == value).any(axis=0) for value in (PRESENT, ABSENT))
            mend = "Add recordings at the other blocks" + (
                ", or lower folds.inner" if settings.inner > 2 else ""
            )
            if not len(rows):
                raise UserError(f"{where} has no windows to {purpose} on. {mend}.")
            if not absent.any():
                raise UserError(
                    f"{where} has no window known to be without a call to {purpose} on. {mend}, or shorten "
                    "features.window_s. `soundfold inspect` shows what time counts as reviewed."
                )
            missing = [classes[index] for index in np.flatnonzero(~present)]
            names = ", ".join(map(repr, missing[:10])) + (", ..." if len(missing) > 10 else "")
            if not (present & absent).any():
                raise UserError(f"{where} has no call of {names or 'any class'} to {purpose} on. {mend}.")
            if missing and settings.missing_class == "error":
                raise UserError(
                    f"{where} has no call of {names} to {purpose} on. {mend}; or leave rare classes out of "
                    "data.classes; or set folds.missing_class=allow to score them regardless."
                )
