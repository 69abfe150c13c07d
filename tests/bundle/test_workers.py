"""A fleet on several cores gives what it gives on one. The tests start processes: pytest may have threads."""

import os
import signal
import subprocess
import sys

import pytest

from support.commands import read_files, run, write_files

CORES = "import os, sys; os.sched_getaffinity = lambda pid: range({})\n"
WORK = (
    CORES.format(2)
    + """
import time
from trainstack.bundle.workers import on_all_cores
parent = os.getpid()
def work(item):
    if os.getpid() != parent:
        {}
    return item, os.getpid() == parent
print(on_all_cores(work, range(9)))
"""
)


def test_the_output_the_errors_and_their_order_are_those_of_one_core(tmp_path):
    specs = ["{criteria: {service: kind}, workloadNamespaces: [n%d]}" % number for number in range(10)]  # noqa: UP031
    specs[2] = "{criteria: {service: knid}}"
    specs[3] = "["
    specs[4] = (
        "{criteria: {service: kind}, componentRefs: [{name: flux-entrypoint, manifestFiles: [m/bad.yaml]}]}"
    )
    files = {f"r/c{at}.yaml": f"kind: Recipe\nspec: {spec}" for at, spec in enumerate(specs)}
    files["r/m/bad.yaml"] = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: Bad}"
    files["o/c5/notes"] = ""

    def outcome(cores):
        folder = write_files(tmp_path / str(cores), files)
        program = CORES.format(cores) + "from trainstack.cli.main import main; main()"
        return run(sys.executable, "-c", program, "bundle", "r", "-o", "o", cwd=folder), read_files(folder)

    one, two = outcome(1), outcome(2)
    assert one == two
    assert (one[0].out.count("Wrote"), one[0].err.count("error: ")) == (6, 4)
    assert "would not install as meant" in one[0].err


@pytest.mark.parametrize(
    ("before", "in_worker", "first_left"),
    [
        ("", "pass", 9),
        ("", "1 / (item - 7)", 7),
        ("", "item == 1 and os.kill(os.getpid(), 9)", 1),
        ("import threading; threading.Thread(target=threading.Event().wait, daemon=True).start()", "pass", 1),
        ("import multiprocessing; multiprocessing.current_process().daemon = True", "pass", 1),
        ("import os; os.fork = lambda: os.close(-1)", "pass", 1),
        ("import tempfile; tempfile.tempdir = '/no/such/folder'", "pass", 1),
    ],
    ids=["all is well", "a bug", "a kill", "a thread", "a daemon", "no process", "no file"],
)
def test_what_the_workers_leave_undone_is_done_by_their_parent(before, in_worker, first_left):
    result = run(sys.executable, "-c", f"{before}\n{WORK.format(in_worker)}").ok()
    expected = [(item, item == 0 or item >= first_left) for item in range(9)]
    assert (result.out, result.err) == (f"{expected}\n", "")


def test_a_worker_that_is_killed_while_it_hands_over_a_large_result_loses_nothing():
    program = """
import signal
from trainstack.bundle.workers import on_all_cores
parent = os.getpid()
def work(item):
    result = bytes([item]) * 20_000_000
    if os.getpid() != parent and item == 1:
        signal.setitimer(signal.ITIMER_REAL, delay)
    return result
for delay in (0.001, 0.01, 0.03):
    print([each[-1] for each in on_all_cores(work, range(9))])
"""
    result = run(sys.executable, "-c", CORES.format(2) + program, timeout=120).ok()
    assert (result.out, result.err) == (f"{list(range(9))}\n" * 3, "")


@pytest.mark.parametrize(
    ("stop", "number", "seconds"),
    [(os.killpg, signal.SIGINT, 90), (os.kill, signal.SIGINT, 90), (os.kill, signal.SIGKILL, 90)],
)
def test_no_worker_outlives_the_run(stop, number, seconds):
    """The output ends only when every process that shares it has."""
    program = "import signal; signal.signal(2, signal.default_int_handler)\n" + WORK.format(
        f"os.write(1, b'at work\\n'); time.sleep({seconds})"
    )
    with subprocess.Popen(
        [sys.executable, "-c", program],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        start_new_session=True,
    ) as parent:
        parent.stdout.readline(), parent.stdout.readline()
        stop(parent.pid, number)
        errors = parent.communicate(timeout=60)[1]
    assert errors.count(b"Traceback") == (number == signal.SIGINT)
