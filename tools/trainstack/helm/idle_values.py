"""Finding the given values that make no difference to what a chart renders, in few runs of helm.

A value is idle if the output stays the same both when it is changed and when it is taken away.

1. One run has a marker in place of each text and number. A value whose marker is printed is in use.
2. The rest are changed in groups, and a group that makes a difference is halved.
3. Those that made none are taken away, in the same manner.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

from trainstack.documents import ABSENT, FieldPath, dig, dump, leaves, spelling
from trainstack.documents.assignments import assign
from trainstack.helm.chart import Chart
from trainstack.helm.render import TemplateArguments, TemplateOutput, render
from trainstack.helm.values import all_defaults, enabled_scopes

MOST_RUNS = 12

# What such a template prints depends on the cluster or on chance, so one rendering doesn't show it all.
_UNFORESEEABLE = re.compile(
    rb"\b(?:lookup|IsUpgrade|APIVersions|rand[A-Z]\w+|gen[A-Z]\w+|uuidv4|htpasswd|bcrypt|now)\b"
)
_FIRST_MARKER = 61_001


def find_idle(
    chart: Chart,
    request: TemplateArguments,
    rendering: TemplateOutput,
    values: dict[str, Any],
    paths: list[FieldPath],
) -> tuple[list[FieldPath], list[FieldPath]]:
    """Of the leaves of `values` at `paths`, the idle ones and those still in doubt after the last run.

    `rendering` is what the request, which has these values, gave.
    """
    variations = _Variations(chart, request, rendering, values)
    suspects = variations.unprinted(list(variations.worth_trying(paths)))
    switches = [[path] for path in suspects if isinstance(dig(values, *path), bool)]
    others = [path for path in suspects if [path] not in switches]
    # Most switches do something, so halving a group of them would only cost runs.
    unmoved = variations.sift([others, *switches], variations.changed, MOST_RUNS - 2)
    return variations.sift([unmoved], variations.removed, MOST_RUNS), variations.untried


class _Variations:
    """Renderings of one chart with variations of its values."""

    def __init__(
        self, chart: Chart, request: TemplateArguments, rendering: TemplateOutput, values: dict[str, Any]
    ) -> None:
        self.untried: list[FieldPath] = []
        self._chart = chart
        self._request = request
        self._first = _lines(rendering)
        self._values = values
        self._scopes = enabled_scopes(chart, values)
        self._markers = {path: _FIRST_MARKER + at for at, (path, _) in enumerate(leaves(values))}
        self._outputs: dict[str, list[str] | None] = {}

    def worth_trying(self, paths: Iterable[FieldPath]) -> Iterator[FieldPath]:
        """Not a value that is empty or repeats the default, nor one whose effect a rendering can miss."""
        defaults = all_defaults(self._chart)
        unseen = [
            (scope.prefix, content.decode(errors="replace"))
            for scope in self._scopes
            for name, content in scope.chart.files.items()
            if name.startswith("templates/")
            and (name.endswith("NOTES.txt") or _UNFORESEEABLE.search(content))
        ]
        for path in paths:
            value = dig(self._values, *path)
            if value in (None, "", [], {}) or value == dig(defaults, *path, default=ABSENT):
                continue
            if not any(_names(text, path, prefix) for prefix, text in unseen):
                yield path

    def unprinted(self, paths: list[FieldPath]) -> list[FieldPath]:
        """The paths whose value is not seen in the output."""
        marked = [path for path in paths if not isinstance(dig(self._values, *path), bool)]
        if not marked:
            return paths
        output = self._render(self.changed(marked))
        if output is None:  # The chart refuses a marker, so the values have to stand for themselves.
            signs = {path: spelling(_first_scalar(dig(self._values, *path))[1]) for path in marked}
        else:
            signs = {path: str(self._markers[path]) for path in marked}
        text = "\n".join(self._first if output is None else output)
        return [path for path in paths if path not in signs or signs[path] not in text]

    def sift(
        self, groups: list[list[FieldPath]], vary: Callable[[list[FieldPath]], Any], most_runs: int
    ) -> list[FieldPath]:
        """The paths that can be varied with no change to the output."""
        found: list[FieldPath] = []
        groups = [group for group in groups if group]
        while groups:
            group = groups.pop(0)
            if self._again is None or len(self._outputs) >= most_runs:
                self.untried += group
            elif self._is_same(vary(group)):
                found += group
            elif len(group) > 1:
                groups[:0] = group[: len(group) // 2], group[len(group) // 2 :]
        return found

    def changed(self, paths: Sequence[FieldPath]) -> Any:
        values = self._values
        for path in paths:
            inner, old = _first_scalar(dig(values, *path))
            marker = self._markers[path]
            new = marker if isinstance(old, int | float) else f"x{marker}"
            values = assign(values, (*path, *inner), not old if isinstance(old, bool) else new)
        return values

    def removed(self, paths: Sequence[FieldPath]) -> Any:
        values: Any = {}
        for path, value in leaves(self._values):
            values = values if path in paths else assign(values, path, value)
        return values

    @cached_property
    def _again(self) -> list[str] | None:
        """The output for the same values, given as the variations are. None if it can't be compared."""
        output = self._render(self._values)
        return output if output is not None and len(output) == len(self._first) else None

    def _is_same(self, values: dict[str, Any]) -> bool:
        """Lines that differ between two renderings of the same values, such as a new key, don't count."""
        # A subchart that has only CRDs prints nothing, so the output alone would not show that it is off.
        if [x.prefix for x in enabled_scopes(self._chart, values)] != [x.prefix for x in self._scopes]:
            return False
        output, again = self._render(values), self._again
        if output is None or again is None or len(output) != len(again):
            return False
        return all(
            new == old or old != first for new, old, first in zip(output, again, self._first, strict=True)
        )

    def _render(self, values: dict[str, Any]) -> list[str] | None:
        text = dump(values)
        if text not in self._outputs:
            request = replace(self._request, values=(text,), flags=("--skip-schema-validation",))
            rendering = render(self._chart, request)
            self._outputs[text] = None if rendering.error else _lines(rendering)
        return self._outputs[text]


def _lines(rendering: TemplateOutput) -> list[str]:
    return [line for _, text in rendering.outputs for line in text.split("\n")]


def _first_scalar(value: Any, path: FieldPath = ()) -> tuple[FieldPath, Any]:
    """The value itself, or the first scalar in a list, with its path."""
    if not value or not isinstance(value, dict | list):
        return path, value
    step = next(iter(value)) if isinstance(value, dict) else 0
    return _first_scalar(value[step], (*path, step))


def _names(template: str, path: FieldPath, prefix: tuple[str, ...]) -> bool:
    """Whether a template of the subchart at `prefix` mentions the value, by its first two keys."""
    own = path[len(prefix) :] if path[: len(prefix)] == prefix else path
    return ".".join(map(str, (".Values", *own[:2]))) in template
