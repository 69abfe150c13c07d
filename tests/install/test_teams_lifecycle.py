"""Teams come and go by install.sh and uninstall.sh, with Helm 3 and 4. The upstream charts are stand-ins."""

import re
from dataclasses import dataclass
from pathlib import Path

import pytest

from install.bench import ONLY_HELM_4
from support import ROOT
from support.commands import run, trainstack, write_files
from support.control_plane import Cluster, wait_for
from support.controllers import stand_in_controllers
from support.stand_ins import stand_in_charts
from support.teams import NFS, kueue_crds, teams_recipe
from trainstack.bundlefile.charts import bundle_objects
from trainstack.bundlefile.index import read_index
from trainstack.documents import dump_all

pytestmark = pytest.mark.install

OLD = {"gpus": 8, "groups": ["old-devs"], "volumes": {"home": NFS}}
NEW = {"gpus": 8, "groups": ["new-devs"]}
DROPPED = ["flux-launch", "flux-distributed", "mpi-distributed", "deepspeed-distributed"]
CASES = ROOT / "tests/cases/faults"
ENFORCE = "pod-security.kubernetes.io/enforce"


@dataclass
class Teams:
    """A cluster, and one bundle folder that each install writes anew."""

    cluster: Cluster
    folder: Path

    @property
    def bundle(self):
        return self.folder / "bundle"

    def write(self, recipe, *flags):
        dropped = [f"--drop-runtime={each}" for each in DROPPED]
        trainstack("bundle", recipe, *dropped, *flags, "-o", self.bundle).ok()
        trainstack("vendor", self.bundle, "--charts", self.folder / "charts").ok()

    def script(self, name="install.sh"):
        env = {**self.cluster.env, "WEBHOOK_PAUSE": 1, "TIMEOUT": "3m"}
        return run(self.bundle / name, env=env, timeout=900)

    def preflight(self, *checks):
        rows = trainstack("preflight", self.bundle, "--format=json", env=self.cluster.env).json["checks"]
        return [tuple(each.values()) for each in rows if each["check"] in checks and each["status"] != "pass"]

    def queue(self, namespace):
        return self.cluster.get("localqueue", "default", "-n", namespace)["spec"]["clusterQueue"]

    def takes_a_job(self, namespace):
        return not self.cluster.kubectl(
            "create", "job", "x", "-n", namespace, "--image=a:1", "--dry-run=server"
        ).code


@pytest.fixture
def site(cli, helm, empty_cluster, tmp_path, monkeypatch):
    monkeypatch.setenv("TRAINSTACK_TEST_CRDS", str(tmp_path))  # Trainer's real CRDs would only take longer.
    components = cli("recipe", "kind-training", "--with", "kueue", "--format", "json").ok().json["components"]
    (kueue,) = [
        each for each in stand_in_charts(tmp_path / "charts", components) if each.name.startswith("kueue")
    ]
    write_files(kueue, {"crds/all.yaml": dump_all(kueue_crds()).encode()})
    with stand_in_controllers(empty_cluster):
        yield Teams(empty_cluster, tmp_path)


def test_no_step_deletes_a_namespace_a_job_or_data(site):
    cluster = site.cluster

    def install(teams):
        site.write(
            teams_recipe(site.folder, teams, service="kind", workloadNamespaces=["new"]), "--with=kueue"
        )
        site.script().ok()

    def lasting():
        found = cluster.get("namespaces,pv,pvc,jobs,serviceaccounts", "--all-namespaces")["items"]
        return {
            (each["kind"], each["metadata"]["uid"], each["metadata"].get("deletionTimestamp"))
            for each in found
            if each["metadata"]["name"] not in ("trainstack-watchdog", "trainstack-recorder")
        }

    def may_submit(group, namespace):
        asked = ("auth", "can-i", "create", "jobs", "-n", namespace, "--as=lee", f"--as-group={group}")
        return cluster.kubectl(*asked).code == 0

    cluster.apply(
        {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "old", "labels": {"ours": "stays"}}}
    )
    cluster.kubectl("create", "job", "earlier", "-n", "old", "--image=example.test/job").ok()
    install({"old": OLD})
    labels = cluster.get("namespace", "old")["metadata"]["labels"]
    assert (labels["ours"], labels[ENFORCE]) == ("stays", "baseline")
    assert (site.queue("old"), site.queue("new"), may_submit("old-devs", "old")) == (
        "team-old",
        "default",
        True,
    )
    before = lasting()
    assert {kind for kind, _, _ in before} >= {"Job", "PersistentVolume", "PersistentVolumeClaim"}

    install({"new": NEW})  # One team leaves, and a workload namespace becomes another.
    assert (may_submit("old-devs", "old"), may_submit("new-devs", "new")) == (False, True)
    assert (site.queue("new"), cluster.get("clusterqueue", "team-old")) == ("team-new", None)
    assert (site.takes_a_job("old"), site.takes_a_job("new")) == (True, False)  # No Kueue adds the label.

    site.script("uninstall.sh").ok()
    assert lasting() >= before
    assert not may_submit("new-devs", "new")


