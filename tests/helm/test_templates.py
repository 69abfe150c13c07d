"""Reading and editing templates without helm."""

import pytest

from support.linting import as_yaml, job, manifest
from trainstack.helm.chart import Chart
from trainstack.helm.static import dynamic_templates, static_objects
from trainstack.helm.templates.mask import mask, masked_objects
from trainstack.helm.unhook import drop_lasting_hooks

HEAD = "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: {{ .Release.Name }}\n"
HOOKS = '    "helm.sh/hook": post-install # Why.\n    helm.sh/hook-weight: {{ .Values.weight | quote }}\n'


@pytest.mark.parametrize(
    ("branches", "lines"),
    [("first", ["", "a: «.x»", "", "", "", "", "c"]), ("last", ["", "", "", "b: }}", "", "", "c"])],
)
def test_masking_keeps_line_numbers(branches, lines):
    source = '{{ if .a }}\na: {{ .x | quote }}\n{{- else }}\nb: {{ "}}" }}{{ end }}\n{{/* one\ntwo */}}\nc'
    assert mask(source, branches).split("\n") == lines


def test_static_objects_restore_literal_braces():
    text = as_yaml(manifest("ConfigMap", "a", data={"a": "{{id}}"})).replace("{{", '{{ "{{" }}')
    files = {"templates/a.yaml": text, "templates/b.yaml": HEAD, "templates/_c.tpl": HEAD}
    chart = Chart({name: text.encode() for name, text in files.items()}, "demo")
    (found,) = static_objects(chart, "ml")
    assert (found.data["data"], found.namespace, str(found.locate(("data",)))) == (
        {"a": "{{id}}"},
        "ml",
        "demo/templates/a.yaml:5",
    )
    assert dynamic_templates(chart) == ["templates/b.yaml"]


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (f"  annotations:\n{HOOKS}data: {{}}\n", "data: {}\n"),
        (f"  annotations:\n{HOOKS}    a: b\n", "  annotations:\n    a: b\n"),
        (f"  annotations:\n{HOOKS}    {{{{ toYaml .x }}}}\n", "  annotations:\n    {{ toYaml .x }}\n"),
        ("  annotations:\n    helm.sh/hook:\n    - post-install\n    a: b\n", "  annotations:\n    a: b\n"),
        ("  annotations: {helm.sh/hook: post-install, a: b}\n", "  annotations: {a: b}\n"),
    ],
)
def test_hooks_are_dropped_from_lasting_objects(before, after):
    assert drop_lasting_hooks(HEAD + before, "a.yaml") == (HEAD + after, ["ConfigMap/«.Release.Name»"])


def test_a_job_and_its_account_stay_hooks():
    account = as_yaml(manifest("ServiceAccount", "a", "pre-install"))
    task = as_yaml(job("pre-install", pod={"serviceAccountName": "a"}))
    assert drop_lasting_hooks(task, "job.yaml") == (task, [])
    assert drop_lasting_hooks(account, "account.yaml", [task]) == (account, [])
    assert "helm.sh/hook" not in drop_lasting_hooks(account, "account.yaml")[0]


def test_every_aicr_manifest_can_be_read_and_unhooked(aicr_recipes):
    files = sorted(aicr_recipes.glob("components/*/manifests/*.yaml"))
    assert files
    for file in files:
        objects, faults = masked_objects(drop_lasting_hooks(file.read_text(), file.name)[0], file.name)
        assert objects and not faults, file
        assert not [each.title for each in objects if "helm.sh/hook" in each.annotations], file
