"""Which of a folder's files go into its snapshot."""

import os
import re
import shutil
import stat
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from fnmatch import fnmatch
from pathlib import Path, PurePosixPath

from trainstack.cluster.checks import some
from trainstack.documents import Location, TrainstackError
from trainstack.documents.files import detect_encoding, similar_file
from trainstack.documents.programs import run_program

MOST_FILES = 50_000
_KEY_NAMES = (
    *("id_rsa", "id_dsa", "id_ecdsa", "id_ed25519", "*.key", "*.p12", "*.pfx", "*.jks", "*.ppk", "*.keytab"),
    *(".env", ".env.*", ".envrc", ".netrc", "_netrc", ".pypirc", ".pgpass", ".git-credentials"),
    *("credentials", "credentials.json", "kubeconfig", "*.kubeconfig", "token", "*.token"),
    *(f"secrets.{each}" for each in ("json", "toml", "yaml", "yml")),
)
_SAMPLES = ("*.example", "*.sample", "*.template")
_SETTINGS = (
    b"API_KEY",
    b"_TOKEN",
    b"SECRET",
    b"PASSWORD",
    b"_ACCESS_KEY",
    b"_access_key",
    b"_authToken",
    b'"auth',
)
_KEY_TEXTS = tuple(  # Each begins with plain letters, which makes it quick to search for.
    map(
        re.compile,
        (
            rb"-----BEGIN [A-Z0-9 ]{0,40}PRIVATE KEY[A-Z ]{0,10}-----",
            *(rb"hf_[A-Za-z0-9]{30}", rb"gh[pousr]_[A-Za-z0-9]{30}", rb"github_pat_\w{30}"),
            *(
                rb"glpat-[\w-]{20}",
                rb"sk-(?<!\wsk-)[\w-]{32}",
                rb"(?m)kind: (?<![^\n]kind: )(?:Config|Secret)\s*$",
            ),
            *(name + rb"""["]?\s*[=:]\s*["']?[\w+/]{16}""" for name in _SETTINGS),
        ),
    )
)
_PROGRAMS = (".py", ".sh", ".ipynb", ".sbatch", ".slurm")
"""The job can't do without these, so a token inside doesn't make one a key."""
_LARGEST_KEY = 64 * 1024


@dataclass(frozen=True)
class Entry:
    name: str
    """Its path below the folder."""
    status: os.stat_result
    link: str = ""
    """Where it points, if it is a link."""


@dataclass(frozen=True)
class Selection:
    folder: Path
    entries: tuple[Entry, ...]
    notes: tuple[str, ...]


def select(folder: Path, includes: Iterable[Path], mounts: Sequence[str]) -> Selection:
    """`includes` are sent whatever they look like. A link may point at the job's `mounts`."""
    if not folder.is_dir():
        raise TrainstackError("no such folder", Location(str(folder)), similar_file(folder))
    folder = folder.resolve()
    asked = {name for each in includes for name in _asked_for(folder, each)}
    names = asked | set(_not_ignored(folder))
    if len(names) > MOST_FILES:
        raise _too_many(folder, names)
    entries, keys, outside = [], [], []
    for name in sorted({*names, *_empty_folders(folder, names)}):
        path = folder / name
        if not os.path.lexists(path):  # git lists a file that was deleted since the last commit.
            continue
        status = path.lstat()
        if stat.S_ISLNK(status.st_mode):
            if link := _link_in_the_job(folder, path, mounts):
                entries.append(Entry(name, status, link))
            else:
                outside.append(name)
        elif stat.S_ISREG(status.st_mode) and name not in asked and _looks_like_a_key(path, status):
            keys.append(name)
        elif stat.S_ISREG(status.st_mode) or stat.S_ISDIR(status.st_mode):
            entries.append(Entry(name, status))
    notes = []
    if keys:
        notes.append(f"These look like keys, and are left out: {some(keys, 20)}. `--include FILE` sends one.")
    if outside:
        notes.append(f"These links lead out of the folder, and are left out: {some(outside)}.")
    return Selection(folder, tuple(entries), tuple(notes))


def _too_many(folder: Path, names: Iterable[str]) -> TrainstackError:

    counts = Counter(name.partition("/")[0] for name in names).most_common(3)
    fullest = ", ".join(f"{name} ({count:,})" for name, count in counts if count > 1) or "the folder itself"
    cause = f"it has more than {MOST_FILES:,} files, most of them in {fullest}"
    return TrainstackError(cause, Location(str(folder)), "List what the job doesn't need in .gitignore.")


