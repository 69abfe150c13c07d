"""What a recipe's `teams` become."""

import pytest

from catalog.made import GPU, make
from support.commands import read_files
from support.teams import NFS, QUEUE_LABEL, teams_recipe
from trainstack.bundlefile.teams import Team
from trainstack.documents import dig, parse, read_file
from trainstack.helm.constants import SECRET_BYTES
from trainstack.helm.loading import load_chart
from trainstack.helm.size import stored_bytes
from trainstack.kube.pod_security import needs_of

LLM = {"gpus": 16, "borrow": 8, "groups": ["llm-devs"]}
FSX = {"fsx": {"id": "fs-0123456789abcdef0", "dnsName": "fs.example.test", "mountName": "abcd"}}
VOLUMES = {"data": {"claim": "mine", "mountPath": "/data", "readOnly": True}, "home": NFS, "scratch": FSX}
TEAMS = {
    "llm": {
        **LLM,
        "quota": {"memory": "4096Gi"},
        "identity": "arn:aws:iam::111122223333:role/llm",
        "volumes": VOLUMES,
    },
    "vision": {"gpus": 8, "labels": {"example.test/cost-centre": "42"}, "podSecurity": "baseline"},
}
NO_LOOSER = "validatingadmissionpolicybinding-trainstack-teams-no-looser.yaml"
REPO = "https://git.example.test/a.git"
FLUX_RUNTIMES = ["flux-launch", "flux-launch-fullnode", "flux-distributed"]
PODS = {"name": "pods", "nominalQuota": "1M"}


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    folder = tmp_path_factory.mktemp("teams")
    return make(folder, teams_recipe(folder, TEAMS))


def with_teams(folder, teams, *flags, **spec):
    return make(folder, teams_recipe(folder, teams, **spec), *flags)


def find(bundle, release, kind, name, namespace=None):
    (found,) = [
        each
        for each in bundle.objects(release)
        if (each["kind"], each["metadata"]["name"], each["metadata"].get("namespace"))
        == (kind, name, namespace)
    ]
    return found


def quotas(bundle, team):
    (group,) = find(bundle, "kueue-teams", "ClusterQueue", f"team-{team}")["spec"]["resourceGroups"]
    return group["flavors"][0]["resources"]


def test_each_team_has_its_quota_in_one_cohort(bundle):
    assert quotas(bundle, "llm") == [
        {"name": "memory", "nominalQuota": "4Ti"},
        {"name": GPU, "nominalQuota": "16", "borrowingLimit": "8"},
        PODS,
    ]
    assert quotas(bundle, "vision") == [{"name": GPU, "nominalQuota": "8"}, PODS]
    assert find(bundle, "kueue-teams", "LocalQueue", "default", "llm")["spec"] == {"clusterQueue": "team-llm"}
    assert bundle.index.teams == tuple(Team(*each) for each in TEAMS.items())
    readme = (bundle.folder / "README.md").read_text()
    assert "| llm | 16 | 8 | memory 4096Gi | `llm-devs` | `/data`, `/mnt/home`, `/mnt/scratch` |\n" in readme


def test_the_examples_are_the_first_teams(bundle):
    for each in bundle.examples:
        assert each["metadata"]["namespace"] == "llm"
        assert each["metadata"]["labels"] == {QUEUE_LABEL: "default"}
        assert each["spec"]["runtimeRef"]["kind"] == "TrainingRuntime"


def test_whatever_holds_jobs_or_data_is_kept_by_every_deployer(bundle):
    kinds = ("Namespace", "PersistentVolume", "PersistentVolumeClaim", "ServiceAccount")
    kept = [
        each
        for name in ("teams-namespaces", "kueue-teams")
        for each in bundle.objects(name)
        if each["kind"] in kinds
    ]
    assert sorted(f"{each['kind']}/{each['metadata']['name']}" for each in kept) == [
        *("Namespace/llm", "Namespace/vision"),
        *("PersistentVolume/team-llm.home", "PersistentVolume/team-llm.scratch"),
        *("PersistentVolumeClaim/home", "PersistentVolumeClaim/scratch"),
        *("ServiceAccount/trainer", "ServiceAccount/trainer"),
    ]
    for annotations in (each["metadata"]["annotations"] for each in kept):
        assert annotations["helm.sh/resource-policy"] == "keep"
        assert annotations["argocd.argoproj.io/sync-options"] == "Prune=false,Delete=false"
    volume = find(bundle, "kueue-teams", "PersistentVolume", "team-llm.scratch")["spec"]
    assert (volume["persistentVolumeReclaimPolicy"], volume["claimRef"]) == (
        "Retain",
        {"namespace": "llm", "name": "scratch"},
    )
    assert volume["csi"]["volumeAttributes"] == {"dnsname": "fs.example.test", "mountname": "abcd"}


