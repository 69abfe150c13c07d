"""What a node's conditions and taints say of its health."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from trainstack.cluster.live import condition
from trainstack.documents import dig
from trainstack.kube.manifest import Object

# Taints by the start of their key. Whoever removes the node sets the first kind.
_DEPARTING = (
    "karpenter.sh/disrupt",  # disrupted, and before Karpenter 1.0 disruption
    "ToBeDeletedByClusterAutoscaler",
    "aws-node-termination-handler/",
    "cloud.google.com/impending-node-termination",
    "node.cloudprovider.kubernetes.io/shutdown",
    "node.kubernetes.io/out-of-service",
)
_STARTING = (
    "karpenter.sh/unregistered",
    "node.cloudprovider.kubernetes.io/uninitialized",
    "startup-taint.cluster-autoscaler.kubernetes.io/",
    "ignore-taint.cluster-autoscaler.kubernetes.io/",
)
_AGENT_NOT_READY = "/agent-not-ready"  # Cilium's, and those of storage drivers
_OF_HEALTH = (
    "node.kubernetes.io/",
    "node.cloudprovider.kubernetes.io/",
    "DeletionCandidateOfClusterAutoscaler",
)

# Anyone may add a condition, and no field says which status is the good one, so the name must.
# These cover the kubelet's, those of EKS's monitoring agent, and node-problem-detector's, AKS's among them.
_BAD_IF_FALSE = re.compile(r".+(Ready|Healthy)")
_BAD_IF_TRUE = re.compile(
    r"KernelDeadlock|Read[oO]nly.+|Corrupt.+|XfsShutdown|Unhealthy.+|NVLink.*Inactive"
    r"|.+(Unhealthy|Unavailable|Problem|Errors?|Fatal|Failure|Failed|Missing|Flapping)"
)
_STRAINED_IF_TRUE = re.compile(r".+(Pressure|Throttling)|Frequent.+|VMEventScheduled")


@dataclass(frozen=True)
class NodeFault:
    """A bad condition, such as `AcceleratedHardwareReady=False (NvidiaXID79Error)`."""

    text: str
    breaks_jobs: bool
    """If not, the node is only strained, and may recover."""


def faults(node: Object) -> list[NodeFault]:
    """Its bad conditions, but for `Ready`."""
    return [fault for each in dig(node, "status", "conditions") or () if (fault := fault_of(each))]


def fault_of(entry: Mapping[str, Any]) -> NodeFault | None:
    kind, status, reason = (str(entry.get(key) or "") for key in ("type", "status", "reason"))
    text = f"{kind}={status}" + (f" ({reason[:80]})" if reason else "")
    if status == "True" and _STRAINED_IF_TRUE.fullmatch(kind):
        return NodeFault(text, breaks_jobs=False)
    pattern = {"True": _BAD_IF_TRUE, "False": _BAD_IF_FALSE}.get(status)
    return NodeFault(text, breaks_jobs=True) if pattern and pattern.fullmatch(kind) else None


def withdrawn(node: Object) -> str:
    """Why someone has taken the node out of use, or not yet put it into use. Empty if no one has."""
    keys = [taint["key"] for taint in dig(node, "spec", "taints") or ()]
    if departing := next((key for key in keys if key.startswith(_DEPARTING)), None):
        return f"Departing ({departing})"
    if dig(node, "metadata", "deletionTimestamp"):
        return "Departing"
    if dig(node, "spec", "unschedulable"):
        return "Cordoned"
    starting = next(filter(_is_starting, keys), None)
    return f"Starting ({starting})" if starting else ""


def set_aside(node: Object) -> str:
    """Why no new pod goes to the node. Empty if it is open."""
    return withdrawn(node) or ("" if condition(node, "Ready").get("status") == "True" else "Not ready")


def is_passing(taint: Mapping[str, Any]) -> bool:
    """Whether a taint comes and goes with the node's state. Tolerating one sends jobs to a bad node."""
    return bool(taint["key"].startswith(_DEPARTING + _OF_HEALTH) or _is_starting(taint["key"]))


def _is_starting(key: str) -> bool:
    return key.startswith(_STARTING) or key.endswith(_AGENT_NOT_READY)
