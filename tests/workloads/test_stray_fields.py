"""Fields at the wrong level of a PyTorchJob or an MPIJob."""

import copy
import os
from pathlib import Path

import pytest

from support.commands import trainstack
from support.dry_run import DryRun
from support.linting import found, lint_json
from support.objects import crd
from trainstack.documents import dig, dump, dump_all, format_path, read_file
from trainstack.kube.manifest import Manifest
from trainstack.kube.schemas import SchemaSet
from trainstack.workloads.kubeflow_fields import layout_of
from workloads.converting import mpi_job, pytorch_job

UNKNOWN = "schema/unknown-field"
ROLES = "spec.pytorchReplicaSpecs"
WORKER = f"{ROLES}.Worker"
POD = f"{WORKER}.template.spec"
JOBS = {"pytorch": pytorch_job(), "mpi-v1": mpi_job("v1"), "mpi-v2": mpi_job()}


def having(job, path, value=1):
    job = owner = copy.deepcopy(JOBS[job])
    *above, key = [int(step) if step.isdigit() else step for step in path.split(".")]
    for step in above:
        owner = owner[step] if isinstance(step, int) else owner.setdefault(step, {})
    owner[key] = value
    return job


def said(*objects):
    return found("-", stdin=dump_all(objects), keys=("rule", "message"))


@pytest.mark.parametrize(
    ("job", "path", "remedy"),
    [
        ("pytorch", "runPolicy", "Move it to 'spec'."),
        ("pytorch", "spec.backoffLimit", "Move it to 'spec.runPolicy'."),
        ("pytorch", "spec.minReplicas", "Move it to 'spec.elasticPolicy'."),
        ("pytorch", "spec.Worker", f"Move it to '{ROLES}'."),
        ("pytorch", "spec.restartPolicy", "Move it into each role, beside 'template'."),
        ("pytorch", "spec.nodeSelector", "Move it to each role's 'template.spec'."),
        ("pytorch", "spec.labels", "Move it to 'metadata'."),
        ("pytorch", "spec.runPolicy.queue", "Move it to 'spec.runPolicy.schedulingPolicy'."),
        ("pytorch", "spec.runPolicy.backofLimit", "Did you mean 'backoffLimit'?"),
        ("pytorch", "spec.elasticPolicy.nprocPerNode", "Did you mean 'nProcPerNode'?"),
        ("pytorch", f"{ROLES}.runPolicy", "Move it to 'spec'."),
        ("pytorch", f"{WORKER}.nprocPerNode", "Move it to 'spec'."),
        ("pytorch", f"{WORKER}.runtimeClassName", f"Move it to '{POD}'."),
        ("pytorch", f"{WORKER}.resources", f"Move it into a container, under '{POD}.containers'."),
        ("pytorch", f"{WORKER}.annotations", f"Move it to '{WORKER}.template.metadata'."),
        ("pytorch", f"{WORKER}.template.replicas", f"Move it to '{WORKER}'."),
        ("pytorch", f"{POD}.env", f"Move it into a container, under '{POD}.containers'."),
        ("pytorch", f"{POD}.backoffLimit", "Move it to 'spec.runPolicy'."),
        ("pytorch", f"{POD}.containers.0.tolerations", f"Move it to '{POD}'."),
        ("mpi-v1", "spec.mpiReplicaSpecs.Worker.slotsPerWorker", "Move it to 'spec'."),
        ("mpi-v2", "spec.cleanPodPolicy", "Move it to 'spec.runPolicy'."),
        ("mpi-v2", "spec.runPolicy.sshAuthMountPath", "Move it to 'spec'."),
    ],
)
def test_lint_says_where_it_belongs(job, path, remedy):
    assert said(having(job, path)) == [(UNKNOWN, f"Unknown field '{path.rpartition('.')[2]}'. {remedy}")]


