import numpy as np
import pytest
import soundfile
import torch

from soundfold.corpus.audio import read_header
from soundfold.detect import listening
from soundfold.errors import UserError
from soundfold.features.deriving import derive
from soundfold.features.gathering import Gatherer, StoredWindows
from soundfold.features.settings import FeatureSettings
from soundfold.features.store import FrameStore, Source


def features_of(**settings):
    usual = {"sample_rate": 250, "window_s": 2, "hop_s": 0.7, "n_fft": 32, "stft_hop": 25, "floor_s": 6}
    return derive(FeatureSettings(**usual | settings), None)


def noise(path, n_samples, rate=250):
    samples = np.random.default_rng(n_samples).standard_normal(n_samples) * np.linspace(0.01, 0.2, n_samples)
    soundfile.write(path, samples, rate, "FLOAT")
    return str(path)


@pytest.mark.parametrize("normalize", ["floor", "minmax"])
@pytest.mark.parametrize("cells", [1, 2**19])
@pytest.mark.parametrize(
    ("n_samples", "rate"), [(3, 250), (499, 250), (526, 250), (2251, 250), (41_003, 1000)]
)
def test_streamed_inputs_are_those_that_training_gathers(
    tmp_path, monkeypatch, normalize, cells, n_samples, rate
):
    monkeypatch.setattr(listening, "CELLS_PER_CUT", cells)
    features, url = features_of(normalize=normalize), noise(tmp_path / "a.wav", n_samples, rate)
    windows, store = (
        listening.windows_of(features, read_header(url)),
        FrameStore(str(tmp_path), features.frames),
    )
    store.write_shard([Source("a", url, 0, rate, n_samples, int(windows.n_frames[0]))])
    stored, rows = StoredWindows.of(windows, store, [store.entries()["a"]]), np.arange(len(windows))

    streamed = torch.cat(list(listening.stream_inputs(windows, url, 0, rate)))

    assert torch.equal(streamed, Gatherer(stored, rows, torch.device("cpu"))(rows))


def test_one_window_is_the_same_as_in_the_stream(tmp_path):
    features, url = features_of(), noise(tmp_path / "a.wav", 10_000)
    windows = listening.windows_of(features, read_header(url))
    streamed = torch.cat(list(listening.stream_inputs(windows, url, 0, 250)))

    for inputs, start_s in zip(streamed, windows.span_s(np.arange(len(windows)))[0], strict=True):
        assert torch.equal(listening.window_input(features, url, start_s)[0], inputs)
    assert torch.equal(listening.window_input(features, url, 39.9)[0], streamed[-1])
    with pytest.raises(UserError, match="40 s long, so no window starts at 41 s"):
        listening.window_input(features, url, 41)


@pytest.mark.parametrize("rate", [200, 1000, 44_100])
def test_a_late_window_of_resampled_audio_is_read_without_the_start(tmp_path, rate):
    features, url = features_of(), noise(tmp_path / "a.wav", 40 * rate, rate)
    windows = listening.windows_of(features, read_header(url))
    streamed = torch.cat(list(listening.stream_inputs(windows, url, 0, rate)))
    with soundfile.SoundFile(url, "r+") as file:
        file.seek(12 * rate)
        file.write(np.full(1, np.nan))  # Decoding this would raise.

    for row in range(35, len(windows)):
        alone = listening.window_input(features, url, windows.span_s(np.array([row]))[0][0])[0]
        heard = slice(12)  # The bins above are empty in the slowest audio, and hold only rounding.
        torch.testing.assert_close(alone[:, heard], streamed[row][:, heard], atol=0.005, rtol=0)
