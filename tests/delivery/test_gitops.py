"""The Argo CD and Flux CD deployers. No controller runs: CRDs, kustomize and helm judge the output."""

import json

import pytest

from delivery.rig import DEPLOYERS, REPO, by_kind, deployer_flags, document, releases, team_catalog
from support.commands import read_files, run, write_files
from trainstack.documents import dig, dump, dump_all

ODD_PATH = "my clusters/$(id) {{ x }} #1: `a`"
ODD_VALUES = {"gone": None, "zip": "008", "yes": "y", "text": "${HOME} {{ a }}\n$(id)"}
CONFIG_MAP = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: %s}\ndata: {a: b}\n"


@pytest.fixture
def built(program):
    return lambda bundle: run(program("kustomize"), "build", bundle).ok().objects


@pytest.fixture(scope="module")
def gitops_cluster(gitops_crds, cluster):
    cluster.install_crds(gitops_crds)
    names = ("argocd", "flux-system")
    cluster.apply(*({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": each}} for each in names))
    return cluster


@pytest.mark.parametrize("vendored", [False, True], ids=["remote", "vendored"])
@pytest.mark.parametrize(("deployer", "root"), [("argocd", "app-of-apps.yaml"), ("fluxcd", "sync.yaml")])
def test_the_real_crds_accept_the_output_and_keep_all_of_it(
    cli, make, built, gitops_cluster, charts, deployer, root, vendored
):
    flags = ["--repo", "git@git.example.test:a/b.git", "--repo-path", ODD_PATH, "--revision", "1.10"]
    flags += ["--set-json", f"gpu-operator:odd={json.dumps(ODD_VALUES)}"]
    bundle = make("--deployer", deployer, *flags, *([] if vendored else ["--with", "monitoring"]))
    if vendored:
        cli("vendor", bundle, "--charts", charts).ok()
    objects = [*built(bundle), document(bundle / root)]
    apply = ["apply", "--server-side", "--dry-run=server", "--validate=strict", "-o", "json", "-f", "-"]
    stored = gitops_cluster.kubectl(*apply, stdin=dump_all(objects)).ok().json["items"]
    for sent, kept in zip(objects, stored, strict=True):
        assert contains(kept, sent), sent
    spec = by_kind(stored, "Application" if deployer == "argocd" else "HelmRelease")["gpu-operator"]["spec"]
    values = bundle / releases(bundle)["gpu-operator"].values
    assert document(values)["odd"] == ODD_VALUES
    assert dig(spec, "source", "helm", "values") == values.read_text() or spec["values"] == document(values)

    objects[-1]["spec"]["misspelt"] = True
    assert "misspelt" in gitops_cluster.kubectl(*apply, stdin=dump(objects[-1])).err


def contains(kept, sent):
    """The API server may add defaults."""
    if isinstance(sent, dict):
        return all(key in kept and contains(kept[key], each) for key, each in sent.items())
    return kept == sent


def test_argo_waves_follow_the_releases(make, built):
    bundle = make("--deployer", "argocd", "--repo", REPO, "--repo-path", "./prod/", "--with", "kueue")
    apps = by_kind(built(bundle), "Application")
    waves = {
        name: int(app["metadata"]["annotations"]["argocd.argoproj.io/sync-wave"])
        for name, app in apps.items()
    }
    assert sorted(waves, key=waves.get) == list(releases(bundle)) and len(set(waves.values())) == len(waves)
    for name, app in apps.items():
        policy = app["spec"]["syncPolicy"]
        assert {"ServerSideApply=true", "RespectIgnoreDifferences=true"} < set(policy["syncOptions"])
        assert policy["retry"]["limit"] > 1
        assert app["spec"]["destination"]["namespace"] == releases(bundle)[name].namespace
    assert document(bundle / "app-of-apps.yaml")["spec"]["source"] == {
        "repoURL": REPO,
        "targetRevision": "main",
        "path": "prod",
    }
    trainer = apps["kubeflow-trainer"]
    assert trainer["spec"]["source"]["repoURL"] == "ghcr.io/kubeflow/charts"
    assert "finalizers" not in trainer["metadata"] and not trainer["spec"]["syncPolicy"]["automated"]["prune"]


def test_argo_ignores_all_that_differs_between_two_renderings(cli, helm4, make, built, charts_of):
    bundle = make("--deployer", "argocd", "--repo", REPO, "--with", "monitoring", "--with", "kueue")
    cli("vendor", bundle, "--charts", charts_of(bundle)).ok()
    random = set()
    for name, app in by_kind(built(bundle), "Application").items():
        first, second = (as_argo_renders(helm4, bundle, app) for _ in range(2))
        random |= {name} if first != second else set()
        for each in (*first, *second):
            drop_ignored(each, app["spec"].get("ignoreDifferences", ()))
        assert first == second, name
        blank = [each for each in by_kind(first, "Secret").values() if "tls.crt" in (each.get("data") or {})]
        assert blank == [], name
    assert random == {"flux-entrypoint-default", "kube-prometheus-stack"}


def ignored_by(built, bundle, name):
    return by_kind(built(bundle), "Application")[name]["spec"]["ignoreDifferences"]


def test_argo_leaves_the_compute_domains_schema_to_the_dra_driver(make, built):
    bundle = make("--deployer", "argocd", "--repo", REPO, "--with", "dra-driver")
    named = {
        name: [
            (rule["name"], rule["jsonPointers"]) for rule in ignored_by(built, bundle, name) if "name" in rule
        ]
        for name in ("gpu-operator", "nvidia-dra-driver-gpu")
    }
    assert named == {
        "gpu-operator": [("computedomains.resource.nvidia.com", ["/spec/versions"])],
        "nvidia-dra-driver-gpu": [],
    }


@pytest.mark.parametrize(
    ("service", "kinds"),
    [("aks", ["ValidatingWebhookConfiguration", "MutatingWebhookConfiguration"]), ("eks", [])],
)
def test_argo_ignores_the_selectors_that_aks_adds_to_webhooks(make, built, service, kinds):
    bundle = make("--deployer", "argocd", "--repo", REPO, "--service", service)
    rules = ignored_by(built, bundle, "kubeflow-trainer")
    selector = ".webhooks[]?.namespaceSelector"
    assert [rule["kind"] for rule in rules if selector in rule.get("jqPathExpressions", ())] == kinds


@pytest.mark.parametrize(
    ("flags", "rendered", "hook"),
    [
        (["--deployer", "argocd"], True, False),
        (["--deployer", "argocd", "--set", "kai-scheduler:kaiConfig.render=true"], True, False),
        (["--deployer", "argocd", "--set", "kai-scheduler:kaiConfigDeployer.enabled=true"], None, True),
        (["--deployer", "fluxcd"], None, None),
    ],
)
def test_kais_config_is_a_plain_object_under_argo_unless_the_user_chose(make, flags, rendered, hook):
    [file] = make("--with", "kai-scheduler", "--repo", REPO, *flags).glob("*kai-scheduler/values.yaml")
    values = document(file)
    assert (dig(values, "kaiConfig", "render"), dig(values, "kaiConfigDeployer", "enabled")) == (
        rendered,
        hook,
    )


def as_argo_renders(helm, bundle, app):
    source, namespace = app["spec"]["source"], app["spec"]["destination"]["namespace"]
    arguments = [
        source["helm"]["releaseName"],
        bundle / source["path"],
        "-n",
        namespace,
        "--kube-version",
        "1.34.0",
    ]
    result = run(helm, "template", *arguments, "-f", "-", stdin=source["helm"].get("values"))
    return [each for each in result.ok().objects if each]


def drop_ignored(data, rules):
    for rule in rules:
        if rule["kind"] == data["kind"] and rule.get("name") in (None, data["metadata"]["name"]):
            for pointer in rule.get("jsonPointers", ()):
                *parents, key = (step.replace("~1", "/") for step in pointer.split("/")[1:])
                (dig(data, *parents) or {}).pop(key, None)


@pytest.mark.parametrize(
    ("health", "sync", "compared", "phase", "expected"),
    [
        ("Healthy", "Synced", "new", "Succeeded", "Healthy"),
        ("Healthy", "OutOfSync", "new", "Succeeded", "Healthy"),
        ("Healthy", "OutOfSync", "new", None, "Progressing"),
        ("Healthy", "Synced", "old", "Succeeded", "Progressing"),
        ("Healthy", "Synced", "new", "Running", "Progressing"),
        ("Progressing", "Synced", "new", "Succeeded", "Progressing"),
        ("Degraded", "Synced", "new", "Succeeded", "Degraded"),
        ("Healthy", "OutOfSync", "new", "Failed", "Degraded"),
        (None, None, None, None, "Progressing"),
    ],
)
def test_argos_health_check_holds_a_wave_until_its_sync_ends(
    program, make, health, sync, compared, phase, expected
):
    bundle = make("--deployer", "argocd", "--repo", REPO)
    [script] = document(bundle / "argocd-cm-patch.yaml")["data"].values()
    app = document(bundle / "argocd/kubeflow-trainer.yaml")
    source = {"targetRevision": "2.3.0" if compared == "new" else "2.2.1"}
    status = {"health": {"status": health}, "sync": {"status": sync, "comparedTo": {"source": source}}}
    status |= {"operationState": {"phase": phase, "syncResult": {"source": source}}} if phase else {}

    def verdict(obj):
        text = f"obj = {as_lua(obj)}\nprint((function()\n{script}\nend)().status)"
        return run(program("lua"), "-", stdin=text).ok().out.strip()

    assert verdict({**app, "status": status if health else None}) == expected
    assert verdict({"metadata": {"name": "someone-elses"}, "status": status}) == "Healthy"


def as_lua(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"[{json.dumps(key)}] = {as_lua(each)}" for key, each in value.items()) + "}"
    return json.dumps(value) if isinstance(value, str) else "nil"


@pytest.mark.parametrize("vendored", [False, True], ids=["remote", "vendored"])
def test_flux_releases_have_their_order_their_sources_and_crd_upgrades(cli, make, built, charts, vendored):
    bundle = make("--deployer", "fluxcd", "--repo", REPO, "--repo-path", "prod")
    if vendored:
        cli("vendor", bundle, "--charts", charts).ok()
    objects = built(bundle)
    assert bool(by_kind(objects, "HelmRepository")) != vendored and not by_kind(objects, "Namespace")
    for name, release in releases(bundle).items():
        spec = by_kind(objects, "HelmRelease")[name]["spec"]
        assert [each["name"] for each in spec.get("dependsOn", ())] == list(release.needs)
        assert (spec["releaseName"], spec["targetNamespace"]) == (name, release.namespace)
        assert spec["install"]["crds"] == spec["upgrade"]["crds"] == "CreateReplace"
        chart = spec["chart"]["spec"]
        url = by_kind(objects, chart["sourceRef"]["kind"])[chart["sourceRef"]["name"]]["spec"]["url"]
        if local := release.path or release.archive:
            assert (url, chart["chart"]) == (REPO, f"./prod/{local}") and (bundle / local).exists()
        else:
            assert f"{url}/{chart['chart']}" == "/".join(filter(None, (release.repo, release.chart)))


@pytest.mark.parametrize(
    ("flags", "legacy", "version"),
    [([], ["gpu-operator"], "2.8"), (["--external", "gpu-operator"], [], "2.7")],
)
def test_flux_does_not_wait_for_every_gpu_node(make, built, flags, legacy, version):
    bundle = make("--deployer", "fluxcd", *flags)
    releases = by_kind(built(bundle), "HelmRelease")
    strategies = {
        name: each["spec"]["waitStrategy"]
        for name, each in releases.items()
        if "waitStrategy" in each["spec"]
    }
    assert strategies == {name: {"name": "legacy"} for name in legacy}
    assert f"Flux CD {version} or later" in (bundle / "README.md").read_text()


def test_flux_marks_trainers_crds_to_be_kept(helm4, make, built, charts, tmp_path):
    spec = by_kind(built(make("--deployer", "fluxcd")), "HelmRelease")["kubeflow-trainer"]["spec"]
    files = {
        "all.yaml": run(helm4, "template", charts / "kubeflow-trainer-2.3.0").ok().out,
        "kustomization.yaml": dump({"resources": ["all.yaml"], **spec["postRenderers"][0]["kustomize"]}),
    }
    objects = built(write_files(tmp_path / "rendered", files))
    kept = [
        each for each in objects if dig(each, "metadata", "annotations", "helm.sh/resource-policy") == "keep"
    ]
    assert sorted(each["metadata"]["name"].split(".")[0] for each in kept) == [
        "clustertrainingruntimes",
        "trainingruntimes",
        "trainjobs",
    ]


@pytest.mark.parametrize(
    ("revision", "key"), [("prod", "branch"), ("refs/tags/v1", "name"), ("a1" * 20, "commit")]
)
def test_flux_takes_any_git_address_and_revision(make, revision, key):
    bundle = make("--deployer", "fluxcd", "--repo", "git@git.example.test:a/b.git", "--revision", revision)
    spec = document(bundle / "fluxcd/_git.yaml")["spec"]
    assert (spec["url"], spec["ref"]) == ("ssh://git@git.example.test/a/b.git", {key: revision})


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["argocd"], "needs the Git repository"),
        (["argocd", "--repo", "clusters"], "not a Git address"),
        (["argocd", "--repo", f"{REPO}\nkind: x"], "control character"),
        (["argocd", "--repo", "https://me:token@git.example.test/a"], "holds a password"),
        (["argocd", "--repo", "https://token@git.example.test/a"], "holds a password or a token"),
        (["fluxcd", "--repo", "https://git.example.test/a?private_token=a"], "holds a password or a token"),
        (["argocd", "--repo", REPO, "--repo-path", "a/../../b"], "outside the repository"),
        (["argocd", "--repo", REPO, "--revision", "a b"], "not a name that Git allows"),
        (["fluxcd", "--revision", "prod"], "Add --repo"),
        (["fluxcd", "--repo", "file:///srv/git"], "Flux CD can't read"),
    ],
)
def test_bad_git_flags_are_refused(cli, tmp_path, flags, message):
    result = cli("bundle", "h100-eks-training", "--deployer", *flags, "-o", tmp_path / "bundle")
    assert result.code == 2 and message in result.err and not (tmp_path / "bundle").exists()


