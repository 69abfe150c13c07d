"""The checks of the nodes, which `preflight` and `status` share."""

import re
from collections.abc import Callable, Iterator, Sequence

from trainstack.bundlefile.index import BundleIndex, Release
from trainstack.bundlefile.machine import Fabric
from trainstack.bundlefile.roles import Role
from trainstack.cluster.checks import Judgement, Result, Status, attempt, some
from trainstack.cluster.live import Live, label
from trainstack.cluster.node_health import faults, set_aside, withdrawn
from trainstack.cluster.nodes import (
    AKS_POOL,
    ZONE,
    describe,
    driver_version,
    offered,
    untolerated,
    wants_gpus,
    zone_of,
)
from trainstack.cluster.records import is_owned
from trainstack.cluster.wanted import Wanted, pod_specs
from trainstack.documents import Version, dig
from trainstack.kube.manifest import Object, maps_in

# The oldest driver for each major version of CUDA, from
# https://docs.nvidia.com/deploy/cuda-compatibility/minor-version-compatibility.html
_OLDEST_DRIVER = {11: 450, 12: 525, 13: 580}
# As in pytorch:2.13.0-cuda13.0, pytorch:2.13.0-cu133 and nvidia/cuda:12.4.1.
_CUDA = re.compile(r"\b(?:cuda[-:_]?(\d\d)|cu(\d\d)\d\b)")


def in_use(nodes: Sequence[Object]) -> list[Object]:
    """The nodes to judge: those that take pods or, in a cluster that is still starting, those that will."""
    return [node for node in nodes if not set_aside(node)] or [node for node in nodes if not withdrawn(node)]


def check_machines(
    live: Live, wanted: Wanted, nodes: Sequence[Object], *, installed: bool
) -> Iterator[Result]:
    """A node that is set aside fails nothing, so that one sick node blocks no install."""
    index = wanted.index
    yield Result("nodes", "readiness", *_readiness(nodes))
    if not (nodes := in_use(nodes)):
        return
    yield Result("nodes", "conditions", *_conditions(nodes))
    yield Result("nodes", "taints", *_taints(nodes, index))
    if architecture := index.machine.arch:
        yield Result("nodes", "architecture", *_architecture(nodes, architecture, index))
    if not wants_gpus(index):
        return
    yield from attempt("nodes", "zones", lambda: _zones(nodes, index.machine.fabric))
    # Before the install, no device plugin runs, so nodes offer neither GPUs nor the fabric.
    resource, fabric = index.machine.gpu_resource, index.machine.fabric
    early = not (installed or any(offered(node, resource) for node in nodes))
    yield from attempt("gpus", resource, lambda: _gpus(live, index, nodes, early))
    yield from attempt(
        "gpus",
        "driver",
        lambda: _driver(wanted, nodes, may_change=not installed and _manages_driver(live, wanted)),
        optional=True,
    )
    if fabric.kind:
        yield from attempt(
            "fabric", fabric.kind, lambda: _fabric(live, fabric, nodes, early), optional=installed
        )


def _readiness(nodes: Sequence[Object]) -> Judgement:
    if not (found := describe(nodes, set_aside)):
        return "pass", "All are ready."
    left = sum(not set_aside(node) for node in nodes)
    return "warn", f"{found}. No pod starts there until that changes, which leaves {left} of {len(nodes)}."


def _conditions(nodes: Sequence[Object]) -> Judgement:
    def listing(*, breaks_jobs: bool) -> Callable[[Object], str]:
        return lambda node: " and ".join(
            each.text for each in faults(node) if each.breaks_jobs == breaks_jobs
        )

    if found := describe(nodes, listing(breaks_jobs=True)):
        return "fail", f"{found}. Jobs fail there. Run `kubectl cordon NODE` until it is repaired."
    if found := describe(nodes, listing(breaks_jobs=False)):
        return "warn", f"{found}. Pods may be evicted or kept off. `kubectl describe node` says more."
    return "pass", "None reports a fault."


def _zones(nodes: Sequence[Object], fabric: Fabric) -> Judgement | None:
    zones = set(map(zone_of, nodes)) - {""}
    pools = {label(node, AKS_POOL) for node in nodes} - {""}
    if len(zones) < 2 and len(pools) > 1 and fabric.kind:
        found = describe(nodes, lambda node: label(node, AKS_POOL))
        harm = f"{fabric.kind} doesn't reach between pools"
        remedy = f"Keep jobs in one, for example with --accelerated-node-selector {AKS_POOL}=POOL."
        return "warn", f"They lie in {len(pools)} node pools: {found}. {harm}. {remedy}"
    if len(zones) < 2:
        return ("pass", f"All are in {zones.pop()}.") if zones else None
    harm = f"{fabric.kind} doesn't reach between zones" if fabric.kind else "Traffic between zones is slow"
    remedy = f"Keep jobs in one, for example with --accelerated-node-selector {ZONE}=ZONE."
    found = describe(nodes, zone_of)
    return "warn", f"They lie in {len(zones)} zones: {found}. {harm}. {remedy}"


