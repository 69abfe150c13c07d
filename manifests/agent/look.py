"""Says what the program's processes do, each time that changes. docs/hangs.md has the words."""

import json
import os
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from .processes import Process

_RANKS = ("RANK", "OMPI_COMM_WORLD_RANK", "JAX_PROCESS_ID")
# Bytes a second that count as work. Heartbeats and metrics stay below them.
_WRITING, _READING, _SENDING = 2**15, 2**20, 2**20


@dataclass(frozen=True)
class Sample:
    process: Process
    rank: str
    place: str  # in the kernel, where its main thread sleeps
    cpu: float
    moves: int  # its main thread's naps and page faults
    own_writes: int
    writes: int
    reads: int
    task: str = ""  # Slurm's number for it, which a launcher such as torchrun has too


def _sample(process: Process) -> Sample:
    def read(name: str) -> str:
        with suppress(OSError):
            return Path(f"/proc/{process.pid}/{name}").read_text(errors="replace")
        return ""

    def numbers(name: str) -> list[int]:
        return [int(each) for each in read(name).rpartition(")")[2].split() if each.lstrip("-").isdigit()]

    main = f"task/{process.pid}"
    try:
        with suppress(OSError):  # Only its own user may read most of these.
            os.setegid(int(process.status["Gid"].split()[1]))
            os.seteuid(int(process.status["Uid"].split()[1]))
        variables = dict(each.partition("=")[::2] for each in read("environ").split("\0"))
        place, io, own_io = read("wchan"), numbers("io") or [0, 0], numbers(f"{main}/io") or [0, 0]
    finally:
        os.seteuid(os.getuid())
        os.setegid(os.getgid())
    rank = next((variables[name][:9] for name in _RANKS if variables.get(name, "").isdecimal()), "")
    cpu = sum(numbers("stat")[10:12]) / os.sysconf("SC_CLK_TCK")
    moves = int(process.status["voluntary_ctxt_switches"]) + sum(numbers(f"{main}/stat")[6:9:2])
    return Sample(
        process, rank, place, cpu, moves, own_io[1], io[1], io[0], variables.get("SLURM_PROCID", "")[:9]
    )


def _ranks(samples: dict[int, Sample]) -> list[Sample]:
    """A rank's own process comes before its data loaders, and has threads."""
    found: dict[str, Sample] = {}
    for each in sorted(
        samples.values(), key=lambda each: (each.process.is_wrapper, each.process.status["Threads"] == "1")
    ):
        found.setdefault(each.rank, each)
    return [each for each in found.values() if each.rank or len(found) == 1]


def _doing(now: Sample, before: Sample, seconds: float) -> str:
    state = now.process.status["State"][0]
    is_busy = now.cpu - before.cpu > seconds / 10
    is_asleep = "nanosleep" in now.place
    if now.own_writes > before.own_writes or (is_busy and now.moves - before.moves > 5 and not is_asleep):
        return "works"
    if is_busy or state == "R":
        return "spins"
    return "disk" if state == "D" else "sleeps" if is_asleep else "waits" if "futex" in now.place else "idle"


def _traffic() -> int:
    devices = [line.replace(":", " ").split() for line in Path("/proc/net/dev").read_text().splitlines()[2:]]
    return sum(int(each[1]) + int(each[9]) for each in devices if each[0] != "lo")


def _picture(
    now: dict[int, Sample], before: dict[int, Sample], traffic: int, seconds: float
) -> dict[str, Any]:
    """A process that has ended leaves its reads and writes to its parent."""
    writes, reads = (
        sum(getattr(each, key) for each in now.values()) - sum(getattr(each, key) for each in before.values())
        for key in ("writes", "reads")
    )
    ranks = []
    for each in _ranks(now):
        earlier = before.get(each.process.pid)
        stirs = not earlier or each.moves > earlier.moves
        ranks.append({"rank": each.rank, "does": _doing(each, earlier or each, seconds), "stirs": stirs})
    moves_data = writes > _WRITING * seconds or reads > _READING * seconds or traffic > _SENDING * seconds
    if moves_data or any(each["does"] == "works" for each in ranks):
        return {"working": True, "stopped": _stopped(_ranks(now))}
    return {"stopped": _stopped(now.values()), "ranks": ranks}


def _stopped(samples: Iterable[Sample]) -> list[str]:
    return sorted({each.rank for each in samples if each.process.is_stopped})


def keep_looking(processes: Callable[[], list[Process]], seconds: float) -> None:
    before: dict[int, Sample] = {}
    traffic, worked, said = _traffic(), 0, ""
    while True:
        now, earlier_traffic, traffic = {each.pid: _sample(each) for each in processes()}, traffic, _traffic()
        if not any(each.rank for each in now.values()):
            now = {pid: replace(each, rank=each.task) for pid, each in now.items()}
        picture = _picture(now, before or now, traffic - earlier_traffic, seconds)
        if "working" in picture:
            worked = int(time.time())
        else:
            picture["worked"] = worked
        if said != (said := json.dumps(picture)):
            os.write(1, f"{said}\n".encode())  # `print` has a lock, which could fail this container's exit.
        before = now
        time.sleep(seconds)
