"""What the watchdog makes of a job's pods, with no cluster."""

import pytest

from support.job_pods import NO_ROOM, low_on, pod
from trainstack.resident.facts import pod_of, stamp
from trainstack.resident.watchdog.attempts import Job, begin, new_status, observe
from trainstack.resident.watchdog.requeue import evicted, misfit

DRAINED = "Eviction API: evicting"
DISK = "ephemeral-storage"
STOPPED = {"stopped": "Its peer left.", "cutShort": False, "order": 1}


def true(kind, at=1, **fields):
    return {"type": kind, "status": "True", "lastTransitionTime": stamp(at), **fields}


class Story:
    """A job of two pods, whose attempts follow each other."""

    def __init__(self):
        self.job, self.now, self.attempt = Job("default", "j", "u"), 1000, 0
        self.status = {"restartsCountTowardsMax": 0}

    def see(self, index=0, **state):
        seen = pod_of(pod(index, self.attempt, created=self.now, **state), self.now)
        if seen.attempt > self.job.attempt:
            self.job = begin(self.job, seen.attempt, {"status": self.status})
        self.job = observe(self.job, seen)
        return self

    def run(self, seconds=30, said=DRAINED, **end):
        for index in range(2):
            self.see(index, started=self.now)
        end = end or {"disrupted": self.now + seconds, "said": said}
        self.see(1, started=self.now, **end)
        self.see(0, started=self.now, finished=self.now + seconds + 200, report=STOPPED)
        self.now += seconds + 210
        return self

    def restart(self):
        self.attempt += 1
        return self.see(0)

    def lose(self, times):
        for _ in range(times):
            self.run().restart()
        return self


def test_the_twentieth_quick_loss_ends_the_job_and_the_nineteenth_does_not():
    story = Story().lose(19)
    assert story.job.unwritten == {}
    message = (
        "20 attempts in a row ended within 10 minutes of their start."
        f" The last lost the pod j-1-a19 on gpu-1: {DRAINED}"
    )
    assert new_status(story.lose(1).job, {}, 5) == {
        "conditions": [true("Failed", 5, reason="NoProgress", message=message)],
        "terminalState": "Failed",
    }


def test_without_a_disruption_the_agents_words_are_the_cause():
    story = Story().lose(19)
    (_, message), *_ = story.run(deleted=story.now + 5).restart().job.unwritten.values()
    assert message.partition("The last ")[2] == "lost the pod j-0-a19 on gpu-0: Its peer left."


def counts(story):
    story.run().status["restartsCountTowardsMax"] += 1


def is_suspended(story, seconds=30):
    story.run(seconds, deleted=story.now + seconds)
    story.status["conditions"] = [true("Suspended", story.now, status="False")]


def skips_one(story):
    story.run().attempt += 1


@pytest.mark.parametrize(
    ("happens", "fruitless"),
    [
        pytest.param(lambda story: story.run(600), 4, id="ten minutes, and a slow save"),
        pytest.param(lambda story: story.run(601), 0, id="progress"),
        pytest.param(lambda story: story.see(1, no_room=story.now, deleted=story.now), 3, id="no room"),
        pytest.param(lambda story: story.see(0, started=5, finished=9).see(1), 3, id="one never started"),
        pytest.param(lambda story: story.see(0, started=5).see(1, started=5), 0, id="its end was missed"),
        pytest.param(counts, 0, id="a restart that counts"),
        pytest.param(skips_one, 0, id="an attempt was missed"),
        pytest.param(is_suspended, 3, id="suspended"),
        pytest.param(lambda story: (is_suspended(story), story.run()), 4, id="resumed and lost"),
        pytest.param(lambda story: (is_suspended(story, 900), story.run()), 1, id="progress, then resumed"),
    ],
)
def test_what_the_fourth_attempt_does_to_the_count(happens, fruitless):
    story = Story().lose(3)
    happens(story)
    assert story.restart().job.fruitless == fruitless


@pytest.mark.parametrize(
    ("said", "is_guilty"),
    [
        (low_on(DISK, "83886080Ki"), True),
        (low_on(DISK, "48Ki"), False),
        (low_on(DISK, "5Gi"), False),
        (low_on(DISK, "5Gi", threshold="2G"), True),
        (low_on(DISK, "101Gi", "100Gi"), False),
        (low_on("memory", "1900Gi", "1740Gi", "100Mi"), True),
        (low_on("memory", "2Gi", "1500m", "100Mi"), False),
        (low_on("inodes"), False),
    ],
)
def test_one_eviction_ends_the_job_only_if_it_used_much(said, is_guilty):
    failed = {"Failed": ("EvictedItself", f"The pod j-1-a0 on gpu-1 was evicted: {said}")}
    assert Story().run(said=said).job.unwritten == (failed if is_guilty else {})


