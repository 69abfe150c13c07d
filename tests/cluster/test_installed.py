"""`status` and `preflight` around real installs. The tests share one cluster, and undo their edits."""

import contextlib
import json

import pytest

from support.commands import run, trainstack
from support.control_plane import wait_for
from support.controllers import stand_in_controllers
from support.nodes import node, set_nodes
from support.objects import crd
from support.stand_ins import catalog_pointing_at, chart_repository, stand_in_chart, stand_in_charts

pytestmark = pytest.mark.install

DEFAULT = "h100-eks-training"
TORCH = "runtime ClusterTrainingRuntime torch-distributed"
CONTAINER = "/spec/template/spec/replicatedJobs/0/template/spec/template/spec/containers/0"
TRAINER = ("deployment", "kubeflow-trainer-controller-manager", "--namespace=kubeflow-system")


@pytest.fixture(scope="module")
def bundle(helm4, bundle_of, tmp_path_factory):
    """`bundle(*flags)` is the default bundle, with stand-in charts from a repository on loopback."""
    folder = tmp_path_factory.mktemp("charts")
    components = trainstack("recipe", DEFAULT, "--format", "json").ok().json["components"]
    charts = [*stand_in_charts(folder, components), stand_in_chart(folder, "kubeflow-trainer", "2.2.1")]
    with chart_repository(helm4, folder / "repository", charts) as address:
        data = catalog_pointing_at(folder / "data", address, components)
        yield lambda *flags: bundle_of(DEFAULT, "--data", data, *flags)


@pytest.fixture(scope="module")
def history(cluster, module_ask, bundle):
    """Installs Trainer 2.2 and upgrades it to 2.3. Gives the reports from before each step."""
    ask = module_ask
    set_nodes(cluster, node("a"))
    reports = {"empty": ask("status", bundle())}
    with stand_in_controllers(cluster):
        install(cluster, bundle("--trainer-version", "2.2"))
        reports |= {command: ask(command, bundle()) for command in ("preflight", "status")}
        reports["skipping"] = ask("preflight", bundle("--trainer-version", "2.4"))
        install(cluster, bundle())
        wait_for(lambda: ask("status", bundle()).code == 0, "the controllers", seconds=30)
    return reports


@pytest.fixture
def status(history, ask, bundle):
    return lambda *flags: ask("status", bundle(*flags))


@pytest.fixture
def preflight(history, ask, bundle):
    return lambda *flags: ask("preflight", bundle(*flags))


def install(cluster, folder):
    run(folder / "install.sh", env={**cluster.env, "WEBHOOK_PAUSE": 1}).ok()


@contextlib.contextmanager
def restored(cluster, *what):
    """Put an object back as it was, whatever the block does to it."""
    saved = cluster.get(*what)
    yield
    if not cluster.get(*what):
        del saved["metadata"]["resourceVersion"]
        cluster.kubectl("create", "-f", "-", stdin=json.dumps(saved)).ok()
    del saved["metadata"]["uid"]
    saved["metadata"].pop("resourceVersion", None)
    saved["metadata"]["resourceVersion"] = cluster.get(*what)["metadata"]["resourceVersion"]
    cluster.kubectl("replace", "-f", "-", stdin=json.dumps(saved)).ok()


def patch(cluster, what, op, path, value=None, *flags):
    change = [{"op": op, "path": path, "value": value}]
    cluster.kubectl("patch", *what, "--type=json", "--patch", json.dumps(change), *flags).ok()


def test_nothing_installed(history):
    failures = history["empty"].failures
    assert failures["release kubeflow-trainer"] == "It is not installed in kubeflow-system."
    assert failures[TORCH].startswith("It is missing, and so is its kind")
    assert {check.split()[0] for check in history["empty"].of("pass")} == {"nodes", "gpus", "fabric", "pods"}


