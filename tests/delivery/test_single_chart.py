"""`--deployer chart`, short of installing it."""

import shutil

import pytest

from catalog.made import options
from delivery.rig import by_kind, document, releases, team_catalog
from support.commands import read_files, run, write_files
from support.stand_ins import catalog_pointing_at, chart_repository
from trainstack.bundlefile.charts import bundle_objects
from trainstack.bundlefile.index import read_index
from trainstack.documents import dig, dump, merge
from trainstack.resident.names import RECORDER

SUBCHART = "charts/trainstack-objects"
CRD = f"{SUBCHART}/crds/clustertrainingruntimes.trainer.kubeflow.org.yaml"
SKIP = ("metadata", "labels", "trainer.kubeflow.org/webhook-validation")
PROBE = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: probe}\ndata: {{ toJson .Values.limits }}\n"
TEMPLATE = """
{{- define "team.name" }}{{ .Release.Name }}-{{ $.Values.extras.suffix }}{{ end }}
apiVersion: v1
kind: ConfigMap
metadata: {name: {{ include "team.name" . }}}
data: {zip: "008", braces: '{{ "{{" }} x }}'}
---
apiVersion: trainer.kubeflow.org/v1alpha1
kind: ClusterTrainingRuntime
metadata: {name: team, labels: {a: b}}
"""


@pytest.fixture
def own_charts(charts, tmp_path):
    return shutil.copytree(charts, tmp_path / "pulled")


def test_the_root_is_a_chart_with_no_hook_and_no_key(cli, helm, charts, tmp_path):
    bundle = tmp_path / "bundle"
    flags = ["--deployer", "chart", "--charts", charts, "--with", "kueue"]
    cli("bundle", "h100-eks-training", *flags, "-o", bundle, env={"PATH": ""}).ok()
    [release] = releases(bundle).values()
    assert (release.name, release.namespace, release.path) == ("kubeflow-trainer", "kubeflow-system", ".")
    run(helm, "lint", bundle).ok()
    output = run(helm, "template", bundle).ok()
    assert "helm.sh/hook" not in output.out
    runtimes = by_kind(output.objects, "ClusterTrainingRuntime")
    assert set(runtimes) == set(document(bundle / "bundle.yaml")["runtimes"])
    assert {dig(each, *SKIP) for each in runtimes.values()} == {"disabled"}
    seed = by_kind(output.objects, "Secret")["flux-seed"]["data"]["seed"]
    assert not [name for name, data in read_files(bundle).items() if seed.encode() in data]
    left_out = (bundle / "README.md").read_text().partition("leaves out ")[2].partition(".")[0]
    assert set(left_out.split(", ")) == {
        "aws-efa",
        "gpu-operator",
        "kueue",
        "kueue-cluster-queue",
        "kueue-local-queue-default",
    }


def test_a_go_template_sees_its_own_release_and_values(helm, make, charts, tmp_path):
    data = team_catalog(
        tmp_path / "data", {"team.yaml": TEMPLATE}, overrides={"suffix": "x"}, after=["kubeflow-trainer"]
    )
    objects = run(helm, "template", make("-d", "chart", "--charts", charts, "--data", data)).ok().objects
    assert by_kind(objects, "ConfigMap")["extras-x"] == {
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "metadata": {"name": "extras-x", "namespace": "team-tools"},
        "data": {"zip": "008", "braces": "{{ x }}"},
    }
    labels = {"a": "b", SKIP[2]: "disabled"}
    assert by_kind(objects, "ClusterTrainingRuntime")["team"]["metadata"] == {
        "name": "team",
        "labels": labels,
    }


