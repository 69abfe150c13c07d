"""Every command judges a pinned Trainer by the same rules, and says once that they have not been run."""

import pytest

from support.stand_ins import stand_in_chart
from trainstack.documents import API_VERSION, dump
from trainstack.trainer.versions import VERSIONS

NEWEST = VERSIONS[-1].series
UNKNOWN = f"{NEWEST[0]}.{NEWEST[1] + 1}.0"
NOT_RUN = f"Trainer {NEWEST} has not been run"
JUDGED_AS = f"doesn't know Trainer {UNKNOWN}, so it judges by the rules of {NEWEST}"
COMMANDS = [
    "bundle recipe.yaml -o again",
    "bundle recipe.yaml -o b --check",
    "recipe recipe.yaml --format table",
    "explain kubeflow-trainer recipe.yaml",
    "query recipe.yaml --selector criteria",
    "diff recipe.yaml b",
    "lint b",
    "lint b --format github",
    "lint b/examples --bundle b",
    "render b/examples --bundle b --summary",
    "images b",
    "verify b",
    "preflight b",
    "status b",
    "accept b",
    "vendor b --charts charts",
]


@pytest.mark.parametrize(("pin", "unknown"), [(f"{NEWEST}.0", 0), (UNKNOWN, 1)])
def test_each_command_says_it_once(cli, cluster, tmp_path, pin, unknown):
    spec = {"criteria": {"service": "kind"}, "componentRefs": [{"name": "kubeflow-trainer", "version": pin}]}
    (tmp_path / "recipe.yaml").write_text(dump({"apiVersion": API_VERSION, "kind": "Recipe", "spec": spec}))
    stand_in_chart(tmp_path / "charts", "kubeflow-trainer", pin)
    cli("bundle", "recipe.yaml", "-o", "b", cwd=tmp_path).ok()
    counts = {}
    for command in COMMANDS:
        result = cli(*command.split(), cwd=tmp_path, env=cluster.env)
        assert result.code < 2, result.err
        counts[command] = [(result.out + result.err).count(note) for note in (NOT_RUN, JUDGED_AS)]
    assert counts == {command: [int(not VERSIONS[-1].row.has_run), unknown] for command in COMMANDS}
