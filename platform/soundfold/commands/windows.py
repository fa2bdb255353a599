"""`soundfold.windows`: an experiment's windows as a Ray dataset, for code of one's own."""

import os

import numpy as np

from soundfold.commands.framing import stored_frames, unusable
from soundfold.corpus.l48 import ImageCorpus
from soundfold.corpus.reading import require_clean
from soundfold.engine.cluster import Cluster
from soundfold.engine.frames import Dataset, as_dataset
from soundfold.experiment.loading import Source, load
from soundfold.experiment.study import open_corpus
from soundfold.features.deriving import derive
from soundfold.features.gathering import StoredWindows
from soundfold.features.store import FrameStore
from soundfold.features.windows import index_windows
from soundfold.results.folder import RunFolder


def windows(experiment: Source = None, *overrides: str, out: str | os.PathLike[str] | None = None) -> Dataset:
    """A row for each window, in order: `block, file, start_s, end_s, labels, inputs`.

    `inputs` is float32 of shape (bins, frames), just as a model sees it. `labels` has 1 (present), 0 (absent)
    or -1 (unknown) for each class, in order of name. Frames are shared with the run of the same arguments.
    Ray is started if need be, and left running for the dataset.
    """
    settings = load(experiment, overrides)
    root = RunFolder.choose(settings, experiment, out).store(settings)
    corpus = open_corpus(settings, root)
    require_clean(corpus)
    features, cluster = derive(settings.features, corpus), Cluster(settings.cluster)
    if isinstance(corpus, ImageCorpus):
        index = index_windows(corpus, features, settings.labels)
        return as_dataset(cluster, StoredWindows.of_images(index, corpus), corpus.recordings)
    store = FrameStore(root, features.frames)
    entries = stored_frames(corpus, store, cluster, meanwhile=cluster.start)
    skip = np.array(unusable(corpus, entries, settings), dtype=bool)
    index = index_windows(corpus, features, settings.labels, skip)
    return as_dataset(cluster, StoredWindows.of(index, store, entries), corpus.recordings)
