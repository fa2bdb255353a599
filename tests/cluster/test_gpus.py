"""Scheduling on GPUs that are only declared: Ray hands them out as it would real ones, and trials use CPUs."""

import json
import time

import pytest
import torch

from soundfold.results.folder import RunFolder
from tests.cluster.services import RayCluster, free_ports
from tests.faults.runs import diary, experiment, scores

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(torch.cuda.is_available(), reason="The GPUs would be real"),
]

HEAD_ID = "f" * 51 + "0" * 5
"""What Ray's stand-in for a cloud provider expects."""


def test_trials_with_half_a_gpu_run_two_to_each_gpu_and_no_more(tmp_path):
    with RayCluster(tmp_path, "--num-cpus=8", "--num-gpus=2") as cluster:
        arguments = [*experiment(tmp_path, ("site-1", "site-2", "site-3")), "--out", tmp_path / "out"]
        (tmp_path / "hold-2").touch()
        run = cluster.run(*arguments, "cluster.gpus_per_trial=0.5")
        run.until(lambda: (diary(tmp_path)["epoch"] == 2).sum() == 4, "four trials were running", 300)
        time.sleep(5)
        assert sorted(diary(tmp_path).query("epoch == 1")["gpus"]) == ["0", "0", "1", "1"]
        (tmp_path / "hold-2").unlink()
        assert run.wait() == 0, run.output
        assert "PyTorch cannot use the GPUs that the cluster declares" in run.output
        assert len(scores(RunFolder.open(tmp_path / "out")))

        greedy = cluster.run(*arguments[:-1], tmp_path / "greedy", "cluster.gpus_per_trial=4")
        assert greedy.wait(60) == 2
        assert "the cluster has 8 CPU(s) and 2 GPU(s)" in greedy.output
        assert not list((tmp_path / "greedy").rglob("*.f16"))


def test_an_autoscaling_cluster_is_waited_for_unless_it_can_never_fit_a_trial(tmp_path):
    """Ray's own autoscaler, with its provider that starts nodes on this machine."""
    (port,) = free_ports(1)
    groups = {"ray.head.default": ({"CPU": 0}, 0), "gpu": ({"CPU": 1, "GPU": 1}, 2)}
    config = {
        "cluster_name": "test",
        "max_workers": 2,
        "provider": {
            "type": "external",
            "module": "ray.autoscaler._private.fake_multi_node.node_provider.FakeMultiNodeProvider",
            "gcs_address": f"127.0.0.1:{port}",
            "use_node_id_as_ip": True,
            "disable_node_updaters": True,
            "disable_launch_config_check": True,
            "launch_multiple": True,
            "head_node_id": HEAD_ID,
        },
        "available_node_types": {
            name: {
                "resources": resources | {"object_store_memory": 10**8},
                "node_config": {},
                "max_workers": most,
            }
            for name, (resources, most) in groups.items()
        },
        "head_node_type": "ray.head.default",
        "auth": {},
        "file_mounts": {},
        "cluster_synced_files": [],
        "idle_timeout_minutes": 5,
        "upscaling_speed": 1.0,
    }
    stages = ("initialization", "setup", "head_setup", "worker_setup", "head_start_ray", "worker_start_ray")
    config |= {f"{stage}_commands": [] for stage in stages}
    (tmp_path / "autoscaling.yaml").write_text(json.dumps(config))
    variables = {
        "RAY_FAKE_CLUSTER": "1",
        "RAY_enable_autoscaler_v2": "1",
        "AUTOSCALER_UPDATE_INTERVAL_S": "1",
        "RAY_NODE_TYPE_NAME": "ray.head.default",
        "RAY_CLOUD_INSTANCE_ID": HEAD_ID,
        "RAY_OVERRIDE_NODE_ID_FOR_TESTING": HEAD_ID,
    }
    flags = "--num-cpus=0", f"--autoscaling-config={tmp_path / 'autoscaling.yaml'}"
    with RayCluster(tmp_path, *flags, variables=variables, port=port) as cluster:
        arguments = [*experiment(tmp_path), "cluster.launcher=actor", "--out", tmp_path / "out"]
        greedy = cluster.run(*arguments, "cluster.cpus_per_worker=4")
        assert greedy.wait(60) == 2, greedy.output
        assert "cannot grow to fit it" in greedy.output

        (tmp_path / "hold-2").touch()
        run = cluster.run(*arguments)
        run.until(lambda: (diary(tmp_path)["epoch"] == 2).sum() == 2, "the cluster had grown to two workers")
        (tmp_path / "hold-2").unlink()
        assert run.wait() == 0, run.output
        assert "autoscaler for 1 worker(s), each with 1 CPU(s) and 1 GPU(s)" in run.output
