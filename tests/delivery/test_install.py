"""Vendored bundles and the single chart on a real API server, with Helm 3 and Helm 4."""

import base64
import re

import pytest

from delivery.rig import RUNTIMES, document, oci_registry, releases, uids
from support import RUNTIME_IMAGE
from support.commands import run
from support.control_plane import wait_for
from support.controllers import stand_in_controllers
from support.stand_ins import catalog_pointing_at, chart_repository
from trainstack.documents import dig
from trainstack.helm.constants import SECRET_BYTES

pytestmark = pytest.mark.install


def client_side(helm):
    return [] if run(helm, "version", "--short").out.startswith("v3") else ["--server-side=false"]


def assert_installed(cluster, bundle):
    assert set(uids(cluster, RUNTIMES)) == set(document(bundle / "bundle.yaml")["runtimes"])
    for namespace in document(bundle / "bundle.yaml")["workloadNamespaces"]:
        assert cluster.get("configmap", "flux-entrypoint", "-n", namespace)["data"]
        assert cluster.get("secret", "flux-seed", "-n", namespace)["data"]["seed"]


def test_a_vendored_bundle_installs_once_its_repositories_are_stopped(
    cli, helm, program, make, empty_cluster, charts, components, tmp_path
):
    program("docker-registry")
    trainer = [each for each in components if each["name"] == "kubeflow-trainer"]
    with (
        chart_repository(helm, tmp_path / "http", charts.glob("[ag]*")) as http,
        oci_registry(helm, tmp_path / "oci", charts.glob("kubeflow*")) as oci,
    ):
        over_http = catalog_pointing_at(tmp_path / "one", http, components)
        bundle = make("--data", over_http, "--data", catalog_pointing_at(tmp_path / "two", oci, trainer))
        assert f"pulling {oci}/kubeflow-trainer" in cli("vendor", bundle).ok().err
    environment = {**empty_cluster.env, "WEBHOOK_PAUSE": "0.5", "XDG_CACHE_HOME": tmp_path / "no-cache"}
    archive = bundle / releases(bundle)["kubeflow-trainer"].archive
    good = archive.read_bytes()
    archive.write_bytes(good + b"\0")
    refused = run(bundle / "install.sh", env=environment)
    assert refused.code == 1 and "does not match its lock" in refused.err
    assert run(helm, "list", "--all-namespaces", "--short", env=environment).ok().out.strip() == ""

    archive.write_bytes(good)
    with stand_in_controllers(empty_cluster):
        run(bundle / "install.sh", env=environment).ok()
    assert_installed(empty_cluster, bundle)


@pytest.mark.parametrize(("major", "vendored"), [(3, False), (4, False), (4, True)])
def test_helmfile_sync_installs_the_default_bundle(
    request, cli, program, make, empty_cluster, charts, components, tmp_path, major, vendored
):
    helm = request.getfixturevalue(f"helm{major}")
    environment = {**empty_cluster.env, "XDG_CONFIG_HOME": tmp_path / "config"}
    sync = [program("helmfile"), "--helm-binary", helm, "sync"]
    with chart_repository(helm, tmp_path / "http", charts.iterdir()) as address:
        bundle = make("--data", catalog_pointing_at(tmp_path / "data", address, components))
        if vendored:
            cli("vendor", bundle).ok()
            for archive in (tmp_path / "http").iterdir():
                archive.unlink()
        with stand_in_controllers(empty_cluster):
            run(*sync, cwd=bundle, env=environment).ok()
    assert_installed(empty_cluster, bundle)
    listed = run(helm, "list", "--all-namespaces", "--short", env=environment).ok().out
    assert set(listed.split()) == set(releases(bundle))
    cli("verify", bundle).ok()


