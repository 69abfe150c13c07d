"""Times a command beside its peer, and words the result as a row of the benchmark's table."""

import shutil
import statistics
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

HEADER = "| Work | trainstack | Peer | Ratio | Target |\n|---|---|---|---|---|"
COST_HEADER = "| Cost | Figure | Target |\n|---|---|---|"

# A child's peak memory starts at its parent's, so a bare interpreter starts each command.
_METER = """
import os, sys, time
start = time.perf_counter()
_, status, usage = os.wait4(os.posix_spawn("/bin/sh", ["sh", "-ec", sys.argv[1]], os.environ), 0)
print(time.perf_counter() - start, usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10))
sys.exit(os.waitstatus_to_exitcode(status))
"""


@dataclass(frozen=True)
class Figure:
    seconds: float
    mib: float

    def __str__(self) -> str:
        return f"{self.seconds:.2f} s, {self.mib:.0f} MiB"


@dataclass(frozen=True)
class Peer:
    """`command` is None if the peer can't run on this machine."""

    name: str
    command: str | None


@dataclass(frozen=True)
class Target:
    """Our time may be `ratio` times the peer's, in under `mib` of memory."""

    ratio: float
    mib: int | None = None

    def is_met(self, ours: Figure, peers: Figure) -> bool:
        return ours.seconds <= self.ratio * peers.seconds and (self.mib is None or ours.mib < self.mib)

    def __str__(self) -> str:
        speed = f"at most {self.ratio:g}x" if self.ratio >= 1 else f"{1 / self.ratio:g}x faster"
        return speed + (f", under {self.mib} MiB" if self.mib else "")


@dataclass(frozen=True)
class Limit:
    """Our time may be that long, whatever a peer takes."""

    seconds: int

    def is_met(self, ours: Figure, peers: Figure) -> bool:
        return ours.seconds <= self.seconds

    def __str__(self) -> str:
        return f"at most {self.seconds} s"


@dataclass(frozen=True)
class Row:
    """A figure is None if its command was not run."""

    work: str
    ours: Figure | None
    peer_name: str
    peers: Figure | None
    target: Target | Limit | None

    def __str__(self) -> str:
        relation, verdict = "", "not measured"
        if self.ours and self.peers:
            ratio = self.ours.seconds / self.peers.seconds
            relation = f"{ratio:.2f}x the time" if ratio >= 1 else f"{1 / ratio:.2f}x faster"
            verdict = "met" if self.target and self.target.is_met(self.ours, self.peers) else "**missed**"
        peer = f"{self.peer_name}: {self.peers or 'not run'}"
        target = f"{self.target}: {verdict}" if self.target else "none"
        return f"| {self.work} | {self.ours or 'not run'} | {peer} | {relation} | {target} |"


def timed(
    work: str, ours: str | None, peer: Peer, target: Target | Limit | None, runs: int, *, status: int = 0
) -> Row:
    """The commands run in the current folder, may write `out`, and must exit with `status`."""
    figures = _measure(list(filter(None, [ours, peer.command])), runs, status) if ours else {}
    return Row(work, figures.get(ours), peer.name, figures.get(peer.command), target)


def _measure(commands: list[str], runs: int, status: int) -> dict[str | None, Figure]:
    """Median time and peak memory. The commands take turns, after one round that isn't counted."""
    rounds = [[_once(command, status) for command in commands] for _ in range(runs + 1)][1:]
    return {
        command: Figure(statistics.median(each.seconds for each in own), max(each.mib for each in own))
        for command, own in zip(commands, zip(*rounds, strict=True), strict=True)
    }


def _once(command: str, status: int) -> Figure:
    shutil.rmtree("out", ignore_errors=True)
    meter = [sys.executable, "-S", "-c", _METER, f"exec >/dev/null 2>log; {command}"]
    done = subprocess.run(meter, capture_output=True, text=True)
    log = Path("log").read_text(errors="replace")[-2000:]
    if done.returncode != status or "Traceback" in log:
        sys.exit(f"{command} ended with status {done.returncode}, where {status} was due:\n{log}")
    return Figure(*map(float, done.stdout.split()))


def cost_row(cost: str, figure: float, unit: str, most: int) -> str:
    verdict = "met" if figure <= most else "**missed**"
    return f"| {cost} | {figure:.1f} {unit} | at most {most} {unit}: {verdict} |"


def peak_mib(pid: int) -> float:
    return int(Path(f"/proc/{pid}/status").read_text().partition("VmHWM:")[2].split()[0]) / 1024