def _asked_for(folder: Path, given: Path) -> Iterator[str]:
    path = Path(os.path.normpath(folder / given))
    path = path.parent.resolve() / path.name
    if not (path.is_relative_to(folder) and os.path.lexists(path)):
        cause = f"the folder {folder} has no {given}"
        raise TrainstackError(cause, Location("--include"), "Name a file or a folder below it.")
    below = path.rglob("*") if path.is_dir() and not path.is_symlink() else ()
    found = (each.relative_to(folder) for each in (path, *below))
    return (each.as_posix() for each in found if each.parts and ".git" not in each.parts)


def _not_ignored(folder: Path) -> Iterator[str]:
    """What `git add --all` would have, with the files of submodules and of other repositories inside."""
    names = _ask_git(folder)
    if not names:  # It is no repository's, or one that ignores it whole.
        with tempfile.TemporaryDirectory() as empty:
            run_program(_git(), ["--git-dir", empty, "init", "--quiet", "--bare"])
            names = _ask_git(folder, "--git-dir", empty, "--work-tree", str(folder))
    if names is None:
        raise TrainstackError("git can't list its files", Location(str(folder)), "Try `git status` there.")
    # Since the last commit, a link may have taken a folder's place.
    parents = {name.rpartition("/")[0] for name in names}
    linked = {each for each in parents if (folder / each).resolve() != folder / each}
    for name in (each for each in names if each.rpartition("/")[0] not in linked):
        path = folder / name
        if path.name == ".gitignore" and path.is_file():
            _require_utf8(path)
        if os.path.lexists(path / ".git") and not path.is_symlink():
            yield from (f"{name}/{each}" for each in _not_ignored(path))
        else:
            yield name


def _ask_git(folder: Path, *repository: str) -> set[str] | None:
    listing = ("ls-files", "-z", "--cached", "--others", "--exclude-standard")
    done = run_program(_git(), ["-C", folder, *repository, *listing], about=Location(str(folder)))
    if "\N{REPLACEMENT CHARACTER}" in done.stdout:
        name = next(each for each in done.stdout.split("\0") if "\N{REPLACEMENT CHARACTER}" in each)
        raise TrainstackError("its name is not UTF-8", Location(name), "Rename it, or list it in .gitignore.")
    if unread := re.search(r"could not open directory '(.*)'", done.stderr):
        remedy = "Make it readable, or list it in .gitignore."
        raise TrainstackError("can't read this folder", Location(str(folder / unread[1])), remedy)
    return None if done.code else {each.rstrip("/") for each in done.stdout.split("\0")} - {"", "."}


def _git() -> str:
    if not (git := shutil.which("git")):
        raise TrainstackError("submit needs git, which reads .gitignore", remedy="Install git.")
    return git


def _require_utf8(rules: Path) -> None:
    """git would follow none of its rules, and say nothing."""
    if (encoding := detect_encoding(rules.read_bytes())[1]) != "utf-8":
        cause = f"it is saved as {encoding.upper()}, which git can't read"
        raise TrainstackError(cause, Location(str(rules), 1), "Save it as UTF-8.")


def _empty_folders(folder: Path, names: Iterable[str]) -> Iterator[str]:
    """git knows none, and people make `logs` before they submit."""
    parents = {PurePosixPath()} | {parent for name in names for parent in PurePosixPath(name).parents}
    for parent in parents:
        for each in os.scandir(folder / parent) if (folder / parent).is_dir() else ():
            is_unknown = each.is_dir(follow_symlinks=False) and parent / each.name not in parents
            if is_unknown and each.name != ".git" and os.access(each, os.R_OK) and not any(os.scandir(each)):
                yield str(parent / each.name)


def _link_in_the_job(folder: Path, path: Path, mounts: Sequence[str]) -> str:
    """Empty if the job would find nothing there."""
    written = os.readlink(path)
    if any(PurePosixPath(written).is_relative_to(each) for each in mounts):
        return written
    if not (target := Path(os.path.realpath(path))).is_relative_to(folder):
        return ""
    from_the_top = os.path.normpath(path.parent.relative_to(folder) / written)
    stays_inside = not os.path.isabs(from_the_top) and ".." not in Path(from_the_top).parts
    return written if stays_inside else os.path.relpath(target, path.parent)


def _looks_like_a_key(path: Path, status: os.stat_result) -> bool:
    name = path.name.lower()
    if any(fnmatch(name, each) for each in _KEY_NAMES) and not any(fnmatch(name, each) for each in _SAMPLES):
        return True
    if status.st_size > _LARGEST_KEY or name.endswith(_PROGRAMS):
        return False
    content = path.read_bytes().replace(b"\0", b"")  # So that UTF-16 hides none.
    return any(each.search(content) for each in _KEY_TEXTS)
