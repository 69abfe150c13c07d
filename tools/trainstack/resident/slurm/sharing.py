"""Without a volume, each pod has a folder of its own. A step then gets what the script has written to its."""

from __future__ import annotations

import os
import subprocess
import tarfile
from collections.abc import Sequence

from .pod import SCRATCH, flux

FOLDER = SCRATCH / "code"
LARGEST = 16 * 2**20
"""A larger file is more likely a checkpoint than a setting."""
_SINCE = SCRATCH / "started"


def note_start() -> None:
    """Only a job that runs in the pod's own folder needs it."""
    if os.path.samefile(".", FOLDER):
        _SINCE.touch()


def leave_out(file: str) -> None:
    if _SINCE.exists():
        with (SCRATCH / "left-out").open("a") as listing:
            listing.write(os.path.abspath(file) + "\0")


def send_to(nodes: Sequence[int]) -> None:
    """A file that is newer on another node stays as it is there."""
    if not (nodes and _SINCE.exists()):
        return
    listing, since = SCRATCH / "left-out", _SINCE.stat().st_mtime
    left_out = listing.read_text().split("\0") if listing.exists() else []
    changed = []
    for parent, folders, files in os.walk(FOLDER):
        folders[:] = [each for each in folders if each != "__pycache__"]
        for path in (os.path.join(parent, each) for each in (*folders, *files)):
            if os.path.lexists(path) and path not in left_out:
                status = os.lstat(path)
                changed += [path] * (status.st_ctime >= since and status.st_size <= LARGEST)
    if not changed:
        return
    unpack = ("tar", "-xo", "--keep-newer-files", "-C", str(FOLDER))
    ranks, nowhere = ",".join(map(str, nodes)), subprocess.DEVNULL
    others = flux("exec", "-r", ranks, *unpack, stdin=subprocess.PIPE, stdout=nowhere, stderr=nowhere)
    with others, tarfile.open(fileobj=others.stdin, mode="w|") as archive:
        for path in changed:
            archive.add(path, os.path.relpath(path, FOLDER), recursive=False)
