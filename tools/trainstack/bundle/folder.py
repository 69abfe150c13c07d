"""A bundle's folder: reads it back, and replaces it whole or not at all.

The new files are written to a hidden folder beside it, and the two are then swapped in one system call.
"""

import contextlib
import errno
import fcntl
import os
import shutil
import sys
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path

from trainstack.bundle import checksums
from trainstack.bundle.checksums import CHECKSUMS_FILE, Drift, compare, is_script
from trainstack.bundle.model import Bundle
from trainstack.bundlefile.index import is_bundle, read_index
from trainstack.documents import Location, TrainstackError
from trainstack.documents.files import read_bytes
from trainstack.documents.precious import ProtectedInputs

_SHOWN = 5
_OWN_FOLDER = "A bundle replaces its folder whole, so give it a folder of its own."


def read_bundle(folder: Path) -> Bundle:
    """Every regular file as it is now, whether or not it matches its checksum."""
    index = read_index(folder)
    paths = {name: folder / name for name in compare(folder, {}).extra}
    files = {name: read_bytes(at) for name, at in paths.items() if at.is_file() and not at.is_symlink()}
    for release in index.releases:
        if release.values and release.values not in files:
            cause = f"the values file of the release '{release.name}' is missing"
            raise TrainstackError(cause, Location(str(folder / release.values)), "Write the bundle again.")
    return Bundle(index, files)


def write_bundle(
    files: Mapping[str, bytes], folder: Path, *, force: bool = False, inputs: ProtectedInputs | None = None
) -> bool:
    """Returns whether anything changed. Even `force` deletes none of `inputs`, and no Git repository."""
    target, where = Path(os.path.realpath(folder)), Location(str(folder))
    try:
        refuse_precious(folder, inputs or ProtectedInputs())
        target.parent.mkdir(parents=True, exist_ok=True)
        with _locked(target.parent):
            if changes := pending(files, target) != Drift():
                if not force:
                    _refuse_foreign(target, where)
                _replace(target, files)
            for leftover in _hidden_beside(target):  # Of a run that was killed.
                shutil.rmtree(leftover, ignore_errors=True)
    except OSError as error:
        if error.errno in (errno.EBUSY, errno.EXDEV) or os.path.ismount(target):
            cause = "this is a mount point, which can't be replaced"
            raise TrainstackError(cause, where, f"Use a subfolder, such as {folder / 'bundle'}.") from None
        cause = f"can't write the bundle: {error.strerror}"
        raise TrainstackError(cause, where, "The folder is as it was.") from None
    return changes


def pending(files: Mapping[str, bytes], folder: Path) -> Drift | None:
    """What writing these files would change, or None if there is no folder yet."""
    if not folder.is_dir():
        return None
    drift = compare(folder, checksums.digests(files))
    lame = [name for name in checksums.not_executable(folder) if name in files and name not in drift.changed]
    return replace(drift, changed=tuple(sorted((*drift.changed, *lame))))


def refuse_precious(folder: Path, inputs: ProtectedInputs) -> None:
    target, where = Path(os.path.realpath(folder)), Location(str(folder))
    if target.exists() and not target.is_dir():
        raise TrainstackError("this is a file, not a folder", where, _OWN_FOLDER)
    if Path.cwd().is_relative_to(target):
        raise TrainstackError("this is, or holds, the current directory", where, _OWN_FOLDER)
    inputs.refuse_folder(folder, _OWN_FOLDER)


def _refuse_foreign(target: Path, where: Location) -> None:
    drift, converted = compare(target, {}), []
    if is_bundle(target) and (target / CHECKSUMS_FILE).is_file():
        with contextlib.suppress(TrainstackError):
            drift = checksums.verify(target)
            converted = checksums.with_crlf(target, drift.changed)
    problems = [f"{name} was edited" for name in drift.changed if name not in converted]
    problems += [f"{name} was not written by trainstack" for name in drift.extra]
    if problems:
        more = f", and {len(problems) - _SHOWN} more" if len(problems) > _SHOWN else ""
        cause = f"replacing this folder would lose work: {', '.join(problems[:_SHOWN])}{more}"
        raise TrainstackError(cause, where, "Move that work away, or pass --force to discard it.")


def _hidden_beside(target: Path) -> tuple[Path, Path]:
    """Where the new bundle is written, and where the old one waits if the two can't be exchanged."""
    prefix = f".{target.name}.trainstack"
    return target.with_name(f"{prefix}-new"), target.with_name(f"{prefix}-old")


@contextlib.contextmanager
def _locked(folder: Path) -> Iterator[None]:
    """Runs that write into one parent take turns. The lock dies with its process, and leaves no file."""
    handle = os.open(folder, os.O_RDONLY)
    try:
        with contextlib.suppress(OSError):  # Some network file systems can't lock a folder.
            fcntl.flock(handle, fcntl.LOCK_EX)
        yield
    finally:
        os.close(handle)


def _replace(target: Path, files: Mapping[str, bytes]) -> None:
    draft, aside = _hidden_beside(target)
    shutil.rmtree(draft, ignore_errors=True)  # Left by a run that was killed.
    try:
        draft.mkdir()
        for folder in sorted({os.path.dirname(name) for name in files}):
            os.makedirs(f"{draft}/{folder}", exist_ok=True)
        for name, content in files.items():
            mode = 0o777 if is_script(name) else 0o666
            with open(os.open(f"{draft}/{name}", os.O_WRONLY | os.O_CREAT, mode), "wb") as stream:
                stream.write(content)
        if target.exists():
            shutil.copymode(target, draft)
            _swap(draft, target, aside)
        else:
            draft.rename(target)
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def _swap(draft: Path, target: Path, aside: Path) -> None:
    if _exchange(bytes(draft), bytes(target)):
        return
    # Without an exchange call, a kill between these two renames leaves the old bundle at `aside`.
    shutil.rmtree(aside, ignore_errors=True)
    target.rename(aside)
    try:
        draft.rename(target)
    except BaseException:  # Ctrl-C too.
        if not target.exists():
            aside.rename(target)
        raise
    aside.rename(draft)


def _exchange(one: bytes, other: bytes) -> bool:
    """Swap two paths atomically. False if this system or file system can't."""
    import ctypes  # A new bundle replaces nothing.

    libc = ctypes.CDLL(None, use_errno=True)
    from_current_directory, exchange = -100, 2
    if sys.platform == "darwin":
        failed = libc.renamex_np(one, other, exchange)
    elif hasattr(libc, "renameat2"):
        failed = libc.renameat2(from_current_directory, one, from_current_directory, other, exchange)
    else:
        return False
    if failed and (code := ctypes.get_errno()) not in (errno.EINVAL, errno.ENOSYS, errno.ENOTSUP):
        raise OSError(code, os.strerror(code))
    return not failed
