"""Jobs against a Kueue setup that is written by hand, and against the objects that their pods name."""

import pytest

from support import job_kinds as kinds
from support.job_kinds import KINDS, custom, job_set_of, member, messages, verdicts
from support.linting import manifest
from support.queues import (
    ERROR,
    FLAVORS,
    HOME,
    KUEUE,
    LOCAL,
    SETUP,
    WARNING,
    configuration,
    holder,
    kueue,
    labelled,
    quota,
    unchecked,
)
from trainer.made import SHM, gpus, patch, replicated, runtime, train_job


@pytest.mark.parametrize("kind", KINDS)
def test_the_way_into_a_queue(kind):
    def judged(metadata):
        return verdicts([*SETUP, *kind(metadata=metadata, container={"resources": gpus(1)})], "--complete")

    assert judged(HOME) == judged(labelled(queue_name="default")) == judged({}) == []
    assert judged(labelled(queue_name="defualt")) == [("job/unknown-queue", ERROR)]
    assert judged(labelled(priority_class="high")) == [("job/unknown-priority-class", ERROR)]
    assert judged({"namespace": "other"}) == [("job/no-queue", WARNING)]


def test_what_may_exist_elsewhere_is_unchecked():
    job = kinds.job(metadata=labelled(queue_name="other", priority_class="high"))
    assert [each.partition(";")[0] for each in unchecked([*SETUP, *job])] == [
        "whether the LocalQueue 'other' exists",
        "whether the WorkloadPriorityClass 'high' exists",
    ]
    assert unchecked([*SETUP, *kinds.job_set(metadata={"namespace": "other"})]) == []


def test_a_local_queue_that_leads_nowhere():
    assert verdicts([LOCAL, *kinds.job(metadata=HOME)], "--complete") == [("job/unknown-queue", ERROR)]


def test_a_chore_needs_no_queue():
    assert verdicts([*SETUP, *kinds.job(metadata={"namespace": "other"})], "--complete") == []


def test_a_train_jobs_labels_are_judged_without_its_runtime():
    found = verdicts([*SETUP, train_job(metadata=labelled(queue_name="other"))], "--complete")
    assert found == [("admission/missing-runtime", ERROR), ("job/unknown-queue", ERROR)]


@pytest.mark.parametrize("kind", KINDS)
def test_a_job_larger_than_its_quota(kind):
    for nodes, expected in ((2, []), (3, [("job/exceeds-quota", ERROR)])):
        assert verdicts([*SETUP, *kind(nodes, HOME, container={"resources": gpus(8)})]) == expected


def cohort(*more, **limits):
    return [holder("llm", quota(8, **limits), cohortName="all"), *more]


@pytest.mark.parametrize(
    ("queues", "most"),
    [
        (cohort(), 8),
        (cohort(holder("b", quota(16), cohortName="all")), 24),
        (cohort(holder("b", quota(16), cohortName="all"), borrowing=4), 12),
        (cohort(holder("b", quota(16, lending=2), cohortName="all"), lending=0), 10),
        (cohort(holder("b", quota(16), cohortName="others")), 8),
        (cohort(holder("all", quota(5), kind="Cohort")), 13),
        (cohort(kueue("Cohort", "all", parentName="top"), holder("b", quota(16), cohortName="top")), 24),
        (
            cohort(
                holder("all", quota(1, borrowing=2), kind="Cohort", parentName="top"),
                holder("b", quota(16), cohortName="top"),
            ),
            11,
        ),
        ([holder("llm", quota(8), quota(12))], 12),
        ([holder("llm", quota(8)), holder("llm", quota(20))], 20),
        (
            [
                holder("llm", quota(8), version="v1beta1", cohort="all"),
                holder("b", quota(1), cohortName="all"),
            ],
            9,
        ),
    ],
)
def test_the_most_that_a_queue_can_give(queues, most):
    for nodes, expected in ((most, []), (most + 1, [("job/exceeds-quota", ERROR)])):
        job = kinds.job(nodes, HOME, container={"resources": gpus(1)})
        assert verdicts([LOCAL, *FLAVORS, *queues, *job], "--complete", "--disable=release/*") == expected


def test_a_cohort_may_have_members_that_are_not_at_hand():
    job = kinds.job(100, HOME, container={"resources": gpus(1)})
    assert len(unchecked([LOCAL, *FLAVORS, *cohort(), *job])) == 1
    assert (
        unchecked([LOCAL, *FLAVORS, *cohort(), *kinds.job(8, HOME, container={"resources": gpus(1)})]) == []
    )
    assert verdicts([LOCAL, *cohort(borrowing=8), *job]) == [("job/exceeds-quota", ERROR)]
    cycle = kueue("Cohort", "all", parentName="top"), kueue("Cohort", "top", parentName="all")
    assert verdicts([LOCAL, *FLAVORS, *cohort(*cycle), *job], "--complete") == [("job/inactive-queue", ERROR)]