def test_a_single_chart_takes_what_bundle_says(
    cli, helm, empty_cluster, upstream_charts, tmp_path, monkeypatch
):
    """The largest revision is an upgrade that replaces the runtimes. The estimate is never below it."""
    monkeypatch.setattr("trainstack.bundle.deployers.chart.NEARLY_FULL", 0)  # So that it says.
    namespaces = ",".join(f"team-{number}" for number in range(40))
    flags = ["--deployer", "chart", "--charts", upstream_charts, "--workload-namespace", namespaces]
    place = ["--namespace", "kubeflow-system"]
    upgrade = [helm, "upgrade", "--install", "kubeflow-trainer", tmp_path / "bundle", "--create-namespace"]
    for restarts in (0, 2):
        setting = f"training-runtimes:restarts={restarts}"
        told = (
            cli("bundle", "h100-eks-training", *flags, "--set", setting, "-o", tmp_path / "bundle").ok().err
        )
        with stand_in_controllers(empty_cluster):
            run(*upgrade, *place, *client_side(helm), env=empty_cluster.env).ok()
    secret = empty_cluster.get("secret", "sh.helm.release.v1.kubeflow-trainer.v2", *place)
    percent = 100 * len(base64.b64decode(secret["data"]["release"])) / SECRET_BYTES
    [estimate] = re.findall(r"about (\d+)% of the 1 MiB", told)
    assert int(estimate) - round(percent) in (0, 1, 2)


@pytest.mark.parametrize("source", ["stand-in", "real"])
def test_the_single_chart_installs_upgrades_and_rolls_back(request, helm, make, source):
    folder = request.getfixturevalue("charts" if source == "stand-in" else "upstream_charts")
    cluster = request.getfixturevalue("empty_cluster")
    name, namespace = ("ml", "ml-system") if source == "stand-in" else ("kubeflow-trainer", "kubeflow-system")
    flags = ["--deployer", "chart", "--charts", folder, "--workload-namespace", "default,theirs,made"]
    flags += ["--release-name", name, "--namespace", namespace] if source == "stand-in" else []

    def release(verb, *arguments):
        run(helm, verb, name, *arguments, "--namespace", namespace, env=cluster.env).ok()

    def state():
        seeds = [
            each for each in cluster.get("secrets", "-A")["items"] if each["metadata"]["name"] == "flux-seed"
        ]
        image = dig(cluster.get(RUNTIMES, "torch-distributed"), *RUNTIME_IMAGE)
        return uids(cluster, RUNTIMES), [each["data"]["seed"] for each in seeds], image

    cluster.kubectl("create", "namespace", "theirs").ok()
    bundle = make(*flags)
    release("install", bundle, "--create-namespace", *client_side(helm))  # No webhook is served yet.
    assert_installed(cluster, bundle)
    runtimes, seeds, image = state()
    assert len(set(seeds)) == 3

    with stand_in_controllers(cluster):
        changed = ["--set", "training-runtimes:runtimes.torch-distributed.image=example.test/torch:2"]
        release("upgrade", make(*flags, *changed, "--drop-runtime", "jax-distributed"), *client_side(helm))
        del runtimes["jax-distributed"]
        assert state() == (runtimes, seeds, "example.test/torch:2")
        release("rollback", "1")
    restored = state()
    assert restored[0].pop("jax-distributed") and restored == (runtimes, seeds, image)

    with stand_in_controllers(cluster):
        more = ["--set", "training-runtimes:runtimes.torch-distributed.restarts=2"]
        release("upgrade", make(*flags, *more), *client_side(helm))
    after = uids(cluster, RUNTIMES)
    assert [each for each, uid in runtimes.items() if uid != after[each]] == ["torch-distributed"]

    # The CRDs hold every job, so an uninstall stops at them until their policy is deleted.
    assert run(helm, "uninstall", name, "--namespace", namespace, env=cluster.env).code == 1
    assert "deletionTimestamp" not in cluster.get("crd", "trainjobs.trainer.kubeflow.org")["metadata"]
    cluster.kubectl("delete", "validatingadmissionpolicy", "trainstack-keep-crds").ok()
    wait_for(
        lambda: not cluster.kubectl("delete", "crd", "--all", "--dry-run=server").code, "the policy to go"
    )
    release("uninstall")
    assert "meta.helm.sh/release-name" not in cluster.get("namespace", "theirs")["metadata"].get(
        "annotations", {}
    )
    assert [cluster.get("namespace", each)["status"]["phase"] for each in ("theirs", "made")] == [
        "Active"
    ] * 2
