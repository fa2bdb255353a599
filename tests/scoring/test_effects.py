import numpy as np
import pytest

from soundfold.scoring.comparison import BETTER, CANNOT_TELL, THESE_SITES
from soundfold.scoring.effects import component_effects
from tests.scoring.simulated import sites_of, trials_of

GRID = [{"width": width, "kernel": kernel} for width in (8, 16, 32) for kernel in ([3, 3], [7, 5])]


def grid_ap():
    """Width 16 adds nothing and width 32 adds 0.1. The larger kernel adds 0.03, at width 32 alone."""
    gains = np.array([0, 0, 0, 0, 0.1, 0.13]).reshape(-1, 1, 1)
    return 0.5 + gains + np.random.default_rng(0).normal(0, 0.002, (6, 3, 5))


def effects(ap, grid=GRID, reference="v0"):
    axes = {f"v{index}": point for index, point in enumerate(grid)}
    table = component_effects(trials_of(ap), axes, reference, sites_of(3), None)
    return table[table["question"] == THESE_SITES].set_index("value")


def test_each_value_is_averaged_over_the_other_axes():
    table = effects(grid_ap())
    assert table["difference"].to_dict() == pytest.approx({"16": 0, "32": 0.115, "[7, 5]": 0.01}, abs=0.002)
    assert table["verdict"].tolist() == [CANNOT_TELL, BETTER, BETTER]
    assert table["pairs"].tolist() == [2, 2, 3]


def test_effects_are_measured_from_the_reference_variants_values():
    table = effects(grid_ap(), reference="v5")
    assert table["reference"].to_dict() == {"8": "32", "16": "32", "[3, 3]": "[7, 5]"}
    assert table["difference"]["8"] == pytest.approx(-0.115, abs=0.002)


def test_a_value_that_always_fails_spoils_only_its_own_effect():
    ap = grid_ap()
    ap[2:4] = np.nan
    table = effects(ap)
    assert table["verdict"].tolist() == [CANNOT_TELL, BETTER, BETTER]
    assert table["pairs"]["[7, 5]"] == 2


def test_a_pair_with_one_failure_is_not_dropped():
    ap = grid_ap()
    ap[5, 0, 0] = np.nan
    assert effects(ap)["note"]["32"] == "trials of v5 failed or are missing"


@pytest.mark.parametrize("grid", [[{}, {}], [{"width": 8}, {}]])
def test_variants_off_any_grid_have_no_effects(grid):
    assert effects(grid_ap()[:2], grid).empty
