"""Weak labels made from full ones, as the L48 paper makes them for COCO."""

import math

import numpy as np
import pandas as pd

from soundfold.corpus.context import Mask
from soundfold.errors import UserError
from soundfold.features.settings import LabelSettings
from soundfold.features.timeline import ABSENT, PRESENT, UNKNOWN, Indices, Labels
from soundfold.hashing import derive_seed

FITTED_SHARE = 0.1
MOST_CATEGORIES = 200


def draw_targets(present: Mask, seed: int) -> Indices:
    """One of each recording's classes (recordings, classes) at random, or -1 if it has none."""
    draws = np.random.default_rng(derive_seed(seed, "targets")).random(present.shape, dtype=np.float32)
    return np.where(present.any(axis=1), np.where(present, draws, -1).argmax(axis=1), -1)


def simulate_negatives(labels: Labels, context: pd.DataFrame, settings: LabelSettings, seed: int) -> Mask:
    """Rules out the species that a linear model of each recording's context finds least likely.

    `labels` is by recording. A guess that they do not confirm stays unknown, and the cut is set so that the
    wanted share of the labels of the recordings with a call is left.
    """
    key = f"{settings.regime}_share"
    complete = np.flatnonzero((labels != UNKNOWN).all(axis=1))
    if not len(complete):
        raise UserError(
            f"labels.regime={settings.regime} needs a table of the species in each recording or block: "
            "labels.possible for geo, and labels.listed for checklist. Only full labels can simulate one."
        )
    rng = np.random.default_rng(derive_seed(seed, "negatives"))
    fitted = rng.permutation(complete)[: math.ceil(FITTED_SHARE * len(labels))]
    scores = _predict(context, fitted, labels[fitted] == PRESENT).ravel()

    heard = (labels == PRESENT).any(axis=1, keepdims=True)
    n_labels, confirmed = (
        heard.sum() * labels.shape[1],
        rng.permutation(np.flatnonzero((labels == ABSENT) & heard)),
    )
    wanted = round(getattr(settings, key) * n_labels)
    if wanted > len(confirmed):
        raise UserError(
            f"labels.{key} is {getattr(settings, key):g}, but only {len(confirmed) / n_labels:.1%} of the "
            "training recordings' labels are absent. Lower it."
        )
    ruled_out = np.zeros(labels.shape, dtype=bool)
    ruled_out.flat[confirmed[np.argsort(scores[confirmed], kind="stable")[:wanted]]] = True
    return ruled_out


def _predict(context: pd.DataFrame, fitted: Indices, present: Mask) -> np.typing.NDArray[np.float64]:
    """Ridge regression from standardised numbers and one-hot text. An empty number counts as the mean."""
    # scikit-learn takes a second to import, and few runs simulate.
    from sklearn.linear_model import Ridge
    from sklearn.preprocessing import OneHotEncoder

    numbers, texts = context.select_dtypes("number"), context.select_dtypes(exclude="number").fillna("")
    columns = [((numbers - numbers.mean()) / numbers.std().replace(0, 1)).fillna(0).to_numpy()]
    if texts.shape[1]:
        encoder = OneHotEncoder(handle_unknown="ignore", max_categories=MOST_CATEGORIES, sparse_output=False)
        columns.append(encoder.fit(texts.iloc[fitted]).transform(texts))
    inputs = np.hstack(columns)
    # Rounding keeps ties tied on every machine, so that the seed alone breaks them.
    return np.asarray(Ridge().fit(inputs[fitted], present.astype(float)).predict(inputs).round(9))
