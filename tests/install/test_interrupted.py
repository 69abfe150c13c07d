"""An install that is killed at any step ends installed, with its TrainJobs, once our advice is followed."""

import os
import signal

import pytest

from install.bench import OLD, ONLY_HELM_3, ONLY_HELM_4, TRAINER
from support.control_plane import wait_for

pytestmark = pytest.mark.install

# Each is a step, and the number of the write before which the install is killed.
TELLING = {
    "first": [("apply kubeflow-trainer", 3)],
    "upgrade": [("prepare CRDs", 5), ("finish kubeflow-trainer", 2)],
}
# The wait comes between a release's last object and the writes that finish it.
IN_THE_WAIT = ("finish kubeflow-trainer", 1)


def prepare(bench, scenario):
    bench.gateway.reset()
    if scenario == "upgrade":
        bench.install(*OLD).ok()
        assert bench.add_job()


def kill_points(bench, scenario):
    """With TRAINSTACK_TEST_ALL_KILLS, the first and the middle write of each step."""
    if not os.environ.get("TRAINSTACK_TEST_ALL_KILLS"):
        return TELLING[scenario]
    prepare(bench, scenario)
    steps = bench.steps()
    del steps["lock"]  # Nothing comes before it.
    points = [(step, number) for step, count in steps.items() for number in (1, count // 2 + 1)]
    return list(dict.fromkeys([*points, *TELLING[scenario]]))


def assert_recovers(bench, jobs):
    for message in bench.check("preflight").values():
        assert "Run install.sh again." in message
    bench.install().ok()
    assert (bench.check("status"), bench.jobs()) == ({}, jobs)


@pytest.mark.parametrize("scenario", ["first", "upgrade"])
def test_a_killed_install(any_bench, scenario):
    bench = any_bench
    for point in kill_points(bench, scenario):
        print("Killing before", *point, flush=True)
        prepare(bench, scenario)
        bench.kill_at(*point)
        assert_recovers(bench, bench.jobs() or bench.add_job())


def test_an_upgrade_that_still_waits_is_left_alone_until_it_has_died(bench):
    prepare(bench, "upgrade")
    jobs = bench.jobs()
    bench.gateway.pods_start = False
    bench.gateway.is_waiting.clear()
    first = bench.start()
    try:
        wait_for(bench.gateway.is_waiting.is_set, "Helm's wait", seconds=300)
        os.kill(first.pid, signal.SIGKILL)  # Its helm lives on, and with it the lock.
        history = bench.run("helm", "history", *TRAINER).ok().out
        second = bench.install(LOCK_SECONDS="15")
        assert (second.code, "another install.sh is running" in second.err) == (1, True), second.err
        assert bench.run("helm", "history", *TRAINER).out == history
    finally:
        os.killpg(first.pid, signal.SIGHUP)
        first.wait()
    bench.gateway.pods_start = True
    assert bench.check("preflight") == {
        "upgrade kubeflow-trainer": "Revision 2 is pending-upgrade, so Helm refuses an upgrade."
        " Run install.sh again. It recovers, or stops if the earlier run is still going."
    }
    assert_recovers(bench, jobs)
    bench.run("helm", "rollback", *TRAINER, "1").ok()
    assert bench.jobs() == jobs


@pytest.mark.parametrize("adviser", ["install.sh", "preflight"])
@ONLY_HELM_4
def test_what_another_tool_left_pending_is_cleared_only_by_hand(bench, adviser):
    bench.install().ok()
    jobs = bench.add_job()
    bench.gateway.before_write = lambda step: step.startswith("finish")
    bench.run("helm", "upgrade", *TRAINER, next(bench.bundle().rglob("kubeflow-trainer-*.tgz")))
    bench.gateway.before_write = lambda step: False
    if adviser == "preflight":
        advice = bench.check("preflight")["upgrade kubeflow-trainer"]
    else:
        refused = bench.install()
        assert (refused.code, "Installing" in refused.err) == (1, False)
        advice = refused.err
    bench.follow(advice)
    assert_recovers(bench, jobs)


@ONLY_HELM_3
def test_a_pending_revision_hides_no_hazard(bench):
    bench.install().ok()
    jobs = bench.add_job()
    bench.kill_at(*IN_THE_WAIT)
    assert "would delete its CRDs" in bench.check("preflight", *OLD)["upgrade Trainer"]
    refused = bench.install(*OLD)
    assert (refused.code, "Helm would delete them" in refused.err, bench.jobs()) == (1, True, jobs)
