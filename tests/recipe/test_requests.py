"""Flags and recipe files, on the built-in catalog."""

import json
import os

import jsonschema
import pytest

from support import ROOT
from support.catalogs import overlay
from support.commands import read_files, write_files
from trainstack.documents import read_file
from trainstack.recipe.constraints import satisfies
from trainstack.recipe.entry import SCHEMA

H100 = "h100-eks-training"
GPU_TOLERATION = {"key": "nvidia.com/gpu", "operator": "Exists", "effect": "NoSchedule"}


@pytest.mark.parametrize(
    "flags",
    [
        "--service eks --accelerator h100 --os ubuntu --intent training --platform kubeflow",
        "--service EKS --gpu H100",
        "--machine P5.48xlarge",
    ],
)
def test_defaults_give_the_named_recipe(cli, flags):
    assert cli("recipe", *flags.split()).ok().out == cli("recipe", H100).ok().out


def test_list(cli):
    named = {each["name"]: each["criteria"] for each in cli("list", "--format", "json").ok().json}
    assert {"service": "eks", "accelerator": "h100"}.items() <= named[H100].items()
    assert all(name in cli("list").out for name in named)


def test_precedence_of_overrides(components, tmp_path):
    write_files(tmp_path, {"v.yml": "a: {file: 1, set: 1}\nlist: [{name: x, value: 1}]"})
    flags = [
        *("--set", "gpuoperator:a.set=2,list[0].value=2,a.b\\.c=1.10,trainer:z=1"),
        *("--set-string", "gpu-operator:a.text=007"),
        *("--set-json", 'gpu-operator:a.json={"k": [1]}'),
        *("--values", f"gpu-operator:{tmp_path / 'v.yml'}"),
    ]
    resolved = components(H100, *flags)
    values = resolved["gpu-operator"]["values"]
    assert values["a"] == {"file": 1, "set": 2, "b.c": "1.10", "text": "007", "json": {"k": [1]}}
    assert values["list"] == [{"name": "x", "value": 2}]
    assert resolved["kubeflow-trainer"]["values"]["z"] == 1


def test_enabled_is_a_switch_and_not_a_value(components):
    resolved = components(H100, "--set", "gpu-operator:enabled=false", "--set", "aws-efa:enabled=true")
    assert "gpu-operator" not in resolved
    assert "enabled" not in resolved["aws-efa"]["values"]


def test_a_scheduling_flag_changes_only_its_own_paths(components):
    before = components(H100)
    after = components(
        H100, "--accelerated-node-toleration", "team=ml:NoSchedule,spot", "--system-node-selector", "pool=1"
    )
    assert after["training-runtimes"]["values"] == {
        **before["training-runtimes"]["values"],
        "watchdog": {**before["training-runtimes"]["values"]["watchdog"], "nodeSelector": {"pool": "1"}},
        "recorder": {**before["training-runtimes"]["values"]["recorder"], "nodeSelector": {"pool": "1"}},
        "tolerations": [
            GPU_TOLERATION,
            {"key": "team", "operator": "Equal", "value": "ml", "effect": "NoSchedule"},
            {"key": "spot", "operator": "Exists"},
        ],
    }
    assert after["kubeflow-trainer"]["values"]["manager"] == {"nodeSelector": {"pool": "1"}}


def test_a_recipe_file_says_what_flags_say(cli, tmp_path):
    text = """
        apiVersion: trainstack/v1alpha1
        kind: Recipe
        spec:
          criteria: {service: eks, accelerator: h100}
          with: [kueue]
          trainerVersion: 2.2
          workloadNamespaces: [team-a]
          dropRuntimes: [jax-distributed]
          seedSecret: ours
          values: ["gpu-operator:gpu.yaml"]
          set: ["trainer:jobset.install=false"]
          scheduling:
            accelerated: {nodeSelector: {pool: gpu}}
    """
    write_files(tmp_path, {"git/recipe.yaml": text, "git/gpu.yaml": "driver: {enabled: false}"})
    flags = """--service eks --gpu h100 --with kueue --trainer-version 2.2 --workload-namespace team-a
        --drop-runtime jax-distributed --seed-secret ours --values gpu-operator:git/gpu.yaml
        --set trainer:jobset.install=false --accelerated-node-selector pool=gpu"""
    cli("bundle", *flags.split(), "-o", "flags", cwd=tmp_path).ok()
    cli("bundle", "-r", "git/recipe.yaml", "-o", "file", cwd=tmp_path).ok()
    cli("diff", "flags", "file", cwd=tmp_path).ok()


