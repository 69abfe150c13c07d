"""Lint's "never admitted" against the real Kueue, on seeded sets of queues and jobs.

TRAINSTACK_TEST_QUEUE_SETS is their number for each configurations.
"""

import base64
import os
import time
from collections import Counter
from itertools import product

import pytest

from support.control_plane import wait_for
from support.linting import lint_json, manifest
from support.random_queues import GPU, HOST, KUEUE, LABELS, RACK, queue_set
from trainer import controller
from trainstack.documents import dig, dump, dump_all

SETS = int(os.environ.get("TRAINSTACK_TEST_QUEUE_SETS", "100"))
KINDS = {
    "Job": "batch/v1",
    "JobSet": "jobset.x-k8s.io/v1alpha2",
    "TrainJob": "trainer.kubeflow.org/v1alpha1",
    "PyTorchJob": "kubeflow.org/v1",
    "MPIJob": "kubeflow.org/v2beta1",
}
NEVER = {
    f"job/{name}"
    for name in (
        *("unknown-queue", "unknown-priority-class", "inactive-queue", "queue-namespace", "no-flavor"),
        *("uncovered-resource", "unknown-topology-level", "topology-request", "exceeds-quota"),
    )
}
CONFIGURATIONS = {
    "Kueue's defaults": {},
    "excluded resources": {
        "resources": {
            "excludeResourcePrefixes": ["memory"],
            "transformations": [{"input": "example.org/nic", "strategy": "Replace", "outputs": {GPU: 1}}],
        }
    },
    "undeclared resources": {
        "fairSharing": {"preemptionStrategies": ["LessThanOrEqualToFinalShare"]},
        "resources": {
            "quotaCheckStrategy": "IgnoreUndeclared",
            "transformations": [{"input": GPU, "outputs": {"example.com/credits": "2500m"}}],
        },
    },
}

pytestmark = pytest.mark.skipif(
    not os.environ.get("TRAINSTACK_TEST_KUEUE"), reason="it needs TRAINSTACK_TEST_KUEUE"
)


def stand_in_crd(kind):
    """Kueue reads these kinds without their operators."""
    (group, version), plural = KINDS[kind].split("/"), f"{kind.lower()}s"
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    spec = {
        "group": group,
        "scope": "Namespaced",
        "names": {"kind": kind, "plural": plural},
        "versions": [{"name": version, "served": True, "storage": True, "schema": schema}],
    }
    return manifest("CustomResourceDefinition", f"{plural}.{group}", spec=spec)


def roomy_nodes():
    """One for each choice of labels. Kueue admits to a flavor with a topology only if nodes have room."""
    room = dict.fromkeys((GPU, "cpu", "pods", "example.org/nic"), "1000000") | {"memory": "10Pi"}
    status = {"capacity": room, "allocatable": room, "conditions": [{"type": "Ready", "status": "True"}]}
    for at, values in enumerate(product(*LABELS.values())):
        labels = {**dict(zip(LABELS, values, strict=True)), RACK: "one", HOST: f"n{at}"}
        yield {
            "apiVersion": "v1",
            "kind": "Node",
            "metadata": {"name": f"n{at}", "labels": labels},
            "status": status,
        }


@pytest.fixture
def crds(empty_cluster, helm4, upstream_chart):
    empty_cluster.apply(stand_in_crd("PyTorchJob"), stand_in_crd("MPIJob"))
    return controller.install_stored_crds(empty_cluster, helm4, upstream_chart)


