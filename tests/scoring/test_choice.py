import numpy as np
import pytest

from soundfold.scoring.choice import choose
from tests.scoring.simulated import trials_of

AP = np.array([[[0.1, 0.3], [0.9, 0.9]], [[0.8, 0.8], [0.4, 0.4]]])
VAL_AP = np.array([[[0.6], [0.5]], [[0.5], [0.9]]])


def test_the_score_is_what_each_outer_folds_own_choice_earned():
    choice = choose(trials_of(AP, VAL_AP))
    assert choice.table["variant"].tolist() == ["v0", "v1", "v1"]
    assert (choice.variant, choice.ap) == ("v1", pytest.approx(0.3))


def test_test_scores_decide_nothing():
    rng = np.random.default_rng(0)
    val_ap = rng.random((8, 4, 3))
    first, second = (choose(trials_of(rng.random((8, 4, 3)), val_ap)).table for _ in range(2))
    assert first.drop(columns="ap").equals(second.drop(columns="ap"))


def test_choosing_among_equal_variants_earns_no_more_than_any_of_them():
    ap, val_ap = np.random.default_rng(0).normal(0.5, 0.05, (2, 20, 200, 1))
    assert choose(trials_of(ap, val_ap)).ap == pytest.approx(0.5, abs=0.01)


def test_a_tie_goes_to_the_earlier_variant():
    assert choose(trials_of(AP)).variant == "v0"


def test_a_variant_is_no_candidate_where_a_trial_failed():
    ap = AP.copy()
    ap[1, 1, 0] = np.nan
    table = choose(trials_of(ap, VAL_AP)).table
    assert (table["variant"].tolist(), table["candidates"].tolist()) == (["v0"] * 3, [2, 1, 1])


def test_a_block_in_which_everything_failed_leaves_no_choice_and_no_score():
    ap = AP.copy()
    ap[:, 0] = np.nan
    choice = choose(trials_of(ap, VAL_AP))
    assert choice.variant is None
    assert np.isnan(choice.ap)


def test_a_block_without_calls_stays_out_of_the_score():
    trials = trials_of(AP, VAL_AP)
    trials.loc[trials["test_block"] == "b0", "ap"] = np.nan
    assert choose(trials).ap == pytest.approx(0.4)


@pytest.mark.parametrize(("chance_ap", "alike"), [(0.1, True), (0.3, False)])
def test_a_choice_between_different_windows_is_marked(chance_ap, alike):
    trials = trials_of(AP, VAL_AP, np.array([0.1, chance_ap]).reshape(2, 1, 1))
    assert set(choose(trials).table["like_for_like"]) == {alike}
