"""Two teams and a shared queue on two nodes of 8 GPUs, with the real Kueue, Trainer and JobSet."""

import secrets
import time

import pytest

from pods import sdk
from pods.asking import await_answer, member_kubeconfig
from pods.images.catalog import image
from pods.scripted import LAUNCHERS
from pods.stand_in.decisions import condition
from support.control_plane import wait_for
from support.teams import KUEUE, teams_recipe
from trainstack.documents import dump, merge

pytestmark = pytest.mark.usefixtures("real_controllers")

GPU = "nvidia.com/gpu"
TEAMS = {
    "llm": {
        "gpus": 8,
        "borrow": 8,
        "groups": ["llm-devs"],
        "volumes": {"data": {"claim": "data", "mountPath": "/data"}},
    },
    "vision": {"gpus": 8, "borrow": 0, "groups": ["vision-devs"]},
}
SHARED_QUEUE = ("--with=kueue", "--set=kueue-cluster-queue:gpus=8")
UNTIL_TOLD = "trap 'exit 143' TERM; echo started; until test -e /data/go; do sleep 1; done"
FOR_EVER = "trap 'exit 143' TERM; echo started; while sleep 1; do :; done"
LEVELS = [f"topology.k8s.aws/network-node-layer-{number}" for number in (1, 2, 3)]


@pytest.fixture
def install(training, tmp_path):
    def run(*flags, teams=TEAMS):
        return training.install(*SHARED_QUEUE, *flags, recipe=teams_recipe(tmp_path, teams))

    return run


def as_member(training, team, *args, stdin=None):
    return training.cluster.kubectl("--as=lee", f"--as-group={team}-devs", *args, stdin=stdin)


def trainjob(team, script, nodes=1, runtime="torch-distributed-fullnode", priority=None, **trainer):
    kind = "TrainingRuntime" if team == "llm" else "ClusterTrainingRuntime"
    labels = {f"{KUEUE}/priority-class": priority} if priority else {}
    return {
        "apiVersion": "trainer.kubeflow.org/v1alpha1",
        "kind": "TrainJob",
        "metadata": {"name": f"job-{secrets.token_hex(2)}", "namespace": team, "labels": labels},
        "spec": {
            "runtimeRef": {"name": runtime, "kind": kind},
            "trainer": {
                "image": image("debian"),
                "numNodes": nodes,
                "command": ["bash", "-c", script],
                **trainer,
            },
        },
    }


def submit(training, item):
    """As a member of the team."""
    team = item["metadata"]["namespace"]
    training.load_images(item)
    as_member(training, team, "create", "--filename=-", stdin=dump(item)).ok()
    return training.job(item["metadata"]["name"], team)


def workload(training, name, namespace):
    found = training.cluster.items("workloads", "--namespace", namespace)
    return next((each for each in found if each["metadata"]["ownerReferences"][0]["name"] == name), {})


def held(training, name, namespace):
    """Wait until Kueue has turned the job down, and return its reason."""

    def reasons():
        conditions = workload(training, name, namespace).get("status", {}).get("conditions", [])
        return [
            each["message"]
            for each in conditions
            if (each["type"], each["status"]) == ("QuotaReserved", "False")
        ]

    wait_for(reasons, f"Kueue to hold {name}")
    return reasons()[0]


def usage(training, team):
    (flavor,) = training.cluster.get("clusterqueue", f"team-{team}")["status"]["flavorsUsage"]
    return next(
        (int(each["total"]), int(each["borrowed"])) for each in flavor["resources"] if each["name"] == GPU
    )


def evictions(training, job):
    status = workload(training, job.name, job.namespace)["status"]
    return [
        (each["reason"], each["count"]) for each in status.get("schedulingStats", {}).get("evictions", [])
    ]


def test_a_member_submits_at_home_and_nowhere_else(training, install):
    install()
    for namespace in ("llm", "default"):
        refused = as_member(
            training, "vision", "create", "--filename=-", stdin=dump(trainjob(namespace, "true"))
        )
        assert 'User "lee" cannot create' in refused.err
    job = submit(training, trainjob("vision", "echo at home"))
    assert job.wait() == "Complete", job.report()
    assert (
        "at home"
        in as_member(training, "vision", "logs", "-n", "vision", job.pods()[0]["metadata"]["name"]).ok().out
    )
    assert condition(workload(training, job.name, "vision"), "Admitted")


