"""The `values/` rules, which need no helm."""

import pytest

from support.linting import as_yaml, found, manifest, write_chart
from trainstack.bundle.chart_values import lint_values
from trainstack.documents import Location, format_path, parse, read_file
from trainstack.helm.chart import Chart
from trainstack.helm.loading import load_chart

FILES = {
    "Chart.yaml": """
name: top
version: 1.0.0
dependencies:
  - {name: sub, alias: db, condition: "db.install, global.db", tags: [storage]}
  - {name: absent}
""",
    "values.yaml": """
image: {repository: a, tag: b}
debug: false
labels: {}
resources: {limits: {cpu: 1}}
server: {tls: {enabled: false}}
workers: []
pools: {main: {size: 1}}
base: {port: 1}
note: "{{ .Values.fromTpl }}"
""",
    "templates/_helpers.tpl": """
{{ define "image" }}{{ .image.repository }}:{{ .image.tag }}@{{ .image.digest }}
{{ .root.Values.viaRoot }}{{ end }}
{{ define "loop" }}{{ include "loop" .next }}{{ end }}
""",
    "templates/all.yaml": """
{{ include "image" (dict "image" .Values.image "root" $) }}
{{ toYaml .Values.resources }} {{ toYaml .Values | sha256sum }} {{ tpl .Values.note . }}
{{ with .Values.server }}{{ $tls := .tls }}{{ if $tls.enabled }}{{ $tls.secretName }}{{ end }}{{ end }}
{{ range $key, $value := .Values.labels }}{{ $key }}: {{ $value }}{{ end }}
{{ range .Values.workers }}{{ .replicas }}{{ $.Values.perWorker }}{{ end }}
{{ range .Values.pools }}{{ .size }}{{ end }}
{{ index .Values "with-dash" "inner" }} {{ dig "deep" "er" "" .Values.AsMap }} {{ (.Values.maybe).set }}
{{ if hasKey .Values "probe" }}{{ end }} {{ if .Values.debug }}{{ end }} {{/* .Values.inComment */}}
{{ $merged := mergeOverwrite (deepCopy .Values.base) .Values.extra }}{{ $merged.port }}
{{ include "loop" .Values.chain }} {{ include "library" .Values.viaLibrary }}
""",
    "charts/sub/Chart.yaml": "name: sub",
    "charts/sub/values.yaml": "auth: {user: a}\nglobal: {registry: a}",
    "charts/sub/values.schema.json": '{"properties": {"port": {"type": "integer"}}}',
    "charts/sub/templates/a.yaml": "{{ .Values.auth.password }}{{ .Values.global.pullSecret }}",
    "charts/sub/templates/_b.tpl": '{{ define "library" }}{{ .x }}{{ end }}',
}
CHART = Chart({name: text.encode() for name, text in FILES.items()}, "top")


def check(text, chart=CHART):
    return lint_values(chart, parse(text, "")[0].data, lambda path: Location(format_path(path), 1)).findings


@pytest.mark.parametrize(
    "values",
    [
        "image: {digest: a, tag: null}",
        "{viaRoot: 1, perWorker: 1, probe: 1, fromTpl: 1}",
        "labels: {example.com/any: a}",
        "resources: {requests: {nvidia.com/gpu: 1}}",
        "server: {tls: {secretName: a}}",
        "workers: [{replicas: 1, comment: a}]",
        "pools: {spare: {size: 2}}",
        "{with-dash: {inner: 1}, deep: {er: 1}, maybe: {set: 1}}",
        "extra: {port: 2}",
        "chain: {next: {next: {}}}",
        "viaLibrary: {x: 1}",
        "{note: '{{ .Values.mine }}', mine: 1}",
        "db: {install: true, port: 1, auth: {password: a}, global: {registry: b}}",
        "{global: {db: true, registry: b, pullSecret: c, forOtherCharts: d}, tags: {storage: true}}",
        "absent: {anything: 1}",
        "x-anchors: {a: 1}",
    ],
)
def test_known_keys(values):
    assert check(values) == ()


