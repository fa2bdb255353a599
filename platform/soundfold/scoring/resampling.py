"""How much a block's AP owes to the recordings that happened to be made: a grouped jackknife."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from soundfold.scoring.headline import Floats, known_mean

MAX_GROUPS = 50
"""Recordings are dealt into this many groups at most. More would cost time and hardly narrow an interval."""


@dataclass(frozen=True)
class Resampled:
    """What a comparison needs of one variant's predictions for one block."""

    ap: Floats
    """(trials, groups): AP, averaged over classes, with each group of recordings left out in turn."""
    effective_groups: float
    """How many equal groups the positive windows are worth: near 1 when one recording holds most of them."""

    @classmethod
    def of(cls, ap: Floats, weight: Floats) -> "Resampled":
        """From AP (trials, groups, classes), and each group's share of the positives summed over classes."""
        return cls(known_mean(ap), float(weight.sum() ** 2 / (weight**2).sum()) if weight.any() else 0.0)


def resampled_ap(
    labels: NDArray[np.int8], scores: NDArray[np.float32], unit: NDArray[np.integer], n_units: int, seed: int
) -> Resampled:
    """Score one variant's trials on one block again and again, without one group of recordings each time.

    `labels` is (windows, classes) of 1, 0 and -1 for unknown, `scores` is (trials, windows, classes) and
    `unit` numbers each window's recording from 0. Results pair up across variants that share `n_units`,
    `seed` and the order of their trials, whatever their windows.
    """
    n_groups, group = min(n_units, MAX_GROUPS), deal(n_units, seed)[unit]
    members = [np.flatnonzero(group == index) for index in range(n_groups)]
    ap = np.full((len(scores), n_groups, labels.shape[1]), np.nan)
    weight = np.zeros(n_groups)
    for column, label in enumerate(labels.T):
        positives = [rows[label[rows] == 1] for rows in members]
        negatives = [rows[label[rows] == 0] for rows in members]
        counts = np.array([len(rows) for rows in positives])
        if counts.any() and (label == 0).any():
            weight += counts / counts.sum()
            for trial, score in enumerate(scores[:, :, column]):
                ap[trial, :, column] = _ap_without_each_group(score, positives, negatives)
    return Resampled.of(ap, weight)


def deal(n_units: int, seed: int) -> NDArray[np.int64]:
    """The group of each recording."""
    return np.random.default_rng(seed).permutation(n_units) % MAX_GROUPS


def _ap_without_each_group(
    score: NDArray[np.float32], positives: list[NDArray[np.intp]], negatives: list[NDArray[np.intp]]
) -> Floats:
    # Recall moves only at a positive's score, so after the sort the work is groups x positives.
    thresholds = np.unique(score[np.concatenate(positives)])

    def reaching(groups: list[NDArray[np.intp]]) -> NDArray[np.intp]:
        """(groups, thresholds): the windows outside each group that score at least each threshold."""
        inside = np.array([len(rows) - np.searchsorted(np.sort(score[rows]), thresholds) for rows in groups])
        return np.asarray(inside.sum(axis=0) - inside)

    true, false = reaching(positives), reaching(negatives)
    gained = -np.diff(true, axis=1, append=0)
    with np.errstate(invalid="ignore"):
        return np.asarray((gained * true / np.maximum(true + false, 1)).sum(axis=1) / true[:, 0])


def shared_variance(replicates: Floats) -> float:
    """The variance from recordings that all trials share, given (trials, groups) leave-one-out values.

    This is the jackknife covariance between different trials, as in Obuchowski and Rockette's analysis of
    readers and cases. The jackknife variance of their mean would count again the noise that is each
    trial's own, which the spread between trials already holds.
    """
    trials, groups = replicates.shape
    centred = replicates - replicates.mean(axis=1, keepdims=True)
    products = (centred.sum(axis=0) ** 2).sum() - (centred**2).sum()
    return max(float(products) * (groups - 1) / groups / (trials * (trials - 1)), 0.0)
