"""Splitters of a pool of windows. Each yields `(train, val)` rows, and its name says what it keeps whole."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from soundfold.features.timeline import PRESENT, Indices, touched
from soundfold.features.windows import Windows

Splits = Iterator[tuple[Indices, Indices]]

FEWEST_UNITS_PER_FOLD = 2
STRETCHES_PER_FOLD = 4
FEWEST_WINDOWS_PER_STRETCH = 8


def by_windows(windows: Windows, pool: Indices, shares: list[float], rng: np.random.Generator) -> Splits:
    """Stratified over windows. Neighbours overlap, so validation shares audio with training."""
    return _parts(pool, deal(windows.given[pool] == PRESENT, shares, rng), len(shares))


def by_blocks(
    windows: Windows, pool: Indices, block: Indices, n_folds: int, rng: np.random.Generator
) -> Splits:
    """Whole blocks validate, so there are no more folds than blocks. `block` numbers each recording's."""
    unit, calls = _units(windows, pool, block)
    n_folds = min(n_folds, len(calls))
    return _parts(pool, deal(calls, [1 / n_folds] * n_folds, rng)[unit], n_folds)


def by_recordings(
    windows: Windows, pool: Indices, group: Indices, shares: list[float], rng: np.random.Generator
) -> Splits:
    """Stratified over groups of recordings, or over stretches of them where too few hold calls.

    The strata come from calls and not from windows, so variants with other windows get the same folds.
    """
    unit, calls = _units(windows, pool, group)
    n_folds = round(1 / min(shares))
    holders = (calls > 0).sum(axis=0)
    # One recording with one call cannot be shared out, however it is cut.
    scarce = (holders < n_folds) & (holders < calls.sum(axis=0))
    cut = np.asarray((calls[:, scarce] > 0).any(axis=1) | (len(calls) < FEWEST_UNITS_PER_FOLD * n_folds))
    somewhere = windows.somewhere[windows.recording[pool]]
    cut[unit[somewhere.any(axis=1)]] = False  # No piece of such a recording is known to hold its call.
    if cut.any():
        pieces = np.where(cut, -(-STRETCHES_PER_FOLD * n_folds // cut.sum()), 1)
        unit = _stretches(windows, pool, unit, pieces)
        calls = np.zeros((unit.max() + 1, calls.shape[1]), dtype=np.int64)
        np.add.at(calls, unit, (windows.given[pool] == PRESENT) | somewhere)
    for train, val in _parts(pool, deal(calls, shares, rng)[unit], len(shares)):
        yield without_shared_audio(windows, train, val), val


def deal(
    calls: NDArray[np.int64] | NDArray[np.bool_], shares: list[float], rng: np.random.Generator
) -> Indices:
    """The part of each unit, given its calls of each class (units, classes) and each part's share of units.

    Units are ordered by their rarest class and then by their number of calls, and dealt out like cards.

    >>> part = deal(np.array([[3], [0], [1], [0]]), [0.5, 0.5], np.random.default_rng(0))
    >>> bool(part[0] != part[2] and part[1] != part[3])
    True
    """
    holders = (calls > 0).sum(axis=0)
    by_rarity = np.argsort(holders, kind="stable")
    stratum = np.column_stack([calls[:, by_rarity] > 0, np.ones(len(calls), dtype=bool)]).argmax(axis=1)
    order = np.lexsort((rng.random(len(calls)), -calls.sum(axis=1), stratum))
    # Part p is next whenever it has the lowest (units so far / share), which gives each part an early turn.
    turns = [np.arange(int(len(calls) * share) + 2) / share for share in shares]
    owner = np.repeat(np.arange(len(shares)), [len(turn) for turn in turns])
    part = np.empty(len(calls), dtype=np.int64)
    part[order] = owner[np.argsort(np.concatenate(turns), kind="stable")][: len(calls)]
    return part


def without_shared_audio(windows: Windows, rows: Indices, others: Indices) -> Indices:
    """Those of `rows` that no sample of the audio of `others` can reach."""
    return rows[~touched(windows.reach(rows), windows.reach(others))]


def _parts(pool: Indices, part: Indices, n_parts: int) -> Splits:
    return ((pool[part != index], pool[part == index]) for index in range(n_parts))


def _units(windows: Windows, pool: Indices, owner: Indices) -> tuple[Indices, Indices]:
    """The unit of each of the pool's windows, from the owner of each recording, and each unit's calls."""
    _, unit = np.unique(owner[windows.recording[pool]], return_inverse=True)
    unit_of_recording = np.full(len(owner), -1)
    unit_of_recording[windows.recording[pool]] = unit
    calls = np.zeros((unit.max() + 1, windows.timeline.n_classes), dtype=np.int64)
    for marks in (windows.timeline.calls, windows.timeline.somewhere):
        holder = unit_of_recording[windows.timeline.recording_at(marks.start)]
        np.add.at(calls, (holder[holder >= 0], marks.class_id[holder >= 0]), 1)
    return unit, calls


def _stretches(windows: Windows, pool: Indices, unit: Indices, pieces: Indices) -> Indices:
    """Cuts each unit of a single recording into up to its number of `pieces`, between noise floors."""
    recording, features = windows.recording[pool], windows.features
    n_frames = windows.n_frames[recording]
    alone = np.bincount(unit[np.unique(recording, return_index=True)[1]]) == 1
    most = n_frames // (FEWEST_WINDOWS_PER_STRETCH * features.window_frames // 2)
    wanted = np.where(alone[unit], np.clip(most, 1, pieces[unit]), 1)
    if features.uses_floor:
        piece = windows.floor(pool) * wanted // features.frames.count_floors(n_frames)
    else:
        piece = windows.start_frame[pool] * wanted // n_frames
    return np.unique(unit * (piece.max() + 1) + piece, return_inverse=True)[1]
