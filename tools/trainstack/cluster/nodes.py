"""Nodes: which of them a bundle's runtimes would run on, and what their labels, taints and conditions say."""

import re
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from typing import Any, Literal

from trainstack.bundlefile.index import BundleIndex
from trainstack.bundlefile.machine import Machine
from trainstack.cluster.checks import Judgement, some
from trainstack.cluster.live import Live, holds, label, name_of
from trainstack.cluster.wanted import wants_gpus
from trainstack.documents import dig, spelling
from trainstack.documents.trees import grouped
from trainstack.kube.manifest import Object, as_map, maps_in
from trainstack.kube.quantity import Quantity, try_parse

ARCH = "kubernetes.io/arch"
ZONE = "topology.kubernetes.io/zone"
AKS_POOL = "kubernetes.azure.com/agentpool"
_NVLINK_DOMAIN = "nvidia.com/gpu.clique"
OS_RELEASE = "feature.node.kubernetes.io/system-os_release."
# GPU Feature Discovery's labels. Older versions give the version only in parts.
_DRIVER = "nvidia.com/cuda.driver"
_DRIVER_PARTS = tuple(f"{_DRIVER}.{part}" for part in ("major", "minor", "rev"))
INSTANCE_TYPE = "node.kubernetes.io/instance-type"
# They mark a GPU node before its device plugin runs.
_GPU_LABELS = (
    "nvidia.com/gpu.present",
    "feature.node.kubernetes.io/pci-10de.present",
    "feature.node.kubernetes.io/amd-gpu",
    "cloud.google.com/gke-accelerator",
    "kubernetes.azure.com/accelerator",
    "k8s.amazonaws.com/accelerator",
)
_LABELS_READ = (ARCH, ZONE, AKS_POOL, _NVLINK_DOMAIN, INSTANCE_TYPE, OS_RELEASE, _DRIVER, *_GPU_LABELS)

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


def training_nodes(live: Live, index: BundleIndex) -> tuple[list[Object], Judgement]:
    """The GPU nodes that match the selector. If some are of the bundle's machine, those alone.

    They include nodes that are set aside, and hold only what `slim` keeps.
    """
    nodes = [slim(node, index.node_selector) for node in live.stream("v1", "Node")]
    what, machine = "GPU node" if wants_gpus(index) else "node", index.machine.name
    if wants_gpus(index):
        nodes = [node for node in nodes if _has_gpus(node, index.machine)]
    if not nodes:
        wanted = f", such as a {machine}" if machine and wants_gpus(index) else ""
        return [], ("fail", f"The cluster has no {what}. Start one{wanted}.")
    selector = {key: spelling(value) for key, value in index.node_selector.items()}
    selected = [node for node in nodes if selector.items() <= node["metadata"].get("labels", {}).items()]
    if not selected:
        labels = ", ".join(f"{key}={value}" for key, value in selector.items())
        remedy = "Label them, or change --accelerated-node-selector."
        return [], ("fail", f"No {what} matches the runtimes' node selector {labels}. {remedy}")
    chosen = [node for node in selected if is_machine(node, machine)] or selected
    used = [name_of(node) for node in chosen if not set_aside(node)]
    found = f"{len(used)} of {len(nodes)} {what}s will be used{': ' if used else ''}{some(used)}."
    others = sorted({label(node, INSTANCE_TYPE) for node in chosen if not is_machine(node, machine)} - {""})
    if machine and others and wants_gpus(index):
        return chosen, ("warn", f"{found} They are {some(others)}, not {machine}. See --machine.")
    return chosen, ("pass", found)


def zone_of(node: Object) -> str:
    """Empty if it is in none. AKS then puts the number of its fault domain into the label."""
    zone = label(node, ZONE)
    return "" if label(node, AKS_POOL) and zone.isdecimal() else zone


def peer_group(node: Object, index: BundleIndex) -> tuple[str, ...]:
    """The same for nodes that can be measured against each other.

    A fabric seldom reaches beyond a zone or an AKS pool, and a smaller GPU machine is no slow one.
    """
    keys = [AKS_POOL, INSTANCE_TYPE] if wants_gpus(index) else []
    if index.machine.has_multi_node_nvlink:
        keys.append(_NVLINK_DOMAIN)
    return zone_of(node), *(label(node, key) for key in keys)


def driver_version(node: Object) -> str:
    """That of NVIDIA's driver. Empty until GPU Feature Discovery has run on the node."""
    parts = filter(None, (label(node, key) for key in _DRIVER_PARTS))
    return label(node, f"{_DRIVER}-version.full") or ".".join(parts)


