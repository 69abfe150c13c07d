"""The charts that a bundle's releases name, read from its folder."""

from collections.abc import Iterable
from pathlib import Path

from trainstack.bundlefile.index import BundleIndex, Release, digest_of
from trainstack.documents import Location, TrainstackError
from trainstack.documents.files import read_bytes
from trainstack.helm.chart import Chart
from trainstack.helm.loading import ChartEntry, find_chart, load_chart
from trainstack.helm.static import static_objects
from trainstack.kube.manifest import Manifest


def release_chart(folder: Path, release: Release, pulled: Iterable[ChartEntry]) -> Chart | None:
    """The chart of one of a bundle's releases: from the bundle, or else from the pulled charts."""
    inside = release.path or release.archive
    path = folder / inside if inside else find_chart(pulled, release.chart_name, release.version)
    if inside and path and not path.exists():
        cause = f"the chart of release {release.name} is missing"
        raise TrainstackError(cause, Location(str(path)), "Run `trainstack verify`.")
    refuse_tampered(folder, release)
    return load_chart(path) if path else None


def refuse_tampered(folder: Path, release: Release) -> None:
    """Refuses a vendored archive that is there, and is not the one that was locked."""
    file = folder / (release.archive or "")
    if release.archive and release.digest and file.exists() and digest_of(read_bytes(file)) != release.digest:
        remedy = "To restore it, delete it and run `trainstack vendor`."
        cause = f"the chart no longer matches its lock, {release.digest}"
        raise TrainstackError(cause, Location(str(file)), remedy)


def bundle_objects(folder: Path, index: BundleIndex) -> dict[str, list[Manifest]]:
    """The static objects of each of a bundle's own charts, by release name, in install order."""
    return {
        release.name: static_objects(load_chart(folder / release.path), release.namespace)
        for release in index.releases
        if release.path
    }
