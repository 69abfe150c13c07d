"""What we say of Kueue's configuration, against what Kueue 0.19.2 does with it."""

import contextlib
import os
import re

import pytest

from support.commands import run
from support.control_plane import wait_for
from support.teams import KUEUE, QUEUE_LABEL
from teams.configurations import mutations, reasons_to_exit
from trainer import controller
from trainstack.documents import dig, dump
from trainstack.kueue.configuration.feature_gates import DEFAULTS, NAMES
from trainstack.kueue.configuration.rules import FRAMEWORKS, JOB, JOB_SET, TRAIN_JOB

PROGRAM = os.environ.get("TRAINSTACK_TEST_KUEUE")
pytestmark = pytest.mark.skipif(not PROGRAM, reason="TRAINSTACK_TEST_KUEUE does not name a build of Kueue")
TRAINER = "trainer.kubeflow.org/v1alpha1"
IGNORING = {"quotaCheckStrategy": "IgnoreUndeclared"}


def disagreements(texts, folder):
    """With an empty kubeconfig, Kueue gets through all its own checks, and stops before it opens a socket."""
    (folder / "kubeconfig").write_text("")
    found, refused = [], 0
    for text in texts:
        (folder / "config.yaml").write_text(text)
        log = run(PROGRAM, "--config", folder / "config.yaml", env={"KUBECONFIG": folder / "kubeconfig"}).err
        exits, ours = "unable to get kubeconfig" not in log, reasons_to_exit(text)
        refused += exits
        # This one is our finding on the chart, whose cert-manager could supply the certificates.
        if exits != bool(ours) and "metrics certificate watcher" not in log:
            found.append((ours, re.findall(r'"error":"(.{,300})', log) or text))
    print(f"Kueue refuses {refused} of {len(texts)}")
    return found


def test_we_refuse_the_mutations_that_it_exits_on(tmp_path):
    count = int(os.environ.get("TRAINSTACK_TEST_MUTATIONS", "150"))
    assert disagreements(list(mutations(count)), tmp_path) == []


def test_we_know_its_gates_and_frameworks(tmp_path):
    gates = [{"featureGates": {name: not DEFAULTS.get(name, False)}} for name in sorted(NAMES)]
    frameworks = [{"integrations": {"frameworks": [name]}} for name in FRAMEWORKS if "spark" not in name]
    assert disagreements([dump(each) for each in (*gates, *frameworks)], tmp_path) == []


@pytest.fixture(scope="module")
def queued(cluster, helm4, upstream_chart):
    """A control plane with a queue that covers only GPUs, and a runtime that asks for a CPU too."""
    controller.install_stored_crds(cluster, helm4, upstream_chart)
    quota = {"name": "any", "resources": [{"name": "nvidia.com/gpu", "nominalQuota": 99}]}
    groups = [{"coveredResources": ["nvidia.com/gpu"], "flavors": [quota]}]
    request = {"name": "a", "exactly": {"deviceClassName": "link.a.io"}}
    cluster.apply(
        made(f"{KUEUE}/v1beta2", "ResourceFlavor", "any", {}),
        made(f"{KUEUE}/v1beta2", "ClusterQueue", "q", {"namespaceSelector": {}, "resourceGroups": groups}),
        made(f"{KUEUE}/v1beta2", "LocalQueue", "default", {"clusterQueue": "q"}),
        made(
            "resource.k8s.io/v1",
            "ResourceClaimTemplate",
            "link",
            {"spec": {"devices": {"requests": [request]}}},
        ),
        runtime("plain"),
        runtime("claiming", resourceClaims=[{"name": "link", "resourceClaimTemplateName": "link"}]),
    )
    return cluster


def made(api_version, kind, name, spec, **metadata):
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": name, **metadata}, "spec": spec}


def runtime(name, **pod):
    node = {"name": "node", "image": "none", "resources": {"limits": {"cpu": 1, "nvidia.com/gpu": 1}}}
    labels = {"trainer.kubeflow.org/trainjob-ancestor-step": "trainer"}
    job = {"metadata": {"labels": labels}, "spec": {"template": {"spec": {"containers": [node], **pod}}}}
    template = {"spec": {"replicatedJobs": [{"name": "node", "template": job}]}}
    return made(TRAINER, "ClusterTrainingRuntime", name, {"mlPolicy": {"numNodes": 1}, "template": template})


@contextlib.contextmanager
def running(cluster, folder, settings):
    try:
        with controller.running_kueue(PROGRAM, cluster, folder, **settings):
            yield
    finally:
        cluster.kubectl("delete", "mutatingwebhookconfiguration", "kueue")
        cluster.kubectl("delete", "secret", "kueue-webhook-server-cert", "-n", "kube-system")


@pytest.mark.parametrize(
    ("name", "on", "resources", "outcome"),
    [
        ("fits", "plain", IGNORING, "Quota reserved"),
        ("undeclared", "plain", {}, "resource cpu unavailable"),
        ("unmapped", "claiming", IGNORING, "not mapped"),
    ],
)
def test_which_jobs_it_admits(queued, tmp_path, name, on, resources, outcome):
    def has_outcome():
        own = (
            x
            for x in dig(queued.get("workloads"), "items", default=())
            if f"-{name}-" in x["metadata"]["name"]
        )
        return any(outcome in str(dig(each, "status", "conditions")) for each in own)

    with running(queued, tmp_path, {"resources": resources}):
        queued.apply(
            made(TRAINER, "TrainJob", name, {"runtimeRef": {"name": on}}, labels={QUEUE_LABEL: "default"})
        )
        wait_for(has_outcome, outcome, 30)


@pytest.mark.parametrize(
    ("settings", "is_held"),
    [
        ({"integrations": {"frameworks": [TRAIN_JOB]}}, True),
        ({"integrations": {"frameworks": [JOB, JOB_SET]}}, False),
        ({"managedJobsNamespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": "other"}}}, False),
    ],
)
def test_which_jobs_it_holds_for_its_queue(queued, tmp_path, settings, is_held):
    job = made(TRAINER, "TrainJob", "a", {"runtimeRef": {"name": "plain"}})
    with running(queued, tmp_path, settings):
        stored = (
            queued.kubectl("create", "--dry-run=server", "-o", "json", "-f", "-", stdin=dump(job)).ok().json
        )
    assert stored["spec"].get("suspend", False) is is_held


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        (
            {"leaderElection": {"resourceNamespace": "default", "renewDeadline": "20s"}},
            "greater than renewDeadline",
        ),
        (
            {"leaderElection": {"resourceNamespace": "default", "retryPeriod": "9s"}},
            "greater than retryPeriod",
        ),
        (
            {"leaderElection": {"resourceNamespace": "default", "resourceLock": "configmaps"}},
            "lock is removed",
        ),
        ({"integrations": {"frameworks": ["sparkoperator.k8s.io/sparkapplication"]}}, "alpha feature"),
    ],
)
def test_what_it_exits_on_only_with_a_cluster(queued, tmp_path, settings, cause):
    with pytest.raises(AssertionError), running(queued, tmp_path, settings):
        pass
    assert cause in (tmp_path / "controller.log").read_text()
    assert len(reasons_to_exit(dump(settings))) == 1
