"""Prune, default and validate a custom resource, in one pass over it."""

import json
import math
import re
from collections.abc import Callable
from typing import Any

from trainstack.documents import FieldPath, format_path
from trainstack.kube import names, quantity
from trainstack.kube.openapi import cel
from trainstack.kube.openapi.constraints import is_number
from trainstack.kube.openapi.formats import CannotCheck
from trainstack.kube.openapi.node import IDENTITY, QUANTITY_PATTERN, Node
from trainstack.kube.violations import (
    Fix,
    SchemaRule,
    Violation,
    field_name,
    invalid_quantity,
    invalid_value,
    missing_field,
    shown,
    unknown_field,
    wrong_type,
)

MetadataCheck = Callable[[Any, FieldPath, list[Violation]], dict[str, Any]]

_IS: dict[str, Callable[[Any], bool]] = {
    "boolean": lambda value: isinstance(value, bool),
    "integer": lambda value: is_number(value) and abs(value) <= 2**63 and value % 1 == 0 and value != 2**63,
    "number": lambda value: is_number(value) and math.isfinite(value),
}
_GO_ZERO: dict[str, Any] = {"string": "", "integer": 0, "boolean": False, "object": {}}
_QUANTITY = re.compile(QUANTITY_PATTERN)
_BLOCKING = (SchemaRule.WRONG_TYPE, SchemaRule.MISSING_FIELD, SchemaRule.UNKNOWN_FIELD)


class Walk:
    """The check of one object. Results collect in `violations` and `unchecked`.

    With `decoded`, a webhook reads the object into Go types, which refuses a few more values.
    With `rewritten`, it also writes the object back from those types before validation.
    """

    def __init__(
        self, embedded_metadata: MetadataCheck, *, decoded: bool = False, rewritten: bool = False
    ) -> None:
        self.violations: list[Violation] = []
        self.unchecked: list[str] = []
        self._embedded_metadata = embedded_metadata
        self._decoded = decoded
        self._rewritten = rewritten
        self._ruled: list[tuple[Node, Any, FieldPath]] = []

    def root(self, node: Node, data: dict[str, Any]) -> dict[str, Any]:
        """Check a whole object, whose metadata the caller has decoded."""
        result = self._map(node, data, (), is_resource=True)
        if "metadata" in node.fields:
            self.restrict(node.fields["metadata"], data["metadata"], ("metadata",))
        self._finish(node, result, ())
        if not any(violation.rule in _BLOCKING for violation in self.violations):
            for ruled in self._ruled:
                self._apply_rules(*ruled)
        return result

    def _value(self, node: Node, value: Any, path: FieldPath) -> Any:
        kind = node.type
        if isinstance(value, str) and kind == "string":
            if len(value) in node.safe_lengths:
                return value
        elif isinstance(value, dict) and (kind == "object" or not (kind or node.int_or_string)):
            value = self._map(node, value, path, is_resource=node.is_resource)
        elif isinstance(value, list) and (kind == "array" or not (kind or node.int_or_string)):
            value = self._list(node, value, path)
        elif node.is_quantity and value is not None:
            return self._quantity(node, value, path)
        elif not _has_type(node, value):
            self.violations.append(wrong_type(path, value, *([kind] if kind else ["integer", "string"])))
            return value
        elif self._decoded and node.format == "int32" and value and not -(2**31) <= value < 2**31:
            self.violations.append(
                invalid_value(path, f"must fit in 32 bits, which {shown(value)} does not.")
            )
        if node.has_checks:
            self._finish(node, value, path)
        return value

    def _finish(self, node: Node, value: Any, path: FieldPath) -> None:
        if node.constraints or node.has_junctors:
            self._constrain(node, value, path)
        if (node.conditions or node.cel_rules) and value is not None:
            self._ruled.append((node, value, path))

    def _map(
        self, node: Node, value: dict[str, Any], path: FieldPath, *, is_resource: bool
    ) -> dict[str, Any]:
        children = node.children
        result = self._identity(value, path) if is_resource else {}
        for key, child in value.items():
            if is_resource and key in IDENTITY:
                continue
            if (field := children[key]) is None:
                if node.keeps_unknown:
                    result[key] = child
                else:
                    self.violations.append(unknown_field((*path, key)))
            elif isinstance(child, str) and len(child) in field.safe_lengths:
                result[key] = child
            elif child is not None or field.nullable:
                result[key] = self._value(field, child, (*path, key))
            elif "default" in field.schema:
                result[key] = self._value(field, field.schema["default"], (*path, key))
        for key, default in node.defaults.items():
            if key not in result and (field := children[key]):
                result[key] = self._value(field, default, (*path, key))
        for key in node.required:
            if key in result:
                continue
            if self._rewritten and (field := node.fields.get(key)) and field.type in _GO_ZERO:
                result[key] = self._value(field, _GO_ZERO[field.type], (*path, key))
            else:
                self.violations.append(missing_field((*path, key)))
        return result

    def _identity(self, value: dict[str, Any], path: FieldPath) -> dict[str, Any]:
        result = {key: value[key] for key in IDENTITY if value.get(key) is not None}
        if path:
            for key in ("apiVersion", "kind"):
                if not result.get(key):
                    self.violations.append(missing_field((*path, key)))
                elif not isinstance(result[key], str):
                    self.violations.append(wrong_type((*path, key), result[key], "string"))
                elif complaint := _bad_identity(key, result[key]):
                    self.violations.append(invalid_value((*path, key), f"{complaint}."))
            if "metadata" in result:
                result["metadata"] = self._embedded_metadata(
                    result["metadata"], (*path, "metadata"), self.violations
                )
        return result

    def _list(self, node: Node, value: list[Any], path: FieldPath) -> list[Any]:
        items, safe = node.items, node.items.safe_lengths
        if None in value and not items.nullable:
            filler = items.schema.get("default", _GO_ZERO.get(items.type) if self._rewritten else None)
            value = [filler if item is None else item for item in value]
        result = [
            item if isinstance(item, str) and len(item) in safe else self._value(items, item, (*path, index))
            for index, item in enumerate(value)
        ]
        if node.list_type != "atomic" and len(result) > 1:
            self.violations += _duplicates(node, result, path)
        return result

    def _quantity(self, node: Node, value: Any, path: FieldPath) -> Any:
        parsed = quantity.try_parse(value)
        if self._rewritten and parsed is not None:
            value = str(parsed)
        if isinstance(value, float) and parsed is not None and not value.is_integer():
            message = (
                f'A custom resource takes no unquoted fraction as a quantity. Write "{value}" or {parsed}.'
            )
            self.violations.append(Violation(SchemaRule.INVALID_QUANTITY, path, message, fix=Fix()))
        elif not _has_type(node, value) or not _spells_quantity(value) or (self._decoded and parsed is None):
            self.violations.append(invalid_quantity(path, value))
        elif node.has_checks:
            self._finish(node, value, path)
        return value

    def _constrain(self, node: Node, value: Any, path: FieldPath) -> None:
        for constraint in node.constraints:
            try:
                if complaint := constraint(value):
                    self.violations.append(invalid_value(path, complaint))
            except CannotCheck as error:
                self._skip(path, error)
        if node.has_junctors and value is not None:
            self._junctors(node, value, path)

    def _junctors(self, node: Node, value: Any, path: FieldPath) -> None:
        for keyword, options in node.junctors.items():
            trials = [Walk(self._embedded_metadata) for _ in options]
            for trial, option in zip(trials, options, strict=True):
                trial.restrict(option, value, path)
                self.unchecked += trial.unchecked
            if not any(trial.unchecked for trial in trials):
                self.violations += _junction(keyword, [trial.violations for trial in trials], path)

    def restrict(self, node: Node, value: Any, path: FieldPath) -> None:
        """Validate alone, with no pruning, defaults or CEL rules, as under `anyOf` and its like."""
        if not _has_type(node, value):
            self.violations.append(wrong_type(path, value, node.type or "integer"))
            return
        self._constrain(node, value, path)
        if isinstance(value, dict):
            self.violations += [missing_field((*path, key)) for key in node.required if key not in value]
            for key, child in value.items():
                if (field := node.children[key]) and child is not None:
                    self.restrict(field, child, (*path, key))
        elif isinstance(value, list):
            for index, item in enumerate(value):
                self.restrict(node.items, item, (*path, index))

    def _apply_rules(self, node: Node, value: Any, path: FieldPath) -> None:
        for condition in node.conditions:
            if not condition.holds(value):
                self.violations.append(Violation(condition.rule, (*path, *condition.path), condition.message))
        for rule in node.cel_rules:
            try:
                if violation := cel.check_rule(rule, node, value, path):
                    self.violations.append(violation)
            except CannotCheck as error:
                self._skip(path, error)

    def _skip(self, path: FieldPath, error: CannotCheck) -> None:
        self.unchecked.append(f"{format_path(path)}: {error}" if path else str(error))


