"""The processes of the pod, as /proc shows them to any user."""

import os
import signal
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

_SHELLS = ("ash", "bash", "dash", "ksh", "sh", "zsh")
# These would pass SIGTERM on to a shell, or to a whole group.
_RELAYS = ("docker-init", "dumb-init", "runuser", "su", "sudo", "timeout", "tini", "uv")
_FLUX_ENTRYPOINT = "/flux-config/entrypoint.sh"  # It stops its broker itself.
_TORCH_WORKER = "/trainstack/worker.py"  # It only waits, as a shell does.


@dataclass(frozen=True)
class Process:
    pid: int
    words: list[str]
    status: dict[str, str]

    @property
    def parent(self) -> int:
        return int(self.status["PPid"])

    @property
    def name(self) -> str:
        return self.words[0].rpartition("/")[2].lstrip("-")

    @property
    def is_shell(self) -> bool:
        return self.runs(_TORCH_WORKER) or (self.name in _SHELLS and not self.runs(_FLUX_ENTRYPOINT))

    @property
    def is_stopped(self) -> bool:
        return self.status["State"][0] in "Tt"

    @property
    def is_wrapper(self) -> bool:
        return self.is_shell or self.name in _RELAYS

    @property
    def handles_sigterm(self) -> bool:
        waits_for_it = not self.is_shell and self.has("SigBlk", signal.SIGTERM)
        return self.name not in _RELAYS and (self.has("SigCgt", signal.SIGTERM) or waits_for_it)

    @property
    def is_in_background(self) -> bool:
        """A script's `&` makes a command ignore SIGINT."""
        return self.has("SigIgn", signal.SIGINT)

    @property
    def leads_session(self) -> bool:
        return self.status["NSsid"].split()[0] == str(self.pid)

    def runs(self, script: str) -> bool:
        return "".join(self.words[1:2]).endswith(script)

    def has(self, mask: str, number: int) -> bool:
        return bool(int(self.status[mask], 16) >> (number - 1) & 1)

    def now(self) -> "Process | None":
        return read(self.pid)

    def send(self, number: int) -> None:
        with suppress(ProcessLookupError, PermissionError):
            os.kill(self.pid, number)


def read(pid: int) -> Process | None:
    """None if it has ended."""
    with suppress(OSError):
        lines = Path(f"/proc/{pid}/status").read_text(errors="replace").splitlines()
        status = {key: value.strip() for key, _, value in (line.partition(":") for line in lines)}
        if status["State"][0] not in "ZX" or int(status["Threads"]) > 1:
            return Process(pid, Path(f"/proc/{pid}/cmdline").read_text(errors="replace").split("\0"), status)
    return None


def of_program() -> list[Process]:
    """Those of the container `node`, which alone has this mount. The oldest comes first."""
    found = []
    for pid in sorted(int(name) for name in os.listdir("/proc") if name.isdigit()):
        with suppress(OSError):
            if b"/program /run/trainstack " in Path(f"/proc/{pid}/mountinfo").read_bytes():
                found.append(read(pid))
    return [each for each in found if each]
