"""Bundles of the single chart and of Argo CD, with Trainer's real chart if it is at hand."""

import os
from pathlib import Path

import pytest

from support.commands import run
from support.controllers import Controllers
from support.nodes import node, set_nodes
from support.objects import DEFAULT_ACCOUNT, crd, deployment
from support.stand_ins import stand_in_chart
from trainstack.bundlefile.index import read_index

pytestmark = pytest.mark.install

KIND = ("--service", "kind")
ARGO = (*KIND, "--deployer", "argocd", "--repo", "https://git.example.test/infra.git")
TORCH = "runtime ClusterTrainingRuntime torch-distributed"


@pytest.fixture
def cluster(empty_cluster):
    if not empty_cluster.server:
        pytest.skip("these tests need a control plane of their own")
    set_nodes(empty_cluster, node("a", machine=None, offers={}, taints=()))
    empty_cluster.apply(DEFAULT_ACCOUNT)
    return empty_cluster


@pytest.fixture
def trainer_chart(tmp_path):
    real = Path(os.environ.get("TRAINSTACK_TEST_CHARTS", tmp_path), "kubeflow-trainer-2.3.0")
    return real if real.is_dir() else stand_in_chart(tmp_path, "kubeflow-trainer", "2.3.0")


def statuses(report):
    return {each["status"] for each in report.checks}


def test_the_single_chart(cluster, ask, helm4, bundle_of, trainer_chart):
    place = ("--release-name", "training", "--namespace", "ml")
    bundle = bundle_of(*KIND, "--deployer", "chart", "--charts", trainer_chart, *place)
    assert statuses(ask("preflight", bundle)) == {"pass"}
    run(helm4, "install", "training", bundle, "--namespace=ml", "--create-namespace", env=cluster.env).ok()
    assert {check.split()[0] for check in ask("status", bundle).failures} == {"controller"}

    Controllers(cluster).reconcile()
    report = ask("status", bundle)
    assert statuses(report) == statuses(ask("preflight", bundle)) == {"pass"}
    assert {"release training", TORCH, "object Secret default/flux-seed"} < report.of("pass").keys()
    restarts = ("--set", "training-runtimes:restarts=2")
    replacing = bundle_of(*KIND, "--deployer", "chart", "--charts", trainer_chart, *place, *restarts)
    assert statuses(ask("preflight", replacing)) == {"pass"}
    assert "of the release ml/training" in ask("preflight", bundle_of(*KIND)).failures["collision Trainer"]
    cluster.kubectl("delete", "clustertrainingruntime", "torch-distributed").ok()
    assert list(ask("status", bundle).failures) == [TORCH]


def sync(cluster, helm, release, chart):
    """What Argo CD does: render, mark each object as its Application's, and apply."""
    flags = (f"--namespace={release.namespace}", "--include-crds", "--kube-version=1.34.0")
    objects = [each for each in run(helm, "template", release.name, chart, *flags).ok().objects if each]
    if release.chart and not any("jobset" in each["metadata"]["name"] for each in objects):
        objects.append(deployment("jobset-controller", "example.test/jobset:v0.12.0"))
    for each in objects:
        tracking = {
            "argocd.argoproj.io/tracking-id": f"{release.name}:/{each['kind']}:{each['metadata']['name']}"
        }
        each["metadata"]["annotations"] = (each["metadata"].get("annotations") or {}) | tracking
        if each["kind"] in ("Deployment", "ConfigMap", "Secret"):
            each["metadata"].setdefault("namespace", release.namespace)
    cluster.apply(
        {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": release.namespace}}, *objects
    )
    if release.chart:
        cluster.install_crds()
        Controllers(cluster).reconcile()


def test_argo_cd_which_makes_no_helm_release(cluster, ask, helm4, bundle_of, trainer_chart):
    bundle = bundle_of(*ARGO)
    assert "controller Trainer" in ask("status", bundle).failures
    releases = read_index(bundle).releases
    for release in releases:
        sync(cluster, helm4, release, bundle / release.path if release.path else trainer_chart)
    report = ask("status", bundle)
    assert (report.code, list(report.of("skip"))) == (0, [f"release {each.name}" for each in releases])
    assert sum(check.startswith("controller") for check in report.of("pass")) == 2
    assert statuses(ask("preflight", bundle)) == {"pass"}
    going_back = ask("preflight", bundle_of(*ARGO, "--trainer-version", "2.2"))
    assert "Never prune them" in going_back.warnings["upgrade Trainer"]

    cluster.apply(crd("Application", "argoproj.io", version="v1alpha1"))
    cluster.install_crds()
    cluster.kubectl("create", "namespace", "argocd").ok()
    for application in run("kubectl", "kustomize", bundle).ok().objects:
        state = "OutOfSync" if application["metadata"]["name"] == "training-runtimes" else "Synced"
        cluster.apply({**application, "status": {"sync": {"status": state}, "health": {"status": "Healthy"}}})
    assert ask("status", bundle).failures == {
        "release training-runtimes": "Its Application is OutOfSync and Healthy."
    }
