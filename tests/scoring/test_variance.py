import numpy as np
import pytest

from soundfold.scoring.variance import variance_sources
from tests.scoring.simulated import sites_of, trials_of


def sources(ap, years=1):
    return variance_sources(trials_of(ap), sites_of(len(ap[0]) // years, years))


def test_planted_deviations_are_recovered():
    rng = np.random.default_rng(0)
    site = rng.normal(0, 0.03, (2000, 1)).repeat(2, axis=0)
    ap = 0.5 + site + rng.normal(0, 0.02, (4000, 1)) + rng.normal(0, 0.04, (4000, 3))
    row = sources([ap], years=2).iloc[0]
    assert row.filter(like="_std").tolist() == pytest.approx([0.03, 0.02, 0.04], abs=0.002)
    assert row.filter(like="_share").tolist() == pytest.approx([9 / 29, 4 / 29, 16 / 29], abs=0.03)


def test_training_noise_is_not_counted_as_the_sites():
    row = sources([[[0.4, 0.6], [0.41, 0.61]]]).iloc[0]
    assert (row["site_std"], row["training_share"]) == (0, 1)


@pytest.mark.parametrize(
    ("shape", "years", "measured"),
    [
        ((3, 5), 1, {"site_std", "training_std", "site_share", "training_share"}),
        ((3, 5), 3, {"block_std", "training_std", "block_share", "training_share"}),
        ((3, 1), 1, {"site_std"}),
        ((1, 1), 1, set()),
    ],
)
def test_a_source_that_the_run_never_varies_has_no_figure(shape, years, measured):
    row = sources([np.random.default_rng(0).random(shape)], years).iloc[0]
    assert set(row.dropna().index) == {"variant", *measured}


def test_a_variant_with_a_failed_trial_has_no_figures():
    ap = np.random.default_rng(0).random((2, 3, 5))
    ap[0, 0, 0] = np.nan
    assert sources(ap).set_index("variant").count(axis=1).to_dict() == {"v0": 0, "v1": 4}