def test_what_another_version_may_have_is_no_finding():
    report = lint_json("-", stdin=dump(having("pytorch", "spec.successPolicy")))
    assert report["findings"] == []
    assert ["such as spec.successPolicy:" in each["reason"] for each in report["unchecked"]] == [True]
    assert said(having("mpi-v1", "spec.cleanPodPolicy", "All")) == []
    assert said(having("pytorch", f"{POD}.schedulingGroup", {"podGroupName": "a"})) == []
    assert said({**having("mpi-v1", "spec.backoffLimit"), "apiVersion": "kubeflow.org/v1alpha2"}) == []


def test_a_misspelt_role():
    job = pytorch_job()
    roles = job["spec"]["pytorchReplicaSpecs"]
    roles["Workers"] = roles.pop("Worker")
    message = "The operator has no role 'Workers', and makes no pods of it. Did you mean 'Worker'?"
    assert said(job) == [("job/invalid-pod", message)]


def test_a_crd_decides_and_gets_the_same_remedy():
    def fields(**properties):
        return {"type": "object", "properties": properties}

    anything = {"x-kubernetes-preserve-unknown-fields": True}
    role = fields(replicas=anything, restartPolicy=anything, template=anything)
    spec = fields(backoffLimit=anything, pytorchReplicaSpecs={"type": "object", "additionalProperties": role})
    own = crd("PyTorchJob", "kubeflow.org")
    own["spec"]["versions"][0]["schema"] = {"openAPIV3Schema": fields(spec=spec)}
    assert said(own, having("pytorch", "spec.backoffLimit")) == []
    policy = {"backoffLimit": 1, "suspend": True}
    for job in (having("pytorch", f"{WORKER}.hostIPC"), having("pytorch", f"{ROLES}.runPolicy", policy)):
        (ours,) = said(job)
        assert said(own, job) == [ours]


@pytest.mark.parametrize("path", [f"{WORKER}.hostIPC", "spec.suspend", f"{POD}.env", f"{ROLES}.nprocPerNode"])
def test_convert_says_it_too(path):
    job = having("pytorch", path, True)
    ((_, message),) = said(job)
    lines = trainstack("convert", "-", stdin=dump(job)).err.splitlines()
    assert [message in each for each in lines if path in each] == [True]


def levels_of(job):
    role = ("spec", next(key for key in job["spec"] if key.endswith("Specs")), "Worker")
    policies = [("spec", "runPolicy"), ("spec", "runPolicy", "schedulingPolicy")]
    policies += [("spec", "elasticPolicy")] * (job["kind"] == "PyTorchJob")
    pod = (*role, "template", "spec")
    return [("spec",), *policies, role, pod[:-1], pod, (*pod, "containers", 0)]


@pytest.mark.parametrize("name", JOBS)
def test_every_field_at_every_level_on_a_real_server(name, request):
    variable, job = "TRAINSTACK_TEST_OPERATOR_CRDS", JOBS[name]
    folder = Path(os.environ.get(variable) or pytest.skip(f"{variable} does not name the operators' CRDs"))
    identity = job["apiVersion"], job["kind"]
    roots = {x: SchemaSet([read_file(x)[0].data]).root(*identity) for x in folder.glob("*.yaml")}
    ((file, real),) = ((file, root) for file, root in roots.items() if root)
    cluster, levels = request.getfixturevalue("empty_cluster"), levels_of(job)
    cluster.install_crds(file)
    ours = layout_of(Manifest(job, "", None)).root
    assert [set(ours.at(x).fields) for x in levels[:-2]] == [set(real.at(x).fields) for x in levels[:-2]]
    keys = sorted(
        {key for level in levels for key in real.at(level).fields} - {"schedulingGroup", "workloadRef"}
    )
    server, wrong, refused = DryRun(cluster), [], 0
    for path in ((*level, key) for level in levels for key in keys if dig(job, *level, key) is None):
        changed = having(name, ".".join(map(str, path)), {})
        is_unknown = f'unknown field "{format_path(path)}"' in server.create(changed).body.get("message", "")
        refused += is_unknown
        remedies = [text for rule, text in said(changed) if rule == UNKNOWN]
        if [text.endswith("Remove it.") for text in remedies] != [False] * is_unknown:
            wrong.append((format_path(path), remedies))
    server.close()
    print(f"{name}: the server refuses {refused} misplaced fields")
    assert wrong == []