def test_evictions_of_two_attempts_in_a_row_end_the_job():
    said = low_on("inodes")
    story = Story().run(said=said).restart().run().restart().run(said=said).restart()
    story.see(1, said="Pod was rejected: The node had condition: [DiskPressure]. ").restart()
    assert story.job.unwritten == {}
    message = f"The pod j-1-a4 on gpu-1 was evicted, as was one of the attempt before: {said}"
    assert story.run(said=said).job.unwritten == {"Failed": ("EvictedItself", message)}


def test_a_nodes_shutdown_is_not_the_jobs_doing():
    said = "Pod was terminated in response to imminent node shutdown."
    assert Story().run(said=said).restart().run(said=said).job.unwritten == {}


@pytest.mark.parametrize(
    ("end", "ending"),
    [
        ({"report": STOPPED, "code": 137, "deleted": 1100}, ", 300 s after it was told to stop."),
        ({"report": {**STOPPED, "cutShort": True}}, "."),
        ({"report": STOPPED, "code": 137, "reason": "OOMKilled"}, None),
        ({"report": STOPPED, "code": 137, "reason": "ContainerStatusUnknown"}, None),
        ({"report": STOPPED, "code": 143}, None),
        ({"report": {**STOPPED, "stopped": None}, "code": 137}, None),
        ({"report": "Traceback", "code": 137}, None),
        ({"report": "[1]", "code": 137}, None),
    ],
)
def test_a_save_that_was_cut(end, ending):
    noted = {"SaveCutShort": ("Killed", f"The program in the pod j-0-a0 was killed{ending}")}
    assert Story().see(started=1000, finished=1400, **end).job.unwritten == (noted if ending else {})


def test_a_job_that_completed_keeps_its_outcome_and_nothing_is_written_twice():
    job = Job("default", "j", "u", unwritten={"Failed": ("NoProgress", "a"), "SaveCutShort": ("Killed", "b")})
    before = [true("SaveCutShort", message="older"), true("Completed")]
    status = new_status(job, {"status": {"conditions": before}}, 5)
    assert status == {
        "conditions": [true("Completed"), true("SaveCutShort", 5, reason="Killed", message="b")]
    }
    assert new_status(job, {"status": status}, 6) == {}


def gated():
    waiting = pod(1, no_room=1)
    waiting["spec"]["schedulingGates"] = [{"name": "a"}]
    return waiting


@pytest.mark.parametrize(
    ("pods", "is_misfit"),
    [
        pytest.param([pod(0), pod(1, no_room=760)], True, id="in part"),
        pytest.param([pod(0), pod(1, no_room=761)], False, id="not for long enough"),
        pytest.param([pod(0, no_room=1), pod(1, no_room=1)], False, id="it holds no node"),
        pytest.param([pod(0, created=900), pod(1, no_room=1)], False, id="its first node just came"),
        pytest.param([pod(0, deleted=900), pod(1, no_room=1)], False, id="it is leaving"),
        pytest.param([pod(0), pod(1)], False, id="images are being pulled"),
        pytest.param([pod(0), gated()], False, id="gated"),
    ],
)
def test_a_job_that_does_not_fit(pods, is_misfit):
    message = f"Only part of the job had nodes for 240 s. None fitted j-1-a0: {NO_ROOM}"
    assert misfit([pod_of(each, 1000) for each in pods], 1000, 240) == message * is_misfit


@pytest.mark.parametrize(("count", "pause"), [(0, 60), (1, 120), (2, 240), (3, 300), (2000, 300)])
def test_an_eviction_resets_the_checks_and_backs_off(count, pause):
    status = {
        "admission": {"clusterQueue": "q"},
        "conditions": [true("Evicted", status="False"), true("Admitted")],
        "admissionChecks": [{"name": "nodes", "state": "Ready", "podSetUpdates": [{"name": "node"}]}],
        "unhealthyNodes": [{"name": "gpu-1"}],
        "requeueState": {"count": count},
    }
    check = {"name": "nodes", "state": "Pending", "message": "The job was requeued."}
    assert (after := evicted({"status": status}, "m", 5)) == {
        "admission": {"clusterQueue": "q"},
        "conditions": [true("Admitted"), true("Evicted", 5, reason="PodsReadyTimeout", message="m")],
        "admissionChecks": [{**check, "lastTransitionTime": stamp(5)}],
        "requeueState": {"count": count + 1, "requeueAt": stamp(5 + pause)},
    }
    assert (evicted({"status": after}, "m", 6), evicted({}, "m", 6)) == ({}, {})
