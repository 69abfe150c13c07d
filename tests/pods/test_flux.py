"""What is Flux's own on real pods. test_failure.py and test_settings.py hold what it shares."""

import re
import time

import pytest

from trainstack.documents import dump

WAIT = 'echo "rank $RANK runs"; exec sleep 600'


def flux_job(training, script, **trainer):
    trainjob = training.example("flux-launch")
    trainjob["spec"]["trainer"] |= {"numProcPerNode": 1, "args": ["bash", "-c", script], **trainer}
    return trainjob


def exit_codes(job):
    return [pod["status"]["containerStatuses"][0]["state"]["terminated"]["exitCode"] for pod in job.pods()]


def kill_container(training, pod):
    """As for want of memory."""
    kill = ("pkill", "-KILL", "--oldest", "--full", "flux-config/entrypoint.sh")
    training.cluster.kubectl("exec", pod["metadata"]["name"], "--", *kill)


@pytest.mark.parametrize(("name", "ranks"), [("flux-launch", 4), ("flux-launch-fullnode", 16)])
def test_an_example_completes(training, name, ranks):
    training.install()
    job = training.submit(training.example(name))
    assert (job.wait(), job.restarts(), exit_codes(job)) == ("Complete", 0, [0, 0]), job.report()
    said = re.findall(rf"^rank (\d+) of {ranks} on {job.name}-node-0-(\d)$", job.logs(), re.M)
    assert sorted((int(rank), int(pod)) for rank, pod in said) == [
        (rank, rank * 2 // ranks) for rank in range(ranks)
    ]


@pytest.mark.parametrize(
    ("victim", "codes", "cause"),
    [(0, [137, 143], "-node-0-0 is gone"), (1, [143, 137], "error: lost ")],
    ids=["lead", "worker"],
)
def test_a_killed_pod_fails_the_job_and_the_output_stays(training, victim, codes, cause):
    training.install()
    job = training.submit(flux_job(training, WAIT))
    job.wait_for_log(" runs", 2)
    pod, start = job.pods()[victim], time.monotonic()
    kill_container(training, pod)
    outcome = job.wait()
    print(f"{outcome} {time.monotonic() - start:.0f} s after the kill")
    assert (outcome, job.restarts(), exit_codes(job)) == ("Failed", 0, codes), job.report()
    assert sorted(re.findall(r"rank (\d) runs", job.logs(job.pods()[0]))) == ["0", "1"]
    assert cause in job.logs(job.pods()[1 - victim])


def test_a_worker_that_fails_before_it_joins_fails_the_job_at_once(training):
    training.install()
    # A command is allowed if it goes on to the entrypoint. This one spoils a setting of the worker.
    script = "((PET_NODE_RANK)) && export FLUX_CPUS_PER_NODE=x; exec bash /etc/flux-config/entrypoint.sh true"
    job = training.submit(flux_job(training, script, command=["env"]))
    assert job.wait() == "Failed", job.report()
    assert "FLUX_CPUS_PER_NODE is 'x'" in job.logs()


def test_an_eviction_does_not_count_even_if_the_evicted_pod_ends_last(training, repeats):
    """The worker's task outlasts the grace period, and the lead's fails as soon as it is told to stop."""
    training.install("--set=training-runtimes:pod.terminationGracePeriodSeconds=20")
    script = f"""
        if ((RANK)); then trap '' TERM; {WAIT}; fi
        trap 'exit 3' TERM; echo "rank $RANK runs"; sleep 600 & wait
    """
    job = training.submit(flux_job(training, script))
    for done in range(repeats(10)):
        job.wait_for_log(" runs", 2)
        job.evict(job.running_pods()[1])
        job.wait_until(lambda done=done: job.restarts() > done, "a restart")
    job.wait_for_log(" runs", 2)
    assert (job.restarts(), job.counted_restarts()) == (repeats(10), 0)


def test_a_command_that_would_replace_flux_is_refused(training, real_controllers):
    training.install()
    trainjob = flux_job(training, "true", command=["env"])
    result = training.cluster.kubectl("create", "--dry-run=server", "--filename=-", stdin=dump(trainjob))
    assert (result.code, "would run without Flux" in result.err) == (1, True), result.err


def test_trainers_own_flux_completes_and_restarts_after_an_eviction(training, real_controllers):
    training.install()
    trainjob = training.example("flux-distributed")
    job = training.submit(trainjob)
    assert (job.wait(), job.restarts()) == ("Complete", 0), job.report()
    assert sorted(re.findall(rf"^{job.name}-node-0-(\d)$", job.logs(), re.M)) == ["0", "1"], job.report()

    trainjob["spec"]["trainer"]["command"] = ["tail", "-f", "/etc/hostname"]
    job = training.submit(trainjob)
    job.wait_for_log(f"\n{job.name}-node-0-1\n")
    job.evict(job.pods()[1])
    job.wait_until(job.restarts, "a restart")
    job.wait_for_log(f"\n{job.name}-node-0-1\n")
    assert (job.restarts(), job.counted_restarts()) == (1, 0)
