"""Slurm's short forms: of lists of hosts, of counts, and of the names of files."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from itertools import groupby

from .options import Refusal


def hosts_in(text: str) -> list[str]:
    """
    >>> hosts_in("a[08-10],b")
    ['a08', 'a09', 'a10', 'b']
    """
    return [host for entry in re.findall(r"(?:[^,\s\[]|\[[^\]]*\]?)+", text) for host in _expanded(entry)]


def _expanded(entry: str) -> list[str]:
    if "[" not in entry:
        return [entry]
    found = re.fullmatch(r"(.*?)\[(\d+(?:-\d+)?(?:,\d+(?:-\d+)?)*)\](.*)", entry)
    if not found:
        raise Refusal(f"Invalid hostlist: {entry}")
    spans = (each.partition("-") for each in found[2].split(","))
    numbers = [
        str(n).zfill(len(low)) for low, _, high in spans for n in range(int(low), int(high or low) + 1)
    ]
    return [f"{found[1]}{number}{rest}" for number in numbers for rest in _expanded(found[3])]


def host_list(hosts: Sequence[str]) -> str:
    """
    >>> host_list(["a08", "a09", "a12", "b"])
    'a[08-09,12],b'
    """
    entries: list[str] = []
    for stem, same in groupby(hosts, key=lambda each: each.rstrip("0123456789")):
        numbers = [each[len(stem) :] for each in same]
        is_range = len(numbers) > 1 and all(numbers)
        entries += [f"{stem}[{ranges(numbers)}]"] if is_range else [stem + each for each in numbers]
    return ",".join(entries)


def ranges(numbers: Sequence[str]) -> str:
    runs: list[list[str]] = []
    for each in numbers:
        if runs and each == str(int(runs[-1][-1]) + 1).zfill(len(runs[-1][0])):
            runs[-1].append(each)
        else:
            runs.append([each])
    return ",".join(f"{run[0]}-{run[-1]}" if run[1:] else run[0] for run in runs)


def per_node(counts: Sequence[int]) -> str:
    """
    >>> per_node([2, 2, 1])
    '2(x2),1'
    """
    runs = ((count, len(list(run))) for count, run in groupby(counts))
    return ",".join(f"{count}(x{times})" if times > 1 else str(count) for count, times in runs)


def spread(tasks: int, nodes: int) -> list[int]:
    """The tasks of each node."""
    return [tasks // nodes + (node < tasks % nodes) for node in range(nodes)]


def file_name(pattern: str, env: Mapping[str, str]) -> str:
    """What `logs/%x-%j.out` is for the task or the script with these variables."""
    if "\\" in pattern:
        return pattern.replace("\\", "")
    job, step = env["SLURM_JOB_ID"], env.get("SLURM_STEP_ID")
    values = {
        "%": "%",
        "j": job,
        "A": job,
        "J": f"{job}.{step}" if step else job,
        "s": step or "batch",
        "a": env.get("SLURM_ARRAY_TASK_ID", "4294967294"),
        "x": env["SLURM_JOB_NAME"],
        "u": env["SLURM_JOB_USER"],
        "N": env["SLURMD_NODENAME"],
        "n": env["SLURM_NODEID"],
        "t": env["SLURM_PROCID"],
    }

    def filled(found: re.Match[str]) -> str:
        value = values.get(found[2], found[0])
        return value.zfill(int(found[1] or 0)) if value.isdecimal() else value

    return re.sub(r"%(\d{0,2})(.)", filled, pattern)
