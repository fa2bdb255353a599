import pytest

from soundfold.engine.allocation import Allocation
from soundfold.engine.cluster import Cluster
from soundfold.errors import UserError
from soundfold.experiment.cluster_settings import ClusterSettings

HEAD, ONE_GPU, TWO_GPUS = {}, {"CPU": 8, "GPU": 1}, {"CPU": 5, "GPU": 2}


@pytest.mark.parametrize(
    ("settings", "slots"),
    [
        ({}, 3),
        ({"gpus_per_trial": 0.5}, 6),
        ({"gpus_per_trial": 0.4}, 6),  # 0.2 of each card is left over
        ({"gpus_per_trial": 1 / 3}, 3 + 5),  # the second node runs out of CPUs first
        ({"gpus_per_trial": 2}, 1),
        ({"gpus_per_trial": 4}, 0),
        ({"gpus_per_trial": 0}, 13),
        ({"gpus_per_trial": 0, "cpus_per_worker": 6}, 1),
        ({"gpus_per_trial": 0, "workers_per_trial": 4}, 3),
    ],
)
def test_trials_fit_by_whole_cpus_and_by_shares_of_single_gpus(settings, slots):
    assert Allocation.of(ClusterSettings(**settings), has_gpus=True).slots([HEAD, ONE_GPU, TWO_GPUS]) == slots


@pytest.mark.parametrize(
    ("settings", "has_gpus", "in_trainer"),
    [
        ({}, False, False),
        ({}, True, True),
        ({"workers_per_trial": 2}, False, True),
        ({"launcher": "train"}, False, True),
        ({"launcher": "actor"}, True, False),
    ],
)
def test_a_gpu_or_several_workers_mean_a_trainer(settings, has_gpus, in_trainer):
    assert Allocation.of(ClusterSettings(**settings), has_gpus=has_gpus).in_trainer is in_trainer


def test_a_request_that_can_never_be_met_is_refused(ray_running):
    with pytest.raises(
        UserError, match=r"needs 1 worker\(s\), each with 9999 CPU.* and the cluster has \d+ CPU"
    ):
        Cluster(ClusterSettings(cpus_per_worker=9999)).require_room()
