"""Watches the user's program, and gives it SIGTERM once, wherever it hides."""

import asyncio
import os
import signal
import time
from collections.abc import Callable, Iterable

from .processes import Process


async def until(is_so: Callable[[], object], seconds: float = float("inf"), pause: float = 0.05) -> None:
    deadline = time.monotonic() + seconds
    while not is_so() and time.monotonic() < deadline:
        await asyncio.sleep(pause)


class Program:
    def __init__(self, processes: Callable[[], list[Process]]) -> None:
        self._processes = processes
        self.main: Process | None = None

    def is_seen(self) -> bool:
        self.main = self.main or next(iter(self._processes()), None)
        return bool(self.main)

    def is_ours_to_signal(self) -> bool:
        """Not if both containers are barred from root, and run as different users."""
        try:
            os.kill(self.main.pid if self.main else os.getpid(), 0)
        except OSError:
            return False
        return True

    async def ended(self) -> None:
        """As in a container with processes of its own, the rest end with the first."""
        await until(lambda: not (self.main and self.main.now()), pause=0.1)
        if self.main:
            self.kill()

    def kill(self) -> None:
        for each in self._processes():
            each.send(signal.SIGKILL)

    def wake(self) -> None:
        """A process that is stopped could neither save nor end."""
        for each in self._processes():
            if each.is_stopped:
                each.send(signal.SIGCONT)

    async def stop_ranks(self, script: str) -> list[Process]:
        """Returns each rank's script, frozen: a launcher that hears of one rank's end kills the others."""
        running = {each.pid: each for each in self._processes() if each.runs(script)}
        scripts = [each for each in running.values() if each.parent not in running]
        await asyncio.gather(*map(self._empty, scripts))
        return scripts

    async def stop(self, frozen: Iterable[Process] = ()) -> None:
        for each in frozen:
            each.send(signal.SIGCONT)
        if main := self.main and self.main.now():
            await self._stop(main)

    async def _stop(self, process: Process) -> None:
        """Signals what runs below a shell before the shell, and returns when `process` has ended."""
        if process.handles_sigterm and not process.is_shell:
            # torchrun signals each worker's whole session, and takes its shell's end for the worker's.
            shells = [each for each in self._children(process) if each.is_shell and each.leads_session]
            await asyncio.gather(*map(self._empty, shells))
            process.send(signal.SIGTERM)
            await until(lambda: not any(map(_awaits_sigterm, shells)), seconds=2)
        else:
            shells = [process]
            await self._empty(process)
            process.send(signal.SIGTERM)
        for each in shells:
            each.send(signal.SIGCONT)
        await until(lambda: not process.now())

    async def _empty(self, parent: Process) -> None:
        """Stops its children. A shell is frozen first, so that it starts no further command."""
        if parent.is_shell:
            parent.send(signal.SIGSTOP)
            await until(lambda: not (now := parent.now()) or now.status["State"][0] == "T", 1, 0.01)
        # Those that can save go first, as the rest may be carrying their output.
        await asyncio.gather(*(self._stop(each) for each in self._children(parent) if self._may_save(each)))
        if parent.is_shell:
            rest = [
                each for each in self._children(parent) if not each.is_in_background and each.name != "tee"
            ]
            await asyncio.gather(*map(self._stop, rest))

    def _may_save(self, process: Process) -> bool:
        return process.handles_sigterm or any(map(self._may_save, self._children(process)))

    def _children(self, parent: Process) -> list[Process]:
        """Orphans count as those of the main process."""
        parents = (parent.pid, 1) if self.main and parent.pid == self.main.pid else (parent.pid,)
        return [each for each in self._processes() if each.parent in parents and each.pid != parent.pid]


def _awaits_sigterm(shell: Process) -> bool:
    now = shell.now()
    return bool(now and not now.has("ShdPnd", signal.SIGTERM) and not now.has("SigIgn", signal.SIGTERM))
