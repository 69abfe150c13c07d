"""What the commands share: the job as it was submitted, the pod's files, and Flux."""

from __future__ import annotations

import json
import os
import signal
import socket
import subprocess
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NoReturn

TOOLS = Path("/etc/trainstack-job")
SCRATCH = Path("/trainstack")
FLUX_STATE = Path("/mnt/flux/run")
OWN_ENV = {"PATH": "/usr/bin:/bin", "FLUX_URI": f"local://{FLUX_STATE}/broker/local"}
"""For the programs that we start. The script's own variables could break them."""


@dataclass(frozen=True)
class Job:
    nodes: int
    gpus: int
    cpus: int
    """Of each node, for its tasks. 0 if they may have all that it has."""
    variables: dict[str, str]
    """Those of Slurm's that don't depend on the pods."""
    options: dict[str, str]
    """Of the #SBATCH lines."""

    @staticmethod
    def read() -> Job:
        return Job(**json.loads((TOOLS / "job.json").read_text()))

    @property
    def hosts(self) -> list[str]:
        stem = socket.gethostname().rpartition("-")[0]
        return [f"{stem}-{node}" for node in range(self.nodes)]

    @property
    def slots(self) -> int:
        return self.cpus or max(len(os.sched_getaffinity(0)), self.gpus)


def variables_in(listing: bytes) -> dict[str, str]:
    """Of `/proc/PID/environ`."""
    pairs = (os.fsdecode(each).partition("=") for each in listing.split(b"\0"))
    return {name: value for name, sign, value in pairs if sign}


def flux(*arguments: str, env: Mapping[str, str] | None = None, **streams: Any) -> subprocess.Popen[bytes]:
    """In a session of its own, so that a signal to the script doesn't reach it."""
    command, variables = [str(FLUX_STATE / "bin/flux"), *arguments], {**OWN_ENV, **(env or {})}
    streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, **streams}
    return subprocess.Popen(command, env=variables, cwd="/", start_new_session=True, **streams)


def say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def become(command: Sequence[str], env: Mapping[str, str]) -> NoReturn:
    """As under Slurm, the exit code for a program that can't start is the error's number."""
    for each in (signal.SIGPIPE, signal.SIGXFSZ, signal.SIGINT, signal.SIGQUIT):
        signal.signal(each, signal.SIG_DFL)
    try:
        os.execvpe(command[0], list(command), {**env, "SLURM_TASK_PID": str(os.getpid())})
    except OSError as error:
        say(f"slurmstepd: error: execve(): {command[0]}: {error.strerror}")
        sys.exit(error.errno)
