"""How Helm combines values, which subcharts they switch on, and what a schema refuses."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NoReturn

from trainstack.documents import FieldPath, dig, merge
from trainstack.documents.assignments import assign
from trainstack.helm.chart import Chart, Dependency
from trainstack.kube.manifest import as_map

# Top-level keys that only hold YAML anchors.
ANCHOR_HOLDERS = ("x-", "_", ".")
SCHEMA_FILE = "values.schema.json"


@dataclass(frozen=True, eq=False, repr=False)
class EnabledChart:
    """A chart or subchart of a release, where its values lie, and what it sees as `.Values`."""

    chart: Chart
    prefix: tuple[str, ...]
    values: dict[str, Any]


def all_defaults(chart: Chart) -> dict[str, Any]:
    """The chart's defaults over those of its subcharts and those that it imports from them."""
    below = {each.key: all_defaults(each.chart) for each in chart.dependencies if each.chart}
    imported = [
        assign({}, parent, part)
        for each in chart.dependencies
        for child, parent in each.imports
        if isinstance(part := dig(below.get(each.key), *child), dict)
    ]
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


def pointer_steps(pointer: str) -> tuple[str, ...]:
    """The keys of a JSON pointer such as `/a/b~1c`."""
    return tuple(step.replace("~1", "/").replace("~0", "~") for step in pointer.split("/")[1:])


def schema_violations(chart: Chart, given: Mapping[str, Any]) -> Iterator[tuple[FieldPath, str]]:
    """Where the final values break the schema of the chart or of an enabled subchart, and how."""
    for scope in enabled_scopes(chart, given):
        validator = _validator(scope.chart)
        if validator is None or isinstance(validator, str):
            continue
        for error in validator.iter_errors(json.loads(json.dumps(scope.values))):
            path = (*scope.prefix, *error.instance_path)
            unexpected = getattr(error.kind, "unexpected", ())
            yield from (((*path, key), "it allows no such key") for key in unexpected)
            if not unexpected:
                yield path, error.message if len(error.message) < 300 else f"...{error.message[-300:]}"


def unusable_schemas(chart: Chart) -> Iterator[tuple[str, str]]:
    """The schema files of the chart and its subcharts that can't be applied, with the reason."""
    for _, part in chart.family():
        if isinstance(reason := _validator(part), str):
            yield part.file(SCHEMA_FILE), reason


def _validator(chart: Chart) -> Any:
    """A validator, or the reason that there is none, or None for a chart without a schema."""
    if SCHEMA_FILE not in chart.files:
        return None
    import jsonschema_rs  # It is slow to load, and plain files need none of it.

    try:
        schema = json.loads(chart.text(SCHEMA_FILE))
        # Helm takes the version-less address for the latest draft.
        if isinstance(schema, dict) and "json-schema.org/schema" in str(schema.get("$schema")):
            del schema["$schema"]
        return jsonschema_rs.validator_for(schema, retriever=_refuse_download, validate_formats=False)
    except (ValueError, RecursionError, jsonschema_rs.ReferencingError) as error:
        return str(error).partition("\n")[0]


def _refuse_download(address: str) -> NoReturn:
    raise ValueError("lint downloads nothing")
