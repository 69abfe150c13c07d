"""A chart's values.schema.json: what it refuses, and which keys it names."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NoReturn

from trainstack.documents import FieldPath, dig
from trainstack.helm.chart import Chart
from trainstack.helm.values import enabled_scopes
from trainstack.kube.manifest import as_list, as_map

SCHEMA_FILE = "values.schema.json"


@dataclass(frozen=True)
class SchemaPart:
    """A part of a schema, with the document that its `$ref`s point into."""

    node: dict[str, Any]
    root: Any

    @property
    def properties(self) -> dict[str, Any]:
        return as_map(self.node.get("properties"))

    def below(self, step: str | int) -> list["SchemaPart"]:
        """The parts that describe a key or an item. Empty if this part says nothing of it."""
        if isinstance(step, int):
            nodes = [self.node.get("items")]
        elif step in self.properties:
            nodes = [self.properties[step]]
        else:
            patterns = as_map(self.node.get("patternProperties"))
            nodes = [self.node.get("additionalProperties"), *patterns.values()]
        return [each for node in nodes for each in variants(node, self.root)]


def variants(node: Any, root: Any) -> list[SchemaPart]:
    """A part of a schema, and all that it refers to or combines."""
    found: dict[int, SchemaPart] = {}
    pending = [node]
    while pending:
        node = pending.pop()
        if isinstance(node, dict) and id(node) not in found:
            found[id(node)] = SchemaPart(node, root)
            pending += (each for key in ("allOf", "anyOf", "oneOf") for each in as_list(node.get(key)))
            pending += (node.get("then"), node.get("else"))
            if isinstance(reference := node.get("$ref"), str) and reference.startswith("#"):
                pending.append(dig(root, *pointer_steps(reference)))
    return list(found.values())


def pointer_steps(pointer: str) -> tuple[str, ...]:
    """The keys of a JSON pointer such as `/a/b~1c`."""
    return tuple(step.replace("~1", "/").replace("~0", "~") for step in pointer.split("/")[1:])


def chart_schema(chart: Chart) -> list[SchemaPart]:
    """The variants of the top of the chart's schema. Empty if it has none that can be read."""
    try:
        root = json.loads(chart.text(SCHEMA_FILE)) if SCHEMA_FILE in chart.files else None
    except (ValueError, RecursionError):
        return []
    return variants(as_map(root), root) if root else []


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
