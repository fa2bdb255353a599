"""Fills a frame store with threads of this process. On a small machine they finish before Ray's workers would."""

import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, as_completed

import torch

from soundfold.features.store import FrameStore, Source

MOST_BUSY_THREADS = 4
"""Reading, hashing and transforms release the interpreter's lock, but more threads would queue for it."""
SAMPLES_THAT_REPAY_WORKERS = 5e8
"""What one core gets through in the seconds that Ray's workers take to import their libraries."""


def threads_suffice(missing: list[Source]) -> bool:
    """Whether a process on each of this machine's cores would save less time than it takes to start."""
    saved_share = 1 / min(_n_cores(), MOST_BUSY_THREADS) - 1 / _n_cores()
    return saved_share * sum(source.n_samples for source in missing) < SAMPLES_THAT_REPAY_WORKERS


def fill_in_threads(
    store: FrameStore, missing: list[Source], meanwhile: Callable[[], object] | None = None
) -> Iterator[int]:
    """Yields the number of recordings in each shard, as it is written. This thread first calls `meanwhile`."""
    n_threads = 2 * min(_n_cores(), MOST_BUSY_THREADS)  # Some are always waiting for the storage.
    pool, before = ThreadPoolExecutor(n_threads, "frames"), torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        sizes = {pool.submit(store.write_shard, one): len(one) for one in store.pack(missing, n_threads)}
        if meanwhile:
            meanwhile()
        for done in as_completed(sizes):
            done.result()
            yield sizes[done]
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
        torch.set_num_threads(before)


def _n_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
