"""Each remedy that changes a cluster is followed to its end."""

import json
import re
import shutil

import pytest

from install.bench import OLD, ONLY_HELM_3, ONLY_HELM_4, TRAINER
from support.commands import run
from support.objects import crd
from trainstack.resident import names
from trainstack.trainer.constants import TRAINER_API
from trainstack.trainer.upgrades import CRD_NAMES

pytestmark = pytest.mark.install

EXTERNAL = ("--external", "kubeflow-trainer")
TORCH = ("clustertrainingruntime", "torch-distributed")


def trainer_chart(bench, *flags):
    return next(bench.bundle(*flags).rglob("kubeflow-trainer-*.tgz"))


def schemas(bench):
    return [bench.cluster.get("crd", name)["spec"]["versions"] for name in CRD_NAMES]


def test_the_crds_of_an_uninstalled_2_2_are_taken_over(any_bench):
    bench = any_bench
    bench.install(*OLD).ok()
    jobs = bench.add_job()
    bench.run(bench.bundle(*OLD) / "uninstall.sh", "--with-trainer").ok()
    assert bench.check("preflight") == {}
    assert "install.sh takes them over" in bench.check("preflight", status="warn")["upgrade Trainer"]
    bench.install().ok()
    assert (bench.check("status"), bench.jobs()) == ({}, jobs)
    made = bench.run("helm", "template", trainer_chart(bench), "--kube-version=1.34.0").ok().objects
    new = {
        each["metadata"]["name"]: each["spec"]["versions"]
        for each in made
        if each and "versions" in each.get("spec", {})
    }
    assert [each[0]["schema"] for each in schemas(bench)] == [new[name][0]["schema"] for name in CRD_NAMES]


def test_the_readmes_commands_upgrade_from_2_2_with_the_flag_that_preflight_names(bench, helm):
    bench.install(*OLD).ok()
    jobs = bench.add_job()
    assert "Give Helm --take-ownership once" in bench.check("preflight", status="warn")["upgrade Trainer"]
    is_4 = run(helm, "version", "--short").out.startswith("v4")
    flags = "--take-ownership" + (" --server-side=false --wait=legacy" if is_4 else "")
    for command in re.findall(r"^    (helm .*)", (bench.bundle() / "README.md").read_text(), re.MULTILINE):
        run("bash", "-c", f"{command} {flags}", cwd=bench.bundle(), env=bench.cluster.env).ok()
    assert (bench.check("status"), bench.jobs()) == ({}, jobs)


@ONLY_HELM_4
def test_a_trainer_that_was_applied_without_helm_is_adopted_and_never_touched(bench):
    rendered = bench.run("helm", "template", *TRAINER, trainer_chart(bench, *OLD), "--include-crds").ok().out
    bench.cluster.kubectl("create", "namespace", "kubeflow-system")
    bench.cluster.kubectl("create", "--namespace=kubeflow-system", "-f", "-", stdin=rendered).ok()
    bench.cluster.install_crds()
    jobs = bench.add_job()
    before = bench.cluster.get("deployments,crd", "-A")

    assert bench.check("preflight")["collision Trainer"].endswith("with --external kubeflow-trainer.")
    refused = bench.install()
    assert (refused.code, "with --external kubeflow-trainer." in refused.err) == (1, True), refused.err
    assert bench.check("preflight", *EXTERNAL)["external kubeflow-trainer"].endswith("--trainer-version 2.2.")
    assert bench.check("preflight", *EXTERNAL, *OLD) == {}
    bench.install(*EXTERNAL, *OLD).ok()
    assert bench.check("status", *EXTERNAL, *OLD) == {}
    bench.run(bench.bundle(*EXTERNAL, *OLD) / "uninstall.sh", "--with-trainer").ok()
    assert bench.cluster.get(*TORCH) is None
    records = [f"{plural}.{names.GROUP}" for plural in names.PLURALS.values()]
    bench.cluster.kubectl("delete", "crd", *records).ok()  # No uninstall removes these.
    assert (bench.cluster.get("deployments,crd", "-A"), bench.jobs()) == (before, jobs)


