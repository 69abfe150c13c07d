"""`why` on a real API server, with states that the tests write. tests/pods has those that really happen."""

import json
import secrets

import pytest

from support.commands import trainstack
from support.control_plane import wait_for
from support.kubeconfigs import as_account
from support.nodes import GPU, node, set_nodes
from support.objects import job_crds
from support.teams import KUEUE, QUEUE_LABEL, kueue_crds

LOST_ITS_PEER = "RuntimeError: [gloo/transport/tcp/pair.cc:547] Connection closed by peer [10.0.0.2]:1234"
FAILED = {"conditions": [{"type": "Failed", "status": "True", "message": "jobset failed"}]}


@pytest.fixture(scope="module")
def cluster(cluster):
    cluster.apply(*job_crds(), *kueue_crds())
    cluster.install_crds()
    set_nodes(cluster, node("gpu-0"), node("gpu-1"), node("cpu-0", offers={}, taints=()))
    return cluster


class Written:
    """A JobSet of a new name."""

    def __init__(self, cluster):
        self.cluster, self.name = cluster, f"j{secrets.token_hex(3)}"

    def jobset(self, status=None, labels=None, **spec):
        metadata = {"name": self.name, "labels": labels or {}}
        head = {"apiVersion": "jobset.x-k8s.io/v1alpha2", "kind": "JobSet", "metadata": metadata}
        self.cluster.apply({**head, "spec": spec, "status": status or {}})

    def pod(self, index, status, *, attempt=0, resources=None, **spec):
        marks = {"jobset-name": self.name, "restart-attempt": str(attempt)}
        labels = {f"jobset.sigs.k8s.io/{key}": value for key, value in marks.items()}
        name, main = f"{self.name}-{index}", {"name": "node", "image": "none", "resources": resources or {}}
        spec = {"containers": [main], "nodeName": f"gpu-{index}", **spec}
        self.cluster.apply(
            {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name, "labels": labels}, "spec": spec}
        )
        change = ("--subresource=status", "--type=merge", "--patch", json.dumps({"status": status}))
        self.cluster.kubectl("patch", "pod", name, *change).ok()

    def ask(self, *flags):
        return trainstack("why", self.name, "--kubeconfig", self.cluster.kubeconfig, *flags)

    def first_line(self, *flags):
        result = self.ask(*flags)
        assert result.code in (0, 1), result.err
        return result.out.partition("\n")[0].replace(self.name, "JOB").removeprefix("default/JOB ")


@pytest.fixture
def job(cluster):
    return Written(cluster)


def ended(second, code=1, said="", reason="Error"):
    end = {
        "exitCode": code,
        "reason": reason,
        "message": said,
        "finishedAt": f"2026-01-01T00:00:{second:02}Z",
    }
    return {"phase": "Failed", "containerStatuses": [{"name": "node", "state": {"terminated": end}}]}


