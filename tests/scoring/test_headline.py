import numpy as np
import pandas as pd
import pytest

from soundfold.scoring.headline import Headline
from soundfold.scoring.windows import Curve
from tests.scoring.simulated import trials_of


def test_the_headline_is_window_ap_over_the_classes_that_have_one():
    one = trials_of([[[0.2]]])
    others = [{"class": "b", "ap": 0.6}, {"class": "c", "ap": np.nan}, {"level": "call", "ap": 1.0}]
    headline = Headline.of(pd.concat([one, *(one.assign(**other) for other in others)]))
    assert headline.ap.item() == pytest.approx(0.4)
    assert not headline.failed.any()


def test_a_missing_trial_is_a_failure_unless_no_variant_has_it():
    trials = trials_of(np.full((2, 2, 2), 0.5))
    assert Headline.of(trials[:-1]).failed.tolist() == [[False, False], [False, True]]
    assert not Headline.of(trials.query("test_block == 'b0' or inner_fold == 0")).failed.any()


@pytest.mark.parametrize("negatives_kept", [2, 15])
def test_the_head_start_is_the_most_that_fewer_negatives_can_add(negatives_kept):
    positive = np.arange(100) < 20
    gains = []
    for false in range(81):
        scores = np.float32(np.arange(100) < 20 + false)
        copies = np.where(positive, 1, negatives_kept)
        diluted = Curve.of(positive.repeat(copies), scores.repeat(copies))
        gains.append(Curve.of(positive, scores).average_precision() - diluted.average_precision())
    chance = np.array([0.2, 20 / copies.sum()]).reshape(2, 1, 1)
    headline = Headline.of(trials_of(np.full((2, 1, 1), 0.5), chance_ap=chance))
    assert max(gains) <= headline.head_start([0], [1]).item() < max(gains) + 0.002
    assert headline.head_start([1], [0]).item() == 0