def _has_type(node: Node, value: Any) -> bool:
    if value is None:
        return node.nullable or not (node.type or node.int_or_string)
    if node.int_or_string:
        return isinstance(value, str) or _IS["integer"](value)
    if node.type in _IS:
        return _IS[node.type](value)
    return isinstance(value, {"string": str, "object": dict, "array": list}.get(node.type, object))


def _bad_identity(key: str, text: str) -> str | None:
    if key == "kind":
        return names.rfc1035_label(text.lower())
    return "must have at most one '/'" if text.count("/") > 1 else None


def _spells_quantity(value: object) -> bool:
    return not isinstance(value, str) or _QUANTITY.fullmatch(value) is not None


def _duplicates(node: Node, items: list[Any], path: FieldPath) -> list[Violation]:
    found, seen = [], set()
    for index, item in enumerate(items):
        if node.list_type == "map" and not isinstance(item, dict):
            continue
        parts = [item.get(key) for key in node.list_keys] if node.list_type == "map" else [item]
        identity = tuple(
            part if isinstance(part, str) else (json.dumps(part, sort_keys=True),) for part in parts
        )
        if identity in seen:
            named = zip(node.list_keys or ("value",), parts, strict=False)
            what = " and ".join(f"{key} {shown(part)}" for key, part in named)
            message = f"{field_name(path)} already has an item with {what}. Remove one of them."
            found.append(Violation(SchemaRule.DUPLICATE_ITEM, (*path, index), message))
        seen.add(identity)
    return found


def _junction(keyword: str, outcomes: list[list[Violation]], path: FieldPath) -> list[Violation]:
    """The violations of `allOf`, `anyOf`, `oneOf` or `not`, given those of each alternative."""
    passed = sum(not outcome for outcome in outcomes)
    if keyword == "allOf":
        return [violation for outcome in outcomes for violation in outcome]
    if keyword == "not":
        return (
            [invalid_value(path, "must not have a form that its CRD rules out with 'not'.")] if passed else []
        )
    if not passed:
        reasons = " Or: ".join(outcome[0].message for outcome in outcomes)
        return [invalid_value(path, f"must have one of the forms that its CRD allows. {reasons}")]
    if keyword == "oneOf" and passed > 1:
        return [invalid_value(path, f"must have exactly one of the forms that its CRD allows, not {passed}.")]
    return []
