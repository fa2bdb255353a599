"""A corpus taken to stored windows in this process, without Ray."""

import numpy as np
import torch

from soundfold.features.deriving import derive
from soundfold.features.gathering import Gatherer, StoredWindows
from soundfold.features.settings import FeatureSettings, LabelSettings
from soundfold.features.store import FrameStore, sources
from soundfold.features.windows import index_windows


def noise(seconds, rate=250, seed=0):
    return 0.01 * np.random.default_rng(seed).standard_normal(round(seconds * rate)).astype(np.float32)


def index(corpus, partial="unknown", **features):
    return index_windows(corpus, derive(FeatureSettings(**features), corpus), LabelSettings(partial=partial))


def store_windows(corpus, windows, folder, n_workers=1):
    store = FrameStore(str(folder), windows.features.frames)
    wanted, found = sources(corpus.recordings, store.spec), store.entries()
    for shard in store.pack([source for source in wanted if source.key not in found], n_workers):
        store.write_shard(shard)
    found = store.entries()
    return StoredWindows.of(windows, store, [found[source.key] for source in wanted])


def inputs(stored, budget_bytes=0):
    """Every window, of shape (windows, bins, frames)."""
    rows = np.arange(len(stored.windows))
    return Gatherer(stored, rows, torch.device("cpu"), budget_bytes)(rows)[:, 0].numpy()