@pytest.mark.parametrize("runtime", ["torch-distributed-fullnode", "mpi-distributed", "flux-launch"])
def test_render_shows_the_teams_account_and_volumes_in_every_pod(cli, bundle, runtime):
    job = bundle.folder / "examples" / f"{runtime}.yaml"
    (jobset,) = [
        each
        for each in cli("render", job, "--bundle", bundle.folder).ok().objects
        if each["kind"] == "JobSet"
    ]
    for pod in (
        dig(each, "template", "spec", "template", "spec") for each in jobset["spec"]["replicatedJobs"]
    ):
        assert pod["serviceAccountName"] == "trainer"
        assert {"name": "data", "persistentVolumeClaim": {"claimName": "mine"}} in pod["volumes"]
        assert {"name": "data", "mountPath": "/data", "readOnly": True} in pod["containers"][0][
            "volumeMounts"
        ]
    assert "teams-runtimes-vision" not in bundle.releases


@pytest.mark.parametrize(
    ("service", "annotation", "level"),
    [
        ("eks", "eks.amazonaws.com/role-arn", "topology.k8s.aws/network-node-layer-1"),
        ("gke", "iam.gke.io/gcp-service-account", "cloud.google.com/gce-topology-block"),
        ("aks", "azure.workload.identity/client-id", "kubernetes.azure.com/agentpool"),
    ],
)
def test_identity_and_topology_come_from_the_service(tmp_path, service, annotation, level):
    made = with_teams(tmp_path, {"llm": {**LLM, "identity": "who"}}, "--with", "topology", service=service)
    assert (
        find(made, "kueue-teams", "ServiceAccount", "trainer", "llm")["metadata"]["annotations"][annotation]
        == "who"
    )
    runtime = find(made, "teams-runtimes-llm", "TrainingRuntime", "torch-distributed", "llm")
    assert ("azure.workload.identity/use" in str(runtime)) == (service == "aks")
    (topology,) = [each for each in made.objects("kueue-cohort") if each["kind"] == "Topology"]
    levels = [each["nodeLabel"] for each in topology["spec"]["levels"]]
    assert (levels[0], levels[-1]) == (level, "kubernetes.io/hostname")


def enforced(made, team="llm"):
    return find(made, "teams-namespaces", "Namespace", team)["metadata"]["labels"][
        "pod-security.kubernetes.io/enforce"
    ]


def test_pod_security_is_as_strict_as_the_runtimes_allow(bundle, tmp_path):
    assert (enforced(bundle), enforced(bundle, "vision")) == ("privileged", "baseline")
    assert "refuses the pods of these runtimes: torch-distributed-fullnode, " in bundle.notices
    assert enforced(with_teams(tmp_path, {"llm": {"gpus": 0}}, service="kind")) == "baseline"


STRICT = {
    "runAsNonRoot": True,
    "allowPrivilegeEscalation": False,
    "seccompProfile": {"type": "RuntimeDefault"},
    "capabilities": {"drop": ["ALL"]},
}


@pytest.mark.parametrize(
    ("context", "spec", "level"),
    [
        (STRICT, {}, "restricted"),
        ({**STRICT, "runAsUser": 0}, {}, "baseline"),
        (STRICT, {"volumes": [{"name": "a", **NFS}]}, "baseline"),
        ({"capabilities": {"add": ["CHOWN"]}}, {}, "baseline"),
        (STRICT, {"volumes": [{"name": "a", "hostPath": {"path": "/a"}}]}, "privileged"),
        (STRICT, {"hostIPC": True}, "privileged"),
        ({"seccompProfile": {"type": "Unconfined"}}, {}, "privileged"),
    ],
)
def test_the_level_that_a_pod_needs(context, spec, level):
    assert needs_of([{"containers": [{"securityContext": context}], **spec}]).level == level


def test_notices(tmp_path):
    teams = {
        "a": {"gpus": 4},
        "b": {"gpus": 4, "borrow": 2},
        "c": {"gpus": 8, "quota": {"cpu": 96, "memory": "4Ti"}, "volumes": {"scratch": FSX}},
    }
    notices = with_teams(tmp_path, teams, workloadNamespaces=["old", "a"]).index.notices
    assert [each for each in notices if "team" in each] == [
        "These workload namespaces are no team's, so their jobs run only on GPUs that the teams leave idle: "
        "old. Make each a team to give it GPUs of its own.",
        "The team a has a quota of 4 GPUs, too few for one node of 8. "
        "A -fullnode job runs only on GPUs that other teams lend, and can take back.",
        "The team b has a quota of 4 GPUs, too few for one node of 8. A -fullnode job is never admitted.",
        "The team c has a quota of 96 for cpu, too little for one node: a runtime's pod asks for 172020m.",
        "A team has a volume on FSx for Lustre, and the bundle has no driver for it. "
        "Add --with fsx-csi, unless the cluster has one.",
    ]