def describe(nodes: Iterable[Object], finding: Callable[[Object], str | None]) -> str:
    """Each distinct finding, with the nodes that it holds for. Empty if there is none."""
    names = grouped((finding(node), name_of(node)) for node in nodes)
    return some([f"{found} on {some(each)}" for found, each in names.items() if found])


def _tolerates(toleration: Mapping[str, Any], taint: Object) -> bool:
    key, value = toleration.get("key"), toleration.get("value") or ""
    if toleration.get("effect") and toleration["effect"] != taint.get("effect"):
        return False
    if toleration.get("operator") == "Exists":
        return key in (None, "", taint.get("key"))
    return key == taint.get("key") and value == taint.get("value", "")


def untolerated(node: Object, tolerations: Sequence[Mapping[str, Any]]) -> str:
    """The lasting taints that keep such a pod off the node, as in `KEY=VALUE:EFFECT, KEY:EFFECT`."""
    return ", ".join(
        f"{taint['key']}{'=' + taint['value'] if taint.get('value') else ''}:{taint['effect']}"
        for taint in maps_in(dig(node, "spec", "taints"))
        if taint["effect"] != "PreferNoSchedule"
        and not is_passing(taint)
        and not any(_tolerates(toleration, taint) for toleration in tolerations)
    )


def allocatable(node: Object, resource: str) -> Quantity:
    return try_parse(dig(node, "status", "allocatable", resource)) or Quantity()


def slim(node: Object, selector: Container[str]) -> Object:
    """What the checks read of a node. Its images, field managers and hardware labels are many times that."""
    metadata, status = node["metadata"], as_map(node.get("status"))
    labels = as_map(metadata.get("labels"))
    return {
        "metadata": {
            **_only(metadata, "name", "deletionTimestamp"),
            "labels": {key: labels[key] for key in labels if key.startswith(_LABELS_READ) or key in selector},
        },
        "spec": _only(node.get("spec"), "taints", "unschedulable"),
        "status": {
            "allocatable": as_map(status.get("allocatable")),
            "nodeInfo": _only(status.get("nodeInfo"), "architecture", "osImage", "kernelVersion"),
            "conditions": [
                _only(each, "type", "status", "reason")
                for each in maps_in(status.get("conditions"))
                if each.get("type") == "Ready" or _harm_of(each)
            ],
        },
    }


def _only(fields: Any, *keys: str) -> Object:
    return {key: fields[key] for key in keys if key in as_map(fields)}


def is_machine(node: Object, machine: str) -> bool:
    return bool(machine) and label(node, INSTANCE_TYPE).lower() == machine.lower()


def _has_gpus(node: Object, machine: Machine) -> bool:
    is_labelled = any(label(node, key) not in ("", "false") for key in _GPU_LABELS)
    return is_machine(node, machine.name) or is_labelled or bool(offered(node, machine.gpu_resource))


def offered(node: Object, resource: str) -> int:
    return allocatable(node, resource).value


def faults(node: Object, *, breaks_jobs: bool = False) -> list[str]:
    """Its bad conditions but for `Ready`, each like `AcceleratedHardwareReady=False (NvidiaXID79Error)`.

    `breaks_jobs` leaves out those of a node that is only strained, and may recover.
    """
    return [
        f"{each['type']}={each['status']}" + (f" ({each['reason'][:80]})" if each.get("reason") else "")
        for each in dig(node, "status", "conditions") or ()
        if (harm := _harm_of(each)) and (harm == "broken" or not breaks_jobs)
    ]


def _harm_of(entry: Object) -> Literal["strained", "broken"] | None:
    kind, status = entry.get("type") or "", entry.get("status") or ""
    if status == "True" and _STRAINED_IF_TRUE.fullmatch(kind):
        return "strained"
    pattern = {"True": _BAD_IF_TRUE, "False": _BAD_IF_FALSE}.get(status)
    return "broken" if pattern and pattern.fullmatch(kind) else None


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
    return withdrawn(node) or ("" if holds(node, "Ready") else "Not ready")


def is_passing(taint: Mapping[str, Any]) -> bool:
    """Whether a taint comes and goes with the node's state. Tolerating one sends jobs to a bad node."""
    return bool(taint["key"].startswith(_DEPARTING + _OF_HEALTH) or _is_starting(taint["key"]))


def _is_starting(key: str) -> bool:
    return key.startswith(_STARTING) or key.endswith(_AGENT_NOT_READY)
