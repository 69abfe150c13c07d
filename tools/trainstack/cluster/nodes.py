"""The nodes on which a bundle's runtimes would run."""

from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from typing import Any

from trainstack.bundlefile.index import BundleIndex
from trainstack.bundlefile.machine import Machine
from trainstack.cluster.checks import Judgement, some
from trainstack.cluster.live import Live, label, name_of
from trainstack.cluster.node_health import fault_of, is_passing, set_aside
from trainstack.documents import dig, spelling
from trainstack.kube.manifest import Object, as_map, maps_in
from trainstack.kube.quantity import Quantity, try_parse

ZONE = "topology.kubernetes.io/zone"
AKS_POOL = "kubernetes.azure.com/agentpool"
NVLINK_DOMAIN = "nvidia.com/gpu.clique"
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
_LABELS_READ = (
    "kubernetes.io/arch",
    ZONE,
    AKS_POOL,
    NVLINK_DOMAIN,
    INSTANCE_TYPE,
    OS_RELEASE,
    _DRIVER,
    *_GPU_LABELS,
)


def training_nodes(live: Live, index: BundleIndex) -> tuple[list[Object], Judgement]:
    """The GPU nodes that match the selector. If some are of the bundle's machine, those alone.

    They include nodes that are set aside, and hold only what `slim` keeps.
    """
    nodes = [slim(node, index.node_selector) for node in live.stream("v1", "Node")]
    what, machine = "GPU node" if wants_gpus(index) else "node", index.machine.name
    if wants_gpus(index):
        nodes = [node for node in nodes if is_machine(node, machine) or _has_gpus(node, index.machine)]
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


def driver_version(node: Object) -> str:
    """That of NVIDIA's driver. Empty until GPU Feature Discovery has run on the node."""
    parts = filter(None, (label(node, key) for key in _DRIVER_PARTS))
    return label(node, f"{_DRIVER}-version.full") or ".".join(parts)


def describe(nodes: Iterable[Object], finding: Callable[[Object], str | None]) -> str:
    """Each distinct finding, with the nodes that it holds for. Empty if there is none."""
    names: dict[str, list[str]] = defaultdict(list)
    for node in nodes:
        if found := finding(node):
            names[found].append(name_of(node))
    return some([f"{found} on {some(each)}" for found, each in names.items()])


def tolerates(toleration: Mapping[str, Any], taint: Mapping[str, Any]) -> bool:
    if toleration.get("effect") and toleration["effect"] != taint.get("effect"):
        return False
    if toleration.get("operator") == "Exists":
        return toleration.get("key") in (None, "", taint.get("key"))
    return (toleration.get("key"), toleration.get("value") or "") == (
        taint.get("key"),
        taint.get("value", ""),
    )


def untolerated(node: Object, tolerations: Sequence[Mapping[str, Any]]) -> list[str]:
    """The lasting taints that keep such a pod off the node, each as `KEY=VALUE:EFFECT`."""
    return [
        f"{taint['key']}{'=' + taint['value'] if taint.get('value') else ''}:{taint['effect']}"
        for taint in maps_in(dig(node, "spec", "taints"))
        if taint["effect"] != "PreferNoSchedule"
        and not is_passing(taint)
        and not any(tolerates(toleration, taint) for toleration in tolerations)
    ]


def allocatable(node: Object, resource: str) -> Quantity:
    return try_parse(dig(node, "status", "allocatable", resource)) or Quantity()


def wants_gpus(index: BundleIndex) -> bool:
    gpus = index.machine.gpus
    return bool(gpus or (gpus is None and index.criteria.get("accelerator")))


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
                if each.get("type") == "Ready" or fault_of(each)
            ],
        },
    }


def _only(fields: Any, *keys: str) -> Object:
    return {key: fields[key] for key in keys if key in as_map(fields)}


def is_machine(node: Object, machine: str) -> bool:
    return bool(machine) and label(node, INSTANCE_TYPE).lower() == machine.lower()


def _has_gpus(node: Object, machine: Machine) -> bool:
    is_labelled = any(label(node, key) not in ("", "false") for key in _GPU_LABELS)
    return is_labelled or bool(offered(node, machine.gpu_resource))


def offered(node: Object, resource: str) -> int:
    return allocatable(node, resource).value
