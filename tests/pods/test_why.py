"""Each cause is made to happen, and `why` must say it first. test_teams.py has those of a queue."""

import json

import pytest

from pods.asking import await_answer, why
from pods.images.catalog import image
from support.control_plane import wait_for
from trainstack.documents import dump, merge

GPU = "nvidia.com/gpu"
FOR_EVER = ["bash", "-c", "trap 'exit 143' TERM; while sleep 1; do :; done"]
TOKEN = {"name": "TOKEN", "valueFrom": {"secretKeyRef": {"name": "hub", "key": "token"}}}
CRASH = """
import atexit, os, torch, torch.distributed as dist
atexit.register(os._exit, 1)  # Else Gloo's threads may abort the process as Python ends.
dist.init_process_group("gloo")
dist.all_reduce(torch.ones(1))
if dist.get_rank() == 1:
    print("logged in with", os.environ["TOKEN"], flush=True)
    print(chr(27) + "[32m" + os.environ["TOKEN"], "next%3D" + os.environ["TOKEN"], flush=True)
    raise ValueError("the loss is not a number")
dist.all_reduce(torch.ones(1))
"""


def trainjob(command=FOR_EVER, *, pod=None, runtime="torch-distributed", **trainer):
    spec = {
        "runtimeRef": {"name": runtime},
        "trainer": {"image": image("debian"), "numNodes": 1, "command": command, **trainer},
    }
    if pod:
        jobs = [{"name": "node", "template": {"spec": {"template": {"spec": pod}}}}]
        patch = {"template": {"spec": {"replicatedJobs": jobs}}}
        spec["runtimePatches"] = [{"manager": "example.test/me", "trainingRuntimeSpec": patch}]
    metadata = {"name": "job", "namespace": "default"}
    return {
        "apiVersion": "trainer.kubeflow.org/v1alpha1",
        "kind": "TrainJob",
        "metadata": metadata,
        "spec": spec,
    }


def mounting(source):
    mounts = [{"name": "given", "mountPath": "/given"}]
    return {
        "volumes": [{"name": "given", **source}],
        "containers": [{"name": "node", "volumeMounts": mounts}],
    }


def secret(**data):
    metadata = {"name": "hub", "namespace": "default"}
    return {"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": data}


@pytest.fixture
def training(training):
    training.install()
    return training


