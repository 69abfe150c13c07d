"""Follows a step to its end: its output, its tasks' exit codes, and the signals that srun gets."""

from __future__ import annotations

import base64
import json
import os
import re
import select
import signal
import subprocess
import time
from collections.abc import Callable
from contextlib import suppress
from itertools import groupby
from pathlib import Path

from .pod import FLUX_STATE, flux, say
from .streams import Streams
from .task import Parcel
from .words import ranges

_REPORT = re.compile(rb"\x1etask exited (\d+)\n")
"""What Flux's task.sh adds to a task's stderr."""
_BY_A_SIGNAL = range(129, 160)
_KILL_SECONDS = 30
_TELL_SECONDS = 0.5
"""Tasks that fail within this time are named together."""
_PASSED_ON = (signal.SIGUSR1, signal.SIGUSR2, signal.SIGALRM)
_ENDING = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGQUIT)


class Watcher:
    def __init__(
        self, job: str, parcel: Parcel, streams: Streams, ends_with_a_failure: bool, patience: int, limit: int
    ) -> None:
        """The others have `patience` seconds once a task has ended, and all have `limit`. 0 is for ever."""
        self._job, self._parcel, self._streams = job, parcel, streams
        self._ends_with_a_failure, self._patience = ends_with_a_failure, patience
        self._codes: dict[int, int] = {}
        self._untold: list[int] = []
        self._timers: dict[Callable[[], None], float] = {}
        self._is_ending = self._only_relays = False
        if limit:
            self._after(limit, self._end)

    def watch(self) -> int:
        """The highest of the tasks' exit codes, among which a signal's comes first."""
        for passed_on in _PASSED_ON:
            signal.signal(passed_on, lambda number, frame: self._send(number))
        for ending in _ENDING:
            signal.signal(ending, lambda number, frame: self._on_ending_signal())
        self._events("guest.exec.eventlog", "shell.init").communicate()
        self._relay(self._events("guest.output", "none", "--verbose"))
        if self._only_relays:
            return 0
        if unheard := [each for each in range(len(self._parcel.places)) if each not in self._codes]:
            self._say_why_it_broke_off()
        for each in unheard:
            self._note_exit(each, 128 + signal.SIGKILL)
        self._tell()
        return max(self._codes.values(), key=lambda code: (code in _BY_A_SIGNAL, code))

    def _events(self, path: str, until: str, *options: str) -> subprocess.Popen[bytes]:
        arguments = ("--format=json", f"--path={path}", *options, self._job, until)
        return flux("job", "wait-event", *arguments, stderr=subprocess.DEVNULL)

    def _relay(self, events: subprocess.Popen[bytes]) -> None:
        assert events.stdout
        rest = b""
        while True:
            for action, due in list(self._timers.items()):
                if due <= time.monotonic():
                    del self._timers[action]
                    action()
            if not select.select([events.stdout], [], [], 0.1)[0]:
                continue
            if not (chunk := os.read(events.stdout.fileno(), 2**20)):
                return
            *lines, rest = (rest + chunk).split(b"\n")
            for line in lines:
                self._take(line)

    def _take(self, line: bytes) -> None:
        event = json.loads(line)
        context = event.get("context", {})
        if event["name"] == "log" and context.get("level", 7) <= 4:
            say(f"srun: flux: {context.get('message')}")
        if event["name"] != "data" or "data" not in context:
            return
        is_encoded = context.get("encoding") == "base64"
        data = base64.b64decode(context["data"]) if is_encoded else context["data"].encode()
        task, report = int(context["rank"]), _REPORT.search(data) if context["stream"] == "stderr" else None
        self._streams.write(task, context["stream"], _REPORT.sub(b"", data) if report else data)
        if report and not self._only_relays:
            self._note_exit(task, int(report[1]))

    def _note_exit(self, task: int, code: int) -> None:
        self._codes[task] = code
        if self._patience:
            self._after(self._patience, self._kill)
        if code:
            self._untold.append(task)
            self._after(_TELL_SECONDS, self._tell)
        if code and self._ends_with_a_failure:
            self._after(_TELL_SECONDS, self._end)

    def _after(self, seconds: float, action: Callable[[], None]) -> None:
        self._timers.setdefault(action, time.monotonic() + seconds)

    def _tell(self) -> None:
        def outcome(task: int) -> tuple[int, int]:
            return self._parcel.places[task][0], self._codes[task]

        for (node, code), same in groupby(sorted(sorted(self._untold), key=outcome), outcome):
            tasks = [str(each) for each in same]
            how = signal.strsignal(code - 128) if code in _BY_A_SIGNAL else f"Exited with exit code {code}"
            who = f"task{'s' * (len(tasks) > 1)} {ranges(tasks)}"
            say(f"srun: error: {self._parcel.hosts[node]}: {who}: {how}")
        self._untold.clear()

    def _end(self) -> None:
        if not self._is_ending:
            self._is_ending = True
            self._send(signal.SIGTERM)
            self._after(_KILL_SECONDS, self._kill)

    def _kill(self) -> None:
        self._send(signal.SIGKILL)

    def _send(self, number: int) -> None:
        flux("job", "kill", f"--signal={int(number)}", self._job, stderr=subprocess.DEVNULL).communicate()

    def _on_ending_signal(self) -> None:
        """When the whole job stops, the agents signal the tasks, and wait for srun too.

        So srun ends, and a copy of it passes on what the tasks print while they save.
        """
        if not _whole_job_stops():
            self._after(0, self._kill)
            return
        if os.fork():
            os._exit(128 + signal.SIGTERM)
        for each in _ENDING:
            signal.signal(each, signal.SIG_IGN)
        self._timers.clear()
        self._only_relays = True

    def _say_why_it_broke_off(self) -> None:
        """As under Slurm, the script doesn't go on without one of its nodes."""
        flux("job", "wait-event", self._job, "clean").communicate()
        events = flux("job", "eventlog", "--format=json", self._job).communicate()[0].splitlines()
        faults = [each["context"] for each in map(json.loads, events) if each["name"] == "exception"]
        for each in faults:
            if each["type"] != "task-failed":
                say(f"srun: error: {each.get('note') or each['type']}")
        if any(re.search("node.failure", f"{each['type']} {each.get('note')}") for each in faults):
            signal.signal(signal.SIGTERM, signal.SIG_IGN)
            os.killpg(os.getsid(0), signal.SIGTERM)


def _whole_job_stops() -> bool:
    """The agent first freezes the shell that leads the script's session."""
    with suppress(OSError):
        if "State:\tT" in Path(f"/proc/{os.getsid(0)}/status").read_text():
            return True
    return (FLUX_STATE / "stopping").exists()
