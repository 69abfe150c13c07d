"""Text that would take a careless pattern quadratic time. Each run has a cap on its CPU time."""

import resource
import sys

import pytest

from support import CASES
from support.commands import TRAINSTACK, run, write_files
from support.linting import as_yaml, job, write_chart

LONG = 300_000
HEAD = "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: a\ndata:\n"
HIDING = """
import sys
from trainstack.documents.secrets import Scrubber, masked, masked_flag, without_quoted_secrets
from trainstack.lint.hiding import excerpt

for unit in sys.argv[1:]:
    text = unit * (60_000 // len(unit))
    masked({"command": [text]}), masked_flag(text), without_quoted_secrets(text), excerpt([text, "  a"], 2)
    Scrubber([text[:999]], lacks_some=True).log(text)
"""


def capped(*args):
    return run(*args, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_CPU, (30, 30)))


def findings(*args):
    result = capped(*TRAINSTACK, "lint", *args, "--format=json")
    assert result.code in (0, 1), result.err
    return [(each["rule"], each["line"], each["message"]) for each in result.json["findings"]]


def test_helms_error_is_cut_short(program):
    program("helm")
    lead = "execution error at (c/templates/a.yaml:1:3): "
    cut = f"{lead}{'x' * (700 - len(lead))} ... {'x' * 698}"
    assert findings(CASES / "faults" / "lint-hangs-on-long-helm-error" / "chart") == [
        ("release/render-failed", 1, f"Helm can't render the chart: {cut}.")
    ]


def test_an_error_past_the_limit_is_refused(program, tmp_path):
    program("helm")
    chart = write_chart(tmp_path, {"templates/a.yaml": '{{ fail (repeat 40000000 "x") }}'})
    cause = "The output of helm template is larger than the limit of 32 MiB. Split it into smaller parts."
    assert findings(chart) == [("yaml/unreadable", 1, cause)]


@pytest.mark.parametrize(
    "line",
    ["a: x" + " " * LONG + "y", "a: " + "«" * LONG, "a: {{ .Values.a" + " " * LONG + "| upper }}"],
    ids=["spaces", "placeholders", "action"],
)
def test_a_long_line_of_a_template(tmp_path, line):
    files = {"a.yaml": HEAD + "  b: {{ .Values.a }}\n  " + line, "values.yaml": "a: b"}
    chart = write_chart(tmp_path / "c", {"templates/a.yaml": files["a.yaml"], "values.yaml": "a: b"})
    assert findings(chart) == findings(write_files(tmp_path, files) / "a.yaml") == []


def test_a_long_default_of_a_placeholder(tmp_path):
    text = as_yaml(job(container={"image": "${A:-" + "a." * LONG + "}"}))
    found = findings(write_files(tmp_path, {"a.yaml": text}), "--complete")
    assert [rule for rule, _, _ in found] == ["yaml/placeholder"]


@pytest.mark.parametrize("unit", ["$(", "${A", "$A", "$((", "${A:-", "`date ", "\\ "])
def test_a_long_word_of_a_command(tmp_path, unit):
    word = unit * (LONG // len(unit))
    variables = [{"name": "NCCL_IB_HCA", "value": word}]
    commands = (
        ["torchrun", f"--nnodes={word}", word],
        ["mpirun", "-x", word],
        ["sh", "-c", word, word],
        [word],
    )
    jobs = [job(name=f"j{at}", container={"command": x, "env": variables}) for at, x in enumerate(commands)]
    assert all(
        len(message) < 500 for _, _, message in findings(write_files(tmp_path, {"a.yaml": as_yaml(*jobs)}))
    )


def test_values_that_double_each_other(tmp_path):
    variables = [{"name": f"V{at}", "value": f"$(V{at - 1})" * 2 if at else "a"} for at in range(99)]
    text = as_yaml(job(container={"command": ["echo", "$(V98)"], "env": variables}))
    assert findings(write_files(tmp_path, {"a.yaml": text})) == []


def test_looking_for_secrets():
    units = (
        "a",
        "a=",
        "A=",
        "--a ",
        " 'a",
        'a="\\',
        "a://a:",
        "?a=",
        "a: ",
        " ",
        "a={{",
        "token=",
        "a.",
        "x-",
    )
    capped(sys.executable, "-c", HIDING, *units).ok()
