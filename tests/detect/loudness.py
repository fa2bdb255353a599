"""A detector whose scores can be foreseen: it says how far a window's loudest cell is above its noise floor."""

import numpy as np
import soundfile
from torch import nn

from soundfold import plugins
from soundfold.detect.bundle import Detector, save_detector
from soundfold.features.deriving import derive
from soundfold.features.settings import FeatureSettings
from soundfold.models.building import Architecture
from soundfold.plugins import PluginSettings
from soundfold.scoring.settings import ScoringSettings

SOURCE = """
from torch import nn

class Loudness(nn.Module):
    def __init__(self, shape, n_classes):
        super().__init__()
        self.head = nn.Linear(1, n_classes)

    def forward(self, inputs):
        return self.head(inputs.amax((2, 3)))
"""


def loudness_bundle(folder, classes=("call",), **features):
    """Noise scores under 0.2 and a chirp over 0.9, with 4 s windows that do not overlap."""
    (source := folder.with_name("loudness_model.py")).write_text(SOURCE)
    settings = PluginSettings(name=f"{source}:Loudness")
    asked = {"sample_rate": 250, "window_s": 4, "hop_s": 4, "n_fft": 64, "stft_hop": 25} | features
    resolved = derive(FeatureSettings(**asked), None)
    architecture = Architecture(settings, resolved.shape, len(classes), plugins.find(settings.name))
    model = architecture.build()
    nn.init.constant_(model.network.head.weight, 10)
    nn.init.constant_(model.network.head.bias, -7)
    thresholds = (0.5,) * len(classes)
    members = (model.state_dict(),)
    detector = Detector(resolved, classes, thresholds, architecture, members, "float32", ScoringSettings())
    save_detector(detector, str(folder), {}, "")
    source.unlink()
    return folder


def write_sound(path, length_s, chirps_s=(), rate=250, seed=0):
    """Faint noise, with a one-second chirp from 80 Hz down to 40 Hz at each of these times."""
    samples = 1e-3 * np.random.default_rng(seed).standard_normal(round(length_s * rate))
    seconds = np.arange(rate) / rate
    for start_s in chirps_s:
        chirp = 0.3 * np.hanning(rate) * np.sin(2 * np.pi * (80 * seconds - 20 * seconds**2))
        samples[round(start_s * rate) :][:rate] += chirp
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, samples, rate)
    return path
