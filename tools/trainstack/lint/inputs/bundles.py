"""Reading a bundle as the releases to check."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from trainstack.bundlefile.charts import release_chart
from trainstack.bundlefile.index import INDEX_FILE, ORIGINS_FILE, Release, read_index
from trainstack.documents import FieldPath, format_path, read_file, read_text, spelling
from trainstack.helm.kinds import api_versions
from trainstack.helm.loading import list_charts
from trainstack.helm.render import TemplateArguments, find_helm, render
from trainstack.helm.static import dynamic_templates
from trainstack.helm.twins import Twins
from trainstack.kube.manifest import as_map
from trainstack.lint.inputs.charts import Renderer, read_chart, read_values
from trainstack.lint.inputs.discovery import discover
from trainstack.lint.inputs.plain import read_files
from trainstack.lint.model import Installation, Target, Unchecked, ValuesLayer
from trainstack.lint.reading import Reading
from trainstack.lint.settings import LintSettings


class BundleReader:
    """`charts` is the folder of `--charts`."""

    def __init__(self, charts: Path | None, settings: LintSettings) -> None:
        self._pulled = list_charts(charts) if charts else None
        self._excludes = settings.excludes
        self._try_values = settings.is_on("values/no-effect")
        self._twins = Twins()

    def read(self, folder: Path, target: Target) -> Reading:
        """A bundle's releases, then its examples."""
        index = read_index(folder)
        document = read_file(folder / INDEX_FILE)[0]
        parts = [Reading(texts={document.file: document.source.text})]
        listed = read_file(folder / ORIGINS_FILE) if (folder / ORIGINS_FILE).is_file() else []
        origins, served = as_map(listed[0].data if listed else None), target.api_versions
        for position, entry in enumerate(index.releases):
            where = document.locate(("releases", position))
            release = Installation(entry.name, where, needs=entry.needs, upstream=not entry.path)
            request = TemplateArguments(entry.name, entry.namespace, target.kube_version, served)
            if entry.values:
                text = read_text(folder / entry.values)
                layers, values_file = read_values(str(folder / entry.values), text)
                parts.append(values_file)
                origin = as_map(origins.get(entry.name))
                release = replace(release, values=tuple(_with_origins(layer, origin) for layer in layers))
                request = replace(request, values=(text,))
            parts.append(self._read_release(folder, entry, release, request))
            served += api_versions(parts[-1].manifests)
        if (folder / "examples").is_dir():
            parts.append(read_files(discover([folder / "examples"], self._excludes).files))
        return Reading.join(parts)

    def _read_release(
        self, folder: Path, entry: Release, release: Installation, request: TemplateArguments
    ) -> Reading:
        if not (chart := release_chart(folder, entry, self._pulled or ())):
            gap = Unchecked(release.location, self._why_absent(entry))
            return Reading((replace(release, absent_chart=entry.chart_name),), (gap,))
        renderer: Renderer | None = render
        if entry.path:  # Our own chart can do without helm, with what is left open listed as unchecked.
            uses_helm = chart.has_foreign_subcharts or (dynamic_templates(chart) and find_helm())
            renderer = self._twins.render if uses_helm else None
        return read_chart(replace(release, chart=chart), request, renderer, try_values=self._try_values)

    def _why_absent(self, entry: Release) -> str:
        wanted = f"release {entry.name}: the chart {entry.chart_name} {entry.version or ''}".rstrip()
        if self._pulled is None:
            return f"{wanted} is not at hand. Pass --charts DIR, or vendor the bundle"
        others = ", ".join(each.version for each in self._pulled if each.name == entry.chart_name)
        return f"{wanted} is not in --charts" + (f", which has another version: {others}" if others else "")


def _with_origins(layer: ValuesLayer, origins: Mapping[str, Any]) -> ValuesLayer:
    def origin(path: FieldPath) -> str | None:
        found = origins.get(format_path(path))
        return None if found is None else spelling(found)

    def is_users(path: FieldPath) -> bool:
        """Not the built-in catalog's, nor one of the many that a setting such as `registry` makes."""
        place = origin(path) or ""
        if place.startswith("--"):
            return place.startswith("--set")
        is_built_in = place.startswith(("overlays/", "recipes/"))
        return not is_built_in and place.partition(":")[0] not in ("", "machine")

    return replace(layer, origin=origin, is_users=is_users)
