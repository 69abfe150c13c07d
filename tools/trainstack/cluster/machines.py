"""The checks of the nodes, which `preflight` and `status` share, and of the recipe's constraints."""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial

from trainstack.bundlefile.index import BundleIndex, Release
from trainstack.bundlefile.machine import Fabric
from trainstack.bundlefile.roles import Role
from trainstack.cluster.checks import Judgement, Result, Status, attempt, some, unreadable
from trainstack.cluster.live import Live, Unreadable, label
from trainstack.cluster.nodes import (
    AKS_POOL,
    ARCH,
    OS_RELEASE,
    ZONE,
    describe,
    driver_version,
    faults,
    offered,
    set_aside,
    training_nodes,
    untolerated,
    withdrawn,
    zone_of,
)
from trainstack.cluster.records import is_owned
from trainstack.cluster.wanted import Wanted, wants_gpus
from trainstack.documents import Version, dig, spelling
from trainstack.kube.manifest import Object, maps_in
from trainstack.recipe.constraints import satisfies
from trainstack.trainer.model import pod_specs

# The oldest driver for each major version of CUDA, from
# https://docs.nvidia.com/deploy/cuda-compatibility/minor-version-compatibility.html
_OLDEST_DRIVER = {11: 450, 12: 525, 13: 580}
# As in pytorch:2.13.0-cuda13.0, pytorch:2.13.0-cu133 and nvidia/cuda:12.4.1.
_CUDA = re.compile(r"\b(?:cuda[-:_]?(\d\d)|cu(\d\d)\d\b)")

# How `osImage` starts, where its first word is not the ID of /etc/os-release.
_OS_IDS = {
    "amazon linux": "amzn",
    "container-optimized os": "cos",
    "red hat enterprise linux coreos": "rhcos",
    "red hat": "rhel",
    "microsoft azure linux": "azurelinux",
    "cbl-mariner": "mariner",
    "oracle linux": "ol",
    "suse linux enterprise": "sles",
}


def check_machines(live: Live, wanted: Wanted, *, installed: bool) -> Iterator[Result]:
    """A node that is set aside fails nothing, so that one sick node blocks no install."""
    try:
        nodes, (status, message) = training_nodes(live, wanted.index)
        if installed and not nodes:  # A pool may have scaled to zero.
            status = "warn"
    except Unreadable as error:
        nodes, (status, message) = [], unreadable(error, optional=installed)
    # Those that take pods or, in a cluster that is still starting, those that will.
    used = [node for node in nodes if not set_aside(node)] or [node for node in nodes if not withdrawn(node)]
    if not installed:
        for constraint in wanted.index.constraints:
            name, value = spelling(constraint.get("name")), spelling(constraint.get("value"))
            yield Result("constraint", name, *_constraint(live, used, name, value))
    yield Result("nodes", "selection", status, message)
    if nodes:
        yield Result("nodes", "readiness", *_readiness(nodes))
    if used:
        yield from _check_used(live, wanted, used, installed)


def _check_used(live: Live, wanted: Wanted, nodes: Sequence[Object], installed: bool) -> Iterator[Result]:
    index = wanted.index
    resource, fabric = index.machine.gpu_resource, index.machine.fabric
    yield Result("nodes", "conditions", *_conditions(nodes))
    yield Result("nodes", "taints", *_taints(nodes, index))
    if architecture := index.machine.arch:
        yield Result("nodes", "architecture", *_architecture(nodes, architecture, index))
    if not wants_gpus(index):
        return
    yield from attempt("nodes", "zones", _zones, nodes, fabric.kind)
    # Before the install, no device plugin runs, so nodes offer neither GPUs nor the fabric.
    early = not (installed or any(offered(node, resource) for node in nodes))
    yield from attempt("gpus", resource, _gpus, live, index, nodes, early)
    yield from attempt("gpus", "driver", _driver, live, wanted, nodes, installed, optional=True)
    if fabric.kind:
        yield from attempt("fabric", fabric.kind, _fabric, live, fabric, nodes, early, optional=installed)


def _readiness(nodes: Sequence[Object]) -> Judgement:
    if not (found := describe(nodes, set_aside)):
        return "pass", "All are ready."
    left = sum(not set_aside(node) for node in nodes)
    return "warn", f"{found}. No pod starts there until that changes, which leaves {left} of {len(nodes)}."


