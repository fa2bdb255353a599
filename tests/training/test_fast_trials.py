import numpy as np
import pytest

from tests.training.in_process import Bench
from tests.training.test_trial import one_thread  # noqa: F401 (a fixture)

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("one_thread")]

FULL_WIDTH = (
    "sweep=null",
    "synthetic={recordings: 6, duration_s: 300, calls_per_hour: 120}",
    "features.n_fft=64",
    "model.width=64",
    "train={epochs: 8, batch_size: 16, lr: 0.001}",
)


def test_the_fast_paths_held_out_ap_is_within_the_spread_between_seeds(tmp_path):
    def by_seed(train):
        bench = Bench(tmp_path, f"train={train}", tiny=FULL_WIDTH)
        return np.array([bench.run(bench.plan(repeat=seed))[2]["ap"] for seed in range(3)])

    eager, fast = by_seed("{precision: float32}"), by_seed("{precision: bfloat16, compile: true}")

    print(f"AP by seed: eager {eager.round(3)}, fast {fast.round(3)}")
    assert eager.min() > 0.6
    assert abs(fast.mean() - eager.mean()) <= np.ptp(eager)
