"""What no command may overwrite or delete, even when forced: its own inputs, and Git's data."""

import contextlib
import os
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path

from trainstack.documents.errors import Location, TrainstackError

_Identity = tuple[int, int]


class ProtectedInputs:
    """The files and folders that a command reads. A link, a mount or another spelling is the same input."""

    def __init__(self, paths: Iterable[Path] = ()) -> None:
        self._paths = tuple(dict.fromkeys(paths))

    def refuse_file(self, file: Path) -> None:
        """Refuse to write a file that is an input, or that is Git's."""
        where, remedy = Location(str(file)), "Choose another for -o."
        if file.is_file() and _identity(file) in self._holders:
            raise TrainstackError("this file is one of the inputs", where, remedy)
        _refuse_inside_git(file, where, remedy)

    def refuse_folder(self, folder: Path, remedy: str) -> None:
        """Refuse to replace a folder that holds an input or a Git repository, or that is Git's."""
        where = Location(str(folder))
        _refuse_inside_git(folder, where, remedy)
        if (identity := _identity(folder)) is None:
            return
        for parent, folders, files in os.walk(folder):
            folders.sort()
            if ".git" in (*folders, *files) or ("HEAD" in files and _is_git_data(Path(parent))):
                held = f"this folder holds the Git repository {parent}"
                cause = "this is the root of a Git repository" if Path(parent) == folder else held
                raise TrainstackError(cause, where, remedy)
        if identity in self._holders:
            raise TrainstackError(f"this folder holds the input {self._holders[identity]}", where, remedy)

    @cached_property
    def _holders(self) -> dict[_Identity, Path]:
        """Each input, and each folder above one, with that input."""
        holders: dict[_Identity, Path] = {}
        seen: set[Path] = set()
        for path in self._paths:
            # A link is lost with the folder that it lies in, and with the one that it leads into.
            for spelling in (Path(os.path.abspath(path)), Path(os.path.realpath(path))):
                for each in (spelling, *spelling.parents):
                    if each in seen:
                        break
                    seen.add(each)
                    if identity := _identity(each):
                        holders.setdefault(identity, path)
        return holders


def _identity(path: Path) -> _Identity | None:
    with contextlib.suppress(OSError):
        status = path.stat()
        return status.st_dev, status.st_ino
    return None


def _refuse_inside_git(path: Path, where: Location, remedy: str) -> None:
    real = Path(os.path.realpath(path))
    if any(each.name == ".git" or _is_git_data(each) for each in (real, *real.parents)):
        raise TrainstackError("Git keeps a repository's data here", where, remedy)


def _is_git_data(folder: Path) -> bool:
    """A bare repository has any name."""
    return all(os.path.exists(f"{folder}/{name}") for name in ("HEAD", "objects", "refs"))
