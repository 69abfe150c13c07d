"""Kueue's labels and annotations in the wrong place, misspelt, or at odds with each other."""

import pytest

from support import job_kinds as kinds
from support.job_kinds import KINDS, job_set_of, member, messages, paths, verdicts
from support.queues import ERROR, KUEUE, WARNING
from trainer.made import SHM, replicated, runtime, train_job

RACK = {f"{KUEUE}/podset-required-topology": "rack"}
QUEUE = {f"{KUEUE}/queue-name": "main"}
IGNORED = [("job/ignored-by-kueue", WARNING)]


@pytest.mark.parametrize("kind", KINDS)
def test_a_topology_counts_only_on_the_pods(kind):
    assert (
        verdicts(kind(metadata={"annotations": RACK})) == verdicts(kind(metadata={"labels": RACK})) == IGNORED
    )
    assert (
        verdicts(kind(annotations=RACK))
        == verdicts(kind(metadata={"annotations": RACK}, annotations=RACK))
        == []
    )


def test_a_topology_on_a_job_of_a_job_set():
    wrong = member("b")
    wrong["template"]["metadata"] = {"annotations": RACK}
    ((rule, path),) = paths(job_set_of(member("a", annotations=RACK), wrong))
    assert (rule, path.partition(".annotations")[0]) == (
        IGNORED[0][0],
        "spec.replicatedJobs[1].template.metadata",
    )


def test_a_topology_in_a_runtime_or_a_patch():
    def patched(entry):
        template = {"spec": {"replicatedJobs": [{"name": "node", "template": entry}]}}
        patches = [{"manager": "example.com/a", "trainingRuntimeSpec": {"template": template}}]
        return [runtime(), train_job(spec={"runtimePatches": patches})]

    metadata = {"metadata": {"annotations": RACK}}
    assert verdicts(patched(metadata)) == IGNORED
    assert verdicts(patched({"spec": {"template": metadata}})) == []
    entry = replicated(**SHM)
    entry["template"]["metadata"]["annotations"] = RACK
    assert verdicts([runtime("torch", entry)]) == verdicts([runtime("torch", entry), train_job()]) == IGNORED


def test_a_queue_counts_only_as_the_jobs_own_label():
    assert verdicts(kinds.job(metadata={"annotations": QUEUE})) == IGNORED
    for kind, own, expected in (
        (kinds.job, {}, IGNORED),
        (kinds.job, QUEUE, []),
        (kinds.ray_cluster, {}, []),
    ):
        (job,) = kind(metadata={"labels": own})
        owner = job["spec"].get("headGroupSpec", job["spec"])
        owner["template"]["metadata"]["labels"] = QUEUE
        assert verdicts([job]) == expected


def test_a_misspelt_key():
    assert messages(kinds.job(metadata={"labels": {"kueue.k8s.io/queue-name": "main"}})) == [
        f"Kueue doesn't know kueue.k8s.io/queue-name, and ignores it. Did you mean '{KUEUE}/queue-name'?"
    ]
    assert verdicts(kinds.job(annotations={f"{KUEUE}/podset-require-topology": "rack"})) == IGNORED
    others = dict.fromkeys(
        (f"{KUEUE}/{each}" for each in ("local-queue-name", "priority-boost", "podset")), "1"
    )
    assert verdicts(kinds.job(metadata={"labels": others})) == []


@pytest.mark.parametrize(
    ("given", "is_refused"),
    [
        ({"required-topology": "block", "preferred-topology": "rack"}, True),
        ({"unconstrained-topology": "true"}, False),
        ({"unconstrained-topology": "false"}, True),
        ({"slice-size": "2"}, True),
        ({"slice-required-topology": "rack"}, True),
        ({"slice-required-topology": "rack", "slice-size": "2", "required-topology": "block"}, False),
        ({"slice-required-topology": "rack", "slice-size": "3"}, True),
        ({"slice-required-topology": "rack", "slice-size": "two"}, True),
        ({"slice-required-topology-constraints": '[{"topology": "rack", "size": 2}]'}, False),
        ({"slice-required-topology-constraints": "[]", "slice-size": "2"}, True),
    ],
)
def test_a_request_that_kueue_refuses(given, is_refused):
    annotations = {f"{KUEUE}/podset-{key}": value for key, value in given.items()}
    expected = [("job/topology-request", ERROR)] if is_refused else []
    assert (
        verdicts(kinds.job(annotations=annotations))
        == verdicts(kinds.trainjob(annotations=annotations))
        == expected
    )
