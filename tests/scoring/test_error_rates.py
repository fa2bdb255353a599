"""The verdicts' promises, on seeded synthetic runs."""

import pytest
from scipy import stats

from soundfold.scoring.comparison import NEW_SITE, QUESTIONS, THESE_SITES
from tests.scoring.simulated import DESIGNS, Design, RecordedDesign, simulate


def most_by_luck(runs):
    """The highest share of false findings that a true rate of 5% plausibly gives."""
    return stats.binom.ppf(0.999, runs, 0.05) / runs


@pytest.mark.parametrize("question", QUESTIONS)
def test_false_findings_are_rare_and_the_smallest_effect_is_found(question):
    rates = simulate(Design(), question, runs=1000)
    assert rates.false_findings <= most_by_luck(1000)
    assert 0.75 <= rates.power <= 0.87


def test_recordings_that_suit_one_variant_are_no_finding():
    assert simulate(RecordedDesign(), THESE_SITES, runs=200).false_findings <= most_by_luck(200)


def test_sites_that_suit_one_variant_are_a_finding_on_these_sites_only():
    here, there = (simulate(Design(), q, runs=200, site_effect=True) for q in (THESE_SITES, NEW_SITE))
    assert there.false_findings <= most_by_luck(200) < 0.4 < here.false_findings


@pytest.mark.slow
@pytest.mark.parametrize("question", QUESTIONS)
@pytest.mark.parametrize("name", DESIGNS)
def test_the_promises_hold_for_every_design(name, question):
    rates = simulate(DESIGNS[name], question, runs=1500, seed=1)
    assert rates.false_findings <= most_by_luck(1500)
    # Two folds measure noise so poorly that the intervals, and the effect printed, err on the wide side.
    assert 0.75 <= rates.power <= (0.93 if DESIGNS[name].folds == 2 else 0.85)