@pytest.mark.parametrize(
    ("values", "path", "advice"),
    [
        ("imgae: {tag: a}", "imgae", "Did you mean 'image'?"),
        ("image: {digset: a}", "image.digset", "Did you mean 'image.digest'?"),
        ("image: {pullPolicy: a}", "image.pullPolicy", "choose from: digest, repository, tag."),
        ("repository: a", "repository", "Did you mean 'image.repository'?"),
        ("server: {tls: {secret_name: a}}", "server.tls.secret_name", "'server.tls.secretName'"),
        ("workers: [{}, {replica: 1}]", "workers[1].replica", "'workers[1].replicas'"),
        ("pools: {spare: {sizes: 2}}", "pools.spare.sizes", "'pools.spare.size'"),
        ("extra: {prot: 2}", "extra.prot", "'extra.port'"),
        ("inComment: 1", "inComment", "does nothing"),
        ("db: {enabled: true}", "db.enabled", "Did you mean 'db.install'?"),
        ("db: {auth: {pasword: a}}", "db.auth.pasword", "'db.auth.password'"),
        ("sub: {auth: {user: a}}", "sub", "ignores sub.auth.user"),
        ("global: {registy: a}", "global.registy", "'global.registry'"),
    ],
)
def test_unknown_keys(values, path, advice):
    (finding,) = check(values)
    assert (finding.rule, finding.path) == ("values/unknown-key", path)
    assert advice in finding.message


@pytest.mark.parametrize("values", ["image: a:b", "debug: 'false'", "debug: {enabled: true}"])
def test_wrong_types(values):
    assert [each.rule for each in check(values)] == ["values/wrong-type"]


def test_a_subcharts_schema_applies_while_it_is_on():
    assert [(each.rule, each.path) for each in check("db: {port: a}")] == [("values/schema", "db.port")]
    assert check("db: {port: a, install: false}") == ()


def test_the_origin_is_that_of_a_leaf():
    assert [each.file for each in check("imgae: {tag: a}")] == ["imgae.tag"]


def test_a_schema_that_needs_a_download_is_unchecked():
    files = {
        "Chart.yaml": b"name: a",
        "values.schema.json": b'{"$ref": "other.json"}',
        "values.yaml": b"a: 1",
    }
    report = lint_values(Chart(files, "a"), {"a": 2}, lambda path: Location(""))
    assert (report.findings, [gap.file for gap in report.unchecked]) == ((), ["a/values.schema.json"])


def test_files_and_flags_are_each_named(helm, tmp_path):
    files = {
        "values.yaml": "size: 1",
        "values.schema.json": '{"additionalProperties": false, "properties": {"size": {"type": "integer"}}}',
        "templates/a.yaml": "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}",
    }
    write_chart(tmp_path / "c", files)
    (tmp_path / "prod.yaml").write_text("# Production\nsize: big\nsiez: 2\n")
    assert found("c", "-f", "prod.yaml", "--set", "sizes=1", cwd=tmp_path, keys=("rule", "file", "line")) == [
        ("values/unknown-key", "--set", 1),
        ("values/schema", "prod.yaml", 2),
        ("values/unknown-key", "prod.yaml", 3),
    ]


def test_aicrs_values_against_trainer_2_1(aicr_recipes, upstream_chart):
    (document,) = read_file(aicr_recipes / "components" / "kubeflow-trainer" / "values.yaml")
    report = lint_values(
        load_chart(upstream_chart("kubeflow-trainer", "2.1.0")), document.data, document.locate
    )
    messages = {each.path: each.message for each in report.findings}
    assert "Did you mean 'jobset.install'?" in messages["jobset.enabled"]
    assert "crds.install" in messages["crds"]
    assert {"webhook.enabled", "manager.leaderElection"} <= messages.keys()
    assert not any(path.startswith("manager.resources") for path in messages)


def test_slips_in_what_a_chart_gives_its_subchart_are_warnings(helm, tmp_path):
    sub = {"values.yaml": "size: 1\ninstall: true", "templates/a.yaml": as_yaml(manifest("ConfigMap", "a"))}
    write_chart(tmp_path / "charts" / "db", sub, name="db")
    write_chart(tmp_path, {"values.yaml": "db: {siez: 2, enabled: true, retired: 1}"})
    assert found(tmp_path, keys=("path", "severity")) == [("db.siez", "warning"), ("db.enabled", "warning")]
