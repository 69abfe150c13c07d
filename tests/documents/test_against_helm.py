"""Seeded property tests: real Helm is the judge of our reading, writing, merging and `--set`."""

import json
import random

import pytest
import yaml

from support.catalogs import overlay, registry
from support.commands import run, write_files
from trainstack.documents import dump, parse

PIECES = [
    *"yn01789eEx_.-+:#=~,*&!|>%@`'\"\\{}[] \t\n", "on", "null", "0o", "<<", "{{", "$(x)", "é", "🙂",
    "\x85", "\u2028", "\r", "---", "2024-01-01",
]  # fmt: skip
NUMBER_PIECES = [*"0011789..eE_-+xbo:", "F", "on", "y", "Null"]


@pytest.fixture
def helm_values(helm, tmp_path):
    """The values that a chart sees, given helm's flags."""
    files = {
        "Chart.yaml": "{apiVersion: v2, name: echo, version: 1.0.0}",
        "templates/echo.yaml": 'hex: x{{ toJson .Values | printf "%x" }}',
    }
    chart = write_files(tmp_path / "echo", files)
    return lambda *flags: json.loads(
        bytes.fromhex(run(helm, "template", chart, *flags).ok().objects[0]["hex"][1:])
    )


def text(rng, pieces=PIECES):
    return "".join(rng.choices(pieces, k=rng.randint(1, 5)))


def tree(rng, depth=3):
    leaf = [
        text(rng),
        rng.randint(-(10**9), 10**9),
        rng.random() * 10 ** rng.randint(-12, 25),
        True,
        [text(rng)],
        [],
    ]
    if depth == 0 or rng.random() < 0.3:
        return rng.choice(leaf)
    return {key: tree(rng, depth - 1) for key in rng.sample("abcde", rng.randint(0, 3))}


def as_floats(value):
    """Helm holds every number from a file as a float."""
    return json.loads(
        json.dumps(value),
        parse_int=lambda digits: [float(digits)],
        parse_float=lambda digits: [float(digits)],
    )


def test_what_we_write_is_read_back_the_same(helm_values, tmp_path):
    rng = random.Random(1)
    values = {f"k{at}": {text(rng): tree(rng), "n": text(rng, NUMBER_PIECES)} for at in range(1500)}
    written = dump(values)
    (tmp_path / "values.yaml").write_bytes(written.encode())
    assert as_floats(helm_values("-f", tmp_path / "values.yaml")) == as_floats(values)
    assert parse(written, "f")[0].data == values
    assert yaml.safe_load(written) == values


def test_unquoted_scalars_are_read_as_helm_reads_them(helm_values, tmp_path):
    rng = random.Random(2)
    scalars = {text(rng, NUMBER_PIECES) for _ in range(6000)}
    written = "".join(
        f"k{at}: [{each} ]\n"
        for at, each in enumerate(sorted(scalars))
        if ":" not in (each[0], each[-1]) and each != "-"
    )
    (tmp_path / "values.yaml").write_text(written)
    assert as_floats(parse(written, "f")[0].data) == as_floats(helm_values("-f", tmp_path / "values.yaml"))


@pytest.fixture
def our_values(cli, tmp_path):
    files = {"registry.yaml": registry("app"), "overlays/base.yaml": overlay("base", {"name": "app"})}
    catalog = write_files(tmp_path / "catalog", files)
    return lambda *flags: (
        cli("recipe", "--catalog", catalog, "--format", "json", *flags).ok().json["components"][0]["values"]
    )


def test_files_merge_as_in_helm(helm_values, our_values, tmp_path):
    rng = random.Random(3)
    files = [tmp_path / f"{at}.yaml" for at in range(4)]
    for file in files:
        file.write_bytes(dump({f"k{at}": tree(rng) for at in range(300)}).encode())
    ours = our_values(*(f"--values=app:{file}" for file in files))
    assert as_floats(ours) == as_floats(helm_values(*(f"--values={file}" for file in files)))


def test_set_agrees_with_helm(helm_values, our_values):
    rng = random.Random(4)
    steps = [".a", ".b\\.c", ".d\\,e", "[0]", "[2]", ".f\\=g", ".h/i-j", ".k\\[0]"]
    words = [
        "1", "0", "007", "-3", "+4", "1.10", "1e3", "True", "false", "y", "", "a b", "a\\,b", "a=b",
        "x:y", "{1,b}", "{a\\,b,true}", "\\{x}", "$(x)", "a\\\\b", "9" * 20,
    ]  # fmt: skip
    flags = []
    for at in range(400):
        flag = rng.choice(["--set", "--set", "--set-string", "--set-json"])
        pairs = []
        for number in range(rng.randint(1, 2)):
            value = json.dumps(tree(rng, 2)) if flag == "--set-json" else rng.choice(words)
            pairs.append(f"k{at}x{number}{''.join(rng.choices(steps, k=rng.randint(0, 2)))}.end={value}")
        # Helm loses a list item whose value is empty and ends the flag.
        flags.append((flag, ",".join([*pairs, "last=1"])))
    ours = our_values(*(f"{flag}=app:{pairs}" for flag, pairs in flags))
    assert as_floats(ours) == as_floats(helm_values(*(f"{flag}={pairs}" for flag, pairs in flags)))


def test_null_stays_so_that_helm_drops_the_default(helm_values, our_values, tmp_path):
    (tmp_path / "echo" / "values.yaml").write_text("a: {b: 1, c: 2}")
    (tmp_path / "ours.yaml").write_text(dump(our_values("--set", "app:a.b=null")))
    assert helm_values("-f", tmp_path / "ours.yaml") == {"a": {"c": 2}}
