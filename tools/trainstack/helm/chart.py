"""A chart in memory: its files, metadata, default values and subcharts."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from trainstack.documents import Document, Location, TrainstackError, decode, scan, spelling
from trainstack.helm.archives import CHART_FILE, unpack
from trainstack.helm.constants import OBJECTS_CHART, REPLACE_RUNTIMES
from trainstack.kube.manifest import as_list, as_map, maps_in

Keys = tuple[str, ...]


@dataclass(frozen=True, eq=False, repr=False)
class Dependency:
    """A subchart, whose values lie under `key`. `chart` is None if it is declared and not there."""

    key: str
    chart: "Chart | None"
    conditions: tuple[str, ...] = ()
    tags: tuple[str, ...] = ()
    imports: tuple[tuple[Keys, Keys], ...] = ()
    """Each `import-values` entry, as its path in the subchart and its path in the parent."""


@dataclass(frozen=True, eq=False, repr=False)
class Chart:
    """`files` is keyed by the path inside the chart. `label` is what messages call the chart."""

    files: Mapping[str, bytes]
    label: str
    packed: bool = False
    """Whether the files came from an archive, and so can't be edited."""

    @property
    def name(self) -> str:
        return spelling(self.metadata.get("name", ""))

    @property
    def version(self) -> str:
        return spelling(self.metadata.get("version", ""))

    @cached_property
    def metadata(self) -> dict[str, Any]:
        return self._map(CHART_FILE)

    @cached_property
    def defaults(self) -> dict[str, Any]:
        """The chart's own values.yaml."""
        return self._map("values.yaml")

    @cached_property
    def dependencies(self) -> tuple[Dependency, ...]:
        """The declared subcharts, then those that only lie in charts/."""
        present = list(self._subcharts())
        holder = self.metadata if self.metadata.get("dependencies") else self._map("requirements.yaml")
        declared = maps_in(holder.get("dependencies"))
        names = [entry.get("name") for entry in declared]
        undeclared = [Dependency(chart.name, chart) for chart in present if chart.name not in names]
        return (*(_dependency(entry, present) for entry in declared), *undeclared)

    def family(self, prefix: Keys = ()) -> Iterator[tuple[Keys, "Chart"]]:
        """The chart and its subcharts at any depth, each with the place of its values."""
        yield prefix, self
        for dependency in self.dependencies:
            yield from dependency.chart.family((*prefix, dependency.key)) if dependency.chart else ()

    @property
    def has_foreign_subcharts(self) -> bool:
        return any(each.key != OBJECTS_CHART for each in self.dependencies)

    def own_parts(self) -> tuple["Chart", "Chart"]:
        """The subchart of a single chart's own objects, which is empty in any other, and then the chart."""
        return self._in_folder(OBJECTS_CHART), self

    def file(self, name: str) -> str:
        """What messages call one of the chart's files."""
        return name if self.label == "." else f"{self.label}/{name}"

    def text(self, name: str) -> str:
        return decode(self.files[name], self.file(name))

    def names(self, folder: str) -> list[str]:
        """The files below a folder of the chart, sorted."""
        return sorted(name for name in self.files if name.startswith(f"{folder}/"))

    def object_templates(self) -> list[str]:
        """The templates whose output Helm installs."""
        return [
            name
            for name in self.names("templates")
            if not name.rpartition("/")[2].startswith("_")
            and not name.endswith("NOTES.txt")
            and name != REPLACE_RUNTIMES
        ]

    def _map(self, name: str) -> dict[str, Any]:
        if name not in self.files:
            return {}
        for item in scan(self.text(name), self.file(name)):
            if isinstance(item, Document):
                if not isinstance(item.data, dict):
                    raise TrainstackError(f"{name} must hold a map", item.locate())
                return item.data
            if item.kind != "duplicate-key":
                raise item
        return {}

    def _subcharts(self) -> Iterator["Chart"]:
        for name in self.names("charts"):
            _, child, *rest = name.split("/")
            if child.startswith(("_", ".")):
                continue
            if rest == [CHART_FILE]:
                yield self._in_folder(child)
            elif not rest and child.endswith(".tgz"):
                yield Chart(unpack(self.files[name], Location(self.file(name))), self.file(name), True)

    def _in_folder(self, child: str) -> "Chart":
        folder = f"charts/{child}"
        files = {path[len(folder) + 1 :]: self.files[path] for path in self.names(folder)}
        return Chart(files, self.file(folder), self.packed)


def _dependency(entry: dict[str, Any], present: list[Chart]) -> Dependency:
    named = [chart for chart in present if chart.name == entry.get("name")]
    exact = [chart for chart in named if chart.version == spelling(entry.get("version"))]
    conditions = spelling(entry.get("condition") or "").split(",")
    return Dependency(
        spelling(entry.get("alias") or entry.get("name")),
        next(iter(exact or named), None),
        tuple(condition.strip() for condition in conditions if condition.strip()),
        tuple(map(spelling, as_list(entry.get("tags")))),
        tuple(map(_import, as_list(entry.get("import-values")))),
    )


def _import(entry: Any) -> tuple[Keys, Keys]:
    if isinstance(entry, str):
        return ("exports", entry), ()
    child, parent = (str(as_map(entry).get(side, "")).split(".") for side in ("child", "parent"))
    return tuple(filter(None, child)), tuple(filter(None, parent))
