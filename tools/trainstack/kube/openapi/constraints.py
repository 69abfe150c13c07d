"""The keywords that restrict a single value: enums, bounds, sizes, patterns and formats."""

import operator
import re
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from trainstack.documents import nearest
from trainstack.kube.openapi import cel_engine, formats
from trainstack.kube.violations import shown

Constraint = Callable[[Any], str | None]
"""Gives None, or a complaint that starts with "must". Values of another type pass."""

_SIZES: dict[str, tuple[type, str]] = {
    "Length": (str, "character"),
    "Items": (list, "item"),
    "Properties": (dict, "field"),
}
_BOUNDS = {
    ("min", False): (operator.ge, "at least"),
    ("min", True): (operator.gt, "more than"),
    ("max", False): (operator.le, "at most"),
    ("max", True): (operator.lt, "less than"),
}
"""By the end of the range, and whether the limit itself is excluded."""


def constraints_of(schema: Mapping[str, Any], *, trusted: bool) -> tuple[Constraint, ...]:
    """Patterns that are not `trusted` run on RE2, as on the server."""
    found: list[Constraint] = []
    if schema.get("enum"):
        found.append(lambda value: not_one_of(value, schema["enum"]))
    for end in ("min", "max"):
        found += [
            partial(_size, end, schema[end + key], *_SIZES[key]) for key in _SIZES if end + key in schema
        ]
        if f"{end}imum" in schema:
            exclusive = schema.get(f"exclusive{end.title()}imum", False)
            found.append(partial(_bound, end, schema[f"{end}imum"], exclusive))
    if schema.get("multipleOf"):
        found.append(partial(_multiple, schema["multipleOf"]))
    if schema.get("pattern"):
        found.append(partial(_pattern, schema["pattern"], trusted))
    if schema.get("format") and schema.get("type") == "string":
        found.append(
            lambda value: formats.complaint(schema["format"], value) if isinstance(value, str) else None
        )
    return tuple(found)


def is_number(value: object) -> bool:
    return isinstance(value, (int, float)) and not isinstance(value, bool)


def not_one_of(value: Any, options: Sequence[Any]) -> str | None:
    if any(value == option and isinstance(value, bool) == isinstance(option, bool) for option in options):
        return None
    listed = ", ".join(shown(option) for option in options if option != "")
    words = (each for each in options if isinstance(each, str))
    match = nearest(value, words) if isinstance(value, str) else None
    hint = f" Did you mean '{match}'?" if match else ""
    return f"must be {'one of ' if ', ' in listed else ''}{listed}, not {shown(value)}.{hint}"


def _size(end: str, limit: int, kind: type, unit: str, value: Any) -> str | None:
    fits, words = _BOUNDS[end, False]
    if not isinstance(value, kind) or fits(size := len(value), limit):  # type: ignore[arg-type]
        return None
    if limit == 1 and not size:
        return "must not be empty."
    return f"must have {words} {limit:,} {unit}{'' if limit == 1 else 's'}, not {size:,}."


def _bound(end: str, limit: float, exclusive: bool, value: Any) -> str | None:
    fits, words = _BOUNDS[end, exclusive]
    if not is_number(value) or fits(value, limit):
        return None
    return f"must be {words} {limit}, not {shown(value)}."


def _multiple(factor: float, value: Any) -> str | None:
    if not is_number(value):
        return None
    rest = abs(value % factor)
    exact = rest == 0 or (isinstance(factor, float) and min(rest, abs(factor) - rest) < 1e-9)
    return None if exact else f"must be a multiple of {factor}, not {shown(value)}."


def _pattern(pattern: str, trusted: bool, value: Any) -> str | None:
    matches = re.fullmatch if trusted else cel_engine.matches
    if not isinstance(value, str) or matches(pattern, value):
        return None
    return f"must match {pattern}, which {shown(value)} does not."