@ONLY_HELM_4
def test_a_former_teams_namespace_takes_jobs_with_the_shared_queue_and_without(site):
    def install(recipe, *flags):
        site.write(CASES / "former-team-refuses-jobs" / recipe, *flags)
        found = site.preflight("collision")
        site.script().ok()
        return site.queue("llm"), [status for _, _, status, _ in found]

    assert install("before.yaml") == ("team-llm", [])
    assert install("after.yaml") == ("team-llm", [])
    assert site.takes_a_job("llm")
    assert install("after.yaml", "--with=kueue") == ("default", [])
    assert install("after.yaml") == ("team-llm", ["warn"])


def test_no_install_loosens_pod_security_unasked(site):
    cluster, recipe = site.cluster, CASES / "team-lowers-pod-security/r.yaml"

    def level():
        return cluster.get("namespace", "secure")["metadata"]["labels"][ENFORCE]

    def tighten():
        cluster.kubectl("label", "namespace", "secure", "--overwrite", f"{ENFORCE}=restricted").ok()

    cluster.kubectl("create", "namespace", "secure").ok()
    cluster.kubectl("create", "serviceaccount", "default", "-n", "secure").ok()
    tighten()
    site.write(recipe)
    change, removal = f"{ENFORCE} from restricted to baseline", f"kubectl label namespace secure {ENFORCE}-"
    remedy = f"Set `podSecurity` for the team. To accept the bundle's level, run `{removal}`."
    assert [each for each in site.preflight("labels", "pods") if each[1] == "secure"] == [
        ("labels", "secure", "fail", f"The install would loosen {change}, so it is refused. {remedy}"),
        (
            "pods",
            "secure",
            "skip",
            "The install changes its level of Pod Security, so its pods were not judged.",
        ),
    ]
    refused = site.script()
    cause = f"the install would loosen Pod Security in the namespace secure: {change}."
    assert (refused.code, refused.err) == (1, f"error: {cause} {remedy} Nothing was changed.\n")
    chart = ("teams-namespaces", next(site.bundle.glob("*-teams-namespaces")), "--namespace=kube-system")
    assert cause in run("helm", "upgrade", "--install", *chart, "--take-ownership", env=cluster.env).err
    assert level() == "restricted"

    cluster.kubectl(*removal.split()[1:]).ok()
    site.script().ok()
    assert level() == "baseline"
    tighten()
    assert (site.script().code, level()) == (1, "restricted")
    site.write(recipe, "--set=teams:secure.podSecurity=baseline")
    assert site.preflight("labels") == [("labels", "secure", "warn", f"The install will change {change}.")]
    site.script().ok()
    assert level() == "baseline"


def test_nor_does_a_sync_of_argo_cd(cli, empty_cluster, tmp_path):
    """The test applies the objects as Argo CD does: by waves, and with no `lookup`."""
    flags = ("--deployer=argocd", "--repo=https://git.example.test/a.git", "-o", tmp_path / "b")
    cli("bundle", CASES / "team-lowers-pod-security/r.yaml", *flags).ok()
    objects = bundle_objects(tmp_path / "b", read_index(tmp_path / "b"))["teams-namespaces"]
    (namespace,) = [each.data for each in objects if "argocd.argoproj.io/sync-wave" not in each.annotations]
    empty_cluster.apply(*(each.data for each in objects if each.data is not namespace))
    empty_cluster.apply(
        {
            "apiVersion": "v1",
            "kind": "Namespace",
            "metadata": {"name": "secure", "labels": {ENFORCE: "restricted"}},
        }
    )

    def sync():
        flags = (
            "--server-side",
            "--force-conflicts",
            "--field-manager=argocd-controller",
            "--dry-run=server",
        )
        return empty_cluster.kubectl("apply", *flags, "--filename=-", stdin=dump_all([namespace]))

    wait_for(lambda: sync().code, "the policy")
    assert f"the sync would loosen {ENFORCE} from restricted to baseline." in sync().err
    empty_cluster.kubectl(*re.search("`kubectl ([^`]+)`", sync().err)[1].split()).ok()
    sync().ok()
