import numpy as np
import pytest
import torch
from scipy.signal import lfilter

from soundfold.features.levels import mixed, normalize


def decibels(seed, n_frames=50):
    """Two windows of noise that slopes over eight bins, with their floors last."""
    slope = torch.linspace(0, 30 * (-1) ** seed, 8)
    frames = slope + 3 * torch.randn(2, n_frames, 8, generator=torch.Generator().manual_seed(seed))
    return torch.cat([frames, slope.expand(2, 1, 8)], 1)


@pytest.mark.parametrize("n_frames", [1, 2, 50, 257])
def test_pcen_is_its_recurrence(n_frames):
    taken = decibels(0, n_frames)
    power = 10 ** ((taken[:, :-1] - taken[:, -1:]).numpy() / 10)
    smooth, _ = lfilter([0.025], [1, -0.975], power, axis=1, zi=np.full((2, 1, 8), 0.975))
    expected = (np.sqrt(power / smooth**0.98 + 2) - np.sqrt(2)) / 5
    np.testing.assert_allclose(normalize(taken[:, :-1], taken[:, -1:], "pcen"), expected, atol=1e-5)


@pytest.mark.parametrize("method", ["floor", "pcen", "bins"])
def test_a_recorders_response_drops_out(method):
    taken, response_db = decibels(0), torch.linspace(-40, 10, 8)
    plain, coloured = (normalize(one[:, :-1], one[:, -1:], method) for one in (taken, taken + response_db))
    assert plain.std() > 0.02
    torch.testing.assert_close(plain, coloured, atol=1e-4, rtol=0)


@pytest.mark.parametrize("method", ["floor", "pcen", "bins", "minmax"])
def test_digital_silence_gives_finite_inputs(method):
    silence = torch.full((1, 9, 4), -120.0)
    assert normalize(silence[:, :-1], silence[:, -1:], method).isfinite().all()


def test_noise_as_loud_as_its_own_raises_every_floor_by_three_decibels_whatever_its_spectrum():
    own = decibels(0)
    both = mixed(own, decibels(1), torch.tensor([0, -torch.inf]), "floor")
    torch.testing.assert_close(both[0, -1] - own[0, -1], torch.full((8,), 3.0103))
    assert torch.equal(both[1], own[1])


def test_mixing_reads_no_floor_where_folds_do_not_keep_floors_apart():
    own, other = decibels(0), decibels(1)
    before = mixed(own, other, torch.zeros(2), "minmax")
    other[:, -1] += 20
    assert torch.equal(mixed(own, other, torch.zeros(2), "minmax")[:, :-1], before[:, :-1])
