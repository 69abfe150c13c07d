"""Conditions, zones and drivers, and the nodes that are set aside."""

import gc
import json
import tracemalloc

import pytest

from support.nodes import EFA, GPU, GPU_TAINT, node, set_nodes
from trainstack.bundlefile.index import read_index
from trainstack.cluster.live import Live
from trainstack.cluster.nodes import faults, training_nodes

DEFAULT = "h100-eks-training"
ZONE = "topology.kubernetes.io/zone"
DRIVER = "nvidia.com/cuda.driver-version.full"
XID = {"type": "AcceleratedHardwareReady", "status": "False", "reason": "NvidiaXID79Error"}


def with_conditions(made, *conditions):
    made["status"]["conditions"] += conditions
    return made


def about_nodes(messages):
    return {key: text for key, text in messages.items() if key.split()[0] in ("nodes", "gpus", "fabric")}


@pytest.fixture(params=["preflight", "status"])
def judge(request, cluster, ask, bundle_of):
    """Gives the failures and the warnings that concern these nodes."""

    def run(*nodes, flags=()):
        set_nodes(cluster, *nodes)
        report = ask(request.param, bundle_of(DEFAULT, *flags))
        return about_nodes(report.failures), about_nodes(report.warnings)

    return run


def test_conditions(judge):
    harmless = [
        {"type": "KernelReady", "status": "True"},
        {"type": "KernelDeadlock", "status": "False"},
        {"type": "EtcdIsVoter", "status": "True"},
    ]
    good = with_conditions(node("a"), *harmless)
    assert judge(good) == ({}, {})
    deadlocked = with_conditions(node("c"), {"type": "KernelDeadlock", "status": "True"})
    assert judge(good, with_conditions(node("b"), XID), deadlocked)[0] == {
        "nodes conditions": "AcceleratedHardwareReady=False (NvidiaXID79Error) on b,"
        " KernelDeadlock=True on c. Jobs fail there. Run `kubectl cordon NODE` until it is repaired."
    }
    failures, warnings = judge(with_conditions(node("a"), {"type": "DiskPressure", "status": "True"}))
    assert (failures, warnings["nodes conditions"][:23]) == ({}, "DiskPressure=True on a.")


@pytest.mark.parametrize(
    ("kind", "breaks_jobs"),
    [
        *((kind, True) for kind in ("NVLinkStatusInactive", "IBLinkFlapping", "UnhealthyNvidiaDevicePlugin")),
        *((kind, True) for kind in ("GPUMissing", "XIDErrors", "KubeletProblem", "ReadonlyFilesystem")),
        *((kind, False) for kind in ("GPUClockThrottling", "VMEventScheduled", "FrequentKubeletRestart")),
    ],
)
def test_the_conditions_of_aks(kind, breaks_jobs):
    bad, good = ({"status": {"conditions": [{"type": kind, "status": each}]}} for each in ("True", "False"))
    assert (faults(bad), faults(good)) == ([f"{kind}=True"], [])
    assert faults(bad, breaks_jobs=True) == ([f"{kind}=True"] if breaks_jobs else [])


@pytest.mark.parametrize(
    ("places", "warning"),
    [
        ([("gpu", "0"), ("gpu", "1")], ""),
        ([("gpu", "eastus-1"), ("gpu", "eastus-2")], "They lie in 2 zones: eastus-1 on a, eastus-2 on b"),
        ([("gpu", "0"), ("more", "0")], "They lie in 2 node pools: gpu on a, more on b"),
    ],
)
def test_on_aks_a_fault_domain_is_no_zone(cluster, ask, bundle_of, places, warning):
    labels = [{"kubernetes.azure.com/agentpool": pool, ZONE: zone} for pool, zone in places]
    set_nodes(cluster, node("a", labels=labels[0]), node("b", labels=labels[1]))
    warnings = ask("preflight", bundle_of("h100-aks-training")).warnings
    assert warnings.get("nodes zones", "").partition(". ")[0] == warning


