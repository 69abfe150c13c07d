"""What keeps a job out of its ClusterQueue. test_against_kueue.py has the real Kueue's word on the same."""

import pytest

from support import job_kinds as kinds
from support.job_kinds import KINDS, custom, job_set_of, member, messages, paths, verdicts
from support.queues import (
    ERROR,
    FLAVORS,
    GPU,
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
from trainer.made import gpus, train_job

NAME = "kubernetes.io/metadata.name"
ONE = {"resources": gpus(1)}
JOB = kinds.job(metadata=HOME, container=ONE)
NO_FLAVOR, TOO_LARGE = [("job/no-flavor", ERROR)], [("job/exceeds-quota", ERROR)]
TAINT = {"key": "reserved", "value": "yes", "effect": "NoSchedule"}
RACKS = kueue("Topology", "racks", levels=[{"nodeLabel": "rack"}])
IN_RACKS = {"topologyName": "racks", "nodeLabels": {"pool": "a"}}


def flavors(*specs):
    """A queue with 16 GPUs in each."""
    made = (kueue("ResourceFlavor", f"f{at}", **spec) for at, spec in enumerate(specs))
    return [LOCAL, holder("llm", *(quota(16) for _ in specs)), *made]


def groups(*covered, **quotas):
    """A ClusterQueue. `quotas` has each flavor's, by resource."""

    def group(names):
        own = {flavor: amounts for flavor, amounts in quotas.items() if names[0] in amounts}
        entries = [
            {"name": flavor, "resources": [{"name": name, "nominalQuota": amounts[name]} for name in names]}
            for flavor, amounts in own.items()
        ]
        return {"coveredResources": names, "flavors": entries}

    return kueue("ClusterQueue", "llm", namespaceSelector={}, resourceGroups=list(map(group, covered)))


def term(key, operator, *values):
    return {"key": key, "operator": operator, **({"values": list(values)} if values else {})}


def affinity(*terms):
    required = {"nodeSelectorTerms": [{"matchExpressions": each} for each in terms]}
    return {"affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": required}}}


@pytest.mark.parametrize("version", ["v1beta1", "v1beta2"])
@pytest.mark.parametrize(
    ("selector", "labels", "admits"),
    [
        (None, None, False),
        ({}, None, True),
        ({"matchLabels": {NAME: "llm"}}, None, True),
        ({"matchLabels": {NAME: "other", "team": "a"}}, None, False),
        ({"matchExpressions": [term(NAME, "NotIn", "llm")]}, None, False),
        ({"matchLabels": {"team": "a"}}, None, None),
        ({"matchLabels": {"team": "a", NAME: "llm"}}, {"team": "a"}, True),
        ({"matchLabels": {"team": "a"}}, {}, False),
    ],
)
def test_a_namespace_selector(version, selector, labels, admits):
    queue = holder("llm", quota(16), version=version, namespaceSelector=selector)
    namespace = {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "llm", "labels": labels}}
    objects = [LOCAL, queue, *FLAVORS, *([] if labels is None else [namespace]), *JOB]
    if admits is False:
        assert paths(objects) == [("job/queue-namespace", "metadata.namespace")]
    else:
        gap = "whether the ClusterQueue 'llm' selects its namespace; add the Namespace 'llm' to the inputs"
        assert unchecked(objects) == ([] if admits else [gap])


def test_a_job_without_a_namespace_is_in_that_of_its_queue():
    queue = holder("llm", quota(16), namespaceSelector={"matchLabels": {NAME: "other"}})
    assert verdicts([LOCAL, queue, *kinds.job()]) == [("job/queue-namespace", ERROR)]
    assert (
        verdicts(
            [LOCAL, LOCAL | {"metadata": {"name": "default", "namespace": "other"}}, queue, *kinds.job()]
        )
        == []
    )


@pytest.mark.parametrize(
    ("objects", "absent"),
    [
        ([holder("llm", quota(16), quota(1)), FLAVORS[0]], "ResourceFlavor 'f1'"),
        (flavors(IN_RACKS)[1:], "Topology 'racks'"),
        (
            [holder("llm", quota(16), version="v1beta1", admissionChecks=["x"]), *FLAVORS],
            "AdmissionCheck 'x'",
        ),
        (
            [
                holder("llm", quota(16), admissionChecksStrategy={"admissionChecks": [{"name": "x"}]}),
                *FLAVORS,
            ],
            "AdmissionCheck 'x'",
        ),
    ],
)
def test_a_queue_that_lacks_an_object(objects, absent):
    for jobs, where in ((JOB, "metadata"), ([], "spec")):
        assert unchecked([LOCAL, *objects, *jobs]) == [f"whether the {absent} exists; add it to the inputs"]
        ((rule, path),) = paths([LOCAL, *objects, *jobs], "--complete")
        assert (rule, path.partition(".")[0]) == ("job/inactive-queue", where)


