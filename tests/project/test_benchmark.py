"""The benchmark's table says what was measured, and its inputs are what its rows call them."""

import importlib
from collections import Counter
from pathlib import Path

import pytest

from trainstack.documents import read_file

ROOT = Path(__file__).parents[2]


@pytest.fixture
def load(monkeypatch, tmp_path):
    monkeypatch.syspath_prepend(ROOT / "tools")
    monkeypatch.chdir(tmp_path)
    return importlib.import_module


@pytest.mark.parametrize(
    ("ours", "peers", "target", "ending"),
    [
        ((2, 79), (1, 9), (2, 80), "2.00x the time | at most 2x, under 80 MiB: met |"),
        ((2, 80), (1, 9), (2, 80), "2.00x the time | at most 2x, under 80 MiB: **missed** |"),
        ((1, 9), (7.9, 9), (1 / 8,), "7.90x faster | 8x faster: **missed** |"),
        ((1, 9), None, (1.2,), "peer: not run |  | at most 1.2x: not measured |"),
    ],
)
def test_a_row_states_its_verdict(load, ours, peers, target, ending):
    table = load("benchmark_table")
    row = table.Row(
        "work", table.Figure(*ours), "peer", peers and table.Figure(*peers), table.Target(*target)
    )
    assert str(row).endswith(ending)


def test_commands_take_turns_after_a_warm_up(load):
    table = load("benchmark_table")
    table.timed("work", "printf a >>turns", table.Peer("peer", "printf b >>turns"), None, 2)
    assert Path("turns").read_text() == "ababab"


def test_a_command_that_fails_is_not_timed(load):
    table = load("benchmark_table")
    with pytest.raises(SystemExit, match=r"status 2, where 1 was due:\nwhy"):
        table.timed("work", "echo why >&2; exit 2", table.Peer("peer", None), None, 1, status=1)


def test_the_jobs_pass_and_those_without_a_runtime_fail_for_that_alone(load, cli):
    inputs = load("benchmark_inputs")

    def rules(file):
        return Counter(
            each["rule"] for each in cli("lint", "--complete", file, "--format", "json").json["findings"]
        )

    assert rules(inputs.jobs(20)) == {}
    assert rules(inputs.jobs_without_runtime(3)) == {"admission/missing-runtime": 3}


def test_the_jobs_file_holds_only_what_kubeconform_has_a_schema_for_or_skips(load):
    inputs = load("benchmark_inputs")
    kinds = {each.data["kind"] for each in read_file(inputs.jobs(1))}
    assert kinds == {"TrainJob", "ClusterTrainingRuntime", *inputs.POLICY_KINDS.split(",")}