@pytest.mark.parametrize("runtime", ["torch-distributed-fullnode", "mpi-distributed-fullnode"])
def test_a_team_borrows_gives_back_and_resumes(training, install, runtime):
    install()
    data = training.shared_claim("data", "llm")
    item = trainjob("llm", UNTIL_TOLD, nodes=2, runtime=runtime)
    if runtime.startswith("mpi"):
        del item["spec"]["trainer"]["image"]
    starts = 1 if runtime.startswith("mpi") else 2  # MPI's command runs on the launcher alone.
    borrower = submit(training, item)
    borrower.wait_for_log("started", count=starts)
    assert usage(training, "llm") == (16, 8)
    assert {pod["spec"]["serviceAccountName"] for pod in borrower.pods()} == {"trainer"}
    first = {pod["metadata"]["uid"] for pod in borrower.pods()}

    owner = submit(training, trainjob("vision", FOR_EVER))
    owner.wait_for_log("started")
    assert evictions(training, borrower) == [("Preempted", 1)]
    assert (usage(training, "llm"), usage(training, "vision")) == ((0, 0), (8, 0))
    borrower.wait_until(lambda: not borrower.running_pods(), "its pods to end")

    owner.delete()
    (data / "go").touch()
    assert borrower.wait() == "Complete", borrower.report()
    assert first.isdisjoint(pod["metadata"]["uid"] for pod in borrower.pods())
    assert (borrower.restarts(), borrower.counted_restarts()) == (0, 0)


def test_high_priority_preempts_low_and_an_equal_waits(training, install):
    install()
    low = submit(training, trainjob("vision", FOR_EVER, priority="low"))
    low.wait_for_log("started")
    equal = submit(training, trainjob("vision", "true", priority="low"))
    assert "insufficient unused quota" in held(training, equal.name, "vision")
    start = (
        "patch",
        "trainjob",
        equal.name,
        "-n",
        "vision",
        "--type=merge",
        '--patch={"spec": {"suspend": false}}',
    )
    assert "only Kueue starts a job" in as_member(training, "vision", *start).err
    equal.delete()

    high = submit(training, trainjob("vision", "true", priority="high"))
    assert high.wait() == "Complete", high.report()
    assert evictions(training, low) == [("Preempted", 1)]
    low.wait_for_log("started")


@pytest.mark.parametrize("namespace", ["vision", "default"])
def test_a_job_on_16_gpus_is_refused_or_charged_in_full(training, install, namespace):
    install()
    item = trainjob(namespace, "true", nodes=2, resourcesPerNode={"requests": {"cpu": 1}})
    assert (
        "Kueue charges only what" in training.cluster.kubectl("create", "--filename=-", stdin=dump(item)).err
    )
    item["spec"]["trainer"]["resourcesPerNode"]["limits"] = {GPU: 8}
    job = training.submit(item)
    assert "(16) > maximum capacity (8)" in held(training, job.name, namespace)
    assert job.pods() == []


@pytest.mark.parametrize("kind", ["Job", "JobSet"])
def test_a_plain_job_without_a_label_is_charged(training, install, kind):
    install()
    training.use_image(image("debian"), "debian")

    def plain(pods):
        main = {
            "name": "main",
            "image": image("debian"),
            "command": ["true"],
            "resources": {"limits": {GPU: 8}},
        }
        template = {"spec": {"restartPolicy": "Never", "containers": [main]}}
        spec = {"parallelism": pods, "completions": pods, "template": template}
        item = {"apiVersion": "batch/v1", "kind": kind, "spec": spec}
        if kind == "JobSet":
            jobs = [{"name": "node", "template": {"spec": spec}}]
            item |= {"apiVersion": "jobset.x-k8s.io/v1alpha2", "spec": {"replicatedJobs": jobs}}
        name = f"plain-{secrets.token_hex(2)}"
        item["metadata"] = {"name": name, "namespace": "vision"}
        as_member(training, "vision", "create", "--filename=-", stdin=dump(item)).ok()
        training.undo.callback(
            lambda: as_member(training, "vision", "delete", kind, name, "-n", "vision").ok()
        )
        return name

    assert "(16) > maximum capacity (8)" in held(training, plain(2), "vision")
    fits = plain(1)
    wait_for(lambda: condition(workload(training, fits, "vision"), "Finished"), "the job that fits to end")