def test_a_stopped_queue():
    held = kueue("LocalQueue", "default", "llm", clusterQueue="llm", stopPolicy="Hold")
    for queues in ([held, SETUP[1]], [LOCAL, holder("llm", quota(16), stopPolicy="HoldAndDrain")]):
        assert verdicts([*queues, *JOB]) == [("job/inactive-queue", WARNING)]
    assert verdicts([LOCAL, holder("llm", quota(16), stopPolicy="None"), *JOB]) == []


@pytest.mark.parametrize("kind", KINDS)
def test_a_taint_stops_each_kind(kind):
    queues = flavors({"nodeTaints": [TAINT]})
    assert verdicts([*queues, *kind(metadata=HOME, container=ONE)]) == NO_FLAVOR
    assert verdicts([*queues, *kind(metadata=HOME, container=ONE, pod={"tolerations": [TAINT]})]) == []


@pytest.mark.parametrize(
    ("spec", "pod", "expected"),
    [
        ({"nodeTaints": [TAINT | {"effect": "PreferNoSchedule"}]}, {}, []),
        ({"nodeTaints": [TAINT], "tolerations": [TAINT]}, {}, []),
        ({"nodeTaints": [TAINT]}, {"tolerations": [{"operator": "Exists"}]}, []),
        ({"nodeTaints": [TAINT]}, {"tolerations": [{"key": "reserved"}]}, NO_FLAVOR),
        ({"nodeTaints": [TAINT]}, {"tolerations": [TAINT | {"effect": "NoExecute"}]}, NO_FLAVOR),
        ({"nodeLabels": {"pool": "a"}}, {"nodeSelector": {"pool": "a", "zone": "x"}}, []),
        ({"nodeLabels": {"pool": "a"}}, {"nodeSelector": {"pool": "b"}}, NO_FLAVOR),
        ({"nodeLabels": {"pool": "a"}}, affinity([term("pool", "NotIn", "a")]), NO_FLAVOR),
        ({"nodeLabels": {"pool": "a"}}, affinity([term("pool", "In", "b")], [term("zone", "Exists")]), []),
        ({"nodeLabels": {"age": "3"}}, affinity([term("age", "Gt", "2")]), []),
        ({"nodeLabels": {"age": "3"}}, affinity([term("age", "Lt", "2")]), NO_FLAVOR),
    ],
)
def test_which_pods_a_flavor_takes(spec, pod, expected):
    assert verdicts([*flavors(spec), *kinds.job(metadata=HOME, container=ONE, pod=pod)]) == expected


def test_only_the_flavors_that_take_the_pods_give_quota():
    queues = [LOCAL, holder("llm", quota(32), quota(8)), kueue("ResourceFlavor", "f0", nodeTaints=[TAINT])]
    assert messages([*queues, *kinds.job(9, HOME, container=ONE)]) == [
        "The job needs nvidia.com/gpu: 9 at once, and the ClusterQueue 'llm' can give at most 8, as the "
        "flavor 'f0' has the taint reserved=yes:NoSchedule, and the pods tolerate none. So the job waits "
        "for ever. "
        "Make the job smaller, or raise the quota."
    ]
    assert verdicts([*queues, *kinds.job(8, HOME, container=ONE)]) == []


def test_the_resources_of_a_group_come_from_one_flavor():
    job = kinds.job(1, HOME, container={"resources": gpus(4, cpu=8)})
    apart = groups(["cpu", GPU], f0={"cpu": 8, GPU: 0}, f1={"cpu": 1, GPU: 8})
    assert verdicts([LOCAL, apart, *job]) == TOO_LARGE
    assert verdicts([LOCAL, groups(["cpu"], [GPU], f0={"cpu": 8}, f1={GPU: 8}), *job]) == []


def test_sets_of_pods_share_the_flavors():
    def judged(*sizes):
        members = (member(f"m{at}", size, container=ONE) for at, size in enumerate(sizes))
        return verdicts([*flavors({}, {}), *job_set_of(*members, metadata=HOME)])

    assert judged(10, 10, 10) == TOO_LARGE
    assert judged(6, 6, 10, 10) == []


def test_too_many_choices_are_unchecked():
    members = (member(f"m{at}", 3, container=ONE) for at in range(16))
    objects = [*flavors({}, {}, {}), *job_set_of(*members, metadata=HOME)]
    assert unchecked(objects) == ["whether it fits the quota of the ClusterQueue 'llm'"]


def test_a_train_job_is_sized_without_its_runtime():
    for nodes, expected in ((2, []), (3, TOO_LARGE)):
        job = train_job(metadata=HOME, numNodes=nodes, resourcesPerNode=gpus(8))
        assert verdicts([*flavors({"nodeTaints": [TAINT]}), job]) == expected


