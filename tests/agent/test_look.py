"""What the verdict's container says of real processes."""

import contextlib
import json
import os
import subprocess
import sys

import pytest

from support.agents import MANIFESTS, wait_for

# The program's processes are those of its session.
LOOK = """
import os, sys
from agent import look, processes
def own():
    found = (processes.read(int(name)) for name in sorted(filter(str.isdigit, os.listdir("/proc")), key=int))
    return [each for each in found if each and each.status["NSsid"].split()[0] == sys.argv[1]]
look._SENDING = float("inf")  # This network is the whole machine's.
look.keep_looking(own, 0.3)
"""
LOADER = "import subprocess, threading; subprocess.Popen(['sleep', '600']); "
THREAD = "threading.Thread(target=time.sleep, args=(600,), daemon=True).start(); "


@pytest.fixture
def says(tmp_path):
    """`says(code, expected)` waits until that is said of a rank that runs the code, under a shell."""
    with contextlib.ExitStack() as stack:

        def start(*command, **options):
            process = stack.enter_context(
                subprocess.Popen(command, start_new_session=True, cwd=tmp_path, **options)
            )
            stack.callback(os.killpg, process.pid, 9)
            return process

        def wait(code, expected, rank="3"):
            script = f'RANK={rank} "$0" -S -c "$1"; true'
            program = start("sh", "-c", script, sys.executable, f"import os, time; {LOADER}{THREAD}\n{code}")
            output = stack.enter_context((tmp_path / "said").open("w"))
            start(
                sys.executable,
                "-S",
                "-c",
                LOOK,
                str(program.pid),
                env={"PYTHONPATH": MANIFESTS},
                stdout=output,
            )

            def last():
                lines = (tmp_path / "said").read_text().splitlines()[-1:]
                return [{k: v for k, v in json.loads(each).items() if k != "worked"} for each in lines]

            wait_for(lambda: last() == [expected], expected)

        yield wait


def rank(does, stirs=False, stopped=(), number="3"):
    return {"stopped": list(stopped), "ranks": [{"rank": number, "does": does, "stirs": stirs}]}


WORKING = {"working": True, "stopped": []}


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("time.sleep(600)", rank("sleeps")),
        ("while True: time.sleep(0.05)", rank("sleeps", stirs=True)),
        ("threading.Event().wait()", rank("waits")),
        ("os.read(os.pipe()[0], 1)", rank("idle")),
        ("while True: pass", rank("spins")),
        ("os.kill(os.getpid(), 19)", rank("idle", stopped="3")),
        ("while True: os.write(os.open('/dev/null', 1), b'a bar'); time.sleep(0.1)", WORKING),
        ("os.system('while :; do head -c 99999 /dev/zero > checkpoint; sleep 0.1; done')", WORKING),
        ("while True: b'x' * 2**26", WORKING),
    ],
)
def test_it_says_what_a_rank_does(says, code, expected):
    says(code, expected)


def test_a_program_with_no_rank_is_seen_too(says):
    says("threading.Event().wait()", rank("waits", number=""), rank="none")