@pytest.mark.parametrize(
    ("zero", "one", "expected"),
    [
        (ended(5), ended(1, 3), "the pod JOB-1 on gpu-1 failed first: it ended with exit code 3."),
        (
            ended(1, 1, LOST_ITS_PEER),
            ended(4, 3),
            "the pod JOB-1 on gpu-1 failed first: it ended with exit code 3.",
        ),
        (
            ended(1, 1, LOST_ITS_PEER),
            ended(4, 3, LOST_ITS_PEER),
            "the pod JOB-1 on gpu-1 failed first: it ended with exit code 3.",
        ),
        (ended(1, 143), ended(4, 3), "the pod JOB-1 on gpu-1 failed first: it ended with exit code 3."),
        (
            ended(1),
            ended(1, 137),
            "the pod JOB-1 on gpu-1 failed first: it ended with exit code 137 (SIGKILL).",
        ),
        (
            ended(1, 1, LOST_ITS_PEER),
            ended(2, 137, reason="OOMKilled"),
            "the pod JOB-1 on gpu-1 ran out of memory (OOMKilled), with no limit but its node's.",
        ),
        (
            ended(1, 1, "torch.OutOfMemoryError: CUDA out of memory."),
            ended(2),
            "the pod JOB-0 on gpu-0 ran out of memory on a GPU.",
        ),
        (  # A launcher's log, or that of a pod with several ranks, has the errors of the peers too.
            ended(1, 1, LOST_ITS_PEER),
            ended(2, 1, f"[rank9]: ValueError: no number\n[rank8]: {LOST_ITS_PEER}"),
            "the pod JOB-1 on gpu-1 failed first: it ended with exit code 1.",
        ),
        (
            ended(1, 1, LOST_ITS_PEER),
            ended(2, 1, f"{LOST_ITS_PEER}\nfailed (exitcode: -11) local_rank: 3"),
            "the pod JOB-1 on gpu-1 failed first:"
            " its process of local rank 3 ended with exit code -11 (SIGSEGV).",
        ),
        (
            ended(1, 137, reason="ContainerStatusUnknown"),
            ended(4, 3, "run.sh: nvidia-smi: command not found\nno data"),
            "the pod JOB-1 on gpu-1 failed first: it ended with exit code 3.",
        ),
        (
            ended(1, 1, "/usr/bin/python3: No module named trian"),
            ended(2),
            "the command of the pod JOB-0 on gpu-0 can't be run: /usr/bin/python3: No module named trian.",
        ),
        (
            ended(1, 1, LOST_ITS_PEER),
            ended(2, 1, LOST_ITS_PEER),
            "the pod JOB-0 on gpu-0 lost a peer or was stopped, and it ended with exit code 1."
            " No pod that failed before it is left.",
        ),
    ],
)
def test_the_pod_that_failed_first(job, zero, one, expected):
    job.jobset(FAILED)
    job.pod(0, zero)
    job.pod(1, one)
    assert job.first_line() == f"has failed: {expected}"


def test_json_hides_a_password_and_text_escapes_control_characters(job):
    job.jobset(FAILED)
    job.pod(0, ended(1, 3, "\x1b[2Jpulling https://lee:hunter22@example.test/data\nboom"))
    found = job.ask("--format=json").json
    (cause,) = found.pop("causes")
    assert list(found) == ["job", "kind", "state", "ok", "unseen"]
    assert (found["kind"], found["state"], found["ok"], cause["id"]) == ("JobSet", "failed", False, "crash")
    assert cause["log"] == ["\x1b[2Jpulling https://***@example.test/data", "boom"]
    assert "\x1b" not in job.ask().out


def test_an_earlier_attempts_failure_is_not_the_cause(job):
    job.jobset({"restarts": 1})
    job.pod(0, ended(1))
    job.pod(1, {"phase": "Running"}, attempt=1)
    assert (job.first_line(), job.ask().code) == ("is running: its pod JOB-1 runs on gpu-1.", 0)


def test_a_container_that_keeps_crashing(job):
    job.jobset()
    state = {"state": {"waiting": {"reason": "CrashLoopBackOff"}}, "restartCount": 4}
    last = ended(1, 2)["containerStatuses"][0]["state"]
    job.pod(0, {"phase": "Running", "containerStatuses": [{"name": "node", "lastState": last, **state}]})
    assert job.first_line() == "is stuck: the pod JOB-0 on gpu-0 failed first: it ended with exit code 2."


def test_an_error_that_the_peers_tracebacks_follow_is_shown(job):
    job.jobset(FAILED)
    job.pod(0, ended(1, 1, "\n".join(["[rank3]: KeyError: 'loss'", *[LOST_ITS_PEER] * 30])))
    assert "  Further up, its log says: [rank3]: KeyError: 'loss'\n" in job.ask().out


