"""Ray Data: a stream of recordings through a pool of workers that each hold the model.

Audio and scores go straight between the workers and the storage. Only names pass through Ray.
"""

import gc
import json
from collections.abc import Iterator
from typing import Any

import numpy as np
import ray
import ray.data
import torch

from soundfold import storage
from soundfold.detect.bundle import Detector
from soundfold.detect.saved import SavedScores
from soundfold.detect.scorer import Recording, Scorer
from soundfold.detect.settings import PredictSettings
from soundfold.engine.cluster import Cluster, unwrapped
from soundfold.engine.frames import start_data
from soundfold.experiment.cluster_settings import ClusterSettings
from soundfold.training.hardware import Worker, tune_process

GPU_SHARE = 0.25
TASK_BYTES = 2**25
TASK_RECORDINGS = 256
TASKS_PER_WORKER = 16
"""The fewest, so that no worker is left idle for long at the end."""


def score_on_ray(
    detector: Detector,
    recordings: list[Recording],
    sizes_bytes: list[int],
    saved: SavedScores,
    settings: PredictSettings,
    quantized: bytes,
) -> Iterator[tuple[str, str]]:
    """Yields what `Scorer.save` does, in any order."""
    pool = settings.cluster
    needs = ClusterSettings(cpus_per_worker=pool.cpus_per_worker, gpus_per_trial=settings.gpus_per_worker)
    with Cluster(needs) as cluster:
        start_data(cluster)
        cluster.require_reach([saved.url], [recordings[0].url])
        if cluster.allocation.gpus_per_worker and pool.gpus_per_worker is None:
            cluster = Cluster(needs.model_copy(update={"gpus_per_trial": GPU_SHARE}))
        allocation, slots = cluster.allocation, max(cluster.slots(), 1)
        n_workers = pool.workers or slots
        tasks = _tasks(recordings, sizes_bytes, n_workers)
        dataset = ray.data.from_items(tasks, override_num_blocks=len(tasks)).map(
            _Pool,
            fn_constructor_args=(
                [ray.put(detector), ray.put(quantized)],
                saved,
                settings,
                allocation.gpus_per_worker > 0,
            ),
            # A pool that cannot be filled, on a cluster that is busy or still growing, starts all the same.
            compute=ray.data.ActorPoolStrategy(
                min_size=1,
                initial_size=min(n_workers, slots, len(tasks)),
                max_size=n_workers,
                max_tasks_in_flight_per_actor=2,
            ),
            num_cpus=allocation.cpus_per_worker,
            num_gpus=allocation.gpus_per_worker,
            # Each task's reading thread would get another of glibc's arenas, and each arena keeps what it frees.
            runtime_env={"env_vars": {"MALLOC_ARENA_MAX": "1"}},
        )
        with unwrapped():
            for batch in dataset.iter_batches(batch_size=None, prefetch_batches=0):
                for done in batch["done"]:
                    yield from json.loads(done).items()
        # Ray Data ends its actors by dropping them, and until they are collected they keep the cluster's CPUs.
        del dataset
        gc.collect()


class _Pool:
    def __init__(
        self, shared: list[Any], saved: SavedScores, settings: PredictSettings, on_gpu: bool
    ) -> None:
        tune_process(settings.cluster.cpus_per_worker)
        worker = Worker(torch.device("cuda" if on_gpu and torch.cuda.is_available() else "cpu"))
        detector, quantized = ray.get(shared)
        self._scorer = Scorer(detector, worker, settings.precision, settings.compile, quantized)
        self._saved, self._wait_s = saved, settings.cluster.storage_wait_s

    def __call__(self, task: dict[str, str]) -> dict[str, str]:
        recordings = [Recording(*fields) for fields in json.loads(task["recordings"])]
        with storage.patient(self._wait_s):
            return {"done": json.dumps(dict(self._scorer.save(recordings, self._saved)))}


def _tasks(recordings: list[Recording], sizes_bytes: list[int], n_workers: int) -> list[dict[str, str]]:
    """Neighbouring recordings in groups of about equal size."""
    most_bytes = max(min(TASK_BYTES, sum(sizes_bytes) // (TASKS_PER_WORKER * n_workers)), 1)
    shares = np.clip(np.array(sizes_bytes) / most_bytes, 1 / TASK_RECORDINGS, 1)
    starts = np.unique((np.cumsum(shares) - shares).astype(int), return_index=True)[1].tolist()
    return [
        {"recordings": json.dumps(recordings[first:stop])}
        for first, stop in zip(starts, [*starts[1:], None], strict=True)
    ]