@pytest.mark.parametrize("form", ["yaml", "json"])
def test_a_printed_recipe_gives_the_same_bundle(cli, tmp_path, form):
    flags = (
        H100,
        "--with",
        "kueue",
        "--workload-namespace",
        "team-a",
        "--set",
        "gpu-operator:driver.enabled=false",
    )
    cli("bundle", *flags, "-o", tmp_path / "direct").ok()
    cli("bundle", "-", "-o", tmp_path / "piped", stdin=cli("recipe", *flags, "--format", form).ok().out).ok()
    direct, piped = read_files(tmp_path / "direct"), read_files(tmp_path / "piped")
    assert {name for name in direct if direct[name] != piped[name]} == {"origins.yaml", "checksums.txt"}


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("", "no service was given"),
        ("h100-eks-trainig", "Did you mean 'h100-eks-training'?"),
        ("missing.yaml", "missing.yaml: no such file"),
        ("--service esk --gpu h100", "--service: unknown service 'esk'. Did you mean 'eks'?"),
        ("--service eks", "no accelerator was given"),
        ("--service eks --gpu h100 --os cos", "It is offered with service: gke"),
        ("--service aks --gpu b200", "It is offered with service: eks, gke"),
        ("--service gke --machine p5.48xlarge", "It is offered as service=eks accelerator=h100"),
        (f"{H100} --data nowhere", "nowhere: no such folder"),
        (f"{H100} --with keue", "Did you mean 'kueue'?"),
        (f"{H100} --trainer-version 2.9", "Offered: 2.2, 2.3, 2.4"),
        (f"{H100} --set gpu-operatr:a=1", "Did you mean 'gpu-operator'?"),
        (f"{H100} --set kueue:a=1", "Add it with --with kueue"),
        (f"{H100} --set a.b=1", "is not COMPONENT:path=value"),
        (f"{H100} --set trainer:a", "'a' has no value"),
        (f"{H100} --set trainer:a[-1]=1", "list index"),
        (f"{H100} --set trainer:jobset.install.x=1", "jobset.install is True"),
        (f"{H100} --set trainer:enabled=no", "must be true or false"),
        (f"{H100} --set trainer:enabled=false", "'training-runtimes' depends on 'kubeflow-trainer'"),
        (f"{H100} --set runtimes:machine.gpu=1", "Did you mean 'gpus'?"),
        (f"{H100} --set-json trainer:a={{", "not valid JSON"),
        (f"{H100} --values trainer:nowhere.yaml", "nowhere.yaml: no such file"),
        (f"{H100} --system-node-selector pool", "is not KEY=VALUE"),
        (f"{H100} --system-node-selector $(x)=1", "'$(x)' is not a label key"),
        (f"{H100} --system-node-selector a=$(x)", "'$(x)' is not a label value"),
        (f"{H100} --system-node-toleration a:NoSchedul", "Did you mean 'NoSchedule'?"),
        (f"{H100} --workload-namespace Team_A", "--workload-namespace: 'Team_A' is not a namespace name"),
    ],
)
def test_a_bad_request_exits_2_with_the_cause(cli, flags, words):
    result = cli("recipe", *flags.split())
    assert (result.code, result.out) == (2, "")
    assert words in result.err


@pytest.mark.parametrize(
    ("actual", "expression", "holds"),
    [
        ("v1.32.4-eks-1", ">= 1.32", True),
        ("1.9", ">= 1.10", False),
        ("6.8.0-1021-aws", ">= 6.8", True),
        ("1.32", "> 1.32.4", False),
        ("24.04.0", "== 24.04", True),
        ("24.04.0", "24.04", False),
        ("ubuntu", "!= cos", True),
        ("unknown", ">= 1", False),
    ],
)
def test_constraints(actual, expression, holds):
    assert satisfies(actual, expression) is holds


def test_an_editor_can_use_the_schema():
    validator = jsonschema.Draft202012Validator(json.loads(SCHEMA.file.read_text()))
    files = [
        *ROOT.glob("overlays/**/*.yaml"),
        *ROOT.glob("recipes/*.yaml"),
        *ROOT.glob("examples/recipes/*.yaml"),
    ]
    assert len(files) > 40
    for file in files:
        validator.validate(read_file(file)[0].data)
    assert not validator.is_valid({"kind": "Recipe", "spec": {"critera": {}}})


@pytest.mark.parametrize(
    "criteria",
    [{"service": "oke"}, {"service": "aks", "accelerator": "b200", "machine": "new"}],
    ids=["value", "combination"],
)
def test_a_team_can_serve_what_the_catalog_rules_out(cli, tmp_path, criteria):
    files = {
        "overlays/a.yaml": overlay("a", criteria=criteria),
        "overlays/b.yaml": overlay("b", criteria={"service": "kind"}),
    }
    data = write_files(tmp_path / "d", files)
    cli(
        "bundle", "--data", data, "--service", criteria["service"], "--gpu", "b200", "-o", tmp_path / "b"
    ).ok()
    assert cli("recipe", "--data", data, "--service", "kind", "--gpu", "b200").code == 2


def test_an_argument_that_is_not_utf_8(cli):
    result = cli("recipe", H100, "--set", "trainer:a=caf\udce9")
    assert (result.code, "not valid UTF-8" in result.err) == (2, True)


def test_output_to_a_pipe_does_not_replace_it(cli, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with open(os.open(tmp_path / "pipe", os.O_RDONLY | os.O_NONBLOCK)) as reader:
        cli("recipe", H100, "-o", tmp_path / "pipe").ok()
        assert reader.read() == cli("recipe", H100).out
    assert (tmp_path / "pipe").is_fifo()
