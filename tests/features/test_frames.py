import numpy as np
import pytest
from scipy import signal

from soundfold.errors import UserError
from soundfold.features.frames import frames_and_floors, mel_filters
from soundfold.features.settings import FrameSpec
from tests.features.stored import index, inputs, noise, store_windows
from tests.support import write_corpus

SPEC = FrameSpec(250, n_fft=256, stft_hop=64, n_mels=None, low_hz=0, high_hz=125, floor_frames=100)


def frames_of(samples, spec=SPEC, piece=1000, rate=250):
    pieces = (samples[at : at + piece] for at in range(0, len(samples), piece))
    n_frames = -(-round(len(samples) * spec.sample_rate / rate) // spec.stft_hop)
    return np.concatenate([frames for frames, _ in frames_and_floors(pieces, rate, n_frames, spec)])


def scipy_power(samples, spec):
    """Of shape (frames, Fourier bins), with frame i centred on the middle of the i-th hop."""
    transform = signal.ShortTimeFFT(signal.get_window("hann", spec.n_fft), spec.stft_hop, spec.sample_rate)
    n_frames = -(-len(samples) // spec.stft_hop)
    lead = spec.n_fft
    padded = np.pad(samples.astype(float), lead, mode="reflect")
    return transform.spectrogram(padded, p0=0, p1=n_frames, k_offset=lead + spec.stft_hop // 2).T


@pytest.mark.parametrize("n_samples", [64 * 300 - 1, 64 * 300, 64 * 300 + 1, 700])
def test_frames_match_scipy(n_samples):
    samples = noise(n_samples / 250)
    expected = 10 * np.log10(scipy_power(samples, SPEC)[:, :128])
    np.testing.assert_allclose(frames_of(samples), expected, atol=0.05)


def test_mel_frames_match_triangles_on_the_htk_scale():
    spec = FrameSpec(8000, 512, 128, n_mels=20, low_hz=500, high_hz=3000, floor_frames=100)
    mels = np.linspace(*(2595 * np.log10(1 + np.array([500, 3000]) / 700)), 22)
    edges, hz = 700 * (10 ** (mels / 2595) - 1), np.fft.rfftfreq(512, 1 / 8000)
    triangles = np.array([np.interp(hz, edges[at : at + 3], [0, 1, 0]) for at in range(20)])
    samples = noise(2, 8000)
    expected = 10 * np.log10(scipy_power(samples, spec) @ triangles.T)
    np.testing.assert_allclose(frames_of(samples, spec, rate=8000), expected, atol=0.05)


def test_windows_match_scipy_under_both_normalisations(tmp_path):
    samples = noise(50)
    corpus = write_corpus(tmp_path / "corpus", {"a/1.wav": samples}, [("a/1.wav", "call", 1, 2)])
    decibels = 10 * np.log10(scipy_power(samples, SPEC)[:, :128]).T
    second = decibels[:, 32:96]
    expected = {
        "minmax": (second - second.min()) / np.ptp(second),
        "floor": np.clip((second - np.quantile(decibels, 0.5, axis=1, method="higher")[:, None]) / 30, 0, 1),
    }
    for normalize, window in expected.items():
        windows = index(corpus, window_s=16.384, n_fft=256, stft_hop=64, normalize=normalize)
        stored = store_windows(corpus, windows, tmp_path / "store")
        np.testing.assert_allclose(inputs(stored)[1], window, atol=0.003)
        np.testing.assert_array_equal(inputs(stored, budget_bytes=10**9), inputs(stored))


@pytest.mark.parametrize("rate", [250, 1000])
def test_the_size_of_the_pieces_read_changes_nothing(rate):
    samples = noise(90, rate)
    np.testing.assert_allclose(
        frames_of(samples, piece=777, rate=rate), frames_of(samples, piece=10**6, rate=rate), atol=0.07
    )


def test_a_chirp_lies_at_the_same_time_and_frequency_at_any_rate():
    def ridge(rate):
        chirp = signal.chirp(np.arange(20 * rate) / rate, 100, 20, 20).astype(np.float32)
        return frames_of(chirp, rate=rate).argmax(axis=1)[2:-2]

    np.testing.assert_array_equal(ridge(250), ridge(1000))
    centres_s = (np.arange(2, 77) + 0.5) * 64 / 250
    np.testing.assert_allclose(ridge(250) * 250 / 256, 100 - 4 * centres_s, atol=0.6)


def test_a_click_late_in_a_resampled_file_does_not_drift():
    spec = FrameSpec(250, 64, stft_hop=37, n_mels=None, low_hz=0, high_hz=125, floor_frames=1024)
    samples = np.zeros(3600 * 441, dtype=np.float32)
    samples[3590 * 441] = 1
    loudest = frames_of(samples, spec, piece=2**20, rate=441).astype(float).sum(axis=1).argmax()
    assert loudest == 3590 * 250 // 37


@pytest.mark.parametrize("normalize", ["minmax", "floor"])
def test_digital_silence_gives_finite_features(tmp_path, normalize):
    audio = {
        "a/silent.wav": np.zeros(60 * 250),
        "a/dropout.wav": np.concatenate([np.zeros(15_000), noise(20)]),
    }
    corpus = write_corpus(tmp_path / "corpus", audio, [("a/dropout.wav", "call", 70, 72)])
    windows = inputs(
        store_windows(corpus, index(corpus, window_s=8, normalize=normalize), tmp_path / "store")
    )
    assert ((windows >= 0) & (windows <= 1)).all()
    assert not windows[-1].any()
    if normalize == "floor":  # The dropout must not drag the floor down until the sound after it saturates.
        assert windows.max() < 0.6


def test_mel_bins_that_would_be_empty_are_refused():
    with pytest.raises(UserError, match=r"features\.n_fft 128 is too coarse"):
        mel_filters(FrameSpec(48_000, 128, 64, n_mels=64, low_hz=0, high_hz=24_000, floor_frames=100))
