"""Ray Data: the pass that fills a frame store, and the stored windows as a dataset."""

import json
import logging
from collections.abc import Iterator
from dataclasses import astuple
from typing import Any

import numpy as np
import pandas as pd
import ray
import ray.data
import torch

from soundfold import storage
from soundfold.engine.cluster import Cluster, unwrapped
from soundfold.features.gathering import Gatherer, StoredWindows
from soundfold.features.store import FrameStore, Source
from soundfold.training.hardware import tune_process

Dataset = ray.data.Dataset

BLOCK_BYTES = 2**26


def fill_store(cluster: Cluster, store: FrameStore, missing: list[Source]) -> Iterator[int]:
    """One task for each shard. Yields the number of recordings in each, as it is written."""
    start_data(cluster)
    shards = store.pack(missing, n_workers=int(ray.cluster_resources().get("CPU", 1)))
    items = [{"members": json.dumps([astuple(source) for source in shard])} for shard in shards]
    wait_s = cluster.settings.storage_wait_s

    def write(item: dict[str, str]) -> dict[str, int]:
        tune_process(threads=1)
        members = [Source(*fields) for fields in json.loads(item["members"])]
        with storage.patient(wait_s):
            store.write_shard(members)
        return {"recordings": len(members)}

    dataset = ray.data.from_items(items, override_num_blocks=len(items))
    with unwrapped():
        for batch in dataset.map(write).iter_batches(batch_size=None, prefetch_batches=0):
            yield int(batch["recordings"].sum())


def as_dataset(cluster: Cluster, stored: StoredWindows, recordings: pd.DataFrame) -> Dataset:
    start_data(cluster)
    shared = ray.put((stored, recordings["file"].to_numpy(object), recordings["block"].to_numpy(object)))

    def cut(batch: dict[str, Any]) -> dict[str, Any]:
        stored, files, blocks = ray.get(shared)
        windows, rows = stored.windows, batch["id"]
        start_s, end_s = windows.span_s(rows)
        return {
            "block": blocks[windows.recording[rows]],
            "file": files[windows.recording[rows]],
            "start_s": start_s,
            "end_s": end_s,
            "labels": windows.labels[rows],
            "inputs": Gatherer(stored, rows, torch.device("cpu"))(rows)[:, 0].numpy(),
        }

    n_windows = len(stored.windows)
    size = max(BLOCK_BYTES // (4 * int(np.prod(stored.windows.features.shape))), 1)
    return ray.data.range(n_windows, override_num_blocks=-(-n_windows // size)).map_batches(
        cut, batch_size=size
    )


def start_data(cluster: Cluster) -> None:
    cluster.start()
    context = ray.data.DataContext.get_current()
    context.enable_progress_bars = context.print_on_execution_start = False
    logging.getLogger("ray.data").setLevel(logging.CRITICAL)
