"""No format shows a Secret's value, or a password among values."""

import json

import pytest

from support.commands import write_files
from support.linting import as_yaml, found, job, manifest, write_chart
from trainstack import api

HEAD = "apiVersion: v1\nkind: Secret\nmetadata:\n  name: a\n"


@pytest.fixture
def tmp_path(tmp_path_factory):
    """Pytest's own is named after the test's parameters."""
    return tmp_path_factory.mktemp("inputs")


def shown(*paths, **options):
    report = api.lint(*paths, **options)
    assert report.findings
    return "".join((repr(report), *(api.format_report(report, name) for name in api.REPORT_FORMATS)))


@pytest.mark.parametrize(
    "text",
    [
        f"{HEAD}data:\n  name: HUSH pw!",
        f"{HEAD}data: {{a: HUSH pw!}}",
        f"{HEAD}stringData:\n  a: HUSH: x",
        f"{HEAD}stringData:\n  a: x\n  a: HUSH",
        f"{HEAD}stringData:\n  a: |\n    x\n   HUSH",
        f"{HEAD}stringdata: {{a: HUSH}}",
        "data:\n  a: HUSH pw!\n" + HEAD,
        json.dumps(manifest("Secret", "Bad", stringData={"a": "HUSH"})),
        as_yaml(
            {"apiVersion": "v1", "kind": "List", "items": [manifest("Secret", "a", data={"a": "HUSH!"})]}
        ),
        as_yaml(job(container={"env": [{"name": "HF_TOKEN", "value": "X"}]})).replace(": X", ": [HUSH]"),
    ],
)
def test_a_manifest(text, tmp_path):
    assert "HUSH" not in shown(write_files(tmp_path, {"a.yaml": text}))


@pytest.mark.parametrize(
    ("values", "template"),
    [
        ("pasword: HUSH", "{{ .Values.password }}"),
        ("db: {login: HUSH}", "a"),
        ("password: a\npassword: HUSH", "{{ .Values.password }}"),
        ("password: 'HUSH: x'", "{{ .Values.password }}"),
        ("password: HUSH", '{{ fail (print "weak: " .Values.password) }}'),
        ("token: HUSH", "{{ .Values.token }}"),
    ],
)
def test_values(values, template, program, tmp_path):
    program("helm")
    files = {
        "templates/a.yaml": as_yaml(manifest("ConfigMap", "a")) + f"data:\n  a: {template}",
        "values.schema.json": json.dumps({"properties": {"token": {"minLength": 8}}}),
    }
    write_files(tmp_path, {"v.yaml": values})
    assert "HUSH" not in shown(write_chart(tmp_path / "c", files), values=[tmp_path / "v.yaml"])


def test_other_lines_are_quoted_whole(tmp_path):
    write_files(tmp_path, {"a.yaml": HEAD.replace("name: a", "name: Bad") + "data:\n  pin: 1234"})
    assert [each.source for each in api.lint(tmp_path).findings] == ["  pin: ***"]
    write_files(tmp_path, {"a.yaml": HEAD.replace("name: a", "name: Bad")})
    assert [each.source for each in api.lint(tmp_path).findings] == ["  name: Bad"]


def test_only_the_secrets_of_the_last_applied_copy_are_secrets():
    old = {
        "apiVersion": "autoscaling/v2beta2",
        "kind": "HorizontalPodAutoscaler",
        "metadata": {"name": "web"},
    }
    copy = json.dumps({**old, "env": [{"name": "A", "value": "Made_Up_Key_123"}]})
    annotations = {"kubectl.kubernetes.io/last-applied-configuration": copy}
    scaler = {**old, "metadata": {"name": "web", "annotations": annotations}}
    settings = manifest("ConfigMap", "a", annotations=annotations)
    settings["metadata"]["labels"] = {"a": "Made_Up_Key_123!"}
    first, second = found("-", stdin=as_yaml(scaler, settings), keys=("message",))
    assert (
        first
        == "There is no HorizontalPodAutoscaler in 'autoscaling/v2beta2'. Use apiVersion 'autoscaling/v2'."
    )
    assert "'***!'" in second