def test_plain_objects_are_the_same_in_the_subchart_and_their_text_stays_text(helm, make, charts, tmp_path):
    script = {"run.sh": 'echo {{ fail "ran" }} <no value>\n'}
    ours = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "script"}, "data": script}
    data = team_catalog(tmp_path / "data", {"script.yaml.j2": f"{{% raw %}}\n{dump(ours)}{{% endraw %}}\n"})
    flags = ["--data", data, "--workload-namespace", "a,b"]
    single, several = make("-d", "chart", "--charts", charts, *flags), make(*flags, name="several")
    assert (single / SUBCHART / "templates/extras/configmap-script.yaml").is_file()
    rendered = run(helm, "template", single).ok().objects
    assert by_kind(rendered, "ConfigMap")["script"]["data"] == script
    assert [each.data for each in known(single) if each.data not in rendered] == []
    assert config_maps(single) == config_maps(several)


def known(bundle):
    """The objects that commands read without helm."""
    objects = bundle_objects(bundle, read_index(bundle)).values()
    return [each for release in objects for each in release if not each.preinstalled]


def config_maps(bundle):
    return {(x.namespace, x.name): x.data["data"] for x in known(bundle) if x.kind == "ConfigMap"}


def test_diff_sees_the_objects_of_the_subchart(cli, make, charts):
    flags = ["-d", "chart", "--charts", charts, "--workload-namespace"]
    report = cli("diff", make(*flags, "a"), make(*flags, "a,b", name="more"), "--format", "json").json
    assert [(each["change"], each["subject"], each["path"]) for each in report["changes"]] == [
        ("changed", "bundle", "workloadNamespaces"),
        ("added", "release kubeflow-trainer", "templates.flux-entrypoint-b/seed.yaml"),
        ("added", "release kubeflow-trainer", "templates.namespace-b.yaml"),
        ("added", "release kubeflow-trainer", "templates.files/flux-entrypoint-b/seed.yaml"),
        ("added", "ConfigMap/flux-entrypoint in b", ""),
    ]


def test_lint_warns_of_the_subchart_which_is_not_upstreams(cli, helm4, make, charts):
    bundle = make("-d", "chart", "--charts", charts)
    file = bundle / SUBCHART / "templates/flux-entrypoint-default/configmap-flux-entrypoint.yaml"
    misspelt = {"metadata": {"annotations": {"helm.sh/resource-policy": "kept"}}}
    file.write_text(dump(merge(document(file), misspelt)))
    findings = cli("lint", bundle, "--format", "json").json["findings"]
    assert [(each["rule"], each["severity"], each["file"]) for each in findings] == [
        ("release/resource-policy", "warning", str(file))
    ]


@pytest.mark.parametrize("flags", [[], ["--external", "kubeflow-trainer"]])
def test_the_recorder_follows_the_chart_to_another_namespace(helm4, make, charts, flags):
    bundle = make("-d", "chart", "--charts", charts, "--namespace", "ml", *flags)
    rendered = run(helm4, "template", bundle, "--namespace", "ml").ok().objects
    objects = {each["kind"]: each for each in rendered if dig(each, "metadata", "name") == RECORDER}
    assert {kind: each["metadata"].get("namespace") for kind, each in objects.items()} == {
        "ServiceAccount": "ml",
        "ConfigMap": "ml",
        "Service": "ml",
        "Deployment": "ml",
        "ClusterRole": None,
        "ClusterRoleBinding": None,
        "MutatingWebhookConfiguration": None,
        "ValidatingAdmissionPolicy": None,
        "ValidatingAdmissionPolicyBinding": None,
    }
    account = {"kind": "ServiceAccount", "name": RECORDER, "namespace": "ml"}
    assert objects["ClusterRoleBinding"]["subjects"] == [account]
    webhooks = objects["MutatingWebhookConfiguration"]["webhooks"]
    assert [each["clientConfig"]["service"]["namespace"] for each in webhooks] == ["ml"]
    assert "kubeflow-system" not in dump(list(objects.values()))


def test_a_null_erases_a_default_of_trainers_chart(helm, make, own_charts):
    files = {
        "values.yaml": "crds: {enabled: true}\njobset: {install: true}\nlimits: {a: x, b: x}\n",
        "templates/probe.yaml": PROBE,
    }
    write_files(own_charts / "kubeflow-trainer-2.3.0", files)
    bundle = make("-d", "chart", "--charts", own_charts, "--set", "kubeflow-trainer:limits.a=null")
    readme = (bundle / "README.md").read_text()
    assert (
        "--create-namespace --values values.yaml\n" in readme
        and "null in kubeflow-trainer.limits.a" in readme
    )
    objects = run(helm, "template", ".", "--values", "values.yaml", cwd=bundle).ok().objects
    assert by_kind(objects, "ConfigMap")["probe"]["data"] == {"b": "x"}