def _conditions(nodes: Sequence[Object]) -> Judgement:
    if found := describe(nodes, lambda node: " and ".join(faults(node, breaks_jobs=True))):
        return "fail", f"{found}. Jobs fail there. Run `kubectl cordon NODE` until it is repaired."
    if found := describe(nodes, lambda node: " and ".join(faults(node))):
        return "warn", f"{found}. Pods may be evicted or kept off. `kubectl describe node` says more."
    return "pass", "None reports a fault."


def _zones(nodes: Sequence[Object], fabric: str) -> Judgement | None:
    zones = set(map(zone_of, nodes)) - {""}
    pools = {label(node, AKS_POOL) for node in nodes} - {""}
    remedy = "Keep jobs in one, for example with --accelerated-node-selector"
    if len(zones) > 1:
        found = f"They lie in {len(zones)} zones: {describe(nodes, zone_of)}"
        harm = f"{fabric} doesn't reach between zones" if fabric else "Traffic between zones is slow"
        return "warn", f"{found}. {harm}. {remedy} {ZONE}=ZONE."
    if len(pools) > 1 and fabric:
        found = f"They lie in {len(pools)} node pools: {describe(nodes, lambda node: label(node, AKS_POOL))}"
        return "warn", f"{found}. {fabric} doesn't reach between pools. {remedy} {AKS_POOL}=POOL."
    return ("pass", f"All are in {zones.pop()}.") if zones else None


def _taints(nodes: Sequence[Object], index: BundleIndex) -> Judgement:
    finding = partial(untolerated, tolerations=index.tolerations)
    if not (found := describe(nodes, finding)):
        return "pass", "The runtimes tolerate every taint."
    if not wants_gpus(index) and not all(map(finding, nodes)):
        return "pass", f"Some nodes are open to the runtimes, though they don't tolerate {found}."
    return "fail", f"The runtimes don't tolerate {found}. Add it with --accelerated-node-toleration."


def _architecture(nodes: Sequence[Object], wanted: str, index: BundleIndex) -> Judgement:
    def of(node: Object) -> str:
        return _node_info(node, "architecture") or label(node, ARCH)

    if found := describe(nodes, lambda node: None if of(node) == wanted else of(node)):
        remedy = "Choose another --machine, or set training-runtimes:machine.arch."
        status: Status = "fail" if wants_gpus(index) else "warn"
        return status, f"The bundle is for {wanted}, but found {found}. {remedy}"
    return ("pass", f"{wanted}.") if any(map(of, nodes)) else ("skip", "The nodes don't report it.")


def _short_of(nodes: Sequence[Object], resource: str, count: int) -> str:
    return describe(nodes, lambda node: None if (n := offered(node, resource)) >= count else str(n or "none"))


def _gpus(live: Live, index: BundleIndex, nodes: Sequence[Object], early: bool) -> Judgement:
    count = index.machine.gpus or 1
    if not (found := _short_of(nodes, index.machine.gpu_resource, count)):
        return "pass", f"Each node offers {count} or more."
    driver = index.release_for(Role.GPU_DRIVER)
    if early and driver and not _has_started(live, driver):
        return "warn", f"No node offers GPUs before {driver.name} runs. Check again after the install."
    return "fail", f"Each node should offer {count}, but found {found}. Check their driver and device plugin."


def _has_started(live: Live, driver: Release) -> bool:
    """Whether the driver's release has a controller, however it was installed."""
    return any(is_owned(each, driver) for each in live.list("apps/v1", "Deployment"))


def _fabric(live: Live, fabric: Fabric, nodes: Sequence[Object], early: bool) -> Judgement:
    if not (resource := fabric.resource):
        return _networks(live, fabric.networks)
    count = fabric.count or 1
    if not (found := _short_of(nodes, resource, count)):
        return "pass", f"Each node offers {count} or more of {resource}."
    if early and not any(offered(node, resource) for node in nodes):
        cause = f"No node offers {resource} before its device plugin runs."
        return "warn", f"{cause} Check again after the install."
    remedy = f"Start the nodes with their {fabric.kind} devices, and check that its device plugin runs there."
    return "fail", f"Each node should offer {count} of {resource}, but found {found}. {remedy}"


def _networks(live: Live, names: Sequence[str]) -> Judgement:
    if not names:
        return "warn", "The bundle doesn't attach it, so nodes talk over TCP. Its README names the setting."
    if missing := [name for name in names if not live.get("networking.gke.io/v1", "Network", name)]:
        remedy = "Create it, or correct the name."
        return "fail", f"The cluster has no GKE Network called {some(missing)}. {remedy}"
    return "pass", f"Its {len(names)} GKE networks exist."