def test_pods_that_are_not_admitted_together():
    eight = {"resources": gpus(8)}
    assert verdicts([*SETUP, *kinds.leader_worker_set(2, HOME, groups=10, container=eight)]) == []
    partial = {**HOME, "annotations": {f"{KUEUE}/job-min-parallelism": "2"}}
    assert verdicts([*SETUP, *kinds.job(10, partial, container=eight)]) == []
    two_flavors = [LOCAL, holder("llm", quota(8), quota(8))]
    assert (
        verdicts([*two_flavors, *job_set_of(*(member(x, container=eight) for x in "ab"), metadata=HOME)])
        == []
    )


def test_a_job_without_a_namespace_must_fit_some_queue():
    queues = [*SETUP, kueue("LocalQueue", "default", "b", clusterQueue="b"), holder("b", quota(32))]
    for nodes, expected in ((4, []), (5, [("job/exceeds-quota", ERROR)])):
        assert verdicts([*queues, *kinds.job(nodes, container={"resources": gpus(8)})]) == expected


@pytest.mark.parametrize("kind", KINDS)
def test_a_topology_level(kind):
    flavor = kueue("ResourceFlavor", "f0", topologyName="racks", nodeLabels={"a": "b"})
    topology = kueue("Topology", "racks", levels=[{"nodeLabel": "rack"}])
    one_cpu = custom("v1", "LimitRange", {"limits": [{"type": "Container", "default": {"cpu": 1}}]}, HOME)

    def judged(level, *objects):
        annotations = {f"{KUEUE}/podset-preferred-topology": level}
        job = kind(metadata=HOME, annotations=annotations)
        return verdicts([LOCAL, holder("llm", quota(16), resource="cpu"), one_cpu, *objects, *job])

    assert judged("rack", flavor, topology) == judged("block", flavor) == []
    expected = [("job/unknown-topology-level", ERROR)]
    assert judged("block", flavor, topology) == judged("rack", kueue("ResourceFlavor", "f0")) == expected


WHOLE_NODE = runtime("jax", replicated(resources=gpus(8) | {"requests": {"cpu": 90}}, **SHM))
CPUS_ONLY = {"requests": {"cpu": 4}}


def test_a_job_that_kueue_charges_too_little():
    def job(metadata=HOME, **trainer):
        settings = configuration(
            "trainer.kubeflow.org/trainjob", resources={"quotaCheckStrategy": "IgnoreUndeclared"}
        )
        return [settings, WHOLE_NODE, train_job(metadata=metadata, numNodes=2, **trainer)]

    (message,) = messages([*SETUP, *job(resourcesPerNode=CPUS_ONLY)])
    assert message.startswith("The job would run on nvidia.com/gpu: 16 and be charged 0")
    for given in ({}, {"resourcesPerNode": {}}, {"resourcesPerNode": CPUS_ONLY | gpus(4)}):
        assert verdicts([*SETUP, *job(**given)]) == []
    by_cpus = [LOCAL, holder("llm", quota(500), resource="cpu")]
    assert verdicts([*by_cpus, *job(resourcesPerNode=gpus(8))]) == [("job/undercharged", ERROR)]
    assert verdicts(job(resourcesPerNode=CPUS_ONLY)) == []
    assert verdicts(job(labelled(queue_name="q"), resourcesPerNode=CPUS_ONLY)) == [
        ("job/undercharged", WARNING)
    ]
    older = verdicts([*SETUP, *job(resourcesPerNode=CPUS_ONLY)], "--trainer-version=2.2")
    assert older == [("job/dropped-resources", WARNING)]


NAMING = {
    "PersistentVolumeClaim": {
        "pod": {"volumes": [{"name": "a", "persistentVolumeClaim": {"claimName": "x"}}]}
    },
    "Secret": {
        "container": {"env": [{"name": "A", "valueFrom": {"secretKeyRef": {"name": "x", "key": "k"}}}]}
    },
    "ConfigMap": {"container": {"envFrom": [{"configMapRef": {"name": "x"}}]}},
    "ServiceAccount": {"pod": {"serviceAccountName": "x"}},
}
CLAIM = {"accessModes": ["ReadWriteMany"], "resources": {"requests": {"storage": "1Gi"}}}


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("needed", NAMING)
def test_an_object_that_nothing_makes(kind, needed):
    job = kind(metadata=HOME, **NAMING[needed])
    fields = {"spec": CLAIM} if needed == "PersistentVolumeClaim" else {}
    assert f"whether the {needed} 'x' exists; --complete checks that" in unchecked(job)
    assert verdicts([manifest(needed, "x", namespace="llm", **fields), *job], "--complete") == []
    elsewhere = manifest(needed, "x", namespace="other", **fields)
    assert verdicts([elsewhere, *job], "--complete") == [("job/missing-object", ERROR)]