@ONLY_HELM_3
def test_a_release_that_has_left_the_bundle_is_removed_only_if_that_is_safe(bench):
    bench.install("--workload-namespace", "team-a").ok()
    jobs = bench.add_job()
    notes = [line for line in bench.install(*EXTERNAL).ok().err.splitlines() if line.startswith("Note")]
    assert ["flux-entrypoint-team-a" in note for note in notes] == [True]
    bench.follow(notes[0])
    off = [f"--set={name}:enabled=false" for name in ("kubeflow-trainer", "training-runtimes")]
    told = bench.install(*off).ok().err
    assert "kubeflow-trainer is not in this bundle. Removing it would delete its CRDs" in told
    assert ("uninstall kubeflow-trainer" in told, "team-a" in told, bench.jobs()) == (False, False, jobs)


@ONLY_HELM_4
def test_a_runtime_of_the_same_name_is_kept_or_replaced(bench):
    without = ("--drop-runtime", TORCH[1])
    bench.install(*without).ok()
    spec = bench.cluster.get(TORCH[0], "jax-distributed")["spec"]
    head = {"apiVersion": TRAINER_API, "kind": "ClusterTrainingRuntime", "metadata": {"name": TORCH[1]}}
    bench.cluster.apply({**head, "spec": spec})
    advice = bench.check("preflight")["collision training-runtimes"]
    assert "--drop-runtime NAME" in advice
    assert bench.check("preflight", *without) == {}
    assert advice.endswith("save a copy and delete them.")
    bench.cluster.kubectl("delete", *TORCH).ok()
    bench.install().ok()
    assert bench.check("status") == {}


@ONLY_HELM_3
def test_what_is_missing_comes_back_with_the_next_install(bench):
    bench.install().ok()
    bench.cluster.kubectl("delete", "/".join(TORCH), "configmap/flux-entrypoint").ok()
    bench.cluster.kubectl("delete", "deployments", "--all", "--namespace=kubeflow-system").ok()
    advice = bench.check("status")
    # The watchdog and the recorder are each missed twice: as an object, and as a controller.
    assert list(advice.values()) == ["It is missing. Install the bundle again."] * 7
    bench.install().ok()
    assert bench.check("status") == {}


@ONLY_HELM_4
def test_a_jobset_crd_that_is_left_over(bench):
    bench.cluster.apply(crd("JobSet", "jobset.x-k8s.io"))
    bench.follow(bench.check("preflight")["collision JobSet"])
    assert bench.check("preflight") == {}


@ONLY_HELM_4
def test_values_that_were_set_by_hand_are_named_and_not_shown(bench):
    ours = ("--set", "kubeflow-trainer:manager.replicas=1")
    bench.install(*ours).ok()
    assert "values kubeflow-trainer" not in bench.check("preflight", status="warn")
    by_hand = ("--reuse-values", "--set", "manager.password=hunter2")
    bench.run("helm", "upgrade", *TRAINER, trainer_chart(bench), *by_hand).ok()
    advice = bench.check("preflight", *ours, status="warn")["values kubeflow-trainer"]
    assert (advice.startswith("The install would reset manager.password,"), "hunter2" in advice) == (
        True,
        False,
    )
    kept = (*ours, "--set", "kubeflow-trainer:manager.password=hunter2")
    assert "values kubeflow-trainer" in bench.check("preflight", *kept, status="pass")


def test_it_runs_from_any_path_and_through_a_link(bench, tmp_path):
    flags = ("--set", "kubeflow-trainer:manager.replicas=1")
    folder = shutil.copytree(bench.bundle(*flags), tmp_path / 'Acme, "Inc" 100%z it\'s $(x) é')
    (tmp_path / "link").symlink_to(folder / "install.sh")
    run("./link", cwd=tmp_path, env=bench.settings()).ok()
    assert "release kubeflow-trainer" in bench.check("status", *flags, status="pass")


def stuck_pod(cluster, name, status):
    spec = {"containers": [{"name": "manager", "image": "example.test/a"}]}
    metadata = {"name": name, "namespace": "kubeflow-system"}
    cluster.apply({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec})
    change = json.dumps({"status": status})
    cluster.kubectl("patch", "pod", name, *TRAINER[1:], "--subresource=status", "--patch", change).ok()


def container(**fields):
    return {"containerStatuses": [{"ready": False, "name": "manager", **fields}]}