def test_pods_in_a_topology():
    asking = {f"{KUEUE}/podset-unconstrained-topology": "true"}
    mixed = [RACKS, *flavors(IN_RACKS, {"nodeTaints": [TAINT]})]
    assert verdicts([RACKS, *flavors(IN_RACKS), *JOB]) == []
    assert verdicts([RACKS, *flavors(IN_RACKS), *kinds.job(metadata=HOME)]) == NO_FLAVOR
    assert verdicts([*mixed, *JOB]) == NO_FLAVOR
    assert verdicts([*mixed, *kinds.job(metadata=HOME, container=ONE, annotations=asking)]) == []
    both = [RACKS, *(kueue("ResourceFlavor", name, **IN_RACKS) for name in ("f0", "f1"))]
    two = [LOCAL, groups(["cpu"], [GPU], f0={"cpu": 8}, f1={GPU: 8}), *both]
    assert verdicts([*two, *JOB]) == []
    assert verdicts([*two, *kinds.job(metadata=HOME, container={"resources": gpus(1, cpu=1)})]) == NO_FLAVOR


@pytest.mark.parametrize(
    ("resources", "expected"),
    [
        ({}, [("job/uncovered-resource", ERROR)]),
        ({"quotaCheckStrategy": "IgnoreUndeclared"}, []),
        ({"excludeResourcePrefixes": ["cp"]}, []),
        ({"transformations": [{"input": "cpu", "strategy": "Replace", "outputs": {GPU: 7}}]}, []),
        ({"transformations": [{"input": "cpu", "strategy": "Replace", "outputs": {GPU: 8}}]}, TOO_LARGE),
    ],
)
def test_a_resource_without_quota_by_the_configuration(resources, expected):
    job = kinds.job(metadata=HOME, container={"resources": gpus(1, cpu=1)})
    assert verdicts([configuration(resources=resources), *SETUP, *job]) == expected


def test_a_resource_without_quota_where_the_configuration_is_not_at_hand():
    job = kinds.job(metadata=HOME, container={"resources": gpus(1, cpu=1)})
    assert verdicts([*SETUP, *job]) == [("job/uncovered-resource", WARNING)]
    assert verdicts([*SETUP, *job], "--complete") == [("job/uncovered-resource", ERROR)]
    assert verdicts([*SETUP, *kinds.job(metadata=HOME, container={"resources": gpus(1, cpu=0)})]) == []
    defaults = custom("v1", "LimitRange", {"limits": [{"type": "Container", "default": {"cpu": 1}}]}, HOME)
    assert verdicts([defaults, *SETUP, *JOB]) == [("job/uncovered-resource", WARNING)]


def test_a_launcher_that_gets_no_flavor():
    settings = configuration("kubeflow.org/mpijob", resources={"quotaCheckStrategy": "IgnoreUndeclared"})
    cpu = {"resources": {"requests": {"cpu": 1}}}
    job = kinds.mpi_job(metadata=HOME, launcher=cpu, container=ONE)
    assert verdicts([settings, *SETUP, *job]) == [("job/uncovered-resource", ERROR)]
    assert verdicts([settings, LOCAL, groups([GPU, "pods"], f0={GPU: 8, "pods": 3}), *job]) == []
    assert verdicts([settings, *SETUP, *kinds.mpi_job(metadata=HOME, launcher=ONE, container=cpu)]) == []


def test_a_job_that_kueue_does_not_manage():
    job = kinds.job(17, labelled(queue_name="default"), container=ONE)
    elsewhere = {"matchExpressions": [term(NAME, "NotIn", "llm")]}
    assert verdicts([configuration(), *SETUP, *job]) == TOO_LARGE
    for settings in (configuration("pod"), configuration(managedJobsNamespaceSelector=elsewhere)):
        assert verdicts([settings, *SETUP, *job]) == [("job/no-queue", WARNING)]


@pytest.mark.parametrize(
    "objects",
    [
        [
            *flavors({"nodeLabels": {"pool": "${POOL}"}}),
            *kinds.job(metadata=HOME, container=ONE, pod={"nodeSelector": {"pool": "a"}}),
        ],
        [
            *flavors({"nodeTaints": [TAINT]}),
            *kinds.job(metadata=HOME, container=ONE, pod={"tolerations": [TAINT | {"value": "${V}"}]}),
        ],
        [LOCAL, holder("llm", quota(16), namespaceSelector={"matchLabels": {NAME: "${NAMESPACE}"}}), *JOB],
        [
            LOCAL,
            holder("llm", quota(16), namespaceSelector={"matchLabels": {"team": "llm"}}),
            {
                "apiVersion": "v1",
                "kind": "Namespace",
                "metadata": {"name": "llm", "labels": {"team": "${TEAM}"}},
            },
            *JOB,
        ],
        [LOCAL, holder("llm", quota("${GPUS}")), *kinds.job(8, HOME, container=ONE)],
        [LOCAL, holder("llm", quota(16), resource="${RESOURCE}"), *JOB],
    ],
)
def test_a_placeholder_may_stand_for_what_matches(objects):
    assert verdicts(objects) == []
