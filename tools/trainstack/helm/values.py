"""How Helm combines values, which subcharts they switch on, and what can be wrong with a key."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from trainstack.documents import FieldPath, dig, merge
from trainstack.documents.assignments import assign
from trainstack.helm.chart import Chart, Dependency
from trainstack.kube.manifest import as_map

# Top-level keys that only hold YAML anchors.
ANCHOR_HOLDERS = ("x-", "_", ".")


@dataclass(frozen=True)
class EnabledChart:
    """A chart or subchart of a release, where its values lie, and what it sees as `.Values`."""

    chart: Chart
    prefix: tuple[str, ...]
    values: dict[str, Any]


@dataclass(frozen=True)
class UnknownKey:
    """A key that the chart ignores. `misspelt` says that `suggestion` is all but the same word."""

    path: FieldPath
    suggestion: FieldPath
    misspelt: bool
    is_slip: bool
    """Whether a known key was plainly meant: a misspelling, or `enabled` for `install`."""
    siblings: tuple[str, ...]


@dataclass(frozen=True)
class WrongType:
    """A known key with a value of a shape that the chart does not expect."""

    path: FieldPath
    problem: str


def all_defaults(chart: Chart) -> dict[str, Any]:
    """The chart's defaults over those of its subcharts and those that it imports from them."""
    below = {each.key: all_defaults(each.chart) for each in chart.dependencies if each.chart}
    imported = [part for each in chart.dependencies for part in _imported(each, below.get(each.key))]
    return merge(below, *imported, chart.defaults)


def enabled_scopes(chart: Chart, given: Mapping[str, Any]) -> list[EnabledChart]:
    """The chart, then each subchart that these values leave switched on."""
    values = merge(all_defaults(chart), given, null_erases=True)
    return list(_scopes(EnabledChart(chart, (), values), as_map(values.get("tags"))))


def _scopes(scope: EnabledChart, tags: dict[str, Any]) -> Iterator[EnabledChart]:
    yield scope
    for dependency in scope.chart.dependencies:
        if dependency.chart and _is_enabled(dependency, scope.values, tags):
            own = as_map(scope.values.get(dependency.key))
            values = merge(own, {"global": as_map(scope.values.get("global"))})
            yield from _scopes(EnabledChart(dependency.chart, (*scope.prefix, dependency.key), values), tags)


def _is_enabled(dependency: Dependency, values: dict[str, Any], tags: dict[str, Any]) -> bool:
    for condition in dependency.conditions:
        if isinstance(switch := dig(values, *condition.split(".")), bool):
            return switch
    switches = [tags[tag] for tag in dependency.tags if isinstance(tags.get(tag), bool)]
    return any(switches) or not switches


def _imported(dependency: Dependency, defaults: Any) -> Iterator[dict[str, Any]]:
    for child, parent in dependency.imports:
        if isinstance(part := dig(defaults, *child), dict):
            yield assign({}, parent, part)
