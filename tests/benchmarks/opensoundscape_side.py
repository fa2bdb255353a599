"""OpenSoundscape's side of speed.py, which runs this with the Python of that package's own environment.

    python opensoundscape_side.py WORK ROOT BATCH THREADS

Prints windows a second. Its augmentations are off, which is its quickest setting. On a CPU it always trains under
bfloat16 autocast and predicts in float32. Where bfloat16 would be emulated, that autocast is turned off for it.
"""

import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from opensoundscape import CNN

RATE, WINDOW_S, HOP_S, N_FFT, STFT_HOP = 250, 65.536, 32.768, 256, 64
CLIPS_PER_FILE, STEPS = 108, 60
MOST_FILES = {"features": 60, "training": 2, "prediction": 12}


def build():
    shape = {"height": 128, "width": 256, "channels": 1}
    model = CNN("resnet18", ["call"], WINDOW_S, RATE, arch_weights=None, device="cpu", **shape)
    model.preprocessor.pipeline.to_spec.set(window_samples=N_FFT, hop_samples=STFT_HOP)
    for action in model.preprocessor.pipeline:
        action.bypass = action.bypass or action.is_augmentation
    return model


def clips(files):
    rows = [(file, step * HOP_S, step * HOP_S + WINDOW_S) for file in files for step in range(CLIPS_PER_FILE)]
    index = pd.MultiIndex.from_tuples(rows, names=["file", "start_time", "end_time"])
    return pd.DataFrame({"call": np.arange(len(rows)) % 2}, index)


def features(model, files, batch, threads):
    loader = model.predict_dataloader(clips(files), batch_size=batch, num_workers=threads)
    started = time.perf_counter()
    for _ in loader:
        pass
    return len(loader.dataset) / (time.perf_counter() - started)


def training(model, files, batch, threads):
    table = clips(files)
    table = table[: len(table) // batch * batch]  # Every step then has as many windows as are counted.

    def seconds(steps):
        with tempfile.TemporaryDirectory() as folder:
            started = time.perf_counter()
            options = {"save_path": folder, "invalid_samples_log": None, "reload_best_at_end": False}
            model.train(
                table, steps=steps, batch_size=batch, progress_bar=False, raise_errors=True, **options
            )
            return time.perf_counter() - started

    seconds(1)
    return STEPS * batch / (seconds(1 + STEPS) - seconds(1))  # That leaves out its set-up and saving.


def prediction(model, files, batch, threads):
    def score(files):
        return model.predict(files, batch_size=batch, clip_step=HOP_S, progress_bar=False)

    score(files[:1])
    started = time.perf_counter()
    return len(score(files)) / (time.perf_counter() - started)


if __name__ == "__main__":
    work, root, batch, threads = sys.argv[1:]
    torch.set_num_threads(int(threads))
    if not (torch.cpu._is_avx512_bf16_supported() or torch.cpu._is_amx_tile_supported()):
        torch.autocast = partial(torch.autocast, enabled=False)
    files = sorted(map(str, Path(root).rglob("*.wav")))[: MOST_FILES[work]]
    print(globals()[work](build(), files, int(batch), int(threads)))
