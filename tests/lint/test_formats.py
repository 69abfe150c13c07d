"""The report formats."""

from xml.etree import ElementTree

import pytest

from support.commands import write_files
from support.linting import as_yaml, manifest
from trainstack import api

NAME = "a, 100%.yaml"
OBJECTS = [
    manifest("ConfigMap", "a", "post-upgrade"),
    manifest("ConfigMap", "b", "x\n::y\x1b<"),
    manifest("Widget", "c"),
]


@pytest.fixture
def report(cli, tmp_path):
    write_files(tmp_path, {NAME: as_yaml(*OBJECTS), "clean.yaml": as_yaml(manifest("ConfigMap", "d"))})

    def run(name, *flags):
        result = cli("lint", ".", "--format", name, *flags, cwd=tmp_path)
        assert result.code == 1
        return result

    return run


def test_text_shows_the_line(report):
    lines = report("text").out.splitlines()
    assert lines[0].startswith(f"{NAME}:6:5: warning: The default policy") and lines[0].endswith(
        "[hook/recreated]"
    )
    assert lines[1:3] == ["     6 |     helm.sh/hook: post-upgrade", "       |     ^"]
    assert "'x\\n::y\\x1b<' is not a hook event" in lines[3]
    assert lines[6].startswith(f"not checked: {NAME}:15: Widget/c: ")
    assert lines[7:] == ["4 objects checked: 1 error, 1 warning, 1 not checked."]


def test_json(report):
    data = report("json").json
    assert list(data) == ["findings", "checked", "unchecked", "skipped", "suppressed", "fixed", "notes"]
    assert data["findings"][0] | {"message": ""} == {
        "rule": "hook/recreated",
        "severity": "warning",
        "file": NAME,
        "line": 6,
        "column": 5,
        "path": "metadata.annotations.helm.sh/hook",
        "object": "ConfigMap/a",
        "message": "",
        "fixable": False,
    }
    assert list(data["unchecked"][0]) == ["file", "line", "object", "reason"]


def test_github_keeps_each_finding_on_one_line(report):
    warning, error, notice = report("github").out.splitlines()
    assert warning.startswith(
        "::warning file=a%2C 100%25.yaml,line=6,col=5,title=hook/recreated::The default"
    )
    assert "title=hook/unknown-event::'x%0A::y" in error
    assert notice.startswith("::notice title=Not checked::")


def test_sarif(report):
    data = report("sarif").json
    (run,) = data["runs"]
    rules = run["tool"]["driver"]["rules"]
    assert data["version"] == "2.1.0"
    assert [(rules[each["ruleIndex"]]["id"], each["level"]) for each in run["results"]] == [
        ("hook/recreated", "warning"),
        ("hook/unknown-event", "error"),
    ]
    assert run["results"][0]["locations"][0]["physicalLocation"] == {
        "artifactLocation": {"uri": "a%2C%20100%25.yaml", "uriBaseId": "%SRCROOT%"},
        "region": {"startLine": 6, "startColumn": 5},
    }
    assert "## Wrong" in rules[0]["help"]["markdown"]


@pytest.mark.parametrize(("flags", "failures"), [((), 1), (("--strict",), 2)])
def test_junit_fails_what_fails_the_run(flags, failures, report):
    (suite,) = ElementTree.fromstring(report("junit", *flags).out)
    assert suite.attrib == {
        "name": "trainstack lint",
        "tests": "4",
        "failures": str(failures),
        "errors": "0",
        "skipped": "1",
    }
    assert len(suite.findall("testcase/failure")) == failures


def test_the_api_refuses_an_unknown_format():
    with pytest.raises(api.TrainstackError) as refusal:
        api.format_report(api.Report(), "jsno")
    assert str(refusal.value) == (
        "--format: there is no format 'jsno'. Did you mean 'json'? Valid: github, json, junit, sarif, text."
    )
