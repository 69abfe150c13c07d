"""`checksums.txt`, in the format of sha256sum, and how a folder differs from it."""

import contextlib
import hashlib
import os
import re
import stat
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from trainstack.documents import Location, TrainstackError, dump_json, read_text
from trainstack.documents.files import read_bytes

CHECKSUMS_FILE = "checksums.txt"
GIT_ATTRIBUTES = {
    ".gitattributes": b"# Git must not convert line ends: it would break scripts and checksums.\n* -text\n"
}

_LINE = re.compile(r"([0-9a-f]{64}) [ *](.+)")


@dataclass(frozen=True)
class Drift:
    """Paths inside a folder."""

    changed: tuple[str, ...] = ()
    missing: tuple[str, ...] = ()
    extra: tuple[str, ...] = ()
    notes: tuple[str, ...] = field(default=(), compare=False)

    def as_data(self) -> dict[str, tuple[str, ...]]:
        return {"changed": self.changed, "missing": self.missing, "extra": self.extra}

    def as_json(self) -> str:
        return dump_json(self.as_data())

    def lines(self) -> list[str]:
        return [f"{state}: {name}" for state, names in self.as_data().items() for name in names]


def digests(files: Mapping[str, bytes]) -> dict[str, str]:
    return {name: hashlib.sha256(files[name]).hexdigest() for name in sorted(files)}


def with_checksums(files: Mapping[str, bytes], kept: Mapping[str, str] | None = None) -> dict[str, bytes]:
    """The files with a new list of their digests, in which those of `kept` replace the true ones."""
    sums = {**digests(files), **(kept or {})}
    lines = [f"{digest}  {name}\n" for name, digest in sums.items() if name != CHECKSUMS_FILE]
    return {**files, CHECKSUMS_FILE: "".join(lines).encode()}


def read_checksums(folder: Path) -> dict[str, str]:
    """The recorded digest of each file."""
    recorded = {}
    for number, line in enumerate(read_text(folder / CHECKSUMS_FILE).splitlines(), 1):
        if not (match := _LINE.fullmatch(line)):
            where = Location(str(folder / CHECKSUMS_FILE), number)
            raise TrainstackError("this is not a checksum and a path", where, "Write the bundle again.")
        recorded[match[2]] = match[1]
    return recorded


def verify(folder: Path) -> Drift:
    """How a bundle's files differ from its own checksums."""
    if not (folder / CHECKSUMS_FILE).exists():
        return Drift(missing=(CHECKSUMS_FILE,))
    found = compare(folder, read_checksums(folder))
    return replace(found, extra=tuple(name for name in found.extra if name != CHECKSUMS_FILE))


def with_crlf(folder: Path, changed: Iterable[str]) -> list[str]:
    """Those of a bundle's changed files in which nothing but the line ends was changed."""
    sums: dict[str, str] = {}
    for name in changed:
        if (folder / name).is_file() and not (folder / name).is_symlink():
            with contextlib.suppress(TrainstackError):  # It is past the size limit.
                sums |= digests({name: read_bytes(folder / name).replace(b"\r\n", b"\n")})
    recorded = read_checksums(folder) if sums else {}
    return [name for name, digest in sums.items() if digest == recorded.get(name)]


def not_executable(folder: Path) -> list[str]:
    """The scripts of a bundle that have lost their permission to run."""
    scripts = (each for each in os.scandir(folder) if is_script(each.name) and each.is_file())
    return sorted(each.name for each in scripts if not each.stat().st_mode & stat.S_IXUSR)


def is_script(name: str) -> bool:
    return name.endswith(".sh") and "/" not in name


def compare(folder: Path, expected: Mapping[str, str]) -> Drift:
    """How a folder differs from a set of digests. Symlinks are never followed."""
    present = dict(_entries(folder, "")) if folder.is_dir() else {}
    changed = [name for name in expected if name in present and _digest(present[name]) != expected[name]]
    missing = [name for name in expected if name not in present]
    return Drift(tuple(changed), tuple(missing), extra=tuple(sorted(present.keys() - expected)))


def _entries(folder: Path | str, prefix: str) -> Iterator[tuple[str, os.DirEntry[str]]]:
    for entry in list(os.scandir(folder)):
        if entry.is_dir(follow_symlinks=False):
            yield from _entries(entry.path, f"{prefix}{entry.name}/")
        else:
            yield prefix + entry.name, entry


def _digest(entry: os.DirEntry[str]) -> str | None:
    if not entry.is_file(follow_symlinks=False):
        return None
    with open(entry.path, "rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()
