"""install.sh and uninstall.sh against a real API server, with Helm 3 and Helm 4."""

import subprocess

import pytest

from support import RUNTIME_IMAGE
from support.commands import run, write_files
from support.control_plane import wait_for
from trainstack.documents import dig, read_file

pytestmark = pytest.mark.install

RUNTIMES = {
    "torch-distributed",
    "torch-distributed-fullnode",
    "mpi-distributed",
    "mpi-distributed-fullnode",
    "deepspeed-distributed",
    "jax-distributed",
    "flux-distributed",
    "flux-launch",
    "flux-launch-fullnode",
}
NAMESPACES = ("--workload-namespace", "team-a", "--workload-namespace", "team-b")


def seeds(cluster):
    return [cluster.get("secret", "flux-seed", "-n", each)["data"]["seed"] for each in ("team-a", "team-b")]


def own_runtime(site):
    """A runtime that a user made by hand."""
    spec = site.runtimes()["torch-distributed"]["spec"]
    head = {"apiVersion": "trainer.kubeflow.org/v1alpha1", "kind": "ClusterTrainingRuntime"}
    site.cluster.apply({**head, "metadata": {"name": "mine"}, "spec": spec})


def test_install_upgrade_rollback_and_uninstall(site):
    cluster = site.cluster
    cluster.kubectl("create", "namespace", "team-a").ok()
    site.install(*NAMESPACES)
    uids, first_seeds = site.uids(), seeds(cluster)
    assert set(uids) == RUNTIMES
    assert len(set(first_seeds)) == 2
    for namespace in ("team-a", "team-b"):
        assert {"init.sh", "entrypoint.sh"} <= set(
            cluster.get("configmap", "flux-entrypoint", "-n", namespace)["data"]
        )
    accepted = cluster.kubectl(
        "create", "--dry-run=server", "-o", "name", "-f", site.folder / "examples"
    ).ok()
    assert len(accepted.out.splitlines()) == len(RUNTIMES)

    site.script("install.sh").ok()
    assert (site.uids(), seeds(cluster)) == (uids, first_seeds)

    image = dig(site.runtimes()["torch-distributed"], *RUNTIME_IMAGE)
    change = "training-runtimes:runtimes.torch-distributed.image=example.test/torch:2"
    upgrade = site.install(*NAMESPACES[:2], "--set", change, "--drop-runtime", "jax-distributed")
    assert dig(site.runtimes()["torch-distributed"], *RUNTIME_IMAGE) == "example.test/torch:2"
    assert site.uids() == {name: uid for name, uid in uids.items() if name != "jax-distributed"}
    assert "the release flux-entrypoint-team-b is not in this bundle" in upgrade.err

    site.helm("rollback", "training-runtimes", "-n", "kubeflow-system")
    assert set(site.uids()) == RUNTIMES
    assert dig(site.runtimes()["torch-distributed"], *RUNTIME_IMAGE) == image

    own_runtime(site)
    site.script("uninstall.sh").ok()
    assert set(site.uids()) == {"mine"}
    assert cluster.get("configmap", "flux-entrypoint", "-n", "team-a") is None
    assert cluster.get("namespace", "team-a")["status"]["phase"] == "Active"
    assert site.helm("list", "-A", "-q").out.split() == ["flux-entrypoint-team-b", "kubeflow-trainer"]

    site.script("uninstall.sh", "--with-trainer").ok()
    assert site.helm("list", "-A", "-q").out.split() == ["flux-entrypoint-team-b"]


def test_upgrade_from_trainer_2_2_keeps_jobs_and_going_back_is_refused(site):
    cluster = site.cluster
    site.install("--trainer-version", "2.2")
    own_runtime(site)
    example = site.folder / "examples" / "torch-distributed.yaml"
    cluster.kubectl("create", "-f", example).ok()
    name = read_file(example)[0].data["metadata"]["name"]

    def state():
        return site.uids(), cluster.get("trainjob", name, "-n", "default")["metadata"]["uid"]

    before = state()
    site.install()
    assert state() == before
    assert "kubeflow-trainer-2.3.0" in site.helm("list", "-n", "kubeflow-system").out
    releases = site.helm("list", "-A").out

    for destructive in (("--trainer-version", "2.2"), ("--set", "kubeflow-trainer:crds.enabled=false")):
        site.bundle(*destructive)
        refused = site.script("install.sh")
        assert refused.code == 1
        assert "Helm would delete them" in refused.err
        assert (state(), site.helm("list", "-A").out) == (before, releases)


def test_only_a_webhook_that_is_not_serving_is_retried(make_site, tmp_path):
    site = make_site()
    site.controllers.serving.clear()
    site.bundle()
    gave_up = site.script("install.sh", WEBHOOK_TRIES=2)
    assert gave_up.code == 1
    assert gave_up.err.count("trying again") == 1
    assert "failed calling webhook" in gave_up.err

    log = tmp_path / "install.log"
    with log.open("w") as output:
        command = [
            "env",
            f"KUBECONFIG={site.cluster.kubeconfig}",
            "WEBHOOK_PAUSE=1",
            site.folder / "install.sh",
        ]
        install = subprocess.Popen(command, stdout=output, stderr=output)
    wait_for(lambda: "trying again" in log.read_text(), "a retry")
    site.controllers.serving.set()
    assert install.wait(timeout=180) == 0, log.read_text()
    assert set(site.uids()) == RUNTIMES

    write_files(site.folder, {"020-flux-entrypoint-default/templates/bad.yaml": '{{ fail "broken" }}'})
    broken = site.script("install.sh")
    assert broken.code == 1
    assert "broken" in broken.err
    assert "trying again" not in broken.err


def test_a_runtime_that_is_missing_afterwards_fails_the_install(make_site):
    site = make_site()
    site.bundle()
    next(site.folder.glob("*/templates/*-jax-distributed.yaml")).unlink()
    result = site.script("install.sh")
    assert result.code == 1
    assert '"jax-distributed" not found' in result.err


def test_an_aicr_recipe_leaves_its_runtime_in_place(
    cli, helm, empty_cluster, aicr_recipes, upstream_crds, tmp_path
):
    cli("bundle", "h100-eks-ubuntu-training-kubeflow", "--catalog", aicr_recipes, "-o", tmp_path / "b").ok()
    empty_cluster.install_crds(upstream_crds / "trainer-v2.1.0")
    chart = next((tmp_path / "b").glob("*-kubeflow-trainer-post"))
    run(helm, "install", "runtimes", chart, "-n", "default", env=empty_cluster.env).ok()
    assert empty_cluster.get("clustertrainingruntime", "torch-distributed")