def connect(cluster, crds, client):
    """Has Kueue convert its older version, and default and validate each kind of job."""
    port, authority = client
    address = {"url": f"https://127.0.0.1:{port}/convert", "caBundle": base64.b64encode(authority).decode()}
    for each in crds:
        if dig(each, "spec", "conversion", "webhook"):
            each["spec"]["conversion"]["webhook"]["clientConfig"] = address
    cluster.apply(*(each for each in crds if each["spec"]["group"] == KUEUE))
    for (kind, api_version), (what, verb) in product(
        KINDS.items(), [("Mutating", "mutate"), ("Validating", "validate")]
    ):
        if (kind, verb) != ("TrainJob", "mutate"):
            hooks = controller.webhooks(what, verb, client, api_version, kind.lower())
            cluster.apply(hooks | {"metadata": {"name": kind.lower()}})


def reservations(cluster):
    """For each set whose Workload has been looked at, None if it has quota, and else Kueue's reason."""
    found = {}
    for each in dig(cluster.get("workloads", "-A"), "items", default=()):
        for condition in dig(each, "status", "conditions", default=()):
            if condition["type"] == "QuotaReserved":
                found[each["metadata"]["namespace"]] = (
                    None if condition["status"] == "True" else condition["message"]
                )
    return found


def settled(cluster):
    """The reservations, once they have stood still for 20 s."""
    before, since = None, time.monotonic()

    def is_still():
        nonlocal before, since
        now = reservations(cluster)
        if (state := {name: reason is None for name, reason in now.items()}) != before:
            before, since = state, time.monotonic()
        return time.monotonic() - since > 20

    wait_for(is_still, "Kueue to settle", 600)
    return reservations(cluster)


@pytest.mark.parametrize("name", CONFIGURATIONS)
def test_lint_agrees_with_kueue(name, empty_cluster, crds, tmp_path):
    cluster, first = empty_cluster, list(CONFIGURATIONS).index(name) * SETS
    sets = {f"s{seed}": queue_set(seed) for seed in range(first, first + SETS)}
    frameworks = [f"{api_version.partition('/')[0]}/{kind.lower()}" for kind, api_version in KINDS.items()]
    settings = {
        "clientConnection": {"qps": 300, "burst": 500},
        "integrations": {"frameworks": frameworks},
        **CONFIGURATIONS[name],
    }
    with controller.running_kueue(
        os.environ["TRAINSTACK_TEST_KUEUE"], cluster, tmp_path, **settings
    ) as client:
        connect(cluster, crds, client)
        cluster.kubectl("create", "-f", "-", stdin=dump_all(list(roomy_nodes()))).ok()
        cluster.kubectl("taint", "nodes", "--all", "node.kubernetes.io/not-ready-").ok()
        others = [each for objects in sets.values() for each in objects[:-1]]
        for start in range(0, len(others), 500):
            cluster.kubectl("create", "-f", "-", stdin=dump_all(others[start : start + 500])).ok()
        wait_for(
            lambda: all("status" in x for x in cluster.get("localqueues", "-A")["items"]), "the queues", 600
        )
        created = cluster.kubectl("create", "-f", "-", stdin=dump_all([each[-1] for each in sets.values()]))
        assert [line for line in created.err.splitlines() if "denied the request" not in line] == []
        theirs = settled(cluster)

    text = dump({"apiVersion": f"config.{KUEUE}/v1beta2", "kind": "Configuration", **settings})
    configuration = manifest("ConfigMap", "kueue", data={"controller_manager_config.yaml": text})
    causes, disagreements = Counter(), {}
    for key, objects in sets.items():
        report = lint_json("-", "--complete", stdin=dump_all([configuration, *objects]))
        ours = [
            x for x in report["findings"] if x["rule"] in NEVER and not x["object"].startswith("ClusterQueue")
        ]
        causes.update({each["rule"] for each in ours} or ["admitted"])
        if bool(ours) != ((reason := theirs.get(key, "no Workload")) is not None):
            disagreements[key] = (objects[-1]["kind"], reason, [each["message"] for each in ours])
    print(f"\n{name}: {len(sets)} sets, {len(disagreements)} disagreements, {dict(causes)}")
    assert disagreements == {}
    assert SETS / 4 < causes["admitted"] < SETS * 3 / 4