def test_teams_stand_beside_the_shared_queue(tmp_path):
    flags = ("--with", "kueue", "--set", "training-runtimes:machine.gpuResource=amd.com/gpu")
    made = with_teams(tmp_path, {"llm": LLM}, *flags, workloadNamespaces=["llm", "old"])
    assert made.objects("kueue-local-queue-llm") == []
    assert [each["spec"] for each in made.objects("kueue-local-queue-old")] == [{"clusterQueue": "default"}]
    binding = find(made, "kueue-cluster-queue", "ValidatingAdmissionPolicyBinding", "trainstack-queue-jobs")
    assert dig(binding, "spec", "matchResources", "namespaceSelector", "matchExpressions", 0, "values") == [
        "old"
    ]
    assert GPU not in str(
        [made.objects(each) for each in ("teams-namespaces", "kueue-cohort", "kueue-teams")]
    )


def test_a_workload_namespace_that_is_no_teams_only_borrows(bundle):
    guest = find(bundle, "kueue-teams", "ClusterQueue", "team-default")["spec"]
    assert (guest["cohortName"], guest["fairSharing"]) == ("teams", {"weight": "0"})
    assert quotas(bundle, "default") == [{"name": GPU, "nominalQuota": "0"}, PODS]
    queue = find(bundle, "kueue-teams", "LocalQueue", "default", "default")
    assert queue["spec"] == {"clusterQueue": "team-default"}


@pytest.mark.parametrize(("gpus", "cohort", "nominal"), [("null", "teams", "0"), ("8", None, "8")])
def test_beside_teams_the_shared_queue_has_a_limit(tmp_path, gpus, cohort, nominal):
    made = with_teams(tmp_path, {"llm": LLM}, "--with=kueue", f"--set=kueue-cluster-queue:gpus={gpus}")
    spec = find(made, "kueue-cluster-queue", "ClusterQueue", "default")["spec"]
    resources = dig(spec, "resourceGroups", 0, "flavors", 0, "resources")
    assert (spec.get("cohortName"), resources) == (cohort, [{"name": GPU, "nominalQuota": nominal}, PODS])


def test_the_release_that_gives_up_a_queue_comes_first(tmp_path):
    made = with_teams(tmp_path, {"llm": LLM}, "--with=kueue", workloadNamespaces=["llm", "old"])
    queues = {
        each.name: each.needs
        for each in made.index.releases
        if "local" in each.name or each.name == "kueue-teams"
    }
    assert list(queues.items()) == [
        ("kueue-local-queue-llm", ("kueue-cluster-queue",)),
        ("kueue-teams", ("teams-namespaces", "kueue-cohort", "kueue-local-queue-llm")),
        ("kueue-local-queue-old", ("kueue-cluster-queue", "kueue-teams")),
    ]


def test_kueue_shares_idle_gpus_whatever_the_priority_and_has_the_charts_workers(cli, upstream_chart):
    path = ("managerConfig", "controllerManagerConfigYaml")
    selector = f"components.kueue.values.{'.'.join(path)}"
    (ours,) = (
        cli("query", "kind-training", "--with=kueue", "--show-secrets", "--selector", selector).ok().objects
    )
    assert ours["featureGates"] == {"PrioritySortingWithinCohort": False}
    assert ours["fairSharing"] == {
        "preemptionStrategies": ["LessThanOrEqualToFinalShare", "LessThanInitialShare"]
    }
    text = dig(read_file(upstream_chart("kueue", "0.19.2") / "values.yaml")[0].data, *path)
    assert ours["controller"] == parse(text, "")[0].data["controller"]


@pytest.mark.parametrize(
    ("flags", "is_told"),
    [
        ((), False),
        (("--os=amazonlinux",), True),
        (("--set=gpu-operator:cdi.enabled=false",), True),
        (("--set=training-runtimes:pod.runtimeClassName=nvidia",), True),
    ],
)
def test_a_toolkit_that_no_policy_can_hold_gets_a_notice(tmp_path, flags, is_told):
    notices = with_teams(tmp_path, {"llm": LLM}, *flags).notices
    assert ("accept-nvidia-visible-devices-envvar-when-unprivileged" in notices) == is_told


def test_the_shared_queues_policies_can_be_left_out(tmp_path):
    made = make(tmp_path, "kind-training", "--with", "kueue", "--set", "kueue-cluster-queue:enforce=false")
    assert [each["kind"] for each in made.objects("kueue-cluster-queue")] == [
        "ClusterQueue",
        "ResourceFlavor",
    ]


