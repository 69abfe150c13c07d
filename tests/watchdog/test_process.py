"""The bundle's text of the watchdog, run with the bundle's rights on a real API server."""

import shutil
import sys
import time
from dataclasses import replace

import pytest

from support.commands import trainstack, write_files
from support.control_plane import background, wait_for
from support.job_pods import low_on, pod, write
from support.objects import job_crds
from trainstack.documents import dump
from trainstack.resident.client import ApiError, Client
from trainstack.resident.watchdog.__main__ import Watchdog

FULL = low_on("ephemeral-storage", "80Gi")
CUT = {"stopped": "It was evicted.", "cutShort": True, "order": None}
CUT_LINES = [
    "",
    "Also: its time to save ran out.",
    "  The program in the pod {}-0-a0 was killed, 300 s after it was told to stop.",
    "Remedy: Check that checkpoint. Save faster, or raise the runtime's pod.terminationGracePeriodSeconds.",
]


@pytest.fixture(scope="module")
def cluster(cluster):
    crds = job_crds()
    for each in crds:
        each["spec"]["versions"][0]["subresources"] = {"status": {}}
    cluster.apply(*crds)
    cluster.install_crds()
    return cluster


def submit(cluster, name):
    cluster.apply({"apiVersion": "jobset.x-k8s.io/v1alpha2", "kind": "JobSet", "metadata": {"name": name}})
    return {"job": name, "uid": cluster.get("jobset", name)["metadata"]["uid"]}


def reasons(cluster, name):
    return [each["reason"] for each in cluster.get("jobset", name).get("status", {}).get("conditions", [])]


def why(cluster, name):
    result = trainstack("why", name, "--kubeconfig", cluster.kubeconfig)
    return result.code, result.out.splitlines()


def test_the_restricted_level_admits_its_pod(cluster, watchdog_objects):
    cluster.kubectl("create", "namespace", "strict").ok()
    cluster.kubectl("label", "namespace", "strict", "pod-security.kubernetes.io/enforce=restricted").ok()
    cluster.kubectl("create", "serviceaccount", "trainstack-watchdog", "--namespace=strict").ok()
    spec = watchdog_objects()["Deployment"]["spec"]["template"]["spec"]
    made = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "a"}, "spec": spec}
    cluster.kubectl("create", "--namespace=strict", "--filename=-", stdin=dump(made)).ok()


def test_it_outlives_a_stale_token_and_a_bad_pod_and_why_tells_what_it_wrote(
    cluster, api, watchdog_objects, tmp_path
):
    objects = watchdog_objects()
    items = objects["Deployment"]["spec"]["template"]["spec"]["volumes"][0]["configMap"]["items"]
    write_files(tmp_path / "resident", {x["path"]: objects["ConfigMap"]["data"][x["key"]] for x in items})
    account = shutil.copytree(api.account, tmp_path / "account")
    (account / "token").write_text("stale")
    _, *arguments = objects["Deployment"]["spec"]["template"]["spec"]["containers"][0]["command"]
    place = (
        f"PYTHONPATH={tmp_path}",
        "KUBERNETES_SERVICE_HOST=127.0.0.1",
        f"KUBERNETES_SERVICE_PORT={api.port}",
    )
    log, full, slow = tmp_path / "log", submit(cluster, "full"), submit(cluster, "slow")
    write(cluster, pod(attempt="x", job="bad"), pod(**full, started=5, disrupted=9, said=FULL))

    with background(log, "env", *place, sys.executable, "-S", *arguments, "--account", account) as process:
        wait_for(lambda: "401" in log.read_text(), "a refusal", 30)
        shutil.copy(api.account / "token", account)
        wait_for(lambda: reasons(cluster, "full"), "the job's end", 30)
        write(cluster, pod(**slow, started=5, disrupted=9, said="drained", finished=309, report=CUT))
        wait_for(lambda: reasons(cluster, "slow"), "the report", 30)
        process.terminate()
        assert process.wait(10) == 0

    assert why(cluster, "full") == (
        1,
        [
            "default/full has failed: it used up something of its node's, and was evicted for that.",
            f"  The pod full-0-a0 on gpu-0 was evicted: {FULL}",
            "Remedy: Write large files to a volume, or request the memory or ephemeral-storage that it uses."
            " Then submit it again.",
        ],
    )
    cluster.kubectl("delete", "pod", "slow-0-a0", "--force").ok()
    write(cluster, pod(1, **slow, started=400))
    running = "default/slow is running: its pod slow-1-a0 runs on gpu-1."
    assert why(cluster, "slow") == (0, [running, *(line.format("slow") for line in CUT_LINES)])


def test_why_tells_of_restarts_without_progress(cluster, api):
    job, watchdog = submit(cluster, "spot"), Watchdog(api, None)
    for attempt in range(20):
        watchdog.see("DELETED", pod(0, attempt, **job, started=5, disrupted=9, said="drained"), 10)
    watchdog.see("ADDED", pod(0, 20, **job), 10)
    watchdog.tend(watchdog.jobs[job["uid"]], time.time())
    assert why(cluster, "spot") == (
        1,
        [
            "default/spot has failed: the cluster kept taking its pods before it could get anywhere.",
            "  20 attempts in a row ended within 10 minutes of their start."
            " The last lost the pod spot-0-a19 on gpu-0: drained.",
            "Remedy: Remove that cause, or use nodes that are taken away less often. Then submit it again.",
        ],
    )
    watchdog.tend(watchdog.jobs[job["uid"]], time.time() + 301)
    assert watchdog.jobs == {}


def test_a_new_job_of_the_same_name_is_left_alone_and_the_old_one_forgotten(cluster, api):
    submit(cluster, "again")
    watchdog = Watchdog(api, None)
    watchdog.see("MODIFIED", pod(job="again", uid="earlier", started=5, disrupted=9, said=FULL), 10)
    watchdog.tend(watchdog.jobs["earlier"], time.time())
    assert (reasons(cluster, "again"), watchdog.jobs) == ([], {})


def test_a_write_that_meets_another_is_made_again_and_keeps_that_one(cluster, api):
    class Overtaken(Client):
        def patch(self, path, *rest):
            super().patch(path, {"status": {"conditions": [{"type": "Other", "reason": "Other"}]}}, rest[1])
            super().patch(path, *rest)

    job, watchdog = submit(cluster, "race"), Watchdog(Overtaken(api.host, api.port, api.account), None)
    watchdog.see("MODIFIED", pod(**job, started=5, disrupted=9, said=FULL), 10)
    with pytest.raises(ApiError, match="409"):
        watchdog.tend(watchdog.jobs[job["uid"]], 10)
    replace(watchdog, api=api).tend(watchdog.jobs[job["uid"]], 15)
    assert reasons(cluster, "race") == ["Other", "EvictedItself"]


def test_a_list_of_several_pages_is_followed_by_the_changes(cluster, api):
    def made(name):
        metadata = {"name": name, "labels": {"many": "yes"}}
        return {**pod(), "metadata": metadata}

    names = [f"many-{index:02}" for index in range(51)]
    cluster.apply(*map(made, names))
    events = api.follow("/api/v1/pods", "many")
    seen = [next(events) for _ in range(len(names) + 2)]
    cluster.apply(made("late"))
    seen.append(next(each for each in events if each[0] != "BOOKMARK"))
    events.close()
    assert [(event, each.get("metadata", {}).get("name")) for event, each in seen] == [
        ("LISTING", None),
        *(("PRESENT", name) for name in names),
        ("LISTED", None),
        ("ADDED", "late"),
    ]
