"""What the real Trainer, JobSet and Kueue make of the watchdog's writes. The test plays the kubelet."""

import contextlib
import os
import time
from dataclasses import replace

import pytest

from support.commands import trainstack
from support.control_plane import wait_for
from support.job_pods import NO_ROOM, low_on, pod, write
from support.teams import KUEUE, QUEUE_LABEL
from trainer import controller
from trainstack.documents import dig
from trainstack.resident.facts import holding
from trainstack.resident.watchdog.__main__ import Watchdog

TRAINER = "trainer.kubeflow.org/v1alpha1"
_PROGRAMS = {
    "TRAINSTACK_TEST_JOBSET": controller.running_jobset,
    "TRAINSTACK_TEST_TRAINER_2_3": controller.running,
    "TRAINSTACK_TEST_KUEUE": controller.running_kueue,
}

pytestmark = pytest.mark.skipif(
    not all(map(os.environ.get, _PROGRAMS)), reason=f"it needs {', '.join(_PROGRAMS)}"
)


def made(api_version, kind, name, spec, **metadata):
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": name, **metadata}, "spec": spec}


@pytest.fixture(scope="module", autouse=True)
def controllers(cluster, api, helm4, upstream_chart, tmp_path_factory):
    controller.install_stored_crds(cluster, helm4, upstream_chart)
    with contextlib.ExitStack() as stack:
        for variable, running in _PROGRAMS.items():
            stack.enter_context(running(os.environ[variable], cluster, tmp_path_factory.mktemp("controller")))
        quota = {"name": "any", "resources": [{"name": "cpu", "nominalQuota": 4}]}
        queue = {
            "namespaceSelector": {},
            "resourceGroups": [{"coveredResources": ["cpu"], "flavors": [quota]}],
        }
        node = {"name": "node", "image": "none", "resources": {"requests": {"cpu": "1"}}}
        labels = {"trainer.kubeflow.org/trainjob-ancestor-step": "trainer"}
        job = {"metadata": {"labels": labels}, "spec": {"template": {"spec": {"containers": [node]}}}}
        template = {"spec": {"replicatedJobs": [{"name": "node", "template": job}]}}
        cluster.apply(
            made(f"{KUEUE}/v1beta2", "ResourceFlavor", "any", {}),
            made(f"{KUEUE}/v1beta2", "ClusterQueue", "q", queue),
            made(f"{KUEUE}/v1beta2", "LocalQueue", "q", {"clusterQueue": "q"}),
            made(TRAINER, "ClusterTrainingRuntime", "r", {"mlPolicy": {"numNodes": 2}, "template": template}),
        )
        yield


def is_suspended(cluster, name):
    return dig(cluster.get("jobset", name), "spec", "suspend", default=True)


def start(cluster, name):
    cluster.apply(made(TRAINER, "TrainJob", name, {"runtimeRef": {"name": "r"}}, labels={QUEUE_LABEL: "q"}))
    wait_for(lambda: not is_suspended(cluster, name), "the job's admission", 60)
    return {"job": name, "uid": cluster.get("jobset", name)["metadata"]["uid"]}


def workload_of(cluster, name):
    (found,) = (
        x for x in cluster.get("workloads")["items"] if x["metadata"]["ownerReferences"][0]["name"] == name
    )
    return found


def shown(cluster, watchdog, *pods):
    write(cluster, *pods)
    for each in pods:
        watchdog.see("MODIFIED", each, 10)


def test_kueue_suspends_a_job_that_does_not_fit_and_admits_it_again_each_time(cluster, api):
    job, watchdog = start(cluster, "wide"), Watchdog(api, 240)
    watchdog.see("ADDED", pod(1, **job, no_room=1), 10)
    shown(cluster, watchdog, pod(0, **job))
    watchdog.tend(watchdog.jobs[job["uid"]], 1000)
    assert "requeueState" not in workload_of(cluster, "wide")["status"], "a pod that is gone was believed"

    shown(cluster, watchdog, pod(1, **job, no_room=1))
    for count, pause in ((1, 60), (2, 120)):
        wait_for(lambda: holding(workload_of(cluster, "wide"), "Admitted"), "the quota", 30)
        watchdog.jobs[job["uid"]] = replace(watchdog.jobs[job["uid"]], checked=0)
        watchdog.tend(watchdog.jobs[job["uid"]], time.time() - pause + 12)  # So the pause ends in 12 s.
        wait_for(lambda: "admission" not in workload_of(cluster, "wide")["status"], "the quota's return", 10)
        again = workload_of(cluster, "wide")["status"]["requeueState"]["requeueAt"]
        assert trainstack("why", "wide", "--kubeconfig", cluster.kubeconfig).out.splitlines() == [
            "default/wide is waiting: it didn't fit on the nodes and gave its quota back,"
            f" and Kueue will queue it again at {again}.",
            f"  Only part of the job had nodes for 240 s. None fitted wide-1-a0: {NO_ROOM}",
            "Remedy: Wait. If it never fits, submit it with fewer nodes, or less on each.",
        ]
        wait_for(lambda: is_suspended(cluster, "wide"), "the suspension", 10)
        wait_for(lambda: not is_suspended(cluster, "wide"), "the next admission", 40)
        workload = workload_of(cluster, "wide")
        assert (workload["spec"]["active"], workload["status"]["requeueState"]) == (True, {"count": count})


def test_a_job_that_is_ended_loses_its_jobs_and_its_quota(cluster, api):
    job, watchdog = start(cluster, "full"), Watchdog(api, 240)
    wait_for(lambda: dig(cluster.get("job", "full-node-0"), "spec", "suspend") is False, "its Job", 30)
    shown(cluster, watchdog, pod(**job, started=5, disrupted=9, said=low_on("ephemeral-storage", "80Gi")))
    watchdog.tend(watchdog.jobs[job["uid"]], time.time())
    wait_for(lambda: holding(workload_of(cluster, "full"), "Finished"), "the Workload's end", 30)
    wait_for(lambda: "deletionTimestamp" in cluster.get("job", "full-node-0")["metadata"], "the deletion", 30)
    assert holding(cluster.get("trainjob", "full"), "Failed")["reason"] == "EvictedItself"
    assert cluster.get("jobset", "full")["status"]["terminalState"] == "Failed"