def test_a_restart_long_ago_is_not_the_cause(job):
    job.jobset()
    before = {"terminated": {"exitCode": 2, "finishedAt": "2025-12-31T00:00:00Z"}}
    restarted = {"name": "node", "state": {"running": {}}, "lastState": before}
    job.pod(0, {"phase": "Running", "containerStatuses": [restarted]})
    assert job.first_line() == "is running: its pod JOB-0 runs on gpu-0."
    job.pod(1, ended(1, 3))
    assert job.first_line() == "is stuck: the pod JOB-1 on gpu-1 failed first: it ended with exit code 3."


def test_a_volume_that_one_pod_cannot_mount_until_it_can(job):
    def event(second, reason, message):
        about = {"kind": "Pod", "name": f"{job.name}-1", "namespace": "default"}
        head = {"apiVersion": "v1", "kind": "Event", "metadata": {"name": f"{job.name}.{second}"}}
        said = {"reason": reason, "message": message, "lastTimestamp": f"2026-01-01T00:00:0{second}Z"}
        job.cluster.apply({**head, **said, "involvedObject": about})

    job.jobset()
    job.pod(0, {"phase": "Pending"})
    job.pod(1, {"phase": "Pending"})
    event(1, "FailedMount", "no such share")
    assert job.first_line() == "is stuck: the pod JOB-1 can't start on gpu-1: no such share."
    event(2, "Pulling", "Pulling image")
    assert job.first_line() == "is waiting: the pod JOB-0 is starting on gpu-0."


def test_the_jobset_of_an_earlier_trainjob_says_nothing_of_this_one(job):
    head = {"apiVersion": "trainer.kubeflow.org/v1alpha1", "kind": "TrainJob"}
    job.cluster.apply({**head, "metadata": {"name": job.name}, "spec": {"runtimeRef": {"name": "torch"}}})
    job.jobset(FAILED)
    owners = {"metadata": {"ownerReferences": [{**head, "name": job.name, "uid": "earlier"}]}}
    job.cluster.kubectl("patch", "jobset", job.name, "--type=merge", "--patch", json.dumps(owners)).ok()
    assert job.first_line() == "is waiting: a JobSet of its name exists, and belongs to another TrainJob."


def test_a_job_that_completed_after_restarts(job):
    job.jobset({"conditions": [{"type": "Completed", "status": "True"}], "restarts": 2})
    assert job.first_line() == "has succeeded: it completed, after 2 restarts."


def test_pods_that_are_alike_give_one_cause(job):
    blocked = {"name": "node", "state": {"waiting": {"reason": "ErrImagePull", "message": "not found"}}}
    job.jobset()
    for index in range(2):
        job.pod(index, {"containerStatuses": [blocked]}, imagePullSecrets=[{"name": "absent"}])
    assert job.ask("--show-secrets").out.replace(job.name, "JOB").splitlines() == [
        "default/JOB is stuck: the image none can't be pulled for the pod JOB-0."
        " Its pull secret absent doesn't exist.",
        "  not found.",
        "  So it is with 2 of its 2 pods.",
        "Remedy: Make it with `kubectl -n default create secret docker-registry absent ...`.",
    ]


def test_a_failure_whose_pod_is_gone(job):
    job.jobset(FAILED)
    assert job.first_line() == "has failed: jobset failed."