def test_a_flag_of_another_deployer_is_named(cli, make, tmp_path):
    flags = ["--repo", REPO, "--namespace", "a", "--release-name", "b"]
    result = cli("bundle", "h100-eks-training", *flags, "-o", tmp_path / "flagged").ok()
    assert [flag for flag in flags[::2] if f"{flag} has no effect" not in result.err] == []
    assert read_files(tmp_path / "flagged") == read_files(make())


@pytest.mark.parametrize("deployer", DEPLOYERS)
def test_every_deployer_carries_every_manifest_and_takes_a_seed(
    helm4, make, built, charts, tmp_path, deployer
):
    manifests = {"plain.yaml": CONFIG_MAP % "plain", "go.yaml": CONFIG_MAP % '"{{ .Release.Name }}"'}
    flags = ["--data", team_catalog(tmp_path / "data", manifests), "--seed-secret", "ours"]
    bundle = make(*deployer_flags(deployer, charts), *flags)
    paths = [each.path for each in releases(bundle).values()]
    if deployer in ("argocd", "fluxcd"):
        specs = [each["spec"] for each in built(bundle)]
        paths = [dig(each, "source", "path") or dig(each, "chart", "spec", "chart") for each in specs]
    folders = [bundle / path for path in paths if path and (bundle / path).is_dir()]
    objects = [each for folder in folders for each in run(helm4, "template", "extras", folder).ok().objects]
    ours = {"flux-entrypoint", "trainstack-watchdog", "trainstack-recorder"}
    assert set(by_kind(objects, "ConfigMap")) == {"plain", "extras", *ours}
    assert "flux-seed" not in by_kind(objects, "Secret")
    assert "secretName: ours" in dump(by_kind(objects, "ClusterTrainingRuntime")["flux-launch"])
