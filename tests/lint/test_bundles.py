"""A bundle as one system."""

import pytest

from support.commands import run, write_files
from support.linting import as_yaml, found, lint_json, manifest, widget_crd, write_chart

INDEX = """
    apiVersion: trainstack/v1alpha1
    kind: Bundle
    releases:
      - {name: operator, namespace: ops, chart: "oci://example.com/operator", version: 1.0.0,
         values: operator.yaml}
      - {name: widgets, namespace: ops, path: widgets, needs: [operator]}
"""
ABSENT = "release operator: the chart operator 1.0.0"
NO_SCHEMA = "no schema for Widget in example.com/v1; name its CRD with --crds"
OPERATOR = {
    "values.yaml": "replicas: 1\nsample: false",
    "templates/crd.yaml": as_yaml(widget_crd()),
    "templates/recreated.yaml": as_yaml(manifest("ConfigMap", "theirs", "pre-upgrade")),
    "templates/sample.yaml": "{{ if .Values.sample }}\n"
    + as_yaml(manifest("ConfigMap", "sample"))
    + "{{ end }}",
}


@pytest.fixture
def work(tmp_path):
    write_files(tmp_path / "b", {"bundle.yaml": INDEX, "operator.yaml": "replicas: 2"})
    write_chart(
        tmp_path / "b/widgets",
        {"templates/a.yaml": as_yaml(manifest("Widget", "a"), manifest("ConfigMap", "sample"))},
    )
    write_chart(tmp_path / "pulled/any-name", OPERATOR, name="operator", version="v1.0.0")
    return tmp_path


def test_absent_charts_are_unchecked_and_need_no_helm(cli, work):
    report = cli("lint", "b", "--strict", "--format", "json", cwd=work, env={"PATH": work}).ok().json
    assert [(each["file"], each["line"], each["reason"]) for each in report["unchecked"]] == [
        ("b/bundle.yaml", 4, f"{ABSENT} is not at hand. Pass --charts DIR, or vendor the bundle"),
        ("b/widgets/templates/a.yaml", 1, NO_SCHEMA),
    ]


def test_upstream_warnings_become_a_note(helm, work):
    report = lint_json("b", "--charts", "pulled", cwd=work)
    assert (report["findings"], report["unchecked"], report["checked"]) == ([], [], 4)
    assert report["notes"] == ["Warnings about the upstream templates of operator are left out."]


def test_another_version_is_named_and_not_used(work):
    write_chart(work / "pulled/any-name", {}, name="operator", version="2.0.0")
    reasons = [each["reason"] for each in lint_json("b", "--charts", "pulled", cwd=work)["unchecked"]]
    assert reasons == [f"{ABSENT} is not in --charts, which has another version: 2.0.0", NO_SCHEMA]


def test_a_vendored_bundle_names_the_origin_of_a_value(helm, work):
    run(helm, "package", "pulled/any-name", "-d", "b", cwd=work).ok()
    index = INDEX.replace("values:", "archive: operator-v1.0.0.tgz, values:")
    origins = "operator: {replica.count: 'overlays/eks.yaml:12'}"
    write_files(
        work / "b", {"bundle.yaml": index, "operator.yaml": "replica: {count: 2}", "origins.yaml": origins}
    )
    ((file, message),) = found("b", cwd=work, keys=("file", "message"))
    assert file == "b/operator.yaml"
    assert message.endswith("Did you mean 'replicas'? Set at overlays/eks.yaml:12.")


def test_values_can_make_two_releases_own_an_object(helm, work):
    write_files(work / "b", {"operator.yaml": "sample: true"})
    assert found("b", "--charts", "pulled", cwd=work) == ["release/shared-object"]


def test_a_bundle_whose_root_wraps_a_chart(helm, tmp_path):
    index = "apiVersion: trainstack/v1alpha1\nkind: Bundle\nreleases: [{name: all, namespace: ops, path: .}]"
    files = {
        "bundle.yaml": index,
        "values.yaml": "operator: {replicas: 2, logging: 1}",
        "crds/seed.yaml": as_yaml(widget_crd()),
        "templates/a.yaml": as_yaml(manifest("Widget", "a")),
    }
    write_chart(tmp_path / "charts/operator", OPERATOR, name="operator")
    assert found(write_chart(tmp_path, files), keys=("rule", "path")) == [
        ("values/unknown-key", "operator.logging")
    ]


def test_each_bundle_of_a_fleet_is_its_own_cluster(cli, tmp_path):
    for name in ("a", "b"):
        cli("bundle", "h100-eks-training", "-o", tmp_path / name).ok()
    report = lint_json(tmp_path)
    assert report["findings"] == []
    assert report["checked"] == 2 * lint_json(tmp_path / "a")["checked"]


@pytest.mark.parametrize("deployer", ["argocd", "fluxcd"])
def test_gitops_bundles_are_clean(deployer, cli, tmp_path):
    cli(
        "bundle",
        "h100-eks-training",
        "--deployer",
        deployer,
        "--repo",
        "https://example.com/a.git",
        "-o",
        tmp_path / "b",
    ).ok()
    cli("lint", tmp_path / "b", "--strict").ok()


def test_the_default_bundle_with_the_real_charts(cli, helm, charts_of, tmp_path):
    cli("bundle", "h100-eks-training", "-o", tmp_path / "b").ok()
    report = lint_json(tmp_path / "b", "--charts", charts_of(tmp_path / "b"))
    assert (report["findings"], report["unchecked"]) == ([], [])
    # The Secret of a real install was measured at 83%.
    assert any(
        f"kubeflow-trainer takes about {share}%" in note
        for note in report["notes"]
        for share in range(81, 86)
    )


def test_the_single_chart_with_the_real_trainer(cli, helm, upstream_chart, tmp_path):
    upstream_charts = upstream_chart("kubeflow-trainer", "2.3.0").parent
    cli(
        "bundle",
        "h100-eks-training",
        "--deployer",
        "chart",
        "--charts",
        upstream_charts,
        "-o",
        tmp_path / "b",
    ).ok()
    report = lint_json(tmp_path / "b")
    assert (report["findings"], report["unchecked"]) == ([], [])
