"""The lock: each vendored release's `archive` and `digest` in bundle.yaml, and the archives that match it."""

import posixpath
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from operator import attrgetter
from pathlib import Path

from trainstack.bundle.model import Bundle
from trainstack.bundlefile.index import INDEX_FILE, Release, digest_of, read_index
from trainstack.documents import TrainstackError
from trainstack.documents.files import read_bytes
from trainstack.recipe.model import BundleOptions


@dataclass(frozen=True, eq=False, repr=False)
class Locked:
    """`archive` is None if the file is missing, or is not the one that was locked."""

    release: Release
    archive: bytes | None


@dataclass(frozen=True, eq=False, repr=False)
class Lock:
    """The vendored releases of a bundle. With `forced`, a chart that the user supplies may replace one."""

    entries: tuple[Locked, ...] = ()
    forced: bool = False

    def entry_for(self, release: Release) -> Locked | None:
        """The entry with this release's repository, chart and version."""
        source = attrgetter("repo", "chart", "version")
        return next((each for each in self.entries if source(each.release) == source(release)), None)


def read_lock(folder: Path) -> Lock:
    lock = []
    for release in read_index(folder).releases:
        if release.archive:
            file = folder / release.archive
            archive = read_bytes(file) if file.is_file() else b""
            lock.append(Locked(release, archive if digest_of(archive) == release.digest else None))
    return Lock(tuple(lock))


def earlier_lock(folder: Path | None) -> Lock:
    """The lock of a folder that is about to be replaced, and that may be anything, or nothing."""
    with suppress(TrainstackError, OSError):
        # Most bundles are not vendored, and their index need not be parsed.
        if folder and (folder / INDEX_FILE).is_file() and b" archive: " in read_bytes(folder / INDEX_FILE):
            return read_lock(folder)
    return Lock()


def archive_name(release: Release) -> str:
    return f"{release.chart_name}-{release.version}.tgz"


def with_archives(bundle: Bundle, archives: Mapping[str, bytes]) -> Bundle:
    """The bundle with these archives, by release name, each beside its values and in the lock."""
    files, releases = dict(bundle.files), []
    for release in bundle.index.releases:
        if archive := archives.get(release.name):
            folder = posixpath.dirname(release.values or "")
            path = release.archive or posixpath.join(folder, archive_name(release).replace("/", "-"))
            files[path] = archive
            release = replace(release, archive=path, digest=digest_of(archive))
        releases.append(release)
    return replace(bundle, index=replace(bundle.index, releases=tuple(releases)), files=files)


def stay_vendored(bundle: Bundle, options: BundleOptions, lock: Lock) -> Bundle:
    """A new bundle with the archives of the one that it replaces, and a remark on those that it lacks."""
    if not lock.entries:
        return bundle
    upstream = [each for each in bundle.index.releases if each.chart]
    archives = {
        each.name: entry.archive for each in upstream if (entry := lock.entry_for(each)) and entry.archive
    }
    if lacking := ", ".join(f"{x.chart_name} {x.version}" for x in upstream if x.name not in archives):
        remark = f"The bundle was vendored, but now lacks {lacking}. Run `trainstack vendor` again."
        bundle = bundle.with_remarks(remark)
    return with_archives(bundle, archives)
