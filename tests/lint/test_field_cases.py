"""Each folder of cases/field/ is judged as its case.json says, and a twin with one change the other way."""

import json
import shutil

import pytest

from support import ROOT

CASES = sorted(file.parent for file in (ROOT / "tests" / "cases" / "field").glob("*/case.json"))
RACK = "{kueue.x-k8s.io/podset-required-topology: example.com/rack}"
SUCCESS = "successPolicy: {operator: All, targetReplicatedJobs: [launcher]}"
MEETING = '"--master-addr=$(MASTER_ADDR)", "--node-rank=$(JOB_COMPLETION_INDEX)"'
POD = "            template:\n"

TWINS = {
    "c10d-no-endpoint": (
        "job/rendezvous",
        {"--rdzv-id=7": '"--rdzv-endpoint=$(PET_MASTER_ADDR):$(PET_MASTER_PORT)"'},
    ),
    "capabilities-apiservice": ("schema/unknown-kind", {'"v1" "v1beta1"': '"v1beta1" "v1"'}),
    "default-release-name": ("schema/invalid-name", {"-webhook-service": "-" + "x" * 63}),
    "dollar-variable-without-shell": (
        "job/unexpanded-variable",
        {"--node-rank=$PET_NODE_RANK": '"--node-rank=$(PET_NODE_RANK)"'},
    ),
    "envsubst-placeholders": ("schema/invalid-value", {"Never": "Nope"}),
    "flavor-taint-untolerated": (
        "job/no-flavor",
        {"  nodeTaints:": "  tolerations: [{key: example.com/reserved, operator: Exists}]\n  nodeTaints:"},
    ),
    "gang-with-depends-on": ("job/gang-deadlock", {"  podGroupPolicy:\n    volcano: {}\n": ""}),
    "gloo-ifname-exclusion": (
        "job/collective-setting",
        {'GLOO_SOCKET_IFNAME, value: "^lo,docker"': "GLOO_SOCKET_IFNAME, value: eth0"},
    ),
    "host-network-dns": (
        "job/no-cluster-dns",
        {"hostNetwork: true": "hostNetwork: true\n                dnsPolicy: ClusterFirstWithHostNet"},
    ),
    "hugepages-alone": ("job/invalid-jobset", {"5120Mi": "5120Mi, memory: 64Gi"}),
    "jobset-master-addr": (
        "job/rendezvous job/unresolved-address",
        {".demo-workers}": ".demo}", "train.py": f"{MEETING}, train.py"},
    ),
    "jobset-mount-without-volume": (
        "job/invalid-volume",
        {"containers:": "volumes: [{name: data, emptyDir: {}}]\n            containers:"},
    ),
    "jobset-name-too-long": ("admission/name-too-long", {"-on-the-second-cluster-run": ""}),
    "kueue-config-unknown-field": ("release/kueue-configuration", {"              enable: true\n": ""}),
    "kustomize-patch": ("schema/missing-field", {"  selector:\n    matchLabels: {app: app}\n": ""}),
    "log-named-json": ("yaml/syntax", {"  name: settings": "  name: [settings"}),
    "mpi-never-completes": (
        "job/never-completes",
        {"      replicatedJobs:": f"      {SUCCESS}\n      replicatedJobs:"},
    ),
    "mpirun-more-ranks-than-slots": (
        "job/mpi-slots",
        {"  mpiReplicaSpecs:": "  slotsPerWorker: 8\n  mpiReplicaSpecs:"},
    ),
    "newer-kubernetes-kind": (
        "schema/unknown-kind",
        {"k8s.io/v1alpha2": "k8s.io/v1", "PodGroup": "PriorityClas"},
    ),
    "null-in-custom-resource": ("release/null-field", {'configName: ""': "configName: main"}),
    "python-not-torchrun": ("job/world-size", {"[python,": "[torchrun,"}),
    "pytorchjob-pod-field-on-role": (
        "schema/unknown-field",
        {
            "      runtimeClassName: nvidia\n": "",
            "          containers:": "          runtimeClassName: nvidia\n          containers:",
        },
    ),
    "queue-missing-flavor": ("job/inactive-queue", {"h100-nodes": "h100"}),
    "queue-selector-other-namespace": ("job/queue-namespace", {"speech": "lab"}),
    "rwo-claim-many-nodes": ("job/single-node-claim", {"ReadWriteOnce": "ReadWriteMany"}),
    "storage-uri-missing": (
        "job/storage-uri",
        {"  trainer:\n": "  initializer: {dataset: {storageUri: 'hf://team/corpus'}}\n  trainer:\n"},
    ),
    "storage-uri-scheme": ("job/storage-uri", {"gs://": "s3://"}),
    "topology-annotation-on-job": (
        "job/ignored-by-kueue",
        {
            "  annotations:\n    kueue.x-k8s.io/podset-required-topology: example.com/rack\n": "",
            POD: f"{POD}              metadata: {{annotations: {RACK}}}\n",
        },
    ),
    "value-read-only-by-disabled-template": ("values/no-effect", {"enabled: false": "enabled: true"}),
}
"""For each case, the rules that the wrong one of the pair gives, and the texts that the twin replaces."""


@pytest.fixture(params=CASES, ids=lambda folder: folder.name)
def folder(request, program):
    if any(request.param.rglob("Chart.yaml")):
        program("helm")
    return request.param


def judge(cli, folder, *, is_wrong):
    """The findings, once the exit status and the rules are as they should be."""
    result = cli(*json.loads((folder / "case.json").read_text())["args"], "--format", "json", cwd=folder)
    findings = result.json["findings"]
    expected = (1, set(TWINS[folder.name][0].split())) if is_wrong else (0, set())
    assert (result.code, {each["rule"] for each in findings}) == expected, findings
    return findings


def test_a_field_case(folder, cli):
    case = json.loads((folder / "case.json").read_text())
    findings = judge(cli, folder, is_wrong=case["expect"] == "finding")
    about = [each for each in findings if case["about"] in f"{each['path']} {each['message']}"]
    assert bool(about) == bool(findings), findings


def test_its_twin(folder, cli, tmp_path):
    twin = shutil.copytree(folder, tmp_path / folder.name)
    for file in twin.rglob("*.yaml"):
        for old, new in TWINS[folder.name][1].items():
            file.write_text(file.read_text().replace(old, new))
    judge(cli, twin, is_wrong=json.loads((folder / "case.json").read_text())["expect"] == "clean")
