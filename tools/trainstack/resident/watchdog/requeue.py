"""Decides when a job that has quota and doesn't fit goes back to Kueue's queue."""

from collections.abc import Collection

from ..client import Object
from ..facts import Pod, conditions_with, holding, stamp

_FIRST_PAUSE, _LONGEST_PAUSE = 60, 300


def misfit(pods: Collection[Pod], now: float, patience: int) -> str:
    """Why the job should give up its nodes, or nothing.

    The wait begins once it holds a node, so that an autoscaler whose first node is late can bring the rest.
    """
    waited = [pod for pod in pods if not (pod.lost or pod.finished) and now - pod.placed >= patience]
    left_out = next((pod for pod in waited if pod.no_room and not pod.node), None)
    if not left_out or not any(pod.node for pod in waited):
        return ""
    return f"Only part of the job had nodes for {patience} s. None fitted {left_out.name}: {left_out.no_room}"


def evicted(workload: Object, message: str, now: float) -> Object:
    """The Workload's whole status after an eviction. Empty if it isn't admitted, or is leaving already."""
    if not holding(workload, "Admitted") or holding(workload, "Evicted") or holding(workload, "Finished"):
        return {}
    status = {key: value for key, value in workload["status"].items() if key != "unhealthyNodes"}
    count = status.get("requeueState", {}).get("count", 0)
    pause = min(_FIRST_PAUSE * 2**count, _LONGEST_PAUSE)
    if checks := status.get("admissionChecks"):
        pending = {"state": "Pending", "message": "The job was requeued.", "lastTransitionTime": stamp(now)}
        status["admissionChecks"] = [{"name": each["name"], **pending} for each in checks]
    # This is the reason after which Kueue waits until `requeueAt`, and then queues the job by itself.
    status["conditions"] = conditions_with(workload, {"Evicted": ("PodsReadyTimeout", message)}, now)
    return {**status, "requeueState": {"count": count + 1, "requeueAt": stamp(now + pause)}}
