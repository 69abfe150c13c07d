"""Job records of trainstack.io/v1alpha1 keep opening. stored/job-records.yaml is never regenerated."""

from pathlib import Path

import pytest

from support.recording import Site
from trainstack.documents import read_file
from trainstack.resident import names
from trainstack.resident.recorder.records import Record, Status, Total, dump, load

STORED = [each.data for each in read_file(Path(__file__).with_name("stored") / "job-records.yaml")]
KINDS = {names.RECORD: Record, names.TOTAL: Total, names.STATUS: Status}


@pytest.mark.parametrize(
    "item", [x for x in STORED if x["kind"] in KINDS], ids=lambda x: x["metadata"]["name"]
)
def test_every_field_is_read(item):
    opened = load(KINDS[item["kind"]], item["spec"])
    derived = {"state": opened.state} if item["kind"] == names.RECORD else {}
    assert without_pods({**dump(opened), **derived}) == without_pods(item["spec"])
    assert load(type(opened), dump(opened)) == opened


def without_pods(spec):
    """They are packed, and another zlib may pack them otherwise."""
    return {**spec, "attempts": [{**each, "pods": "pods" in each} for each in spec.get("attempts", ())]}


def test_the_commands_read_them(cli, empty_cluster, tmp_path, monkeypatch):
    if not empty_cluster.server:
        pytest.skip("this test installs CRDs, so it needs a control plane of its own")
    with Site(empty_cluster, tmp_path):
        for namespace in ("llm", "vision"):
            empty_cluster.kubectl("create", "namespace", namespace).ok()
        empty_cluster.apply(*STORED)
    monkeypatch.setattr("trainstack.cluster.jobs.history.time", Clock)

    def run(*args):
        return cli(*args, "--kubeconfig", empty_cluster.kubeconfig)

    rows = run("jobs", "-A", "--format=json").ok().json["jobs"]
    assert sorted((each["name"], each["state"], each["restarts"]) for each in rows) == [
        ("job-0de5", "complete", 1),
        ("job-3967", "cancelled", 1),
        ("job-db34", "cancelled", 0),
        ("torch-d1d0", "cancelled", 1),
    ]
    teams = run("usage", "--format=json").ok().json["teams"]
    assert {each["name"]: round(each["gpuHours"] * 3600) for each in teams} == {"llm": 1128, "vision": 440}
    assert [
        each.partition("] ")[2] for each in run("logs", "llm/job-0de5", "--attempt=0").ok().out.splitlines()
    ] == ["hello from 0, first: yes", "hello from 1, first: yes", "boom", "bye"]
    causes = [
        run("why", job, "--attempt=0", "--format=json").json["causes"][0]
        for job in ("llm/job-0de5", "llm/job-3967", "torch-d1d0")
    ]
    assert [(each["id"], each["log"][-1:]) for each in causes] == [
        ("crash", ["boom"]),
        ("preempted", []),
        ("hung", []),
    ]


class Clock:
    """An hour after the recorder last ran."""

    @staticmethod
    def time():
        return STORED[-1]["spec"]["seen"] + 3600