def test_the_flux_scripts_need_a_flux_runtime(bundle, tmp_path):
    def scripts(made):
        return [each.namespace for each in made.index.releases if each.component == "flux-entrypoint"]

    assert scripts(bundle) == ["default", "llm", "vision"]
    without = with_teams(tmp_path, {"llm": LLM}, dropRuntimes=FLUX_RUNTIMES)
    assert scripts(without) == []
    assert without.releases["training-runtimes"].needs == ("kubeflow-trainer",)
    asked = with_teams(
        tmp_path, {"llm": LLM}, "--set", "flux-entrypoint:enabled=true", dropRuntimes=FLUX_RUNTIMES
    )
    assert scripts(asked) == ["default", "llm"]


@pytest.mark.parametrize(
    ("deployer", "listings"),
    [
        ("helm", {"install.sh", "uninstall.sh", "helmfile.yaml"}),
        ("argocd", {"kustomization.yaml", f"000-teams-namespaces/templates/{NO_LOOSER}"}),
        ("fluxcd", {"kustomization.yaml", "fluxcd/training-runtimes.yaml"}),
    ],
)
def test_one_more_team_or_namespace_changes_only_the_lists_of_them(tmp_path, deployer, listings):
    def files(teams, namespaces):
        flags = ("--deployer", deployer, "--repo", REPO)
        return read_files(with_teams(tmp_path, teams, *flags, workloadNamespaces=namespaces).folder)

    before = files({"llm": LLM}, ["default"])
    after = files({"llm": LLM, "audio": {**LLM, "volumes": {"home": NFS}}}, ["default", "a"])
    changed = {name for name in before if before[name] != after[name]}
    policies = ["devices", "devices-from", "jobs", "orphans", "pods", "records", "releases", "resources"]
    bindings = {
        f"070-kueue-cohort/templates/validatingadmissionpolicybinding-trainstack-teams-{each}.yaml"
        for each in (*policies, "resources-namespaced")
    }
    guests = "070-kueue-cohort/templates/validatingadmissionpolicy-trainstack-teams-jobs.yaml"
    levels = "000-teams-namespaces/values.yaml"
    assert changed == {"README.md", "bundle.yaml", "checksums.txt", *listings, *bindings, guests, levels}


def test_the_first_team_renames_no_folder(bundle, default_bundle):
    folders = [{each.name for each in made.glob("[0-9]*")} for made in (default_bundle, bundle.folder)]
    assert folders[0] < folders[1]


def test_each_release_of_100_teams_fits_helms_secret(tmp_path):
    teams = {f"team-{number}": LLM for number in range(100)}
    made = with_teams(tmp_path, teams, dropRuntimes=FLUX_RUNTIMES)
    for chart in (load_chart(made.folder / each.path) for each in made.index.releases if each.path):
        assert (
            stored_bytes(chart, {}, [chart.text(name) for name in chart.object_templates()])
            < SECRET_BYTES / 4
        )


def test_a_resolved_recipe_gives_the_same_bundle(cli, bundle, tmp_path):
    cli("recipe", bundle.folder.parent / "recipe.yaml", "-o", tmp_path / "resolved.yaml").ok()
    again, first = read_files(make(tmp_path, tmp_path / "resolved.yaml").folder), read_files(bundle.folder)
    assert {name for name in again | first if again.get(name) != first.get(name)} == {
        "origins.yaml",
        "checksums.txt",
    }


def test_diff_explain_and_query_show_a_team(cli, tmp_path):
    old = teams_recipe(tmp_path / "old", {"llm": LLM, "gone": LLM})
    new = teams_recipe(tmp_path / "new", {"llm": {**LLM, "gpus": 32}})
    lines = cli("diff", old, new).out.splitlines()
    assert [each for each in lines if each[2:].startswith("team ")] == [
        "~ team llm: gpus: 16 -> 32",
        "- team gone",
    ]
    line = read_file(new)[0].locate(("spec", "teams", "llm", "gpus")).line
    steps = cli("explain", new, "teams:llm.gpus", "--set", "teams:llm.gpus=64", "--format", "json").ok().json
    assert [(each["line"], each["value"]) for each in steps["values"][0]["layers"]] == [
        (line, 32),
        (None, 64),
    ]
    assert cli("query", new, "--selector", "teams.llm.gpus").ok().out == "32\n"


def test_set_takes_a_team_away(cli, tmp_path):
    recipe = teams_recipe(tmp_path, {"llm": LLM, "gone": LLM})
    assert cli(
        "query", recipe, "--set", "teams:gone=null", "--selector", "teams", "-t", "json"
    ).ok().json == {"llm": LLM}
