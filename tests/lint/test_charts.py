"""Charts, rendered by the real helm."""

import pytest

from support.commands import run
from support.linting import as_yaml, found, lint_json, manifest, write_chart

SERVICE_MONITOR = "monitoring.coreos.com/v1/ServiceMonitor"
PLACE = ("rule", "file", "line")
TEMPLATE = """\
{{- range .Values.names }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ . }}
{{- end }}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ .Release.Name }}
  labels:
    {{- include "labels" . | nindent 4 }}
  annotations:
    {{- if .Values.early }}
    helm.sh/hook: pre-instal
    {{- else }}
    helm.sh/hook: {{ .Values.event }}
    {{- end }}
spec:
  template:
    spec:
      restartPolicy: Never
      containers:
        {{- range .Values.names }}
        - name: {{ . }}
          image: example.com/a:1
        {{- end }}
        - name: last
          image: example.com/a:1
          {{- if .Values.typo }}
          comand: [run]
          {{- end }}
          resources:
            {{- toYaml .Values.resources | nindent 12 }}
"""
FILES = {
    "templates/all.yaml": TEMPLATE,
    "templates/_helpers.tpl": '{{ define "labels" }}a: b\nc: d{{ end }}',
    "templates/NOTES.txt": "Installed {{ .Release.Name }}.",
    "values.yaml": "names: [a, b, c]\nevent: post-install\nresources: {}\n",
}
LOST = as_yaml(manifest("ConfigMap", "lost", "post-install", "hook-succeeded"))


@pytest.mark.parametrize(
    ("assignment", "rule", "line"),
    [
        ("early=true", "hook/unknown-event", 17),
        ("event=crd-install", "hook/unknown-event", 19),
        ("typo=true", "schema/unknown-field", 33),
        ("resources.limts.cpu=1", "schema/unknown-field", 36),
    ],
)
def test_findings_are_at_the_template_line(assignment, rule, line, helm, tmp_path):
    write_chart(tmp_path / "c", FILES)
    assert found("c", "--set", assignment, cwd=tmp_path, keys=PLACE) == [(rule, "c/templates/all.yaml", line)]


def test_a_loop_that_repeats_a_name(helm, tmp_path):
    write_chart(tmp_path, FILES)
    report = found(tmp_path, "-f", "-", stdin="names: [a, a]", keys=("rule", "line"))
    assert report == [("release/duplicate-object", 6), ("schema/duplicate-item", 27)]


def test_an_archive_with_an_aliased_subchart(helm, tmp_path):
    metadata = (
        "apiVersion: v2\nname: top\nversion: 1.0.0\ndependencies:"
        " [{name: sub, version: 1.0.0, alias: db, condition: db.enabled}]"
    )
    write_chart(
        tmp_path / "top", {"Chart.yaml": metadata, "templates/a.yaml": as_yaml(manifest("ConfigMap", "a"))}
    )
    write_chart(tmp_path / "sub", {"templates/lost.yaml": LOST}, name="sub")
    run(helm, "package", "sub", "-d", "top/charts", cwd=tmp_path).ok()
    run(helm, "package", "top", cwd=tmp_path).ok()
    assert found("top", cwd=tmp_path, keys=(*PLACE, "fixable")) == [
        ("hook/deleted-on-success", "top/charts/sub-1.0.0.tgz/templates/lost.yaml", 7, False)
    ]
    assert found("top-1.0.0.tgz", cwd=tmp_path, keys=PLACE) == [
        ("hook/deleted-on-success", "top-1.0.0.tgz/charts/sub/templates/lost.yaml", 7)
    ]
    assert found("top-1.0.0.tgz", "--set", "db.enabled=false", cwd=tmp_path) == []


def test_helmignore_is_honoured(helm, tmp_path):
    write_chart(tmp_path, {**FILES, "templates/old.yaml": LOST, ".helmignore": "old.*\n"})
    assert found(tmp_path) == []


@pytest.mark.parametrize(
    ("template", "rule", "line", "cause"),
    [
        ('a: 1\nb: {{ required "b is needed" .Values.b }}', "release/render-failed", 2, "b is needed"),
        ("a: 1\n\n{{ nope }}", "release/render-failed", 3, '"nope" not defined'),
        ('{{ if true }}\nfirst: 1\nsecond: {{ "a: b" }}\n{{ end }}', "yaml/syntax", 3, "second: a: b"),
    ],
)
def test_a_chart_that_does_not_render(template, rule, line, cause, helm, tmp_path):
    (finding,) = lint_json(write_chart(tmp_path, {"templates/a.yaml": template}))["findings"]
    assert (finding["rule"], finding["file"], finding["line"]) == (rule, f"{tmp_path}/templates/a.yaml", line)
    assert cause in finding["message"]


def test_a_missing_dependency_is_named(helm, tmp_path):
    metadata = "apiVersion: v2\nname: top\nversion: 1.0.0\ndependencies: [{name: postgres, version: 1.0.0}]"
    (finding,) = lint_json(write_chart(tmp_path, {"Chart.yaml": metadata}))["findings"]
    assert finding["rule"] == "release/render-failed"
    assert "postgres" in finding["message"]


def test_a_missing_helm_is_named(cli, tmp_path):
    result = cli("lint", write_chart(tmp_path, FILES), env={"PATH": tmp_path})
    assert result.code == 2
    assert "helm is needed to render a chart, and it is not on PATH" in result.err


def test_a_file_that_is_no_archive_is_refused(cli, tmp_path):
    (tmp_path / "a.tgz").write_text("words")
    result = cli("lint", tmp_path / "a.tgz")
    assert result.code == 2
    assert "not a chart archive" in result.err


@pytest.mark.parametrize(
    ("name", "assignments"),
    [
        ("kubeflow-trainer", "runtimes.defaultEnabled=true"),
        ("jobset", "prometheus.enable=true"),
        ("cert-manager", "crds.enabled=true"),
        ("gpu-operator", "operator.upgradeCRD=true,operator.cleanupCRD=true"),
    ],
)
def test_real_charts_are_clean(name, assignments, helm, upstream_chart):
    report = lint_json(upstream_chart(name), "--set", assignments, "--api-versions", SERVICE_MONITOR)
    assert report["findings"] == []
    assert report["checked"] > 10


def test_trainer_2_2_cannot_install_its_own_runtime(helm4, upstream_chart):
    chart = upstream_chart("kubeflow-trainer", "2.2.1")
    report = found(chart, "--set", "runtimes.torchDistributed.enabled=true", keys=("rule", "object"))
    assert report == [("release/webhook-in-same-release", "ClusterTrainingRuntime/torch-distributed")]