def _driver(live: Live, wanted: Wanted, nodes: Sequence[Object], installed: bool) -> Judgement | None:
    """Whether NVIDIA's driver runs the images' CUDA."""
    # The install may replace a driver that an earlier version of the bundle's own release has brought.
    own = None if installed else wanted.index.release_for(Role.GPU_DRIVER)
    brings_one = own and dig(wanted.values.get(own), "driver", "enabled", default=True)
    may_change = own and brings_one and _has_started(live, own)
    versions = sorted(set(map(driver_version, nodes)) - {""})
    if not versions:
        return None
    needs = set(_cuda_versions(wanted))
    cuda = max((major for major, _ in needs), default=0)
    oldest = _OLDEST_DRIVER.get(cuda, 0)
    too_old = {text for text in versions if (version := Version.parse(text)) and version[0] < oldest}
    if found := describe((node for node in nodes if driver_version(node) in too_old), driver_version):
        runtimes = some(sorted(name for major, name in needs if major == cuda))
        cause = f"The images of {runtimes} have CUDA {cuda}, which needs driver {oldest}, but found {found}."
        if may_change:
            return "warn", f"{cause} The install may replace it. Check again afterwards."
        return "fail", f"{cause} Upgrade the driver, or give those runtimes an image with an older CUDA."
    if len(versions) > 1:
        return "warn", f"The nodes differ: {describe(nodes, driver_version)}. Give them one driver."
    return "pass", f"{versions[0]}, which runs CUDA {cuda}." if cuda else f"{versions[0]}."


def _cuda_versions(wanted: Wanted) -> Iterator[tuple[int, str]]:
    """Each major version that an image's name gives away, with the name of its runtime."""
    for runtime in wanted.runtimes:
        pods = pod_specs(runtime.data)
        for container in (each for pod in pods for each in maps_in(pod.get("containers"))):
            match = _CUDA.search(str(container.get("image", "")).rpartition("/")[2])
            if match and (major := int(match[1] or match[2])) in _OLDEST_DRIVER:
                yield major, runtime.name


def _constraint(live: Live, nodes: Sequence[Object], name: str, wanted: str) -> Judgement:
    if name == "K8s.server.version":
        is_met = satisfies(live.version, wanted)
        return "pass" if is_met else "fail", f"Needs {wanted}, and found {live.version}."
    has_driver = name == "GPU.smi.driver" and any(map(driver_version, nodes))
    if not (measure := driver_version if has_driver else _ON_NODES.get(name)):
        return "skip", f"Needs {wanted}, which the API server can't tell. Check it by hand."
    if not nodes:
        return "skip", f"Needs {wanted}, and there is no node to look at."
    unfit = [node for node in nodes if measure(node) and not satisfies(measure(node), wanted)]
    if found := describe(unfit, measure):
        return "fail", f"Needs {wanted}, but found {found}. Change the nodes' image, or the bundle's --os."
    if silent := describe(nodes, lambda node: None if measure(node) else "not reported"):
        return "warn", f"Needs {wanted}, but it is {silent}. Check it by hand."
    return "pass", f"Needs {wanted}, and found {', '.join(sorted(set(map(measure, nodes))))}."


def _node_info(node: Object, key: str) -> str:
    return str(dig(node, "status", "nodeInfo", key, default=""))


def _os_id(node: Object) -> str:
    image = _node_info(node, "osImage").lower()
    known = (os_id for start, os_id in _OS_IDS.items() if image.startswith(start))
    return label(node, f"{OS_RELEASE}ID") or next(known, image.partition(" ")[0])


def _os_version(node: Object) -> str:
    """`Ubuntu 24.04.2 LTS` has the version 24.04, and `Amazon Linux 2023.6.20250115` has 2023."""
    pattern = r"\b[0-9]+" if _os_id(node) == "amzn" else r"\b[0-9]+(\.[0-9]+)?"
    match = re.search(pattern, _node_info(node, "osImage"))
    return label(node, f"{OS_RELEASE}VERSION_ID") or (match[0] if match else "")


_ON_NODES: dict[str, Callable[[Object], str]] = {
    "OS.release.ID": _os_id,
    "OS.release.VERSION_ID": _os_version,
    "OS.sysctl./proc/sys/kernel/osrelease": lambda node: _node_info(node, "kernelVersion"),
}
