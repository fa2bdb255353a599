import numpy as np
import pytest
from scipy import stats

from soundfold.scoring.intervals import Part, uncertainty


def test_one_part_gives_students_interval_with_bonferronis_correction():
    found = uncertainty(0.5, [Part(0.01, 4)], comparisons=5)
    assert found.margin == pytest.approx(0.1 * stats.t.ppf(0.995, 4))
    assert found.p_value == pytest.approx(5 * 2 * stats.t.sf(5, 4))


def test_two_parts_give_an_interval_between_welchs_and_that_of_one_parts_freedom():
    errors = uncertainty(0, [Part(0.5, 4), Part(0.5, 4)], 1).margin
    assert stats.t.ppf(0.975, 8) < errors < stats.t.ppf(0.975, 4)


def test_with_well_measured_noise_the_smallest_effect_is_the_textbooks():
    expected = stats.norm.ppf(0.975) + stats.norm.ppf(0.8)
    assert uncertainty(0, [Part(1, 1e5)], 1).smallest_effect == pytest.approx(expected, abs=0.01)


def test_one_degree_of_freedom_among_many_comparisons_still_has_an_answer():
    found = uncertainty(0, [Part(1, 1)], 1000)
    assert found.margin < found.smallest_effect < np.inf


def test_no_noise_is_no_certainty():
    assert np.isnan(uncertainty(0.1, [Part(1e-30, 4)], 1)).all()
