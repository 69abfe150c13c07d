"""Which keys a chart knows: from its defaults, its templates, its schema and its Chart.yaml."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from difflib import SequenceMatcher
from typing import Any

from trainstack.documents import ABSENT, FieldPath, dig, format_path, leaves, merge, nearest, scalars_in
from trainstack.helm.chart import Chart
from trainstack.helm.templates.reads import Reads, find_reads
from trainstack.helm.values import ANCHOR_HOLDERS, SCHEMA_FILE, all_defaults, pointer_steps
from trainstack.kube.manifest import as_list, as_map

_SWITCHES = ("enabled", "enable", "install", "create", "deploy")
_SHOWN_LEAVES = 8
_SHOWN_SIBLINGS = 12


@dataclass(frozen=True)
class KeyFault:
    """A key that the chart ignores, or a known one with a value of a shape that it does not expect."""

    path: FieldPath
    message: str
    is_unknown: bool = False
    is_slip: bool = False
    """Whether a known key was plainly meant: a misspelling, or `enabled` for `install`."""


@dataclass(frozen=True)
class _SchemaPart:
    """A part of a schema, with the document that its `$ref`s point into."""

    node: dict[str, Any]
    root: Any

    @property
    def properties(self) -> dict[str, Any]:
        return as_map(self.node.get("properties"))

    def below(self, step: str | int) -> list["_SchemaPart"]:
        """The parts that describe a key or an item. Empty if this part says nothing of it."""
        if isinstance(step, int):
            nodes = [self.node.get("items")]
        elif step in self.properties:
            nodes = [self.properties[step]]
        else:
            patterns = as_map(self.node.get("patternProperties"))
            nodes = [self.node.get("additionalProperties"), *patterns.values()]
        return [each for node in nodes for each in _variants(node, self.root)]


@dataclass(frozen=True)
class _Known:
    """What is known of one place in the values."""

    path: FieldPath
    default: Any
    reads: list[Reads]
    schemas: list[_SchemaPart]

    @property
    def keys(self) -> set[str]:
        read = (key for node in self.reads for key in node.children if key is not None)
        return {*as_map(self.default), *read, *(key for schema in self.schemas for key in schema.properties)}


class KnownValues:
    """`given` may hold templates that the chart runs through `tpl`, and so read more values.

    Without `own_defaults`, the top chart's values.yaml does not make a key known.
    """

    def __init__(
        self, chart: Chart, given: Iterable[Mapping[str, Any]], *, own_defaults: bool = True
    ) -> None:
        self._charts: dict[Any, Chart] = dict(chart.family())
        subcharts = {each.key: all_defaults(each.chart) for each in chart.dependencies if each.chart}
        defaults = all_defaults(chart) if own_defaults else subcharts
        shared = merge(*(as_map(dig(defaults, *prefix, "global")) for prefix in self._charts))
        self._defaults = {**defaults, "global": shared}
        templates = [(text, prefix) for prefix, part in self._charts.items() for text in _templates(part)]
        for _, value in scalars_in([defaults, *given]):
            if isinstance(value, str) and "{{" in value and ".Values" in value:
                templates += ((value, prefix) for prefix in self._charts)
        self._reads = find_reads(templates, self._charts)
        for prefix, part in self._charts.items():
            _add_chart_file_reads(self._reads, part, prefix)

    def check(self, values: Mapping[str, Any]) -> Iterator[KeyFault]:
        """The faults in one layer of values. Below an unknown key, nothing more is reported."""
        given = {key: value for key, value in values.items() if not key.startswith(ANCHOR_HOLDERS)}
        root = _Known((), self._defaults, [self._reads], _chart_schema(self._charts[()]))
        return self._check(given, root)

    def _check(self, value: Any, place: _Known) -> Iterator[KeyFault]:
        if problem := _type_problem(value, place):
            yield KeyFault(place.path, f"'{format_path(place.path)}' {problem}")
        elif any(node.whole for node in place.reads) and place.path not in self._charts:
            yield from self._check_free_form(value, place)
        elif isinstance(value, list):
            for index, item in enumerate(value):
                yield from self._check(item, self._below(place, index))
        elif isinstance(value, dict):
            yield from self._check_map(value, place)

    def _check_map(self, value: dict[str, Any], place: _Known) -> Iterator[KeyFault]:
        is_top = place.path in self._charts
        known = place.keys | ({"global"} if is_top else set())
        for key, child in value.items():
            below = self._below(place, key)
            any_key = below.reads or below.schemas
            if key in known or (any_key and not (is_top and _is_misspelt(key, known))):
                yield from self._check(child, below)
            elif _is_misspelt(key, known) or (known and not self._is_open(place)):
                yield self._unknown(place, key, child, known)

    def _check_free_form(self, value: Any, place: _Known) -> Iterator[KeyFault]:
        """Any key may be meant here, but not a misspelling of one that a template also reads by name."""
        named = {key for node in place.reads for key in node.children if key is not None}
        for key, child in as_map(value).items() if named else ():
            if key in named:
                yield from self._check_free_form(child, self._below(place, key))
            elif key not in place.keys and _is_misspelt(key, named):
                yield self._unknown(place, key, child, named)

    def _is_open(self, place: _Known) -> bool:
        """Whether users may fairly put keys of their own here, so that only a misspelling is a fault."""
        if place.path in self._charts:
            return any(node.whole for node in place.reads)
        is_item = any(isinstance(step, int) for step in place.path)
        is_global = place.path[-1] == "global" and place.path[:-1] in self._charts
        return is_item or is_global or place.default in (None, {}, [], "")

    def _below(self, place: _Known, step: str | int) -> _Known:
        path = (*place.path, step)
        schemas = [each for schema in place.schemas for each in schema.below(step)]
        if step == "global" and place.path in self._charts:
            tops = [schema for chart in self._charts.values() for schema in _chart_schema(chart)]
            schemas = [each for top in tops if "global" in top.properties for each in top.below(step)]
            return _Known(path, self._defaults["global"], [self._reads.at(("global",))], schemas)
        if path in self._charts:
            schemas += _chart_schema(self._charts[path])
        steps = (None,) if isinstance(step, int) else (step, None)
        reads = [node.children[each] for node in place.reads for each in steps if each in node.children]
        if any(node.whole for node in place.reads) and step in place.keys:
            reads.append(Reads(whole=True))
        return _Known(path, as_map(place.default).get(str(step), ABSENT), reads, schemas)

    def _unknown(self, place: _Known, key: str, value: Any, known: set[str]) -> KeyFault:
        path, chart, misspelt = (*place.path, key), self._charts[()], _is_misspelt(key, known)
        switch = next((each for each in _SWITCHES if each in known), None) if key in _SWITCHES else None
        close = switch if switch and not misspelt else nearest(key, known)
        elsewhere = () if misspelt else self._elsewhere(place, key)
        if elsewhere or close:
            remedy = f"Did you mean '{format_path(elsewhere or (*place.path, str(close)))}'?"
        elif 0 < len(known) <= _SHOWN_SIBLINGS:
            remedy = f"Remove it, or choose from: {', '.join(sorted(known))}."
        else:
            remedy = "Remove it."
        below = [format_path(each) for each, _ in leaves(value, path) if each != path]
        more = f" and {len(below) - _SHOWN_LEAVES} more" if len(below) > _SHOWN_LEAVES else ""
        effect = f"it ignores {', '.join(below[:_SHOWN_LEAVES])}{more}" if below else "this does nothing"
        start = f"The chart {chart.name} {chart.version} has no value '{format_path(path)}'"
        message = f"{start}, so {effect}. {remedy}"
        return KeyFault(path, message, is_unknown=True, is_slip=misspelt or switch is not None)

    def _elsewhere(self, place: _Known, key: str) -> FieldPath:
        """The one place, a level up or down from here, that has this very key."""
        parent = place.path[:-1]
        nearby = [parent, *((*place.path, child) for child in as_map(place.default))]
        holders = (path for path in nearby if key in as_map(dig(self._defaults, *path)))
        found = [path for path in holders if (*path, key) != place.path]
        return (*found[0], key) if len(found) == 1 and key not in _SWITCHES else ()


def _templates(chart: Chart) -> Iterator[str]:
    """The templates, and the other files that `tpl` may be given."""
    for name, content in chart.files.items():
        is_extra = b".Values" in content and not name.startswith(("charts/", "tests/", "ci/", "values."))
        if name.startswith("templates/") or (is_extra and not name.endswith((".md", ".gotmpl"))):
            yield content.decode(errors="replace")


def _add_chart_file_reads(reads: Reads, chart: Chart, prefix: tuple[str, ...]) -> None:
    """Helm itself reads the conditions, tags and imports of Chart.yaml."""
    for dependency in chart.dependencies:
        own = (*prefix, dependency.key)
        reads.at(own).whole |= dependency.chart is None
        for condition in dependency.conditions:
            steps = tuple(condition.split("."))
            reads.at(steps if steps[0] == "global" else (*prefix, *steps))
        for tag in dependency.tags:
            reads.at(("tags", tag))
        for child, _ in dependency.imports:
            reads.at((*own, *child)).whole = True


def _is_misspelt(word: str, known: set[str]) -> bool:
    """Whether the nearest of the known keys is all but the same word."""
    if (close := nearest(word, known)) is None:
        return False
    one, other = (re.sub(r"[-_]", "", each.lower()) for each in (word, close))
    if one == other:
        return True
    differs_in_a_number = re.sub(r"\d", "", one) == re.sub(r"\d", "", other)
    swapped = len(one) > 3 and sorted(one) == sorted(other)
    return not differs_in_a_number and (swapped or SequenceMatcher(None, one, other).ratio() >= 0.85)


def _type_problem(value: Any, place: _Known) -> str | None:
    default = place.default
    if value is None or not place.path or place.schemas or any(node.any_shape for node in place.reads):
        return None
    has_fields = any(node.children for node in place.reads)
    if default is False or default is True:
        if isinstance(value, str) and value.lower() in ("false", "no", "off"):
            return f"is the string '{value}', which templates take for true. Write false, without quotes."
    elif isinstance(default, dict) and default and has_fields and not isinstance(value, dict) and value:
        return f"is a map in the chart, with keys such as '{next(iter(default))}'. Set those keys instead."
    is_scalar = isinstance(default, bool | int | float | str) and default != ""
    if is_scalar and isinstance(value, dict) and value and not has_fields:
        return "is a single value in the chart, not a map. Set it directly."
    return None


def _chart_schema(chart: Chart) -> list[_SchemaPart]:
    """The variants of the top of the chart's schema. Empty if it has none that can be read."""
    try:
        root = json.loads(chart.text(SCHEMA_FILE)) if SCHEMA_FILE in chart.files else None
    except (ValueError, RecursionError):
        return []
    return _variants(as_map(root), root) if root else []


def _variants(node: Any, root: Any) -> list[_SchemaPart]:
    """A part of a schema, and all that it refers to or combines."""
    found: dict[int, _SchemaPart] = {}
    pending = [node]
    while pending:
        node = pending.pop()
        if isinstance(node, dict) and id(node) not in found:
            found[id(node)] = _SchemaPart(node, root)
            pending += (each for key in ("allOf", "anyOf", "oneOf") for each in as_list(node.get(key)))
            pending += (node.get("then"), node.get("else"))
            if isinstance(reference := node.get("$ref"), str) and reference.startswith("#"):
                pending.append(dig(root, *pointer_steps(reference)))
    return list(found.values())