CASES = {
    "success": (trainjob(["true"]), "has succeeded: it completed."),
    "suspended": (
        merge(trainjob(), {"spec": {"suspend": True}}),
        "is waiting: it is suspended, and in no queue that would start it.",
    ),
    "refused pod": (
        trainjob(pod={"serviceAccountName": "nobody"}),
        'is stuck: a pod of its Job POD was refused: ...serviceaccount "nobody" not found.',
    ),
    "resource": (
        trainjob(resourcesPerNode={"limits": {GPU: 9}}),
        f"is stuck: no node fits the pod POD: it asks for 9 {GPU}, and the most that a node has is 8.",
    ),
    "selector": (
        trainjob(pod={"nodeSelector": {"pool": "gpus"}}),
        "is stuck: no node fits the pod POD: none that is large enough matches its node selector pool=gpus.",
    ),
    "secret": (trainjob(env=[TOKEN]), "is stuck: the Secret hub, which the pod POD needs, doesn't exist."),
    "claim": (
        trainjob(pod=mounting({"persistentVolumeClaim": {"claimName": "corpus"}})),
        "is stuck: the claim corpus, which the pod POD needs, doesn't exist.",
    ),
    "command": (
        trainjob(["trian", "--epochs=1"]),
        "has failed: the command of the pod POD on NODE can't be run: ...trian...",
    ),
    "command in a shell": (
        trainjob(["bash", "-c", "trian"]),
        "has failed: the command of the pod POD on NODE can't be run: bash: ...trian: command not found.",
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_the_first_line(training, case):
    item, expected = CASES[case]
    await_answer(training, training.submit(item), expected)


def test_a_missing_image_and_its_pull_secret(training):
    item = trainjob(image="example.test/absent:1", pod={"imagePullSecrets": [{"name": "regcred"}]})
    job = training.submit_as_is(merge(item, {"metadata": {"name": "no-image"}}))
    expected = "is stuck: the image example.test/absent:1 can't be pulled for the pod POD."
    await_answer(training, job, f"{expected} Its pull secret regcred doesn't exist.")


def test_a_missing_key_and_then_a_job_that_runs(training):
    training.apply(secret(other="value"))
    job = training.submit(trainjob(env=[TOKEN]))
    await_answer(training, job, "is stuck: the Secret hub, which the pod POD needs, has no key token.")
    training.apply(secret(token="value"))
    await_answer(training, job, "is running: its pod POD runs on NODE.")


def test_a_taint_and_then_nodes_that_are_full(training):
    nodes = training.cluster.nodes()
    training.cluster.kubectl("taint", "nodes", *nodes, "team=other:NoSchedule").ok()
    untaint = ("taint", "nodes", *nodes, "team-")
    training.undo.callback(training.cluster.kubectl, *untaint)
    job = training.submit(trainjob(runtime="torch-distributed-fullnode", numNodes=len(nodes) + 1))
    stuck = "is stuck: no node fits the pod POD: it doesn't tolerate the taint team=other:NoSchedule on ..."
    await_answer(training, job, stuck)
    training.cluster.kubectl(*untaint).ok()
    await_answer(
        training, job, f"is waiting: no node fits the pod POD: none that it may use has ...8 {GPU}..."
    )


def test_a_crash_names_the_rank_that_failed_first(training):
    training.apply(secret(token="hf_0123456789"))
    command = ["torchrun", "--no-python", "python", "-c", CRASH]
    job = training.submit(trainjob(command, image=image("torch"), numNodes=2, numProcPerNode=1, env=[TOKEN]))
    assert job.wait() == "Failed", job.report()
    (crashed,) = [each["metadata"]["name"] for each in job.pods() if "-node-0-1-" in each["metadata"]["name"]]
    how = "its process of local rank 0 ended with exit code 1."
    answer = await_answer(
        training, job, f"has failed: the pod {crashed} on NODE failed first: {how}", seconds=0
    )
    assert "ValueError: the loss is not a number\n" in answer
    assert "  | logged in with ***\n" in answer
    assert ("next%3D***" in answer, "0123456789" in answer) == (True, False)


def test_out_of_memory(training):
    """The rig enforces no limit, so the test writes what a kubelet would."""
    job = training.submit(
        trainjob(["bash", "-c", "exit 137"], resourcesPerNode={"limits": {"memory": "1Gi"}})
    )
    assert job.wait() == "Failed", job.report()
    (pod,) = job.pods()
    reason = "/status/containerStatuses/0/state/terminated/reason"
    change = (
        "--subresource=status",
        "--type=json",
        "--patch",
        json.dumps([{"op": "add", "path": reason, "value": "OOMKilled"}]),
    )

    def first_line():
        training.cluster.kubectl("patch", "pod", pod["metadata"]["name"], *change).ok()
        return why(training, job).out.partition("\n")[0]

    where = f"{pod['metadata']['name']} on {pod['spec']['nodeName']}"
    expected = (
        f"default/{job.name} has failed: the pod {where} ran out of memory (OOMKilled), with a limit of 1Gi."
    )
    assert expected in (first_line() for _ in range(3))  # The kubelet may write its own status once more.


def test_a_missing_runtime(real_controllers, training):
    """The webhooks of Trainer and Kueue refuse such a job, so they are turned off."""

    def exempt(conditions):
        for each in training.cluster.items("validatingwebhookconfigurations,mutatingwebhookconfigurations"):
            names = [hook["name"] for hook in each["webhooks"] if "trainjobs" in str(hook["rules"])]
            change = json.dumps(
                {"webhooks": [{"name": name, "matchConditions": conditions} for name in names]}
            )
            if names:
                training.cluster.kubectl("patch", each["kind"], each["metadata"]["name"], "-p", change).ok()

    training.undo.callback(exempt, None)
    exempt([{"name": "off", "expression": "false"}])
    item = merge(trainjob(runtime="torch-distribted"), {"metadata": {"name": "no-runtime"}})
    wait_for(lambda: training.cluster.kubectl("create", "-f", "-", stdin=dump(item)).code == 0, "the job")
    expected = "is stuck: its runtime, the ClusterTrainingRuntime torch-distribted, doesn't exist."
    assert "Did you mean 'torch-distributed'?" in await_answer(training, training.job("no-runtime"), expected)


def test_a_refused_job(real_controllers, training):
    job = training.submit(trainjob(pod=merge(mounting({"emptyDir": {}}), {"volumes": []})))
    await_answer(
        training, job, 'is stuck: its Job node was refused: ...volumeMounts[...].name: Not found: "given".'
    )


def test_a_lost_node(real_controllers, training):
    job = training.submit(trainjob())
    await_answer(training, job, "is running: its pod POD runs on NODE.")
    node = job.pods()[0]["spec"]["nodeName"]
    training.cut_off_node(node)
    await_answer(training, job, f"is stuck: the node {node} doesn't answer, and has the pod POD.")