def test_a_job_whose_pods_are_refused(job):
    job.jobset()
    pod = {"restartPolicy": "Never", "containers": [{"name": "node", "image": "none"}]}
    metadata = {"name": job.name, "labels": {"jobset.sigs.k8s.io/jobset-name": job.name}}
    made = {"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata}
    job.cluster.apply({**made, "spec": {"template": {"spec": pod}}})
    head = {"apiVersion": "v1", "kind": "Event", "metadata": {"name": job.name}}
    about = {"kind": "Job", "name": job.name, "namespace": "default"}
    said = 'Error creating: pods "a" is forbidden: exceeded quota'
    job.cluster.apply({**head, "reason": "FailedCreate", "message": said, "involvedObject": about})
    assert job.ask().out.replace(job.name, "JOB").splitlines() == [
        "default/JOB is stuck: a pod of its Job JOB was refused: exceeded quota.",
        "Remedy: End another job, or ask for a larger ResourceQuota.",
    ]


def test_a_job_that_waits_for_admission_checks(job):
    job.jobset(labels={QUEUE_LABEL: "checked"}, suspend=True)
    checks = [{"name": "nodes", "state": "Pending"}, {"name": "budget", "state": "Ready"}]
    status = {"conditions": [{"type": "QuotaReserved", "status": "True"}], "admissionChecks": checks}
    job.cluster.apply(
        kueue("LocalQueue", "checked", {"clusterQueue": "checked"}),
        kueue("ClusterQueue", "checked", {}),
        kueue("Workload", job.name, {"queueName": "checked"}, status, job.cluster.get("jobset", job.name)),
    )
    assert job.ask().out.replace(job.name, "JOB").splitlines() == [
        "default/JOB is waiting: it has its quota, and waits for the admission check nodes.",
        "  nodes: Pending.",
        "Remedy: Wait for that check.",
    ]


def test_a_taint_is_the_cause_though_small_nodes_lack_gpus(job, tmp_path):
    """A caller who can't see the nodes gets all that the scheduler says."""
    said = (
        f"0/3 nodes are available: 1 Insufficient {GPU}, 2 node(s) had untolerated taint {{{GPU}: present}}."
    )
    unscheduled = {"type": "PodScheduled", "status": "False", "message": f"{said} preemption: none"}
    job.jobset()
    job.pod(0, {"conditions": [unscheduled]}, resources={"limits": {GPU: 8}}, nodeName="")
    lead = "no node fits the pod JOB-0:"
    assert (
        job.first_line()
        == f"is stuck: {lead} it doesn't tolerate the taint {GPU}=present:NoSchedule on gpu-0, gpu-1."
    )

    kubeconfig = as_account(tmp_path, job.cluster, "member")
    job.cluster.kubectl(
        "create", "role", "jobs", "--verb=get,list", "--resource=trainjobs,jobsets,jobs,pods,events"
    ).ok()
    job.cluster.kubectl(
        "create", "rolebinding", "jobs", "--role=jobs", "--serviceaccount=default:member"
    ).ok()
    assert job.first_line("--kubeconfig", kubeconfig) == (
        f"is waiting: {lead} none that it may use has 8 {GPU} free."
        f" Besides, 2 node(s) had untolerated taint {{{GPU}: present}}."
    )
    assert job.ask("--kubeconfig", kubeconfig, "--format=json").json["unseen"] == [
        "Forbidden: you lack the permission to list nodes in the whole cluster."
    ]


def test_a_request_that_fits_only_without_the_agent_is_given_as_written(job):
    cpus = job.cluster.get("node", "gpu-0")["status"]["allocatable"]["cpu"]
    said = "0/3 nodes are available: 3 Insufficient cpu. preemption: none"
    agent = {"name": "trainstack-agent", "image": "none", "restartPolicy": "Always"}
    job.jobset()
    job.pod(
        0,
        {"conditions": [{"type": "PodScheduled", "status": "False", "message": said}]},
        resources={"requests": {"cpu": cpus}},
        initContainers=[{**agent, "resources": {"requests": {"cpu": "20m"}}}],
        nodeName="",
    )
    assert job.first_line() == (
        f"is stuck: no node fits the pod JOB-0: it asks for {cpus} cpu ({cpus}020m with its agent),"
        f" and the most that a node has is {cpus}."
    )


def kueue(kind, name, spec, status=None, owner=None):
    metadata = {"name": name}
    if owner:
        metadata["ownerReferences"] = [
            {key: owner[key] for key in ("apiVersion", "kind")}
            | {key: owner["metadata"][key] for key in ("name", "uid")}
        ]
    return {
        "apiVersion": f"{KUEUE}/v1beta2",
        "kind": kind,
        "metadata": metadata,
        "spec": spec,
        "status": status or {},
    }


def using(gpus):
    return {"flavorsReservation": [{"resources": [{"name": GPU, "total": str(gpus)}]}]}


@pytest.mark.parametrize(
    ("queue", "said", "expected"),
    [
        (
            "default",
            f"insufficient unused quota for {GPU} in flavor teams, 8 more needed",
            f"is waiting: the quota of the queue llm is in use, and it needs 8 more {GPU}."
            " It is held by default/long (16), the queue vision (8).",
        ),
        (
            "default",
            f"insufficient quota for {GPU} in flavor teams, request (32) > maximum capacity (24)",
            f"is stuck: it asks for more {GPU} than the quota of the queue llm can ever give, which is 24.",
        ),
        (
            "default",
            f"insufficient unused quota for {GPU} in flavor teams, 8 more needed,"
            " insufficient quota for cpu in flavor teams, request > maximum capacity (32 > 24)",
            "is stuck: it asks for more cpu than the quota of the queue llm can ever give, which is 24.",
        ),
        (
            "default",
            "workload namespace doesn't match ClusterQueue selector",
            "is stuck: the queue llm can't take it: workload namespace doesn't match ClusterQueue selector.",
        ),
        ("default", "no topology fits", "is waiting: the queue llm holds it: no topology fits."),
        ("fast", "", "is stuck: its queue fast doesn't exist: the namespace default has no such LocalQueue."),
        ("old", "", "is stuck: its queue old leads to the ClusterQueue gone, which doesn't exist."),
    ],
)
def test_a_job_that_kueue_holds(job, queue, said, expected):
    job.jobset(labels={QUEUE_LABEL: queue}, suspend=True)
    admission = {"clusterQueue": "llm", "podSetAssignments": [{"resourceUsage": {GPU: "16"}}]}
    held = {"conditions": [{"type": "QuotaReserved", "status": "False", "message": said}]}
    job.cluster.apply(
        kueue("LocalQueue", "default", {"clusterQueue": "llm"}),
        kueue("LocalQueue", "old", {"clusterQueue": "gone"}),
        kueue("ClusterQueue", "llm", {"cohortName": "teams"}, using(16)),
        kueue("ClusterQueue", "vision", {"cohortName": "teams"}, using(8)),
        kueue("ClusterQueue", "apart", {}, using(8)),
        kueue("Workload", "long", {}, {"admission": admission}),
        kueue("Workload", job.name, {"queueName": queue}, held, job.cluster.get("jobset", job.name)),
    )
    assert job.first_line() == expected


def test_a_name_that_is_wrong(job):
    job.jobset()
    for name, error in [
        (
            f"{job.name}x",
            f"the namespace default has no TrainJob or JobSet '{job.name}x'. Did you mean '{job.name}'?"
            " The cluster has no recorder, so a deleted job may have left no record.",
        ),
        ("a/b/c", "'a/b/c' is not the name of a job. Write JOB or NAMESPACE/JOB."),
    ]:
        result = trainstack("why", name, "--kubeconfig", job.cluster.kubeconfig)
        assert (result.code, result.err) == (2, f"error: {error}\n")


def test_a_kueue_that_serves_only_v1beta1(job):
    """It changes the cluster's CRDs, so it comes last."""
    older = kueue_crds()
    for crd in older:
        (version,) = crd["spec"]["versions"]
        crd["spec"]["versions"] = [
            version | {"served": False},
            version | {"name": "v1beta1", "storage": False},
        ]
    job.cluster.apply(*older)
    wait_for(lambda: job.cluster.kubectl("get", "--raw", f"/apis/{KUEUE}/v1beta2").code, "v1beta2 to go")
    job.jobset(labels={QUEUE_LABEL: "fast"}, suspend=True)
    assert job.first_line().startswith("is stuck: its queue fast doesn't exist")
