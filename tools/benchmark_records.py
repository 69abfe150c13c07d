"""Measures the recorder and the commands that read its records, and prints a table of docs/benchmark.md.

It needs Linux, etcd, kube-apiserver, kubectl and openssl. It plays the controllers and the kubelets.
"""

import argparse
import contextlib
import os
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module
from pathlib import Path
from typing import Any

from benchmark_table import COST_HEADER, Peer, cost_row, peak_mib, timed
from trainstack.resident import names
from trainstack.resident.client import ONLY_METADATA
from trainstack.resident.recorder.logs import MOST_AT_ONCE
from trainstack.resident.recorder.store import path_of

TESTS = Path(__file__).resolve().parent.parent / "tests"
_LINE = "step {} | loss 2.3456 | lr 0.000123 | grad norm 1.234 | 1234 tokens/s | mfu 41.2% | 0.53 s a step"


def records(count: int, runs: int) -> Iterator[str]:
    """One team's jobs, a tenth of them and then all, each on a new cluster."""
    few, many = _costs(count // 10, runs), _costs(count, runs)
    for command in ("jobs", "usage"):
        yield cost_row(f"`{command}`, with {count:,} records", many[command], "s", 3)
    yield cost_row(f"the recorder's memory, as it records {count:,} jobs", many["memory"], "MiB", 256)
    yield cost_row("the same, as it starts again with those jobs still there", many["again"], "MiB", 256)
    for key, what in (("jobs", "`jobs`"), ("usage", "`usage`"), ("cpu", "the recorder's CPU time")):
        both = f"{what}, for ten times the jobs: {many[key]:.1f} s against {few[key]:.1f} s"
        yield cost_row(both, many[key] / few[key], "times", 11)


def _costs(count: int, runs: int) -> dict[str, float]:
    with _site() as site:
        team = site.team(gpus=64)

        def run(number: int) -> None:
            job = team.submit(f"job-{number}")
            for name in job.start(ago=600):
                job.print(name, *map(_LINE.format, range(20)))
                job.end_pod(name, code=int(number % 5 == 0))
            job.end("Complete" if number % 5 else "Failed")

        with ThreadPoolExecutor(2) as pool:
            list(pool.map(run, range(count)))
        _await(lambda: _count(site, names.RECORD) == count)
        costs = {"cpu": _cpu_seconds(site.process.pid), "memory": peak_mib(site.process.pid)}
        if len(team.run("jobs", "--format=json").ok().json["jobs"]) != count:
            sys.exit("`jobs` left some out")
        for command in ("jobs", "usage"):
            line = f"{sys.executable} -m trainstack {command} --kubeconfig {team.kubeconfig()}"
            figure = timed(command, line, Peer("", None), None, runs).ours
            costs[command] = figure.seconds if figure else 0
        site.kill_recorder()
        killed = time.time()
        site.start_recorder()
        _await(lambda: site.status()["seen"] > killed + 15)
        return {**costs, "again": peak_mib(site.process.pid)}


def logs(count: int, runs: int) -> Iterator[str]:
    """As many running pods as it follows at once, each with more of a log than it keeps."""
    with _site() as site:
        team = site.team()
        for number in range(MOST_AT_ONCE // 10):
            job = team.submit(f"job-{number}", size=10)
            for name in job.start(annotations={"like-the-agents": "x" * 20_000}):
                job.print(name, *map(_LINE.format, range(2000)))
        _await(lambda: _count(site, names.LOG) == MOST_AT_ONCE)
        time.sleep(15)
        what = f"the recorder's memory, as it follows {MOST_AT_ONCE:,} pods' logs"
        yield cost_row(what, peak_mib(site.process.pid), "MiB", 256)


@contextlib.contextmanager
def _site() -> Iterator[Any]:
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        plane = import_module("support.control_plane").control_plane(Path(scratch, "cluster"))
        with plane as cluster, import_module("support.recording").Site(cluster, Path(scratch)) as site:
            site.start_recorder()
            site.await_recorder()
            yield site
            if "Could not" in (said := Path("recorder.log").read_text()):
                sys.exit(f"the recorder had trouble:\n{said[-2000:]}")


def _count(site: Any, kind: str) -> int:
    return sum(1 for _ in site.admin.items(path_of(kind), names.CLOSED, ONLY_METADATA))


def _await(is_so: Callable[[], bool]) -> None:
    deadline = time.monotonic() + 900
    while not is_so():
        if time.monotonic() > deadline:
            sys.exit("the recorder did not catch up")
        time.sleep(3)


def _cpu_seconds(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


PARTS = {"records": records, "logs": logs}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--records", type=int, default=5000)
    parser.add_argument("--runs", type=int, default=5)
    flags = parser.parse_args()
    sys.path.append(str(TESTS))
    print(COST_HEADER)
    for part in flags.only:
        for row in PARTS[part](flags.records, flags.runs):
            print(row, flush=True)