def test_the_crd_is_copied_only_if_the_release_would_own_it(helm4, make, charts, own_charts):
    plain = document(make("-d", "chart", "--charts", charts, "--release-name", "ml", "-n", "ml-system") / CRD)
    assert dig(plain, "metadata", "annotations", "meta.helm.sh/release-namespace") == "ml-system"
    off = make("-d", "chart", "--charts", charts, "--set", "kubeflow-trainer:crds.enabled=false", name="off")
    assert list(off.rglob("crds")) == []

    template = own_charts / "kubeflow-trainer-2.3.0/templates/clustertrainingruntimes.yaml"
    template.write_text(template.read_text().replace("scope: Cluster", 'scope: {{ print "Cluster" }}'))
    flags = ["-d", "chart", "--charts", own_charts, "--release-name", "ml", "-n", "ml-system"]
    assert document(make(*flags, name="rendered") / CRD) == plain


def test_trainers_chart_is_pulled_and_then_kept(cli, helm4, make, charts, components, tmp_path, cache):
    with chart_repository(helm4, tmp_path / "repository", charts.iterdir()) as address:
        flags = ["-d", "chart", "--data", catalog_pointing_at(tmp_path / "data", address, components)]
        before = read_files(make(*flags))
    shutil.rmtree(cache)
    assert read_files(make(*flags)) == before
    result = cli("bundle", "h100-eks-training", *flags, "-o", tmp_path / "other")
    assert result.code == 2 and "--charts DIR" in result.err and not (tmp_path / "other").exists()


def test_another_trainer_chart_of_the_same_version_needs_force(cli, make, own_charts):
    bundle = make("-d", "chart", "--charts", own_charts)
    write_files(own_charts, {"kubeflow-trainer-2.3.0/README.md": "changed"})
    arguments = ["bundle", "h100-eks-training", "-d", "chart", "--charts", own_charts, "-o", bundle]
    result = cli(*arguments)
    assert result.code == 2 and "no longer matches its lock" in result.err
    cli(*arguments, "--force").ok()


def test_500_namespaces_fit_and_a_release_that_helm_could_not_store_is_refused(cli, upstream_chart, tmp_path):
    def bundle(count):
        namespaces = options("--workload-namespace", [f"team-{number}" for number in range(count)])
        flags = ["-d", "chart", "--charts", upstream_chart("kubeflow-trainer", "2.3.0").parent, *namespaces]
        return cli("bundle", "h100-eks-training", *flags, "-o", tmp_path / f"bundle-{count}")

    bundle(500).ok()
    result = bundle(1100)
    assert result.code == 2 and "of the 1 MiB that Helm can store" in result.err


def test_a_chart_without_trainer_is_refused_too_if_helm_could_not_store_it(cli, tmp_path):
    namespaces = options("--workload-namespace", [f"team-{number}" for number in range(1800)])
    flags = ["-d", "chart", "--external", "kubeflow-trainer", *namespaces]
    result = cli("bundle", "h100-eks-training", *flags, "-o", tmp_path / "bundle")
    assert result.code == 2 and "of the 1 MiB that Helm can store" in result.err


def test_a_chart_without_trainer_is_read_without_helm(cli, make):
    flags = ["--external", "kubeflow-trainer", "--drop-runtime", "flux-launch,flux-launch-fullnode"]
    single, several = make("-d", "chart", *flags), make(*flags, name="several")
    assert cli("lint", single, "--format", "json", env={"PATH": ""}).ok().json["findings"] == []
    listed = [cli("images", each, env={"PATH": ""}).ok().out for each in (single, several)]
    assert listed[0] == listed[1] != ""
