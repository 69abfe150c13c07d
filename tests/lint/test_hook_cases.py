"""The model-written charts whose outcomes were recorded with real Helm."""

import json

import pytest

from support import ROOT
from support.linting import found, write_chart

CASES = ROOT / "tests" / "cases" / "hooks"
OUTCOMES = json.loads((CASES / "outcomes.json").read_text())

EXPECTED = {
    "configmap-hook-succeeded-used-by-deployment": [("hook/deleted-on-success", 7)],
    "cr-with-crd-as-pre-install-hook": [("hook/crd", 6), ("release/crd-in-same-release", 24)],
    "cr-with-crd-in-templates": [("release/crd-in-same-release", 22)],
    "crd-as-hook": [("release/only-hooks", 2), ("hook/crd", 6)],
    "crd-install-hook": [("hook/unknown-event", 6)],
    "duplicate-objects": [("release/duplicate-object", 11)],
    "hook-as-yaml-list": [("hook/not-a-string", 6)],
    "hook-needs-heavier-serviceaccount": [("hook/needs-later-hook", 26)],
    "hook-needs-same-weight-later-name": [("hook/needs-later-hook", 24)],
    "hook-on-pod-template": [("hook/misplaced", 10)],
    "hook-under-labels": [("hook/misplaced", 6)],
    "lists-with-spaces-and-upper-case": [("hook/upper-case", 6), ("hook/upper-case", 7)],
    "namespace-as-hook": [("hook/namespace", 6)],
    "post-delete-needs-plain-serviceaccount": [("hook/needs-plain-object", 21)],
    "pre-install-needs-plain-serviceaccount": [("hook/needs-plain-object", 21)],
    "runtime-hook-before-creation": [("release/only-hooks", 2), ("hook/recreated", 7)],
    "runtime-hook-succeeded": [("release/only-hooks", 2), ("hook/deleted-on-success", 7)],
    "runtime-hook-succeeded-with-keep": [("release/only-hooks", 2), ("hook/deleted-on-success", 7)],
    "runtime-post-install-only": [("release/only-hooks", 2), ("hook/never-updated", 6)],
    "weight-not-integer": [("hook/weight-not-integer", 7), ("hook/needs-later-hook", 26)],
    "weight-unquoted": [("hook/not-a-string", 7)],
}


def lifecycle_findings(path):
    return [each for each in found(path, keys=("rule", "line")) if each[0].startswith(("hook/", "release/"))]


def test_the_expectations_are_the_harmful_cases():
    harmful = {name for name, outcome in OUTCOMES.items() if outcome["harmful"]}
    assert EXPECTED.keys() == harmful | {"lists-with-spaces-and-upper-case"}


@pytest.mark.parametrize("name", OUTCOMES)
def test_as_a_chart(name, helm, tmp_path):
    """An action makes the findings come from Helm's output, and travel back to the template's lines."""
    text = (CASES / f"{name}.yaml").read_text().replace("example.com/app:one", "{{ .Values.image }}")
    write_chart(tmp_path, {"templates/case.yaml": text, "values.yaml": "image: example.com/app:one\n"})
    assert lifecycle_findings(tmp_path) == EXPECTED.get(name, [])


@pytest.mark.parametrize("name", OUTCOMES)
def test_as_a_plain_file(name):
    needs_helm = ("release/only-hooks", "release/crd-in-same-release")
    expected = [each for each in EXPECTED.get(name, []) if each[0] not in needs_helm]
    assert lifecycle_findings(CASES / f"{name}.yaml") == expected