def test_from_2_2_to_2_3_needs_ownership_of_the_crds(history):
    assert (history["preflight"].code, list(history["preflight"].warnings)) == (0, ["upgrade Trainer"])
    assert "2.2.1 to 2.3.0 needs ownership of its CRDs" in history["preflight"].warnings["upgrade Trainer"]
    assert history["status"].failures["release kubeflow-trainer"] == "It has the chart 2.2.1, not 2.3.0."
    assert "skips 2.3" in history["skipping"].failures["upgrade Trainer"]


@pytest.mark.parametrize(
    "flags", [("--trainer-version", "2.2"), ("--set", "kubeflow-trainer:crds.enabled=false")]
)
def test_going_back_would_delete_the_crds(preflight, flags):
    failures = preflight(*flags).failures
    assert list(failures) == ["upgrade Trainer"]
    assert "would delete its CRDs, and with them every TrainJob" in failures["upgrade Trainer"]


def test_a_fresh_install_is_clean(status, preflight):
    for report in (status(), preflight()):
        assert (report.code, {each["status"] for each in report.checks}) == (0, {"pass"})
    assert {
        "release gpu-operator",
        "controller Deployment kubeflow-system/kubeflow-trainer-controller-manager",
        TORCH,
        "object ConfigMap default/flux-entrypoint",
        "object Secret default/flux-seed",
    } < status().of("pass").keys()


@pytest.mark.parametrize(
    ("what", "check"),
    [
        (("clustertrainingruntime", "torch-distributed"), TORCH),
        (("configmap", "flux-entrypoint"), "object ConfigMap default/flux-entrypoint"),
        (("secret", "flux-seed"), "object Secret default/flux-seed"),
    ],
)
def test_a_deleted_object(cluster, status, what, check):
    with restored(cluster, *what):
        cluster.kubectl("delete", *what).ok()
        report = status()
    assert (report.code, list(report.failures)) == (1, [check])
    assert report.failures[check].startswith("It is missing")


@pytest.mark.parametrize(
    ("edit", "told"),
    [
        (("replace", f"{CONTAINER}/image", "mine:1"), "containers[0].image is 'mine:1', not 'pytorch/"),
        (("add", f"{CONTAINER}/workingDir", "/work"), "containers[0].workingDir was added"),
        (("remove", f"{CONTAINER}/volumeMounts/2"), "containers[0].volumeMounts[2] was removed"),
        (("remove", "/spec/mlPolicy/torch"), "spec.mlPolicy.torch was removed"),
        (("replace", "/spec/mlPolicy/numNodes", 4), "spec.mlPolicy.numNodes is 4, not 1"),
        (("remove", "/metadata/labels/trainer.kubeflow.org~1framework"), "framework was removed"),
    ],
)
def test_an_edited_runtime(cluster, status, edit, told):
    what = ("clustertrainingruntime", "torch-distributed")
    with restored(cluster, *what):
        patch(cluster, what, *edit)
        report = status()
    assert (report.code, list(report.failures)) == (1, [TORCH])
    assert told in report.failures[TORCH]


def test_an_added_label_and_another_spelling_of_a_quantity_are_no_drift(cluster, status):
    what = ("clustertrainingruntime", "torch-distributed-fullnode")
    with restored(cluster, *what):
        cluster.kubectl("label", *what, "team=vision").ok()
        patch(cluster, what, "replace", f"{CONTAINER}/resources/limits/nvidia.com~1gpu", "8")
        assert status().code == 0


def test_an_edited_script(cluster, status):
    what = ("configmap", "flux-entrypoint")
    with restored(cluster, *what):
        patch(cluster, what, "replace", "/data/entrypoint.sh", "exit 0")
        (message,) = status().failures.values()
    assert "data.entrypoint.sh was changed" in message


def test_a_runtime_that_a_finalizer_keeps_from_going(cluster, status):
    what = ("clustertrainingruntime", "torch-distributed")
    with restored(cluster, *what):
        patch(cluster, what, "add", "/metadata/finalizers", ["trainer.kubeflow.org/resource-in-use"])
        cluster.kubectl("delete", *what, "--wait=false").ok()
        failures = status().failures
        patch(cluster, what, "remove", "/metadata/finalizers")
    assert failures[TORCH].startswith("It is being deleted")


