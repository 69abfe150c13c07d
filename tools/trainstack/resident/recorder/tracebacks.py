"""What the end of a log, and an exit code, say of a failure."""

import re
import signal
from collections.abc import Iterable

LAST_LINES = 20
OVERTAKING_SECONDS = 60
"""A peer's pod can end this long before that of the rank which it lost."""
_MOST_READ = 4000
_NO_COMMAND = (126, 127)
_NOT_STARTED = ("StartError", "ContainerCannotRun")

# torchrun ends with some 40 lines of its own, which follow this one.
_TORCHRUN = re.compile(r"failed \(exitcode: (-?\d+)\) local_rank: (\d+)")
_LOST_A_PEER = re.compile(
    r"(gloo|c10d|nccl|TCPStore).{0,400}"
    r"(closed by (remote )?peer|reset by peer|Broken pipe|remote process exited)"
    r"|ncclRemoteError|collective operation timeout|DistNetworkError|RendezvousConnectionError"
    r"|SignalException: .{0,80} got signal|heartbeat timeout|coordination service.{0,400}(unavailable|died)",
    re.IGNORECASE,
)
# The line that ends a Python traceback, after any rank's label. A lost peer causes those of the second kind.
_ERROR = re.compile(r"(?:^|[\]:>] ?)[\w.]{0,200}(?:Error|Exception)(?:: |$)")
_OF_THE_NETWORK = re.compile(
    r"nccl|gloo|c10d|distributed|Xla|JaxRuntime|Connection|Pipe|EOF|Timeout|signal", re.I
)
_CODES_OF_A_FOLLOWER = (1, -6, -15, 134, 137, 143)
"""It raises an error, aborts or is stopped. torchrun gives a signal's negative, and a shell adds 128."""
_NO_GPU_MEMORY = re.compile(r"(CUDA|HIP)( error:)? out of memory|RESOURCE_EXHAUSTED: Out of memory")
_NO_PROGRAM = re.compile(
    r"executable file .{0,400}not found|python[\d.]*: (can't open file|No module named)|exec format error"
    r"|\bexec\b.{0,400}no such file"
    r"|unable to find the specified executable|could not access or execute an executable",
    re.IGNORECASE,
)
_NOT_IN_PATH = re.compile("command not found")


def programs_lines(log: Iterable[str]) -> list[str]:
    """Those up to the program's end, as a terminal would show them."""
    lines = [line.rstrip("\r").rpartition("\r")[2][:_MOST_READ] for line in log if line.strip()]
    ends = [at for at, line in enumerate(lines) if _TORCHRUN.search(line)]
    return lines[: ends[-1] + 1] if ends else lines


def fault_of(lines: list[str], code: int, reason: str) -> str:
    """The id of the cause. `reason` is the kubelet's word for the container's end."""
    if reason == "OOMKilled":
        return "out-of-memory"
    if reason in _NOT_STARTED or code in _NO_COMMAND or no_program(lines, code):
        return "bad-command"
    return "out-of-memory" if _last_match(_NO_GPU_MEMORY, [*lines, own_error(lines)]) else "crash"


def how_it_ended(lines: list[str], code: int) -> str:
    worker = _worker_of(lines)
    return f"its process of local rank {worker[0]} {_exit(worker[1])}" if worker else f"it {_exit(code)}"


def _exit(code: int) -> str:
    """A shell gives 128 and the signal's number, and torchrun its negative."""
    number = -code if code < 0 else code - 128
    name = next((each.name for each in signal.Signals if each == number), None)
    return f"ended with exit code {code} ({name})" if name else f"ended with exit code {code}"


def _worker_of(lines: list[str]) -> tuple[int, int] | None:
    """The local rank and the exit code of the process that torchrun blames. Its own code is always 1."""
    match = _TORCHRUN.search(lines[-1]) if lines else None
    return (int(match[2]), int(match[1])) if match else None


def lost_a_peer(lines: list[str], code: int) -> bool:
    """Not if one of its own ranks failed: a pod with several, or a launcher, has their peers' errors too."""
    worker = _worker_of(lines)
    may_follow = (worker[1] if worker else code) in _CODES_OF_A_FOLLOWER
    return may_follow and bool(_last_match(_LOST_A_PEER, lines)) and not own_error(lines)


def own_error(lines: list[str]) -> str:
    """The first error near the end that no lost peer explains. The peers' tracebacks may follow it."""
    first_loss = next((at for at, line in enumerate(lines) if _LOST_A_PEER.search(line)), len(lines))
    near = lines[max(first_loss - 2 * LAST_LINES, 0) :]
    return next((line for line in near if _ERROR.search(line) and not _OF_THE_NETWORK.search(line)), "")


def no_program(lines: list[str], code: int) -> str:
    """The line that says so. A script goes on after a missing command, so only its exit code can tell."""
    worker = _worker_of(lines)
    said = _last_match(_NOT_IN_PATH, lines) if (worker[1] if worker else code) in _NO_COMMAND else ""
    return said or ("" if own_error(lines) else _last_match(_NO_PROGRAM, lines))


def _last_match(pattern: re.Pattern[str], lines: list[str]) -> str:
    return next((line for line in reversed(lines[-3 * LAST_LINES :]) if pattern.search(line)), "")
