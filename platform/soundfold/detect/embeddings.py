"""What a model's last layer sees of each block, and how well the block can be told from that."""

import warnings
from collections.abc import Callable
from importlib.util import find_spec

import numpy as np
import torch
from numpy.typing import NDArray
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression
from sklearn.manifold import TSNE
from sklearn.metrics import balanced_accuracy_score
from sklearn.model_selection import StratifiedKFold, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from torch import Tensor

from soundfold.detect.bundle import Detector
from soundfold.features.timeline import UNKNOWN, Indices, Labels
from soundfold.scoring.windows import NAN, Scores

Vectors = NDArray[np.float32]

BATCH = 32
PROBE_FOLDS = 5
FEWEST_WINDOWS = 20


def balanced_sample(block: Indices, labels: Labels, n_windows: int, seed: int) -> Indices:
    """Rows, in order, with as nearly the same number for each block and known label as there are to take."""
    rows = np.random.default_rng(seed).permutation(np.flatnonzero(labels != UNKNOWN))
    stratum = 2 * block[rows] + labels[rows]
    order = np.argsort(stratum, kind="stable")
    turn = np.arange(len(rows)) - np.searchsorted(stratum[order], stratum[order])
    taken: Indices = rows[order][np.argsort(turn, kind="stable")[:n_windows]]
    return np.sort(taken)


@torch.no_grad()
def embed(detector: Detector, inputs: Callable[[Indices], Tensor], rows: Indices) -> tuple[Vectors, Scores]:
    """The embeddings (rows, width) and the scores (rows, classes)."""
    model, vectors, scores = detector.build(), [], []
    for first in range(0, len(rows), BATCH):
        output = model(inputs(rows[first : first + BATCH]))
        vectors.append(output.embedding)
        scores.append(model.scores(output.logits))
    return torch.cat(vectors).float().numpy(), torch.cat(scores).numpy()


def projections(vectors: Vectors, seed: int) -> dict[str, Vectors]:
    """Two dimensions by `pca`, by `tsne` and, if its package is installed, by `umap`."""
    # A model of one's own that returns bare logits may have an embedding of one number.
    vectors = np.pad(vectors, ((0, 0), (0, max(2 - vectors.shape[1], 0))))
    with warnings.catch_warnings(action="ignore"):
        methods = {
            "pca": PCA(2, random_state=seed),
            "tsne": TSNE(perplexity=min(30, len(vectors) / 4), random_state=seed),
        }
        if find_spec("umap"):
            from umap import UMAP  # It compiles itself, which takes many seconds.

            methods["umap"] = UMAP(random_state=seed)
        varies = bool(np.ptp(vectors, axis=0).any())
        return {
            name: way.fit_transform(vectors) if varies else vectors[:, :2] for name, way in methods.items()
        }


def block_accuracy(vectors: Vectors, block: Indices) -> tuple[float, float]:
    """The balanced accuracy with which a linear classifier names each window's block, and that of guessing.

    Windows come in order of time, and each fold is a stretch of every block, so that a window is not
    recognised by its neighbours. Blocks with too few windows are left out; NaN if that leaves one.
    """
    enough = np.bincount(block)[block] >= PROBE_FOLDS
    vectors, block = vectors[enough], block[enough]
    if (n_blocks := len(np.unique(block))) < 2:
        return NAN, NAN
    probe = make_pipeline(StandardScaler(), LogisticRegression(class_weight="balanced", max_iter=1000))
    guessed = cross_val_predict(probe, vectors, block, cv=StratifiedKFold(PROBE_FOLDS))
    return float(balanced_accuracy_score(block, guessed)), 1 / n_blocks
