import numpy as np
import pytest
from sklearn.metrics import average_precision_score

from soundfold.scoring.resampling import MAX_GROUPS, resampled_ap, shared_variance


def test_each_value_is_the_mean_ap_without_one_recording():
    rng = np.random.default_rng(0)
    unit = rng.integers(0, 6, 300)
    labels = rng.choice(np.int8([1, 0, 0, -1]), (300, 3))
    labels[:, 2] = 0
    scores = rng.random((2, 300, 3)).round(1).astype(np.float32)

    def without(recording, trial, column):
        kept = (unit != recording) & (labels[:, column] >= 0)
        return average_precision_score(labels[kept, column], scores[trial, kept, column])

    expected = [[(without(r, t, 0) + without(r, t, 1)) / 2 for r in range(6)] for t in range(2)]
    np.testing.assert_allclose(np.sort(resampled_ap(labels, scores, unit, 6, 0).ap), np.sort(expected))


def test_variants_with_different_windows_leave_out_the_same_recordings():
    rng = np.random.default_rng(0)
    unit, labels = np.arange(120).repeat(4), rng.integers(0, 2, (480, 1), dtype=np.int8)
    scores = rng.random((1, 480, 1), np.float32)
    once = resampled_ap(labels, scores, unit, 120, 7)
    twice = resampled_ap(labels.repeat(2, axis=0), scores.repeat(2, axis=1), unit.repeat(2), 120, 7)
    assert once.ap.shape == (1, MAX_GROUPS)
    np.testing.assert_allclose(once.ap, twice.ap)


@pytest.mark.parametrize("with_calls", [0, 1, 5])
def test_only_recordings_with_calls_count_as_evidence(with_calls):
    unit = np.arange(8).repeat(2)
    labels = ((unit < with_calls) & (np.arange(16) % 2 == 0)).astype(np.int8)[:, None]
    result = resampled_ap(labels, np.zeros((1, 16, 1), np.float32), unit, 8, 0)
    assert result.effective_groups == pytest.approx(with_calls)


def test_variance_that_all_trials_share_is_the_jackknife_variance():
    values = np.random.default_rng(0).normal(size=20)
    without_each = (values.sum() - values) / 19
    assert shared_variance(np.tile(without_each, (3, 1))) == pytest.approx(values.var(ddof=1) / 20)


def test_variance_that_is_one_trials_own_is_not_shared():
    assert shared_variance(np.array([[0.1, 0.5, 0.9], [0.5, 0.5, 0.5]])) == pytest.approx(0)