def test_a_controller_that_is_not_ready(cluster, status):
    def report_ready(count):
        change = {"status": {"readyReplicas": count, "availableReplicas": count}}
        cluster.kubectl("patch", *TRAINER, "--subresource=status", "--patch", json.dumps(change)).ok()

    report_ready(0)
    failures = status().failures
    report_ready(1)
    assert list(failures.values()) == ["0 of 1 pods are ready."]


@pytest.mark.parametrize("name", ["trainstack-watchdog", "trainstack-recorder"])
def test_a_resident_program_that_is_not_ready_only_warns(cluster, status, name):
    def report_ready(count):
        change = json.dumps({"status": {"readyReplicas": count, "availableReplicas": count}})
        program = ("deployment", name, "--namespace=kubeflow-system")
        cluster.kubectl("patch", *program, "--subresource=status", "--patch", change).ok()

    report_ready(0)
    report = status()
    report_ready(1)
    warning = "0 of 1 pods are ready. Jobs start and end without it."
    assert (report.code, list(report.warnings.values())) == (0, [warning])


def test_a_bundle_that_has_changed_since(status):
    report = status("--set", "gpu-operator:driver.enabled=false", "--seed-secret", "our-seed")
    assert "differ from the bundle's at driver.enabled" in report.warnings["release gpu-operator"]
    assert (
        report.failures["object Secret default/our-seed"] == "It is missing, and the runtimes' pods mount it."
    )


def test_a_runtime_that_is_not_the_releases_own_collides(cluster, preflight):
    what = ("clustertrainingruntime", "torch-distributed")
    with restored(cluster, *what):
        cluster.kubectl("annotate", *what, "--overwrite", "meta.helm.sh/release-name=theirs").ok()
        failures = preflight().failures
    assert (
        "torch-distributed (of the release kubeflow-system/theirs)" in failures["collision training-runtimes"]
    )


def test_flux_cd_is_read_through_helms_record_and_the_helm_release(cluster, status, preflight):
    """Flux CD runs real Helm, so the releases of install.sh stand for its own."""
    flags = ("--deployer", "fluxcd")
    assert status(*flags).code == 0
    # Going back is only a warning while all of Trainer's CRDs are marked to be kept, as install.sh left them.
    back, what = (*flags, "--trainer-version", "2.2"), ("crd", "trainjobs.trainer.kubeflow.org")
    assert "Never prune them" in preflight(*back).warnings["upgrade Trainer"]
    cluster.kubectl("annotate", *what, "helm.sh/resource-policy-").ok()
    failures = preflight(*back).failures
    cluster.kubectl("annotate", *what, "helm.sh/resource-policy=keep").ok()
    assert list(failures) == ["upgrade Trainer"]

    cluster.apply(crd("HelmRelease", "helm.toolkit.fluxcd.io", version="v2"))
    cluster.install_crds()
    cluster.kubectl("create", "namespace", "flux-system").ok()
    for name, ready in {"kubeflow-trainer": "True", "training-runtimes": "False"}.items():
        conditions = [{"type": "Ready", "status": ready, "message": "dependency is not ready"}]
        head = {"apiVersion": "helm.toolkit.fluxcd.io/v2", "kind": "HelmRelease"}
        cluster.apply(
            {
                **head,
                "metadata": {"name": name, "namespace": "flux-system"},
                "status": {"conditions": conditions},
            }
        )
    report = status(*flags)
    assert "release kubeflow-trainer" in report.of("pass")
    assert (
        report.failures["release training-runtimes"]
        == "Its HelmRelease is not ready. dependency is not ready"
    )
    assert report.failures["release gpu-operator"] == "There is no HelmRelease of this name in flux-system."
