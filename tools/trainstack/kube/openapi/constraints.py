"""Validate a value against a schema: its type, enum, bounds, sizes, pattern, format and alternatives."""

import math
import operator
import re
from collections.abc import Sequence
from typing import Any

from trainstack.documents import FieldPath, format_path, nearest
from trainstack.kube.openapi import cel, formats
from trainstack.kube.openapi.formats import CannotCheck, is_number
from trainstack.kube.openapi.node import JUNCTORS, Node
from trainstack.kube.violations import Violation, invalid_value, missing_field, shown, wrong_type

_CLASSES: dict[str, type] = {"string": str, "boolean": bool, "object": dict, "array": list}
_SIZES: dict[str, tuple[type[str | list[Any] | dict[str, Any]], str]] = {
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


class Validation:
    """Collects what is wrong in `found`, and what could not be checked in `unchecked`."""

    def __init__(self) -> None:
        self.found: list[Violation] = []
        self.unchecked: list[str] = []

    def validate(self, node: Node, value: Any, path: FieldPath) -> None:
        """A value and all in it, with no pruning, defaults or CEL rules, as under `anyOf` and its like."""
        if not has_type(node, value):
            self.found.append(wrong_type(path, value, node.type or "integer"))
            return
        self._constrain(node, value, path)
        if isinstance(value, dict):
            self.found += [missing_field((*path, key)) for key in node.required if key not in value]
            for key, child in value.items():
                if (field := node.children[key]) and child is not None:
                    self.validate(field, child, (*path, key))
        elif isinstance(value, list):
            for index, item in enumerate(value):
                self.validate(node.items, item, (*path, index))

    def _constrain(self, node: Node, value: Any, path: FieldPath) -> None:
        for keyword in node.constraints:
            try:
                if keyword in JUNCTORS:
                    self._check_alternatives(node, keyword, value, path)
                elif complaint := _complaint(node, keyword, value):
                    self.found.append(invalid_value(path, complaint))
            except CannotCheck as error:
                self._skip(path, error)

    def _check_alternatives(self, node: Node, keyword: str, value: Any, path: FieldPath) -> None:
        options = [node.schema["not"]] if keyword == "not" else node.schema[keyword]
        if value is None or not options:
            return
        trials = [Validation() for _ in options]
        for trial, option in zip(trials, options, strict=True):
            trial.validate(node.types.node(option), value, path)
            self.unchecked += trial.unchecked
        if any(trial.unchecked for trial in trials):
            return
        if keyword == "allOf":
            self.found += [violation for trial in trials for violation in trial.found]
        elif complaint := _of_alternatives(keyword, trials):
            self.found.append(invalid_value(path, complaint))

    def _skip(self, path: FieldPath, error: CannotCheck) -> None:
        self.unchecked.append(f"{format_path(path)}: {error}" if path else str(error))


def has_type(node: Node, value: Any) -> bool:
    if value is None:
        return node.nullable or not (node.type or node.int_or_string)
    if node.int_or_string and isinstance(value, str):
        return True
    if node.int_or_string or node.type == "integer":
        return is_number(value) and -(2**63) <= value < 2**63 and value % 1 == 0
    if node.type == "number":
        return is_number(value) and math.isfinite(value)
    return isinstance(value, _CLASSES.get(node.type, object))


def not_one_of(value: Any, options: Sequence[Any]) -> str | None:
    if any(value == option and isinstance(value, bool) == isinstance(option, bool) for option in options):
        return None
    listed = ", ".join(shown(option) for option in options if option != "")
    words = (each for each in options if isinstance(each, str))
    match = nearest(value, words) if isinstance(value, str) else None
    hint = f" Did you mean '{match}'?" if match else ""
    return f"must be {'one of ' if ', ' in listed else ''}{listed}, not {shown(value)}.{hint}"


def _complaint(node: Node, keyword: str, value: Any) -> str | None:
    """None, or a phrase that starts with "must". A keyword passes a value of a type that it is not for."""
    limit = node.schema[keyword]
    end, measure = keyword[:3], keyword[3:]
    if measure in _SIZES:
        (kind, unit), (fits, words) = _SIZES[measure], _BOUNDS[end, False]
        if isinstance(value, kind) and not fits(len(value), limit):
            if limit == 1 and not value:
                return "must not be empty."
            return f"must have {words} {limit:,} {unit}{'' if limit == 1 else 's'}, not {len(value):,}."
    elif keyword in ("minimum", "maximum") and is_number(value):
        fits, words = _BOUNDS[end, node.schema.get(f"exclusive{keyword.title()}", False)]
        if not fits(value, limit):
            return f"must be {words} {limit}, not {shown(value)}."
    elif keyword == "multipleOf" and limit and is_number(value):
        rest = abs(value % limit)
        if not (rest == 0 or (isinstance(limit, float) and min(rest, abs(limit) - rest) < 1e-9)):
            return f"must be a multiple of {limit}, not {shown(value)}."
    elif keyword == "pattern" and limit and isinstance(value, str):
        matches = re.fullmatch if node.types.built_in else cel.matches  # A user's is RE2, as on the server.
        if not matches(limit, value):
            return f"must match {limit}, which {shown(value)} does not."
    elif keyword == "format" and isinstance(value, str):
        return formats.complaint(limit, value)
    elif keyword == "enum" and limit:
        return not_one_of(value, limit)
    return None


def _of_alternatives(keyword: str, trials: list[Validation]) -> str | None:
    """The complaint of `anyOf`, `oneOf` or `not`, given the trial of each alternative."""
    passed = sum(not trial.found for trial in trials)
    if keyword == "not":
        return "must not have a form that its CRD rules out with 'not'." if passed else None
    if not passed:
        reasons = " Or: ".join(trial.found[0].message for trial in trials)
        return f"must have one of the forms that its CRD allows. {reasons}"
    if keyword == "oneOf" and passed > 1:
        return f"must have exactly one of the forms that its CRD allows, not {passed}."
    return None
