"""job/single-node-claim."""

import pytest

from support import job_kinds as kinds
from support.commands import trainstack
from support.linting import lint_json
from support.teams import teams_recipe
from trainstack.documents import dump_all

RULE = "job/single-node-claim"
WARNS, FAILS, UNCHECKED = [(RULE, "warning")], [(RULE, "error")], ["unchecked"]
HOSTNAME, REQUIRED = "kubernetes.io/hostname", "requiredDuringSchedulingIgnoredDuringExecution"
OWN_PODS = {REQUIRED: [{"topologyKey": HOSTNAME, "labelSelector": {"matchLabels": {"job-name": "train"}}}]}
OTHER_PODS = {REQUIRED: [{"topologyKey": HOSTNAME, "labelSelector": {"matchLabels": {"app": "db"}}}]}
VOLUME = {"name": "data", "persistentVolumeClaim": {"claimName": "data"}}
MOUNT = {"name": "data", "mountPath": "/data"}


def claim(*modes, namespace=None, **spec):
    spec = {
        "accessModes": list(modes or ["ReadWriteOnce"]),
        "resources": {"requests": {"storage": "1Gi"}},
        **spec,
    }
    metadata = {"name": "data", **({"namespace": namespace} if namespace else {})}
    return kinds.custom("v1", "PersistentVolumeClaim", spec, metadata)


def mounting(gpus=8, mount=MOUNT, volume=VOLUME, **pod):
    mounts = [*kinds.SHM["volumeMounts"], *filter(None, [mount])]
    container = {"volumeMounts": mounts, "resources": {"limits": {"nvidia.com/gpu": gpus}}}
    return {"container": container, "pod": {"volumes": [volume] if volume else [], **pod}}


def outcome(objects, *flags):
    report = lint_json("-", *flags, stdin=dump_all(objects))
    gaps = ["unchecked" for each in report["unchecked"] if "land on one node" in each["reason"]]
    return [(each["rule"], each["severity"]) for each in report["findings"]] + gaps


@pytest.mark.parametrize("kind", kinds.KINDS)
def test_every_kind(kind):
    job = kind(**mounting())
    modes = ("ReadWriteOnce", "ReadWriteOncePod", "ReadWriteMany")
    assert [outcome([claim(mode), *job]) for mode in modes] == [WARNS, FAILS, []]


@pytest.mark.parametrize(
    ("nodes", "parts", "expected"),
    [
        (1, mounting(), []),
        (2, mounting(4), WARNS),
        (2, mounting(1), UNCHECKED),
        (9, mounting(1), WARNS),
        (2, mounting(1, affinity={"podAntiAffinity": OWN_PODS}), WARNS),
        (2, mounting(1, affinity={"podAntiAffinity": OTHER_PODS}), UNCHECKED),
        (2, mounting(4, affinity={"podAffinity": OWN_PODS}), []),
        (2, mounting(4, nodeName="a"), []),
        (2, mounting(4, nodeSelector={HOSTNAME: "a"}), []),
        (2, mounting(mount=None), []),
        (2, mounting(mount={**MOUNT, "readOnly": True}), WARNS),
        (
            2,
            mounting(
                volume={"name": "data", "ephemeral": {"volumeClaimTemplate": {"spec": claim()["spec"]}}}
            ),
            [],
        ),
        ("${NODES}", mounting(), []),
    ],
)
def test_where_the_pods_land(nodes, parts, expected):
    assert outcome([claim(), *kinds.job(nodes, **parts)]) == expected


def test_which_claim_it_is():
    job = kinds.job(metadata={"namespace": "lab"}, **mounting())
    efs = {"apiVersion": "storage.k8s.io/v1", "kind": "StorageClass", "metadata": {"name": "a"}}
    assert outcome([claim(namespace="lab"), *job]) == WARNS
    assert outcome([claim(namespace="other"), *job]) == []
    assert outcome([claim("${MODE}"), *job]) == []
    assert outcome([claim("ReadWriteOnce", "ReadWriteMany"), *job]) == []
    for provisioner, expected in (("efs.csi.aws.com", []), ("ebs.csi.aws.com", WARNS)):
        assert outcome([{**efs, "provisioner": provisioner}, claim(storageClassName="a"), *job]) == expected


def test_many_may_read_a_claim_that_one_may_write():
    both = claim("ReadWriteOnce", "ReadOnlyMany")
    assert outcome([both, *kinds.job(**mounting())]) == WARNS
    assert outcome([both, *kinds.job(**mounting(mount={**MOUNT, "readOnly": True}))]) == []


def test_one_pod_alone_may_even_name_it():
    assert outcome([claim("ReadWriteOncePod"), *kinds.job(**mounting(mount=None))]) == FAILS


@pytest.mark.parametrize(("status", "expected"), [("Complete", []), ("Ready", WARNS)])
def test_stages(status, expected):
    def after(name, status, **parts):
        return kinds.member(
            f"after-{name}", fields={"dependsOn": [{"name": name, "status": status}]}, **parts
        )

    stages = kinds.member("a", **mounting()), after("a", status), after("after-a", "Ready", **mounting())
    assert outcome([claim(), *kinds.job_set_of(*stages)]) == expected


@pytest.mark.parametrize(("nodes", "expected"), [(1, []), (2, WARNS)])
def test_a_job_sets_own_claim(nodes, expected):
    policy = {"templates": [{"metadata": {"name": "data"}, "spec": claim()["spec"]}]}
    member = kinds.member("node", nodes, **mounting(volume=None))
    assert outcome(kinds.job_set_of(member, volumeClaimPolicies=[policy])) == expected


@pytest.mark.parametrize("has_runtime", [True, False])
def test_a_patch_among_jobs_that_differ_only_in_size(has_runtime):
    pod = {"volumes": [VOLUME], "containers": [{"name": "node", "volumeMounts": [MOUNT]}]}
    jobs = [{"name": "node", "template": {"spec": {"template": {"spec": pod}}}}]
    patch = {"manager": "a.io/b", "trainingRuntimeSpec": {"template": {"spec": {"replicatedJobs": jobs}}}}
    objects = [claim(), *kinds.trainjob()[:has_runtime]]
    for nodes in (1, 2):
        job = kinds.trainjob(nodes, {"name": f"of-{nodes}"})[1]
        job["spec"]["runtimePatches"] = [patch]
        job["spec"]["trainer"]["resourcesPerNode"] = {"limits": {"nvidia.com/gpu": 8}}
        objects.append(job)
    findings = lint_json("-", stdin=dump_all(objects))["findings"]
    assert [(each["rule"], each["object"]) for each in findings] == [(RULE, "TrainJob/of-2")]


def test_a_teams_volume(tmp_path):
    teams = {"llm": {"gpus": 16, "volumes": {"data": {"claim": "data"}}}}
    trainstack("bundle", teams_recipe(tmp_path, teams), "-o", tmp_path / "out").ok()
    reference = {"name": "torch-distributed-fullnode", "kind": "TrainingRuntime"}
    spec = {"runtimeRef": reference, "trainer": {"numNodes": 2, "command": ["torchrun", "a.py"]}}
    job = kinds.custom("trainer.kubeflow.org/v1alpha1", "TrainJob", spec, {"namespace": "llm"})
    assert outcome([claim(namespace="llm"), job], "--bundle", tmp_path / "out") == WARNS