def test_a_wait_that_fails_shows_what_is_stuck(bench):
    cluster = bench.cluster
    cluster.kubectl("create", "namespace", "kubeflow-system")
    cluster.apply(
        {
            "apiVersion": "v1",
            "kind": "ServiceAccount",
            "metadata": {"name": "default", "namespace": TRAINER[2]},
        }
    )
    # The server may have warned of an earlier test's Service, if that came while it checked their addresses.
    cluster.kubectl("delete", "events", "--all", "--namespace", TRAINER[2]).ok()
    stuck_pod(cluster, "a", container(state={"waiting": {"reason": "ErrImagePull", "message": "not found"}}))
    crashed = {"terminated": {"reason": "OOMKilled", "exitCode": 137}}
    stuck_pod(cluster, "b", container(state={"waiting": {"reason": "CrashLoopBackOff"}}, lastState=crashed))
    stuck_pod(
        cluster, "c", {"conditions": [{"type": "PodScheduled", "status": "False", "message": "0/3 nodes"}]}
    )
    event = {"apiVersion": "v1", "kind": "Event", "metadata": {"name": "e", "namespace": TRAINER[2]}}
    about = {"kind": "ReplicaSet", "name": "d", "namespace": TRAINER[2]}
    cluster.apply(
        {**event, "type": "Warning", "reason": "FailedCreate", "message": "quota", "involvedObject": about}
    )
    bench.gateway.pods_start = False
    failed = bench.install(TIMEOUT="3s")
    assert failed.code == 1
    assert [line for line in failed.err.splitlines() if line.startswith("  ")] == [
        "  a, container manager: ErrImagePull: not found",
        "  b, container manager: CrashLoopBackOff (it last ended with OOMKilled, exit code 137)",
        "  c has no node: 0/3 nodes",
        "  ReplicaSet d: FailedCreate: quota",
    ], failed.err
    bench.gateway.pods_start = True
    bench.install().ok()


def restarts(bench):
    runtime = bench.cluster.get(*TORCH)
    return runtime["spec"]["template"]["spec"]["failurePolicy"]["maxRestarts"], runtime["metadata"]["uid"]


def test_only_the_script_replaces_a_runtime_that_has_a_finalizer(bench):
    more = ("--set", "training-runtimes:runtimes.torch-distributed.restarts=2")
    bench.install().ok()
    jobs, (_, uid) = bench.add_job(), restarts(bench)
    other = bench.cluster.get("clustertrainingruntime", "jax-distributed")
    in_use = '{"metadata": {"finalizers": ["trainer.kubeflow.org/resource-in-use"]}}'
    bench.cluster.kubectl("patch", *TORCH, "--type=merge", "--patch", in_use).ok()
    held = bench.cluster.get(*TORCH)
    assert bench.check("preflight", *more, status="pass")["upgrade runtimes"] == (
        "The failurePolicy of torch-distributed can't be changed in place. install.sh makes them anew."
        " With helm or helmfile: First delete the TrainJobs that name them, for which a finalizer holds them."
    )
    chart = next(bench.bundle(*more).glob("*-training-runtimes"))
    assert "immutable" in bench.run("helm", "upgrade", "training-runtimes", chart, *TRAINER[1:]).err
    assert bench.cluster.get(*TORCH) == held

    bench.install(*more).ok()
    assert restarts(bench)[0] == 2 and restarts(bench)[1] != uid
    assert bench.cluster.get("clustertrainingruntime", "jax-distributed") == other
    assert (bench.check("status", *more), bench.jobs()) == ({}, jobs)


@ONLY_HELM_4
def test_with_argo_cd_a_runtime_whose_restarts_change_is_deleted_by_hand(bench):
    more = ("--set", "training-runtimes:runtimes.torch-distributed.restarts=2")
    flags = (*more, "--deployer", "argocd", "--repo", "https://git.example.test/a.git")
    bench.install().ok()
    jobs = bench.add_job()
    bench.follow(bench.check("preflight", *flags)["upgrade runtimes"])
    chart = next(bench.bundle(*flags).glob("*-training-runtimes"))
    bench.cluster.apply(*run("helm", "template", chart).ok().objects)
    assert (restarts(bench)[0], bench.jobs()) == (2, jobs)
