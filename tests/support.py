"""What many tests start from."""

import subprocess
import sys
from pathlib import Path

import soundfile

from soundfold.corpus.settings import DataSettings

REPOSITORY = Path(__file__).parents[1]
COMMAND = [sys.executable, "-m", "soundfold"]

TINY = (
    "synthetic={recordings: 6, duration_s: 120, calls_per_hour: 150, decoys_per_hour: 30, snr_db: [18, 24]}",
    "features={window_s: 8.192, n_fft: 64, stft_hop: 64}",
    "folds.inner=2",
    "model={name: arpan, width: 4, attention: none, second_conv: false, large_kernels: false, dropout: 0}",
    "train={epochs: 3, batch_size: 16, lr: 0.01}",
)
"""Overrides with which a trial of the demo takes a fraction of a second, and still learns."""
TRACER = (*TINY, "sweep=null", "model={name: tracer, width: 8}", "train.epochs=24")
"""The same with the default model."""


def command(*arguments, **options):
    """Runs `soundfold` as a user would, in a process of its own."""
    return subprocess.run([*COMMAND, *map(str, arguments)], capture_output=True, text=True, **options)


def write_corpus(root, audio, calls=(), rate=250, **settings):
    """Writes samples by file name, and rows of `file, label, start_s, end_s`, in the plain layout."""
    from soundfold.corpus.reading import read_corpus

    for file, samples in audio.items():
        (root / file).parent.mkdir(parents=True, exist_ok=True)
        soundfile.write(root / file, samples, rate, "FLOAT")
    lines = ["file,label,start_s,end_s", *(",".join(map(str, call)) for call in calls)]
    (root / "annotations.csv").write_text("\n".join(lines) + "\n")
    return read_corpus(DataSettings(root=str(root), **settings))
