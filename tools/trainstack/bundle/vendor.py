"""Puts a bundle's upstream charts inside it, so that it installs with no network."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from trainstack.bundle.build import seal
from trainstack.bundle.checksums import read_checksums, verify, with_checksums
from trainstack.bundle.deployers import steps_of
from trainstack.bundle.folder import read_bundle, refuse_precious, write_bundle
from trainstack.bundle.lock import Lock, read_lock, with_archives
from trainstack.bundle.model import Bundle
from trainstack.bundle.supply import Supply
from trainstack.bundlefile.charts import refuse_tampered
from trainstack.bundlefile.index import INDEX_FILE, Release, read_index
from trainstack.documents import Location, TrainstackError
from trainstack.documents.precious import ProtectedInputs


def vendor(folder: Path, supply: Supply) -> tuple[Release, ...]:
    """Returns the releases that are vendored. The folder changes only once every chart is at hand."""
    index, lock = read_index(folder), read_lock(folder)
    if Path.cwd().is_relative_to(folder.resolve()):
        cause = "vendoring replaces this folder, and you are in it"
        raise TrainstackError(cause, Location(str(folder)), "Run it from outside.")
    refuse_precious(folder, ProtectedInputs([supply.charts] if supply.charts else []))
    if supply.fresh and index.traits.wraps_trainer:
        remedy = "Pull it with helm, and run `trainstack bundle` again with --charts DIR --force."
        raise TrainstackError("a single chart is built around Trainer's", Location("--update"), remedy)
    for release in () if supply.fresh else index.releases:
        refuse_tampered(folder, release)
    _edited_files(folder, lock)  # Refuses before the first pull. The pulls take time, so it is asked again.
    upstream = [each for each in index.releases if each.chart]
    archives = {}
    for number, release in enumerate(upstream, 1):
        title = f"[{number}/{len(upstream)}] {release.chart_name} {release.version}"
        source = replace(supply, progress=_titled(supply.progress, title), note=_titled(supply.note, title))
        archives[release.name] = source.archive(release, lock.entry_for(release))
    edited, old = _edited_files(folder, lock), read_bundle(folder)
    if old.index != index:
        raise TrainstackError("the bundle was replaced meanwhile", Location(str(folder)), "Vendor it again.")
    new = seal(steps_of(index.traits).deploy(with_archives(old, archives)))
    write_bundle(_keeping_edits(folder, old, new, edited), folder, force=True)
    for name in edited:
        supply.note(f"{name} was edited. The edit is kept, and `trainstack verify` reports it.")
    return tuple(each for each in new.index.releases if each.archive)


def _titled(tell: Callable[[str], None], title: str) -> Callable[[str], None]:
    return lambda text: tell(f"{title}: {text}")


def _edited_files(folder: Path, lock: Lock) -> list[str]:
    """Refuses a folder with files that are missing or foreign. Archives answer to the lock instead."""
    archives = {each.release.archive for each in lock.entries}
    drift = verify(folder)
    links = [name for name in drift.changed if (folder / name).is_symlink()]
    problems = [f"{name} is missing" for name in drift.missing if name not in archives]
    problems += [f"{name} was not written by trainstack" for name in (*drift.extra, *links)]
    if problems:
        remedy = "Vendoring replaces the folder whole. Move your own files away, or write the bundle again."
        raise TrainstackError(", ".join(problems[:5]), Location(str(folder)), remedy)
    return [name for name in drift.changed if name not in archives]


def _keeping_edits(folder: Path, old: Bundle, new: Bundle, edited: list[str]) -> dict[str, bytes]:
    """An edited file keeps its old checksum, so that vendoring never passes it off as ours."""
    if lost := [name for name in edited if name != INDEX_FILE and new.files.get(name) != old.files.get(name)]:
        cause = f"vendoring writes {', '.join(lost)} again, which would lose your edits"
        remedy = "Undo them, or write the bundle again with --force."
        raise TrainstackError(cause, Location(str(folder)), remedy)
    recorded = read_checksums(folder)
    return with_checksums(new.files, {name: recorded[name] for name in edited})
