"""Asks a cluster's autoscaler for room, and learns whether it can ever give it."""

import logging

import ray
from ray.core.generated import autoscaler_pb2
from ray.experimental.internal_kv import internal_kv_get_gcs_client
from ray.util.placement_group import placement_group, remove_placement_group

from soundfold.engine.allocation import Allocation

NODE_GROUP = "ray.io/node-group"
"""The label that KubeRay and Ray's cluster launcher give their nodes. Nodes started by hand lack it."""
POLL_S = 1

_log = logging.getLogger(__name__)


def may_grow() -> bool:
    return any(NODE_GROUP in node.get("Labels", {}) for node in ray.nodes())


def grow_to_fit(allocation: Allocation) -> bool:
    """Waits until one trial has room. False as soon as the autoscaler finds that no kind of node would do."""
    _log.warning(f"Asking the cluster's autoscaler for {allocation}.")
    group = placement_group([allocation.resources] * allocation.workers)
    try:
        while not group.wait(POLL_S):
            if any(group.id.hex() in details for details in _infeasible()):
                return False
        return True
    finally:
        remove_placement_group(group)


def _infeasible() -> list[str]:
    """The requests that the autoscaler has given up on. Ray's own summary of this reply leaves them out."""
    reply = autoscaler_pb2.GetClusterStatusReply.FromString(  # type: ignore[attr-defined]
        internal_kv_get_gcs_client().get_cluster_status()
    )
    return [request.details for request in reply.autoscaling_state.infeasible_gang_resource_requests]
