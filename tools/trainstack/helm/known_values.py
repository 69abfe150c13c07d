"""Which keys a chart knows: from its defaults, its templates, its schema and its Chart.yaml."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from difflib import SequenceMatcher
from typing import Any

from trainstack.documents import ABSENT, FieldPath, dig, merge, nearest, scalars_in
from trainstack.helm.chart import Chart
from trainstack.helm.templates.reads import find_reads
from trainstack.helm.templates.symbols import Reads
from trainstack.helm.values import ANCHOR_HOLDERS, UnknownKey, WrongType, all_defaults
from trainstack.helm.values_schema import SchemaPart, chart_schema
from trainstack.kube.manifest import as_map

_SWITCHES = ("enabled", "enable", "install", "create", "deploy")


@dataclass(frozen=True)
class _Known:
    """What is known of one place in the values."""

    path: FieldPath
    default: Any
    reads: list[Reads]
    schemas: list[SchemaPart]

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

    def check(self, values: Mapping[str, Any]) -> Iterator[UnknownKey | WrongType]:
        """The faults in one layer of values. Below an unknown key, nothing more is reported."""
        given = {key: value for key, value in values.items() if not key.startswith(ANCHOR_HOLDERS)}
        root = _Known((), self._defaults, [self._reads], chart_schema(self._charts[()]))
        return self._check(given, root)

    def _check(self, value: Any, place: _Known) -> Iterator[UnknownKey | WrongType]:
        if problem := _type_problem(value, place):
            yield WrongType(place.path, problem)
        elif any(node.whole for node in place.reads) and place.path not in self._charts:
            yield from self._check_free_form(value, place)
        elif isinstance(value, list):
            for index, item in enumerate(value):
                yield from self._check(item, self._below(place, index))
        elif isinstance(value, dict):
            yield from self._check_map(value, place)

    def _check_map(self, value: dict[str, Any], place: _Known) -> Iterator[UnknownKey | WrongType]:
        known = place.keys | ({"global"} if place.path in self._charts else set())
        for key, child in value.items():
            below = self._below(place, key)
            if key in known:
                yield from self._check(child, below)
                continue
            unknown = self._unknown(place, key, known)
            any_key = bool(below.reads or below.schemas)
            if unknown.misspelt and (place.path in self._charts or not any_key):
                yield unknown
            elif any_key:
                yield from self._check(child, below)
            elif known and not self._is_open(place):
                yield unknown

    def _check_free_form(self, value: Any, place: _Known) -> Iterator[UnknownKey]:
        """Any key may be meant here, but not a misspelling of one that a template also reads by name."""
        named = {key for node in place.reads for key in node.children if key is not None}
        for key, child in as_map(value).items() if named else ():
            if key in named:
                yield from self._check_free_form(child, self._below(place, key))
            elif key not in place.keys and (unknown := self._unknown(place, key, named)).misspelt:
                yield unknown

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
            tops = [schema for chart in self._charts.values() for schema in chart_schema(chart)]
            schemas = [each for top in tops if "global" in top.properties for each in top.below(step)]
            return _Known(path, self._defaults["global"], [self._reads.at(("global",))], schemas)
        if path in self._charts:
            schemas += chart_schema(self._charts[path])
        steps = (None,) if isinstance(step, int) else (step, None)
        reads = [node.children[each] for node in place.reads for each in steps if each in node.children]
        if any(node.whole for node in place.reads) and step in place.keys:
            reads.append(Reads(whole=True))
        return _Known(path, as_map(place.default).get(str(step), ABSENT), reads, schemas)

    def _unknown(self, place: _Known, key: str, known: set[str]) -> UnknownKey:
        close = nearest(key, known)
        misspelt = close is not None and _is_misspelling(key, close)
        switch = next((each for each in _SWITCHES if each in known), None) if key in _SWITCHES else None
        suggestion: FieldPath = ()
        if switch and not misspelt:
            suggestion = (*place.path, switch)
        elif not misspelt and (elsewhere := self._elsewhere(place, key)):
            suggestion = elsewhere
        elif close:
            suggestion = (*place.path, close)
        is_slip = misspelt or switch is not None
        return UnknownKey((*place.path, key), suggestion, misspelt, is_slip, tuple(sorted(known)))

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


def _is_misspelling(word: str, known: str) -> bool:
    one, other = (re.sub(r"[-_]", "", each.lower()) for each in (word, known))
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
