"""Finds a step its nodes and GPUs. As under Slurm, it waits while other steps hold them.

Each CPU and GPU is one byte of a file. A step locks its bytes, and the locks end with its srun.
"""

from __future__ import annotations

import fcntl
import os
import time

from .pod import SCRATCH, Job, say
from .step import Step

_BYTES_OF_A_NODE, _FIRST_GPU = 8192, 4096


def hold(step: Step, job: Job) -> tuple[int, dict[int, list[int]]]:
    """The step's number, and its GPUs by node."""
    file = os.open(SCRATCH / "steps", os.O_RDWR | os.O_CREAT | os.O_APPEND)
    has_waited = False
    while True:
        fcntl.lockf(file, fcntl.LOCK_EX, 1)  # One step chooses at a time.
        if held := _choose(file, step, job):
            number = os.fstat(file).st_size
            os.write(file, b".")
            fcntl.lockf(file, fcntl.LOCK_UN, 1)
            return number, dict(sorted(held.items()))
        fcntl.lockf(file, fcntl.LOCK_UN)
        if not has_waited:
            name = job.variables["SLURM_JOB_ID"]
            say(f"srun: Job {name} step creation temporarily disabled, retrying (Requested nodes are busy)")
        has_waited = True
        time.sleep(0.5)


def _choose(file: int, step: Step, job: Job) -> dict[int, list[int]]:
    held: dict[int, list[int]] = {}
    for node in dict.fromkeys((*step.required, *step.allowed)):
        start = (node + 1) * _BYTES_OF_A_NODE
        if (gpus := _take(file, start, step, job)) is not None:
            held[node] = gpus
        elif node in step.required:
            break
        else:
            fcntl.lockf(file, fcntl.LOCK_UN, _BYTES_OF_A_NODE, start)
        if len(held) == len(step.counts):
            return held
    return {}


def _take(file: int, start: int, step: Step, job: Job) -> list[int] | None:
    """The GPUs that it gets on one node. None if that has no room."""
    first_gpus = list(range(job.gpus if step.gpus is None else step.gpus))
    if step.cpus == 0:
        return first_gpus
    if step.cpus is None:
        return first_gpus if _locks(file, start, _BYTES_OF_A_NODE) else None
    if _some(file, start, job.slots, min(step.cpus * step.counts[0], job.slots)) is None:
        return None
    return first_gpus if step.gpus is None else _some(file, start + _FIRST_GPU, job.gpus, step.gpus)


def _some(file: int, start: int, there: int, wanted: int) -> list[int] | None:
    taken: list[int] = []
    for each in range(there):
        if len(taken) < wanted and _locks(file, start + each, 1):
            taken.append(each)
    return taken if len(taken) == wanted else None


def _locks(file: int, start: int, length: int) -> bool:
    try:
        fcntl.lockf(file, fcntl.LOCK_EX | fcntl.LOCK_NB, length, start)
    except OSError:
        return False
    return True
