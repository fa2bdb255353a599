"""Outer and inner splits put together into the folds of a run."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from soundfold.errors import UserError, suggestion
from soundfold.features.timeline import Indices
from soundfold.features.windows import Windows
from soundfold.folds import splitters
from soundfold.folds.settings import FoldSettings
from soundfold.hashing import derive_seed

UNUSED, TRAIN, VAL, TEST = range(4)
VAL_FRACTION = 0.2
FEWEST_BLOCKS_TO_VALIDATE_A_SEARCH = 3

Mask = NDArray[np.bool_]


@dataclass(frozen=True, eq=False)
class Fold:
    test_block: str
    inner_fold: int
    role: NDArray[np.uint8]
    """What each window of the index does in this fold: one byte each, where row numbers would take eight."""

    @classmethod
    def of(cls, test_block: str, inner_fold: int, n_windows: int, *train_val_test: Indices) -> "Fold":
        role = np.full(n_windows, UNUSED, dtype=np.uint8)
        for value, rows in zip((TRAIN, VAL, TEST), train_val_test, strict=True):
            role[rows] = value
        return cls(test_block, inner_fold, role)

    @property
    def train(self) -> Indices:
        return np.flatnonzero(self.role == TRAIN)

    @property
    def val(self) -> Indices:
        return np.flatnonzero(self.role == VAL)

    @property
    def seen(self) -> Indices:
        """The windows that have a say in the model: those that train or validate."""
        return np.flatnonzero((self.role == TRAIN) | (self.role == VAL))

    @property
    def test(self) -> Indices:
        return np.flatnonzero(self.role == TEST)


def blocked_folds(
    windows: Windows, recordings: pd.DataFrame, settings: FoldSettings, seed: int, *, search: bool = False
) -> list[Fold]:
    """The folds of the scheme. How the rest is split never depends on the block that is held out."""
    folds = []
    for name, held_out in _held_out(recordings, settings).items():
        tested = held_out[windows.recording]
        pool, test = np.flatnonzero(~tested), np.flatnonzero(tested)
        if not len(pool) or (not len(test) and settings.scheme != "all"):
            raise UserError(
                f"Holding out {name} leaves no windows to {'test' if len(pool) else 'train'} on. With "
                "features.tail=drop, files shorter than features.window_s give none."
            )
        rng = np.random.default_rng(derive_seed(seed, "folds", name))
        inner = _inner(windows, recordings, pool, settings, rng, search)
        folds += [Fold.of(name, index, len(windows), *split, test) for index, split in enumerate(inner)]
    return folds


def random_folds(windows: Windows, recordings: pd.DataFrame, blocked: list[Fold], seed: int) -> list[Fold]:
    """Folds that ignore blocks: for each blocked fold, one with the same test block that also trains on it.

    The recordings of all blocks are shuffled into parts. One part tests, the next validates and the rest
    train. Each fold scores only its block's share of the test part, so the blocked and the random score
    describe the same audio once a block's folds are taken together. Recordings stay whole, which makes
    this the mildest kind of random split.
    """
    n_parts = max(3, 1 + max(fold.inner_fold for fold in blocked))
    rng = np.random.default_rng(derive_seed(seed, "random folds"))
    group, _ = pd.factorize(recordings["group"])
    parts: list[list[Indices]] = [[] for _ in range(n_parts)]
    # Dealing block by block puts a share of each block's calls in every part.
    block = pd.factorize(recordings["block"])[0][windows.recording]
    for index in np.unique(block):
        pool = np.flatnonzero(block == index)
        for part, (_, rows) in zip(
            parts, splitters.by_recordings(windows, pool, group, [1 / n_parts] * n_parts, rng), strict=True
        ):
            part.append(rows)
    rows_of = [np.sort(np.concatenate(part)) for part in parts]
    folds = []
    for fold in blocked:
        test, following = rows_of[fold.inner_fold], rows_of[(fold.inner_fold + 1) % n_parts]
        val = splitters.without_shared_audio(windows, following, test)
        train = splitters.without_shared_audio(windows, np.arange(len(windows)), np.concatenate([test, val]))
        folds.append(
            Fold.of(fold.test_block, fold.inner_fold, len(windows), train, val, test[fold.role[test] == TEST])
        )
    return folds


def _held_out(recordings: pd.DataFrame, settings: FoldSettings) -> dict[str, Mask]:
    """The recordings of each outer fold, by its name."""
    block = recordings["block"]
    if settings.scheme == "all":
        return {"all": np.zeros(len(block), dtype=bool)}
    if settings.scheme == "fixed" and settings.test is None:
        if not (recordings["split"] == "test").any():
            raise UserError("folds.scheme=fixed needs test data. Name blocks in folds.test.")
        return {"test": (recordings["split"] == "test").to_numpy()}
    if block.nunique() < 2:
        raise UserError(
            f"All recordings are in one block, {block.iloc[0]!r}, and one must be left to train on. Put each "
            "site in a folder of its own, or say where blocks come from in the `data` settings."
        )
    names = _named(block, settings.test, "folds.test") if settings.test else sorted(block.unique())
    if settings.scheme == "fixed":
        return {"+".join(names): block.isin(names).to_numpy()}
    if settings.outer is None:
        reserved = [name for name in names if name in ("micro", "macro")]
        if reserved:
            raise UserError(f"A block cannot be called {reserved[0]!r}, which names an average. Rename it.")
        return {name: (block == name).to_numpy() for name in names}
    # Sites are dealt in order of name, so no label or length of a held-out block decides its company.
    sites = sorted(recordings.loc[block.isin(names), "site"].unique())
    column, members = ("site", sites) if len(sites) > 1 else ("block", names)
    if len(members) < settings.outer:
        raise UserError(f"folds.outer is {settings.outer}, but there are only {len(members)} {column}s.")
    return {
        f"group-{index + 1}": recordings[column].isin(members[index :: settings.outer]).to_numpy()
        for index in range(settings.outer)
    }


def _inner(
    windows: Windows,
    recordings: pd.DataFrame,
    pool: Indices,
    settings: FoldSettings,
    rng: np.random.Generator,
    search: bool,
) -> Iterator[tuple[Indices, Indices]]:
    n_folds, shares = settings.inner, [1 / settings.inner] * settings.inner
    if settings.scheme == "fixed":
        if isinstance(settings.val, list):
            given = recordings["block"].isin(_named(recordings["block"], settings.val, "folds.val"))
        else:
            given = (recordings["split"] == "val") & (settings.val is None)
        validates = given.to_numpy()[windows.recording[pool]]
        if validates.any() or isinstance(settings.val, list):
            yield pool[~validates], pool[validates]
            return
        fraction = settings.val or VAL_FRACTION
        n_folds, shares = 1, [fraction, 1 - fraction]
    block, group = (pd.factorize(recordings[column], sort=True)[0] for column in ("block", "group"))
    n_blocks = len(np.unique(block[windows.recording[pool]]))
    enough_for_search = search and n_blocks >= FEWEST_BLOCKS_TO_VALIDATE_A_SEARCH
    if settings.inner_by == "windows":
        splits = splitters.by_windows(windows, pool, shares, rng)
    elif settings.inner_by == "blocks" or (settings.inner_by == "auto" and enough_for_search):
        if n_blocks < 2:
            raise UserError("folds.inner_by=blocks needs three blocks: one each to test, validate and train.")
        splits = splitters.by_blocks(windows, pool, block, max(2, round(1 / shares[0])), rng)
    else:
        splits = splitters.by_recordings(windows, pool, group, shares, rng)
    yield from (split for _, split in zip(range(n_folds), splits, strict=False))


def _named(block: pd.Series, wanted: list[str], key: str) -> list[str]:
    """The blocks that a setting names, whatever the letter case."""
    exact = set(block)
    by_lower_case = {name.lower(): name for name in exact}
    for name in wanted:
        if name.lower() not in by_lower_case:
            raise UserError(
                f"{key} names {name!r}, which is no block of the corpus. {suggestion(name, exact)}"
            )
    return list(dict.fromkeys(name if name in exact else by_lower_case[name.lower()] for name in wanted))
