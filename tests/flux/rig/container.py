"""Process 1 of a container: container.py SPEC.json builds the root file system, then becomes the command."""

import ctypes
import json
import os
import signal
import socket
import sys
from pathlib import Path

READ_ONLY, REMOUNT, BIND, RECURSIVE = 1, 32, 4096, 16384
libc = ctypes.CDLL(None, use_errno=True)


def mount(source, target, flags, kind=None):
    if libc.mount(bytes(Path(source)), bytes(target), kind, ctypes.c_ulong(flags), None):
        raise OSError(ctypes.get_errno(), f"can't mount {source}", str(target))


def bind(source, target, read_only):
    if not target.exists():
        target.parent.mkdir(parents=True, exist_ok=True)
        target.mkdir() if Path(source).is_dir() else target.touch()
    mount(source, target, BIND | RECURSIVE)
    if read_only:
        mount(source, target, BIND | REMOUNT | READ_ONLY)


def mirror(folder, root, taken):
    """Show `folder` under `root`, with room for the mounts at `taken`, so the host gets no new path."""
    for entry in folder.iterdir():
        inside = root / entry.relative_to("/")
        if entry in taken:
            continue
        if entry.is_symlink():
            inside.symlink_to(entry.readlink())
        elif entry.name != "dev" and any(entry in path.parents for path in taken):
            inside.mkdir()
            mirror(entry, root, taken)
        elif entry.is_dir() or entry.is_file():
            bind(entry, inside, read_only=entry.name not in ("dev", "proc"))


def main(spec):
    root = Path(spec["root"])
    os.umask(0o022)
    mount("tmpfs", root, 0, b"tmpfs")
    mirror(Path("/"), root, {Path(path) for path in [*spec["mounts"], *spec["links"]]})
    for path, (source, read_only) in sorted(spec["mounts"].items()):
        bind(source, root / path.lstrip("/"), read_only)
    for path, target in spec["links"].items():
        (root / path.lstrip("/")).symlink_to(target)
    mount("tmpfs", root, BIND | REMOUNT | READ_ONLY)
    socket.sethostname(spec["env"]["HOSTNAME"])
    os.chroot(root)
    os.chdir(spec["cwd"])
    os.setgroups([])
    os.setgid(spec["user"])
    os.setuid(spec["user"])
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    os.execvpe(spec["argv"][0], spec["argv"], spec["env"])


if __name__ == "__main__":
    main(json.loads(Path(sys.argv[1]).read_text()))
