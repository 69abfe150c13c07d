"""Real collectives that hang. With the stand-in there is no recorder, and `why` looks for itself."""

import time

import pytest

from pods.asking import await_answer, why
from pods.stand_in.decisions import attempt

LIMIT = 20
"""The `hangSeconds` of the runtimes that these tests use."""
COLLECTIVES = {
    "torch": "import torch, torch.distributed as d; d.init_process_group('gloo')\n"
    "meet = lambda: d.all_reduce(torch.ones(1))",
    "mpi": "from mpi4py import MPI\nmeet = MPI.COMM_WORLD.Barrier",
}
# What rank 1 does once the test has made /data/now.
FAULTS = {
    "stops": "os.kill(os.getpid(), signal.SIGSTOP)",
    "sleeps": "time.sleep(1000)",
}
SAID = {
    "stops": "rank 1 is stopped by a signal, such as SIGSTOP.",
    "sleeps": "rank 1 sleeps outside a collective, while the other ranks wait.",
}


def loop(launcher, fault, *, ranks="1", prints=True):
    program = f"""
import os, signal, sys, time
{COLLECTIVES[launcher]}
for step in range(100000):
    meet()
    if {prints}: print('step', step, flush=True)
    if sys.argv[1] in '{ranks}' and os.path.exists('/data/now'):
        {fault}
    time.sleep(0.5)
"""
    return f'exec python -c "{program}" $rank'


def strike(scripted, job):
    job.wait_for_log("step 3", count=2)
    scripted.touch("now")
    return time.monotonic()


def named(scripted, job, fault):
    pod = scripted.pod_of(job, rank=1)
    place = f"{pod['metadata']['name']} on {pod['spec']['nodeName']}"
    return f"is hung: it has printed nothing for .... The pod {place} stopped: {SAID[fault]}"


@pytest.mark.parametrize(("launcher", "fault"), [("torch", "stops"), ("torch", "sleeps"), ("mpi", "sleeps")])
def test_the_rank_that_stopped_is_named_and_not_the_one_that_waits(scripted, training, launcher, fault):
    job = scripted.submit(launcher, loop(launcher, FAULTS[fault]), "watched")
    struck = strike(scripted, job)
    answer = await_answer(training, job, named(scripted, job, fault), seconds=LIMIT + 60)
    print(f"named {time.monotonic() - struck - LIMIT:.0f} s after the threshold")
    assert scripted.pod_of(job, rank=0)["metadata"]["name"] not in answer
    assert job.restarts() == 0


@pytest.mark.parametrize("launcher", ["jax", "flux"])
def test_a_stopped_rank_is_named_under_the_other_launchers(scripted, training, launcher, long_run):
    steps = 'for step in 1 2 3; do echo "step $step"; sleep 1; done'
    script = f"{steps}; await now; ((rank)) && kill -STOP $BASHPID; work"
    job = scripted.submit(launcher, script, "watched")
    strike(scripted, job)
    await_answer(training, job, named(scripted, job, "stops"), seconds=LIMIT + 60)


def test_it_says_so_when_all_ranks_look_alike(scripted, training, long_run):
    job = scripted.submit("torch", loop("torch", FAULTS["sleeps"], ranks="01"), "watched")
    strike(scripted, job)
    await_answer(training, job, "is hung: ... Can't tell which pod stopped: ...", seconds=LIMIT + 60)


def test_by_default_the_limit_comes_from_the_jobs_own_rhythm(scripted, training, long_run):
    job = scripted.submit("torch", loop("torch", FAULTS["sleeps"]))
    job.wait_for_log("step 40", count=2)
    struck = strike(scripted, job)
    await_answer(training, job, named(scripted, job, "sleeps"), seconds=180)
    assert time.monotonic() - struck > 115


@pytest.mark.parametrize("kind", ["saves", "is silent"])
def test_a_job_that_saves_or_is_silent_by_nature_is_not_hung(scripted, training, kind, long_run):
    saving = "while True: open('/tmp/checkpoint', 'w').write('x' * 99999); time.sleep(1)"
    script = loop("torch", saving) if kind == "saves" else loop("torch", "pass", prints=False)
    job = scripted.submit("torch", f"echo begins; {script}", "watched")
    strike(scripted, job) if kind == "saves" else job.wait_for_log("begins", count=2)
    until = time.monotonic() + 3 * LIMIT
    while time.monotonic() < until:
        assert "is hung" not in why(training, job).out, job.report()
        time.sleep(2)


def test_a_setting_restarts_a_hung_job_for_free(real_controllers, scripted, training):
    job = scripted.submit("torch", loop("torch", f"os.remove('/data/now'); {FAULTS['stops']}"), "revived")
    strike(scripted, job)
    stopped = scripted.pod_of(job, rank=1)["metadata"]["name"]
    job.wait_until(lambda: [attempt(pod) for pod in job.running_pods()] == [1, 1], "a restart")
    assert (job.restarts(), job.counted_restarts()) == (1, 0)

    def answer():
        said = why(training, job, "--attempt=0").out
        return "it hung" in said and said

    assert f"it hung, and was restarted. The pod {stopped} on " in job.wait_until(answer, "the record", 30)
