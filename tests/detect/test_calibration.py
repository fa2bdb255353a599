import numpy as np
import pytest

from soundfold.detect.calibration import Aim, Validation, calibrate
from soundfold.errors import UserError
from soundfold.scoring.windows import class_curves

LABELS = np.int8([[0, 1, 1, -1, 0, 1, 0, 1, 0, 0]]).T
SCORES = np.float32([np.arange(10, 0, -1) / 11]).T
TWO_HOURS = Validation(class_curves(LABELS, SCORES), np.array([2.0]))


@pytest.mark.parametrize(
    ("aim", "rank", "recall", "fp_per_hour"),
    [(Aim(recall=0.75), 5, 0.75, 1), (Aim(recall=0.76), 3, 1, 1.5), (Aim(fp_per_hour=0.9), 8, 0.5, 0.5)],
)
def test_a_threshold_meets_its_aim_and_no_more(aim, rank, recall, fp_per_hour):
    (row,) = calibrate([TWO_HOURS], aim, "f1")
    assert (row["threshold"], row["recall"], row["fp_per_hour"]) == (
        np.float32(rank / 11),
        recall,
        fp_per_hour,
    )


def test_a_budget_that_the_top_score_breaks_flags_nothing():
    (row,) = calibrate([TWO_HOURS], Aim(fp_per_hour=0), "f1")
    assert row["threshold"] > SCORES.max()
    assert row["recall"] == row["fp_per_hour"] == 0


def test_an_ensemble_has_the_mean_of_its_members_best_thresholds():
    halved = Validation(class_curves(LABELS, SCORES / 2), TWO_HOURS.hours)
    (alone,), (both,) = (calibrate(members, Aim(), "f1") for members in ([TWO_HOURS], [TWO_HOURS, halved]))
    assert alone["threshold"] == pytest.approx(2.5 / 11)
    assert (both["threshold"], both["hours"]) == (pytest.approx(0.75 * alone["threshold"]), 4)


@pytest.mark.parametrize("aim", [{"recall": 90}, {"fp_per_hour": -1}, {"recall": 0.9, "fp_per_hour": 1}])
def test_an_impossible_aim_is_refused(aim):
    with pytest.raises(UserError):
        Aim(**aim)
