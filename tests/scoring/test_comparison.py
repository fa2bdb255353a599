import numpy as np
import pytest
from scipy import stats

from soundfold.errors import UserError
from soundfold.scoring.comparison import BETTER, CANNOT_TELL, NEW_SITE, THESE_SITES, WORSE, compare
from tests.scoring.simulated import Design, RecordedDesign, sites_of, trials_of


def ahead_by(gains, folds=5, noise=0.002):
    """(2, blocks, folds) AP, with the second variant ahead by a given amount in each block."""
    rng = np.random.default_rng(0)
    ap = rng.uniform(0.3, 0.6, (len(gains), folds)) + rng.normal(0, noise, (2, len(gains), folds))
    ap[1] += np.array(gains)[:, None]
    return ap


def answers(ap, sites=None, resampled=None, reference="v0", **columns):
    """The two rows of a run of two variants."""
    table = compare(trials_of(ap, **columns), reference, sites or sites_of(len(ap[0])), resampled)
    assert table["question"].tolist() == [THESE_SITES, NEW_SITE]
    return table.iloc[0], table.iloc[1]


def test_a_small_steady_gain_shows_through_large_differences_between_folds():
    ap = ahead_by([0.02] * 3)
    assert [row["verdict"] for row in answers(ap)] == [BETTER, BETTER]
    assert [row["verdict"] for row in answers(ap, reference="v1")] == [WORSE, WORSE]


def test_a_gain_at_one_site_holds_on_these_sites_but_not_at_a_new_one():
    here, there = answers(ahead_by([0.2, 0, 0]))
    assert (here["verdict"], there["verdict"]) == (BETTER, CANNOT_TELL)
    assert there["smallest_effect"] > there["high"] - there["difference"] > there["difference"]


def test_on_one_block_the_answer_is_the_paired_t_test():
    ap = ahead_by([0.003])
    here, there = answers(ap)
    test = stats.ttest_rel(ap[1, 0], ap[0, 0])
    assert (here["low"], here["high"]) == pytest.approx(test.confidence_interval())
    assert here["p_value"] == pytest.approx(test.pvalue)
    assert (there["verdict"], there["note"]) == (CANNOT_TELL, "one site says nothing of others")


def test_two_trials_in_one_block_give_no_verdict_however_well_they_agree():
    here, _ = answers(ahead_by([0.03], folds=2, noise=1e-5))
    assert here["verdict"] == CANNOT_TELL
    assert "too few to measure training noise" in here["note"]


def test_the_years_of_a_site_count_as_one_site():
    ap = ahead_by([0.1, 0.11, 0.12, 0.02, -0.03])
    here, there = answers(ap, {"b0": "x", "b1": "x", "b2": "x", "b3": "y", "b4": "z"})
    gain = (ap[1] - ap[0]).mean(axis=1)
    test = stats.ttest_1samp([gain[:3].mean(), *gain[3:]], 0)
    assert (there["low"], there["high"]) == pytest.approx(test.confidence_interval())
    assert (here["difference"], there["blocks"], there["sites"]) == pytest.approx((gain.mean(), 5, 3))


def test_sites_that_agree_by_luck_are_no_surer_than_the_trials():
    ap = np.full((2, 3, 2), 0.5)
    ap[1] += np.array([[0.01], [0.0101], [0.0102]]) + np.array([0.05, -0.05])
    here, there = answers(ap)
    assert there["verdict"] == CANNOT_TELL
    assert there["low"] == pytest.approx(here["low"])


@pytest.mark.parametrize("seed", range(20))
def test_the_p_value_and_the_interval_agree_when_sites_have_unequal_years(seed):
    ap, _ = Design(sites=6).draw(np.random.default_rng(seed), site_effect=0.1)
    ap[1] += 0.01
    for row in answers(ap, {f"b{block}": f"s{min(block, 3)}" for block in range(6)}):
        assert (row["p_value"] < 0.05) == (row["verdict"] != CANNOT_TELL)


def test_more_variants_widen_each_interval():
    ap = ahead_by([0.02, 0.03, 0.04])
    alone, among = (compare(trials_of(ap[v]), "v0", sites_of(3), None) for v in ([0, 1], [0, 1, 1, 1]))
    assert (among["low"][:2] < alone["low"]).all()
    np.testing.assert_allclose(among["p_value"][:2], 3 * alone["p_value"])


def test_resampled_recordings_widen_the_interval():
    ap, resampled = RecordedDesign().draw(np.random.default_rng(0), site_effect=False)
    fixed, drawn = (answers(ap, resampled=given)[0] for given in (None, resampled))
    assert drawn["low"] < fixed["low"] < fixed["high"] < drawn["high"]


def test_with_few_recordings_the_spread_between_blocks_stands_in():
    ap, resampled = RecordedDesign(with_calls=2).draw(np.random.default_rng(0), site_effect=False)
    here, there = answers(ap, resampled=resampled)
    assert here["low"] == pytest.approx(there["low"])
    assert "3 of 3 blocks" in here["note"]


@pytest.mark.parametrize("ap", [ahead_by([0.3], folds=1), ahead_by([0, 0, 0], noise=0)])
def test_without_measurable_noise_there_is_no_verdict(ap):
    for row in answers(ap):
        assert row["verdict"] == CANNOT_TELL
        assert np.isnan(row["low"])
        assert row["note"]


def test_a_variant_with_a_failed_trial_gets_no_verdict():
    ap = ahead_by([0.2] * 3)
    ap[1, 2, 4] = np.nan
    for row in answers(ap, resampled={}):
        assert (row["verdict"], row["note"]) == (CANNOT_TELL, "trials of v1 failed or are missing")


def test_a_block_without_calls_is_left_out():
    ap = ahead_by([0.02, 0.03, 0.04])
    trials = trials_of(ap)
    trials.loc[trials["test_block"] == "b2", ["calls", "ap", "chance_ap"]] = 0, np.nan, np.nan
    expected = compare(trials_of(ap[:, :2]), "v0", sites_of(2), None)
    assert compare(trials, "v0", sites_of(3), None).equals(expected)


@pytest.mark.parametrize(("chance_ap", "verdict"), [(0.3, CANNOT_TELL), (0.11, BETTER), (0.01, BETTER)])
def test_a_gain_that_more_positive_windows_could_explain_is_no_finding(chance_ap, verdict):
    chance = np.array([0.1, chance_ap]).reshape(2, 1, 1)
    for row in answers(ahead_by([0.1] * 3), chance_ap=chance):
        assert (row["verdict"], row["like_for_like"]) == (verdict, False)
        assert ("more positive windows" in row["note"]) == (verdict == CANNOT_TELL)
    mirrored, _ = answers(ahead_by([0.1] * 3), chance_ap=chance, reference="v1")
    assert mirrored["verdict"] == (WORSE if verdict == BETTER else CANNOT_TELL)


def test_one_variant_has_nothing_to_compare():
    table = compare(trials_of([[[0.5]]]), "v0", sites_of(1), None)
    assert table.empty
    assert "verdict" in table


def test_a_mistyped_reference_is_named():
    with pytest.raises(UserError, match="Did you mean 'v0'"):
        answers(ahead_by([0]), reference="V0")
