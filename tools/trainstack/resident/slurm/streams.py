"""Where the output of a step's tasks goes."""

from __future__ import annotations

import os
from collections.abc import Mapping
from contextlib import suppress

from .task import Parcel
from .words import file_name


class Streams:
    def __init__(self, given: Mapping[str, str], parcel: Parcel) -> None:
        self._width = len(str(len(parcel.places) - 1)) if "label" in given else 0
        self._keeps = given.get("open-mode", "").startswith("a")
        self._files: dict[str, int] = {}
        self._targets: dict[tuple[int, str], int] = {}
        names = {"stdout": given.get("output"), "stderr": given.get("error", given.get("output"))}
        for task in range(len(parcel.places)):
            for usual, (stream, name) in enumerate(names.items(), start=1):
                if name in (None, "all", "-", str(task)):
                    self._targets[task, stream] = usual
                elif name and name != "none" and not name.isdecimal():
                    file = file_name(name, {**parcel.changed, **parcel.variables_of(task)})
                    self._targets[task, stream] = self._open(os.path.join(parcel.folder, file))

    def _open(self, file: str) -> int:
        if file not in self._files:
            os.makedirs(os.path.dirname(file), exist_ok=True)
            mode = os.O_WRONLY | os.O_CREAT | os.O_APPEND | (0 if self._keeps else os.O_TRUNC)
            self._files[file] = os.open(file, mode, 0o666)
        return self._files[file]

    def write(self, task: int, stream: str, data: bytes) -> None:
        """Flux gives whole lines, but for a task's last."""
        if self._width and data:
            lines = data.split(b"\n")[: -1 if data.endswith(b"\n") else None]
            data = b"".join(b"%*d: %s\n" % (self._width, task, each) for each in lines)
        with suppress(BrokenPipeError):  # As after `| head`. The tasks go on.
            while data and (task, stream) in self._targets:
                data = data[os.write(self._targets[task, stream], data) :]