def test_cordoning_a_bad_node_clears_the_way(cluster, ask, bundle_of):
    sick = node("b", offers={GPU: "7", EFA: "0"}, kernelVersion="5.4.0", labels={DRIVER: "535.1"})
    set_nodes(cluster, node("a"), with_conditions(sick, XID))
    assert len(ask("preflight", bundle_of(DEFAULT)).failures) == 5
    cluster.kubectl("cordon", "b").ok()
    report = ask("preflight", bundle_of(DEFAULT))
    assert (report.code, report.of("pass")["nodes selection"]) == (0, "1 of 2 GPU nodes will be used: a.")
    assert report.warnings == {
        "nodes readiness": "Cordoned on b. No pod starts there until that changes, which leaves 1 of 2."
    }


def test_no_taint_of_a_node_that_comes_or_goes_is_to_be_tolerated(judge):
    keys = ["karpenter.sh/disrupted", "ToBeDeletedByClusterAutoscaler", "node.cilium.io/agent-not-ready"]
    nodes = [
        node(name, offers={}, taints=[GPU_TAINT, {"key": key, "effect": "NoSchedule"}])
        for name, key in zip("bcd", keys, strict=True)
    ]
    for present in ([node("a"), *nodes], nodes):
        failures, warnings = judge(*present)
        assert (failures, list(warnings)) == ({}, ["nodes readiness"])
        assert warnings["nodes readiness"].startswith("Departing (karpenter.sh/disrupted) on b, Departing")


def test_mixed_zones_and_the_selector_that_is_advised(judge):
    nodes = [node(name, labels={ZONE: f"us-east-1{name}"}) for name in "ab"]
    failures, warnings = judge(*nodes)
    assert (failures, list(warnings)) == ({}, ["nodes zones"])
    assert f"--accelerated-node-selector {ZONE}=ZONE" in warnings["nodes zones"]
    assert judge(*nodes, flags=("--accelerated-node-selector", f"{ZONE}=us-east-1a")) == ({}, {})


def test_the_driver_must_run_the_cuda_of_the_images(judge):
    parts = {f"nvidia.com/cuda.driver.{key}": value for key, value in (("major", "570"), ("minor", "86"))}
    new, old = node("a", labels={DRIVER: "580.173.02"}), node("b", labels=parts)
    assert judge(new) == ({}, {})
    assert "CUDA 13, which needs driver 580, but found 570.86 on b." in judge(new, old)[0]["gpus driver"]
    names = ("torch-distributed", "torch-distributed-fullnode")
    images = [f"--set=training-runtimes:runtimes.{name}.image=torch:2.9-cu128" for name in names]
    failures, warnings = judge(new, old, flags=tuple(images))
    assert (failures, list(warnings)) == ({}, ["gpus driver"])


class ManyNodes:
    """A connection that makes up pages of nodes, each as large as a real one."""

    server, namespace = "made-up", "default"

    def __init__(self, count):
        self.count, self.pages = count, 0

    def send(self, method, path, query=None, **_):
        answer = {
            "gitVersion": "v1.34.0",
            "resources": [{"name": "nodes", "kind": "Node", "namespaced": False}],
        }
        if path.endswith("/nodes"):
            self.pages += 1
            start = int(query.get("continue", 0))
            end = min(start + int(query["limit"]), self.count)
            labels = {f"feature.node.kubernetes.io/cpu-cpuid.{at}": "true" for at in range(20)}
            items = [node(f"n{at}", labels=labels) for at in range(start, end)]
            for each in items:
                each["status"]["images"] = [{"names": ["x" * 15_000]}]
            answer = {"items": items, "metadata": {"continue": str(end) if end < self.count else ""}}
        return json.loads(json.dumps(answer))


def test_5000_nodes_are_read_by_the_page_and_little_of_each_is_kept(default_bundle):
    index, connection = read_index(default_bundle), ManyNodes(5000)
    tracemalloc.start()
    try:
        live = Live(connection)
        nodes, (_, message) = training_nodes(live, index)
        gc.collect()
        kept, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert (len(nodes), connection.pages, message[:12]) == (5000, 10, "5000 of 5000")
    whole = 5000 * 15_000
    assert (kept < whole / 4, peak < whole) == (True, True), (kept, peak)