@pytest.mark.parametrize("kind", KINDS)
def test_a_pods_priority_class(kind):
    urgent = {
        "apiVersion": "scheduling.k8s.io/v1",
        "kind": "PriorityClass",
        "metadata": {"name": "urgent"},
        "value": 1,
    }
    for name, expected in (
        ("urgent", []),
        ("system-node-critical", []),
        ("x", [("job/unknown-priority-class", ERROR)]),
    ):
        assert (
            verdicts([urgent, *kind(metadata=HOME, pod={"priorityClassName": name})], "--complete")
            == expected
        )


def test_objects_that_something_else_makes_or_nothing_needs():
    def volumes(*sources):
        return {"volumes": [{"name": f"v{at}", **each} for at, each in enumerate(sources)]}

    pod = volumes(
        {"configMap": {"name": "kube-root-ca.crt"}}, {"secret": {"secretName": "x", "optional": True}}
    )
    claims = [{"templates": [{"metadata": {"name": "shm2"}, "spec": CLAIM}]}]
    mounts = {"volumeMounts": [{"name": "shm2", "mountPath": "/data"}]}
    own_claim = volumes({"persistentVolumeClaim": {"claimName": "shm2-train"}})
    external = custom("external-secrets.io/v1", "ExternalSecret", {"target": {"name": "x"}})
    replaced = runtime("torch", replicated(pod={"serviceAccountName": "x"}))
    for objects in (
        kinds.job(pod={**pod, "serviceAccountName": "default", "imagePullSecrets": [{"name": "x"}]}),
        job_set_of(member("node", container=mounts, pod=own_claim), volumeClaimPolicies=claims),
        kinds.mpi_job(pod=volumes({"secret": {"secretName": "train-ssh"}})),
        [external, *kinds.job(**NAMING["Secret"])],
        [replaced, train_job(spec=patch(serviceAccountName="default"))],
    ):
        assert verdicts(objects, "--complete") == []


@pytest.mark.parametrize(
    ("made", "rule"),
    [
        (holder("a", quota("4TB")), "schema/invalid-quantity"),
        (holder("a", quota(8), cohortNme="all"), "schema/unknown-field"),
        (holder("a", quota(8, borrowing=1)), "schema/validation-rule"),
        (holder("a", quota(8), preemption={"withinClusterQueue": "Always"}), "schema/invalid-value"),
        (holder("a", quota(8), cohort="all"), "schema/unknown-field"),
        (holder("a", quota(8), version="v1beta1", cohortName="all"), "schema/unknown-field"),
        (holder("a", quota(8, borrowing=1), version="v1beta1"), "schema/validation-rule"),
        (holder("a", quota(8, lending=9), version="v1beta1", cohort="all"), "admission/kueue-quota"),
        (holder("a", quota(-1)), "admission/kueue-quota"),
        (holder("a", quota(8, lending=1)), "admission/kueue-quota"),
        (holder("a", quota(8, borrowing=1), kind="Cohort"), "admission/kueue-quota"),
        (kueue("ResourceFlavor", "a", topologyName="t"), "schema/validation-rule"),
        (kueue("LocalQeue", "a"), "schema/unknown-kind"),
    ],
)
def test_kueues_own_objects_are_validated(made, rule):
    assert verdicts([made]) == [(rule, ERROR)]


@pytest.mark.parametrize(
    "made",
    [
        holder("a", quota(8), someLaterFeature={"on": True}),
        holder("a", quota(8), version="v1"),
        kueue("Topology", "a", version="v1alpha1"),
        kueue("AdmissionCheck", "a", controllerName="x"),
    ],
)
def test_what_our_schemas_do_not_describe_is_unchecked(made):
    assert len(unchecked([made, *FLAVORS])) == 1


@pytest.mark.parametrize(
    "spec", [None, [], {"resourceGroups": 1, "clusterQueue": [], "levels": [1], "topologyName": {}}]
)
def test_a_malformed_setup_stops_no_rule(spec):
    names = {
        "LocalQueue": "other",
        "ClusterQueue": "llm",
        "ResourceFlavor": "f0",
        "Topology": "t",
        "Cohort": "c",
    }
    broken = [kueue(kind, name, version="v1") | {"spec": spec} for kind, name in names.items()]
    assert verdicts([*SETUP, *broken, *kinds.job(metadata=HOME)], "--complete", "--disable=release/*") == []
