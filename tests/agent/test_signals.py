"""SIGTERM reaches the program once, however it was started, and nothing ends it while it saves."""

import shutil
import signal
import sys

import pytest

from agent import processes
from support import ROOT
from support.agents import wait_for

# It has a data loader, which a signal would kill, and says how many signals it got in the time of a save.
TRAIN = """
import signal, subprocess, sys, time
got = []
signal.signal(signal.SIGTERM, lambda *_: got.append(1))
loader = subprocess.Popen(["sleep", "600"])
print("started", flush=True)
while not got:
    time.sleep(0.02)
time.sleep(0.5)
print(f"saved after {len(got)} signal, with loader {loader.poll() is None}", flush=True)
sys.exit(1)
"""
SAVED = "saved after 1 signal, with loader True"
# As torchrun, it signals each worker's session, and soon kills it.
LAUNCH = """
import os, signal, subprocess, sys, time
worker = subprocess.Popen(sys.argv[1:], start_new_session=True)
def stop(*_):
    if worker.poll() is None:
        os.killpg(worker.pid, signal.SIGTERM)
        time.sleep(0.2)
        os.killpg(worker.pid, signal.SIGKILL)
signal.signal(signal.SIGTERM, stop)
while worker.poll() is None:
    time.sleep(0.02)
"""
COMMANDS = {
    "itself": "exec python train.py",
    "a shell": "python train.py; echo went on",
    "two shells": "sh -c 'python train.py; echo went on'; echo went on",
    "a script's file": "./run.sh; echo went on",
    "a loop": "while true; do python train.py; echo went on; done",
    "a pipe": "python train.py | cat | tee copy",
    "output through tee": "exec > >(tee copy); python train.py; echo went on",
    "the background": "python train.py & wait",
    "a trap that forwards": "trap 'kill $! 2>/dev/null; wait; exit' TERM; python train.py & wait",
    "a trap that doesn't": "trap 'exit 1' TERM; python train.py; echo went on",
    "a trap on exit": "trap 'rm -f copy' EXIT; python train.py; echo went on",
    "timeout": "exec timeout 600 sh -c 'python train.py; echo went on'",
    "a parent with no handler": """exec python -c 'import os; os.system("python train.py")'""",
    "a launcher and a shell": "exec python launch.py sh -c 'python train.py; echo went on'",
    "a launcher and our worker": "exec python launch.py trainstack/worker.py train.py",
}


@pytest.fixture
def job_of(make_job, monkeypatch):
    def make(size, **settings):
        job = make_job(size, **settings)
        (job.folder / "trainstack").mkdir()
        shutil.copy(ROOT / "manifests/runtimes/worker.py", job.folder / "trainstack")
        shutil.copy(ROOT / "manifests/runtimes/mpi/rank.sh", job.folder / "trainstack")
        files = {"train.py": TRAIN, "launch.py": LAUNCH, "run.sh": "#!/bin/bash\npython train.py\ntrue\n"}
        for name, text in files.items():
            (job.folder / name).write_text(text)
        for name in ("run.sh", "trainstack/worker.py", "trainstack/rank.sh"):
            (job.folder / name).chmod(0o755)
        return job

    monkeypatch.setenv("PATH", sys.executable.rpartition("/")[0], prepend=":")
    return make


def printed(pod):
    return [line for line in pod.log().splitlines() if "Terminated" not in line]


@pytest.mark.parametrize("command", COMMANDS.values(), ids=COMMANDS)
def test_the_program_saves_on_every_pod_and_its_script_goes_no_further(job_of, command):
    command = command.replace("trainstack/", "$PWD/trainstack/")
    pods = job_of(2).start(command, command)
    pods[1].evict()
    for pod in pods:
        pod.program.wait(30)
        wait_for(lambda pod=pod: "saved" in pod.log(), "the last line")
    assert [printed(pod) for pod in pods] == [["started", SAVED]] * 2


def test_a_script_that_is_the_program_runs_its_trap_undisturbed(job_of):
    (pod,) = job_of(1).start("trap 'sleep 0.5 && echo saved; exit' TERM; echo started; sleep 600")
    pod.evict()
    pod.program.wait(30)
    assert printed(pod) == ["started", "saved"]


def test_a_trap_may_tell_a_program_that_has_no_handler_in_its_own_way(job_of):
    program = "sh -c 'echo started; until [ -e stop ]; do sleep 0.05; done; echo saved'"
    (pod,) = job_of(1).start(f"trap 'touch stop; wait' TERM; {program} & wait")
    pod.evict()
    pod.program.wait(30)
    assert printed(pod) == ["started", "saved"]


def test_a_launcher_hears_of_no_ranks_end_until_all_pods_have_saved(job_of):
    job = job_of(2, rank_script="/trainstack/rank.sh")
    rank = "exec python launch.py $PWD/trainstack/rank.sh"
    slow = "bash -c 'trap : TERM; echo started; until [ -e saved ]; do sleep 0.05; done'"
    quick, waiting = job.start(f"{rank} python train.py", f"{rank} {slow}")
    quick.evict()
    wait_for(lambda: SAVED in quick.log(), "the first save")
    assert quick.verdict.wait(30)  # It lingers for longer than the launcher takes to notice an end.
    assert (quick.program.poll(), waiting.program.poll()) == (None, None)
    job.touch("saved")
    quick.program.wait(30)
    waiting.program.wait(30)


def test_what_the_program_leaves_behind_ends_with_it(job_of):
    job = job_of(1)
    (pod,) = job.start("sleep 600 & echo started; until [ -e finish ]; do sleep 0.05; done")
    pod.await_question()
    job.touch("finish")
    pod.end()
    wait_for(lambda: not pod.processes(), "the child's end")


def test_a_program_that_was_stopped_is_woken_and_saves(job_of):
    (pod,) = job_of(1).start("exec python train.py")
    pod.program.send_signal(signal.SIGSTOP)
    wait_for(lambda: processes.read(pod.program.pid).is_stopped, "the program to be stopped")
    pod.evict()
    pod.end()
    assert pod.log().splitlines() == ["started", SAVED]
