"""Every image that a bundle can start, and what could not be looked into."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from trainstack.bundle.images.references import Mirror, Site, image_sites
from trainstack.bundlefile.charts import release_chart
from trainstack.bundlefile.index import Release, read_index
from trainstack.documents import Document, TrainstackError, read_text, scan
from trainstack.helm.kinds import api_versions
from trainstack.helm.loading import ChartEntry, list_charts
from trainstack.helm.render import TemplateArguments, render
from trainstack.helm.static import dynamic_templates, static_objects
from trainstack.kube.manifest import Manifest, manifests_of

# By kind, the sections whose operator builds a kernel module, and so adds the node's OS to the tag.
_PER_OS = {
    "ClusterPolicy": ("driver", "gds", "gdrcopy", "vgpuManager"),
    "NVIDIADriver": ("repository", "gds", "gdrcopy"),
    "NicClusterPolicy": ("ofedDriver",),
}
_PER_OS_NOTE = "Its operator adds the node's OS to the tag, as in -ubuntu22.04."


@dataclass(frozen=True)
class Use:
    release: str
    object: str


@dataclass(frozen=True)
class Image:
    reference: str
    uses: tuple[Use, ...]
    notes: tuple[str, ...]


@dataclass(frozen=True)
class UncheckedRelease:
    """A release whose images may be missing from the list."""

    release: str
    reason: str


def inventory(folder: Path, charts: Path | None) -> tuple[list[Image], list[UncheckedRelease]]:
    """Upstream charts come from the bundle, if it is vendored, or else from the folder `charts`."""
    index = read_index(folder)
    pulled = list_charts(charts) if charts else []
    found: dict[str, list[tuple[str, Manifest, Site]]] = {}
    installed: list[Manifest] = []
    unchecked = []
    for release in index.releases:
        objects = list(_objects(folder, release, pulled, installed))
        unchecked += [UncheckedRelease(release.name, each) for each in objects if isinstance(each, str)]
        for manifest in (each for each in objects if isinstance(each, Manifest)):
            installed.append(manifest)
            for site in image_sites(manifest.data):
                found.setdefault(site.image, []).append((release.name, manifest, site))
    mirror = Mirror(index.options["registry"]) if "registry" in index.options else None
    return [_image(each, found[each], mirror) for each in sorted(found)], unchecked


def _image(reference: str, places: list[tuple[str, Manifest, Site]], mirror: Mirror | None) -> Image:
    uses = dict.fromkeys(Use(release, manifest.title) for release, manifest, _ in places)
    per_os = any(
        1 < len(site.path) <= 3 and site.path[1] in _PER_OS.get(manifest.kind, ())
        for _, manifest, site in places
    )
    notes = [_PER_OS_NOTE] if per_os and "@" not in reference else []
    if mirror and not mirror.holds(reference):
        notes.append(f"It is not pulled from {mirror.address}.")
    return Image(reference, tuple(uses), tuple(notes))


def _objects(
    folder: Path, release: Release, pulled: Sequence[ChartEntry], installed: list[Manifest]
) -> Iterator[Manifest | str]:
    """A release's objects, and the reason for any that are missing."""
    if not (chart := release_chart(folder, release, pulled)):
        wanted = f"{release.chart_name} {release.version}"
        yield f"the chart {wanted} is not at hand. Vendor the bundle, or pass --charts DIR with it"
        return
    if not (dynamic_templates(chart) or chart.has_foreign_subcharts):
        yield from static_objects(chart)
        return
    values = (read_text(folder / release.values),) if release.values else ()
    request = TemplateArguments(
        release.name, release.namespace, api_versions=api_versions(installed), values=values
    )
    try:
        rendering = render(chart, request)
        if rendering.error:
            raise TrainstackError(f"Helm can't render the chart: {rendering.error}")
        for source, text in rendering.outputs:
            for item in scan(text, source):
                if isinstance(item, Document):
                    yield from manifests_of(item, source)
                elif item.kind != "duplicate-key":
                    yield f"the output of {source} can't be read: {item.cause}"
    except TrainstackError as error:
        yield from static_objects(chart)
        yield error.cause