def _taints(nodes: Sequence[Object], index: BundleIndex) -> Judgement:
    def finding(node: Object) -> str:
        return ", ".join(untolerated(node, index.tolerations))

    if not (found := describe(nodes, finding)):
        return "pass", "The runtimes tolerate every taint."
    if not wants_gpus(index) and not all(map(finding, nodes)):
        return "pass", f"Some nodes are open to the runtimes, though they don't tolerate {found}."
    return "fail", f"The runtimes don't tolerate {found}. Add it with --accelerated-node-toleration."


def _architecture(nodes: Sequence[Object], wanted: str, index: BundleIndex) -> Judgement:
    def of(node: Object) -> str:
        return dig(node, "status", "nodeInfo", "architecture") or label(node, "kubernetes.io/arch")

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


def _manages_driver(live: Live, wanted: Wanted) -> bool:
    """Whether the nodes have their driver from an earlier version of one of the bundle's releases."""
    driver = wanted.index.release_for(Role.GPU_DRIVER)
    if not driver or not dig(wanted.values.get(driver), "driver", "enabled", default=True):
        return False
    return _has_started(live, driver)


def _fabric(live: Live, fabric: Fabric, nodes: Sequence[Object], early: bool) -> Judgement:
    if not (resource := fabric.resource):
        return _networks(live, fabric.networks)
    count = fabric.count or 1
    if not (found := _short_of(nodes, resource, count)):
        return "pass", f"Each node offers {count} or more of {resource}."
    if early and not any(offered(node, resource) for node in nodes):
        return (
            "warn",
            f"No node offers {resource} before its device plugin runs. Check again after the install.",
        )
    remedy = f"Start the nodes with their {fabric.kind} devices, and check that its device plugin runs there."
    return "fail", f"Each node should offer {count} of {resource}, but found {found}. {remedy}"


def _networks(live: Live, names: Sequence[str]) -> Judgement:
    if not names:
        return "warn", "The bundle doesn't attach it, so nodes talk over TCP. Its README names the setting."
    if missing := [name for name in names if not live.get("networking.gke.io/v1", "Network", name)]:
        return (
            "fail",
            f"The cluster has no GKE Network called {some(missing)}. Create it, or correct the name.",
        )
    return "pass", f"Its {len(names)} GKE networks exist."


def _driver(wanted: Wanted, nodes: Sequence[Object], *, may_change: bool) -> Judgement | None:
    """Whether NVIDIA's driver runs the images' CUDA. With `may_change`, the install may bring another."""
    versions = sorted(set(map(driver_version, nodes)) - {""})
    if not versions:
        return None
    needs = set(_cuda_versions(wanted))
    cuda = max((major for major, _ in needs), default=0)
    oldest = _OLDEST_DRIVER.get(cuda, 0)
    if found := describe(nodes, lambda node: _if_older(driver_version(node), oldest)):
        runtimes = some(sorted(name for major, name in needs if major == cuda))
        cause = f"The images of {runtimes} have CUDA {cuda}, which needs driver {oldest}, but found {found}."
        if may_change:
            return "warn", f"{cause} The install may replace it. Check again afterwards."
        return "fail", f"{cause} Upgrade the driver, or give those runtimes an image with an older CUDA."
    if len(versions) > 1:
        return "warn", f"The nodes differ: {describe(nodes, driver_version)}. Give them one driver."
    return "pass", f"{versions[0]}, which runs CUDA {cuda}." if cuda else f"{versions[0]}."


def _if_older(text: str, oldest: int) -> str | None:
    version = Version.parse(text)
    return text if version and version[0] < oldest else None


def _cuda_versions(wanted: Wanted) -> Iterator[tuple[int, str]]:
    """Each major version that an image's name gives away, with the name of its runtime."""
    for runtime in wanted.runtimes:
        for container in (each for pod in pod_specs(runtime) for each in maps_in(pod.get("containers"))):
            match = _CUDA.search(str(container.get("image", "")).rpartition("/")[2])
            if match and (major := int(match[1] or match[2])) in _OLDEST_DRIVER:
                yield major, runtime.name