def test_a_job_with_a_compute_domain_claim_is_admitted(training, install):
    install()
    request = {"name": "channel", "exactly": {"deviceClassName": "compute-domain-default-channel.nvidia.com"}}
    metadata = {"name": f"domain-{secrets.token_hex(2)}", "namespace": "vision"}
    main = {
        "name": "main",
        "image": "none",
        "resources": {"limits": {GPU: 8}, "claims": [{"name": "channel"}]},
    }
    claims = [{"name": "channel", "resourceClaimTemplateName": metadata["name"]}]
    template = {"spec": {"restartPolicy": "Never", "containers": [main], "resourceClaims": claims}}
    training.apply(
        {
            "apiVersion": "resource.k8s.io/v1",
            "kind": "ResourceClaimTemplate",
            "metadata": metadata,
            "spec": {"spec": {"devices": {"requests": [request]}}},
        },
        {"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata, "spec": {"template": template}},
    )
    wait_for(lambda: condition(workload(training, metadata["name"], "vision"), "Admitted"), "its admission")


def test_a_members_sdk_job_gets_the_teams_volume_and_account(training, install, tmp_path):
    install()
    training.shared_claim("data", "llm")
    member = member_kubeconfig(training, tmp_path, "llm")

    def call(action, **arguments):
        return sdk.call(training, action, kubeconfig=member, **arguments).ok().json

    assert call("runtimes")["torch-distributed"] == "torch"
    training.load_images(training.example("torch-distributed"))
    job = training.job(call("train", runtime="torch-distributed"), "llm")
    assert job.wait() == "Complete", job.report()
    for spec in (pod["spec"] for pod in job.pods()):
        assert spec["serviceAccountName"] == "trainer"
        assert {"name": "data", "mountPath": "/data"} in spec["containers"][0]["volumeMounts"]
    assert "rank 0 counts 2" in str(call("logs", name=job.name))


def test_a_topology_keeps_a_job_in_one_domain_and_admits_one_without_gpus(training, install):
    install("--with=topology")
    training.shared_claim("data", "llm")
    for node in training.cluster.nodes():
        for level, value in zip(LEVELS, ("spine", "block", node), strict=True):
            training.label_node(node, level, value)

    def within(level):
        metadata = {"annotations": {f"{KUEUE}/podset-required-topology": level}}
        node = {"name": "node", "template": {"spec": {"template": {"metadata": metadata}}}}
        patch = {
            "manager": "example.test/me",
            "trainingRuntimeSpec": {"template": {"spec": {"replicatedJobs": [node]}}},
        }
        return submit(
            training, merge(trainjob("llm", "true", nodes=2), {"spec": {"runtimePatches": [patch]}})
        )

    apart = within(LEVELS[2])
    assert "topology" in held(training, apart.name, "llm")
    apart.delete()
    for job in (within(LEVELS[1]), submit(training, trainjob("vision", "true", runtime="torch-distributed"))):
        assert job.wait() == "Complete", job.report()
        assert all("kubernetes.io/hostname" in pod["spec"]["nodeSelector"] for pod in job.pods())


def test_a_job_that_has_quota_and_does_not_fit_waits_in_the_queue(training, install, repeats, launcher):
    """A small job holds a part of one of the two nodes."""
    runtime = LAUNCHERS[launcher]
    quick = ["--set=training-runtimes:watchdog.unscheduledSeconds=20"] * (repeats(2) == 1)
    install(*quick, teams={**TEAMS, "vision": {"gpus": 24, "groups": ["vision-devs"]}})

    def asking(script, nodes, gpus, runtime):
        item = trainjob("vision", script, nodes, runtime, resourcesPerNode={"limits": {GPU: gpus}})
        trainer = item["spec"]["trainer"]
        if runtime == LAUNCHERS["mpi"]:
            del trainer["image"]
        if runtime == LAUNCHERS["flux"]:
            trainer.update(args=trainer.pop("command"), numProcPerNode=1)  # It finds no GPU to count.
        return submit(training, item)

    small = asking(FOR_EVER, 1, 1, "torch-distributed")
    small.wait_for_log("started")
    large, submitted = asking("echo started", 2, 8, runtime), time.monotonic()
    large.wait_until(lambda: any("nodeName" not in pod["spec"] for pod in large.pods()), "a pending pod")

    def is_requeued():
        assert "started" not in large.logs()
        return not large.pods()

    large.wait_until(is_requeued, "its pods to go", seconds=400)
    print(f"{runtime}: held no node {time.monotonic() - submitted:.0f} s after it was submitted")
    await_answer(training, large, "is waiting: ...didn't fit on the nodes...")
    assert usage(training, "vision") == (1, 0)
    small.delete()
    assert (large.wait(), large.counted_restarts()) == ("Complete", 0), large.report()


def test_a_pod_that_kueue_moves_off_a_tainted_node_does_not_count(training, install):
    """Kueue pins each pod to a node. This one stays pending there, as its claim is missing."""
    install("--with=topology")
    for node in training.cluster.nodes():
        for level, value in zip(LEVELS, ("spine", "block", node), strict=True):
            training.label_node(node, level, value)
    with_claim = {"volumes": [{"name": "late", "persistentVolumeClaim": {"claimName": "late"}}]}
    node = {"name": "node", "template": {"spec": {"template": {"spec": with_claim}}}}
    patch = {
        "manager": "example.test/me",
        "trainingRuntimeSpec": {"template": {"spec": {"replicatedJobs": [node]}}},
    }
    job = submit(training, merge(trainjob("vision", "true"), {"spec": {"runtimePatches": [patch]}}))

    def pinned():
        return [pod["spec"].get("nodeSelector", {}).get("kubernetes.io/hostname") for pod in job.pods()]

    (first,) = job.wait_until(lambda: any(pinned()) and pinned(), "its pod to be pinned")
    training.cluster.kubectl("taint", "node", first, "broken=true:NoSchedule").ok()
    training.undo.callback(training.cluster.kubectl, "taint", "node", first, "broken-")
    job.wait_until(job.restarts, "a restart")
    training.shared_claim("late", "vision")
    assert (job.wait(400), job.counted_restarts()) == ("Complete", 0), job.report()
    assert first not in pinned()


def test_why_names_who_holds_the_quota(training, install, tmp_path):
    install()
    member = ("--kubeconfig", member_kubeconfig(training, tmp_path, "vision"))
    first = submit(training, trainjob("vision", FOR_EVER, priority="low"))
    await_answer(training, first, "is running: its pod POD runs on NODE.", *member)
    second = submit(training, trainjob("vision", "true", priority="low"))
    short = f"the quota of the queue team-vision is in use, and it needs 8 more {GPU}. It is held by vision/"
    answer = await_answer(training, second, f"is waiting: {short}{first.name} (8).", *member)
    assert answer.endswith("Not seen:\n  The jobs of other namespaces: you can't list their workloads.\n")
    second.delete()
    high = submit(training, trainjob("vision", FOR_EVER, priority="high"))
    await_answer(training, first, f"is waiting: it was preempted, and {short}{high.name} (8).")


def test_why_names_a_quota_that_is_too_small_and_what_a_job_wrongly_names(training, install, tmp_path):
    install()
    member = ("--kubeconfig", member_kubeconfig(training, tmp_path, "vision"))
    large = submit(training, trainjob("vision", "true", nodes=2))
    expected = (
        f"is stuck: it asks for more {GPU} than the quota of the queue team-vision can ever give, which is 8."
    )
    await_answer(training, large, expected, *member)
    urgent = submit(training, trainjob("vision", "true", priority="hihg"))
    expected = "is stuck: its priority class hihg doesn't exist, so Kueue doesn't queue it."
    assert "Did you mean 'high'?" in await_answer(training, urgent, expected, *member)
    labels = {"metadata": {"labels": {f"{KUEUE}/queue-name": "defualt"}}}
    lost = training.submit(merge(trainjob("default", "true"), labels))
    expected = "is stuck: its queue defualt doesn't exist: the namespace default has no such LocalQueue."
    assert "Did you mean 'default'?" in await_answer(training, lost, expected)


def test_why_tells_a_member_what_no_node_has_without_seeing_the_nodes(training, install, tmp_path):
    install()
    member = ("--kubeconfig", member_kubeconfig(training, tmp_path, "vision"))
    resources = {"limits": {GPU: 8}, "requests": {"cpu": 300}}
    job = submit(training, trainjob("vision", "true", resourcesPerNode=resources))
    asked = "300 cpu (300020m with its agent)"
    expected = f"is waiting: no node fits the pod POD: none that it may use has {asked} free..."
    assert "you lack the permission to list nodes" in await_answer(training, job, expected, *member)


def test_a_job_runs_on_while_its_runtime_is_made_anew(training, install):
    install()
    data = training.shared_claim("data", "llm")
    job = submit(training, trainjob("llm", UNTIL_TOLD))
    job.wait_for_log("started")
    (pod,) = job.pods()
    install("--set=training-runtimes:restarts=2")
    own = training.cluster.get("trainingruntime", "torch-distributed-fullnode", "-n", "llm")
    assert own["spec"]["template"]["spec"]["failurePolicy"]["maxRestarts"] == 2
    (data / "go").touch()
    assert job.wait() == "Complete", job.report()
    assert [each["metadata"]["uid"] for each in job.pods()] == [pod["metadata"]["uid"]]


def test_a_removed_teams_job_runs_to_its_end(training, install):
    install()
    data = training.shared_claim("data", "llm")
    job = submit(training, trainjob("llm", UNTIL_TOLD))
    job.wait_for_log("started")
    (pod,) = job.pods()
    install(teams={"vision": TEAMS["vision"]})
    assert "Forbidden" in as_member(training, "llm", "get", "trainjobs", "-n", "llm").err
    assert [each["metadata"]["uid"] for each in job.running_pods()] == [pod["metadata"]["uid"]]
    (data / "go").touch()
    assert job.wait() == "Complete", job.report()
    job.delete()
    wait_for(lambda: not training.cluster.get("clusterqueue", "team-llm"), "the team's queue to go")
