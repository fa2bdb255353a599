import numpy as np
import pandas as pd
import pytest

import soundfold
from soundfold.detect.noise import Noise
from soundfold.errors import UserError


@pytest.fixture(scope="module")
def stressed(traced_run, tmp_path_factory):
    out = tmp_path_factory.mktemp("stress")
    return soundfold.stress(traced_run.url, out=out, noise_db=[40, -40]), out


def test_without_noise_the_scores_are_the_runs_and_loud_noise_hides_the_calls(traced_run, stressed):
    by_noise = stressed[0].by_noise.set_index("noise_db")
    recorded = traced_run.trials.query("level == 'window'").iloc[0]
    for metric in ("ap", "recall", "fp_per_hour"):
        assert by_noise.at[-np.inf, metric] == pytest.approx(recorded[metric], abs=1e-3)
    assert by_noise.at[-40, "ap"] == pytest.approx(recorded["ap"], abs=0.02)
    assert by_noise.at[40, "ap"] < 0.6 < 0.9 < recorded["ap"]


def test_each_held_out_call_is_counted_once_by_loudness_and_once_by_length(traced_run, stressed):
    result, out = stressed
    calls = pd.read_csv(f"{traced_run.manifest.corpus.root}/annotations.csv").sort_values(["file", "start_s"])
    calls, listed = calls[calls["file"].str.startswith("site-1")], pd.read_csv(out / "calls.csv")
    np.testing.assert_allclose(listed["length_s"], calls["end_s"] - calls["start_s"], atol=0.01)
    assert listed["snr_db"].between(3, 24).all()
    assert result.by_call.groupby("measure")["calls"].sum().tolist() == [len(calls)] * 2
    assert (out / "stress.png").read_bytes().startswith(b"\x89PNG")


def test_variants_of_any_model_are_stressed_side_by_side(finished_run, tmp_path):
    result = soundfold.stress(finished_run.url, out=tmp_path, block="site-2", noise_db=[0], windows=30)
    assert result.by_noise.groupby("variant").size().to_dict() == {"min-max": 2, "noise-floor": 2}
    assert result.calls["file"].nunique() == 2


def test_joined_stretches_of_noise_keep_their_power_and_come_in_the_recordings_pieces():
    rng = np.random.default_rng(0)
    noise = Noise([list(rng.standard_normal((500, 64), dtype=np.float32))])
    pieces = [np.zeros(size, dtype=np.float32) for size in (5, 56 * 2000 - 5)]
    added = [own for _, own in noise.beside(pieces, rng)]
    assert list(map(len, added)) == list(map(len, pieces))
    np.testing.assert_allclose(np.concatenate(added).reshape(-1, 56).std(0), 1, atol=0.15)


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"noise_db": [float("nan")]}, "within 100 dB"),
        ({"windows": 0}, "1 or more"),
        ({"block": "site-2"}, "no finished test block"),
    ],
)
def test_a_mistake_is_named(traced_run, tmp_path, options, said):
    with pytest.raises(UserError, match=said):
        soundfold.stress(traced_run.url, out=tmp_path, **options)
