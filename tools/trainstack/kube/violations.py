"""What is wrong with an object. Schemas, webhooks and lint's rules all say it with a `Violation`."""

from __future__ import annotations

from dataclasses import dataclass, replace
from enum import StrEnum
from typing import Literal

from trainstack.documents import FieldPath, Location, format_path, spelling
from trainstack.kube import quantity
from trainstack.kube.manifest import Manifest, Object

Severity = Literal["error", "warning"]


class SchemaRule(StrEnum):
    """The ids of the lint rules that describe what the API server refuses."""

    UNKNOWN_KIND = "schema/unknown-kind"
    UNKNOWN_FIELD = "schema/unknown-field"
    WRONG_TYPE = "schema/wrong-type"
    MISSING_FIELD = "schema/missing-field"
    INVALID_VALUE = "schema/invalid-value"
    INVALID_QUANTITY = "schema/invalid-quantity"
    INVALID_NAME = "schema/invalid-name"
    INVALID_LABEL = "schema/invalid-label"
    DUPLICATE_ITEM = "schema/duplicate-item"
    INCONSISTENT_FIELDS = "schema/inconsistent-fields"
    VALIDATION_RULE = "schema/validation-rule"


@dataclass(frozen=True)
class Fix:
    """A safe repair: the value at the violation's path becomes this string.

    Without `text`, the scalar is put in quotes as it is written.
    """

    text: str | None = None


@dataclass(frozen=True)
class Violation:
    """One thing that is wrong at a field. Lint finds its line, and so makes it a `Finding`."""

    rule: str
    """The id of the lint rule that describes it."""
    path: FieldPath
    """It may name an absent field."""
    message: str
    """What will happen, then what to do."""
    anchor: FieldPath | None = None
    """The field whose line is shown, if `path` is the wider or absent one that the cluster names."""
    fix: Fix | None = None
    severity: Severity | None = None
    """None means the rule's own."""
    subject: Manifest | Location = Location("")
    """What `path` leads into. A check of plain data leaves this to its caller: see `about`."""

    def about(self, subject: Manifest | Location) -> Violation:
        return replace(self, subject=subject)


@dataclass(frozen=True)
class Verdict:
    """The outcome of a check. The cluster refuses the object if there are violations."""

    data: Object
    """A copy with defaults filled in, and without nulls and unknown fields."""
    violations: tuple[Violation, ...] = ()
    unchecked: tuple[str, ...] = ()
    """Why the object, or a rule of its schema, could not be checked."""
    has_schema: bool = True

    @property
    def is_readable(self) -> bool:
        """Whether `data` has the types and the required fields of its schema."""
        return self.has_schema and all(each.rule == SchemaRule.UNKNOWN_FIELD for each in self.violations)


def field_name(path: FieldPath) -> str:
    """The last field of a path, with its indexes, quoted for a message: `'args[2]'`."""
    start = max((at for at, step in enumerate(path) if isinstance(step, str)), default=0)
    return f"'{format_path(path[start:])}'" if path else "The object"


def shown(value: object) -> str:
    """A scalar, short enough for a message."""
    text = spelling(value)
    text = text if len(text) <= 70 else f"{text[:67]}..."
    return repr(text) if isinstance(value, str) else text


def missing_field(path: FieldPath) -> Violation:
    return Violation(SchemaRule.MISSING_FIELD, path, f"{field_name(path)} is required.")


def unknown_field(path: FieldPath) -> Violation:
    return Violation(SchemaRule.UNKNOWN_FIELD, path, f"Unknown field {shown(path[-1])}.")


def invalid_value(path: FieldPath, complaint: str) -> Violation:
    """`complaint` starts with "must" and has its own punctuation."""
    return Violation(SchemaRule.INVALID_VALUE, path, f"{field_name(path)} {complaint}")


def invalid_quantity(path: FieldPath, value: object) -> Violation:
    given = _describe(value) if isinstance(value, dict | list) else shown(value)
    return Violation(
        SchemaRule.INVALID_QUANTITY,
        path,
        f"{field_name(path)} must be a quantity, not {given}. {quantity.advice(value)}",
    )


def wrong_type(path: FieldPath, value: object, *expected: str) -> Violation:
    """`expected` are OpenAPI type names."""
    wanted = " or ".join(_TYPE_NAMES.get(each, each) for each in expected)
    message = f"{field_name(path)} must be {wanted}, not {_describe(value)}."
    if expected == ("string",) and isinstance(value, int | float):
        return Violation(SchemaRule.WRONG_TYPE, path, f"{message} Put it in quotes.", fix=Fix())
    if "array" in expected and value is not None:
        message += " Start each item with '- '."
    elif isinstance(value, str) and _reads_as(value, expected):
        message += " Remove the quotes."
    return Violation(SchemaRule.WRONG_TYPE, path, message)


_TYPE_NAMES = {
    "object": "a map",
    "array": "a list",
    "string": "a string",
    "integer": "an integer",
    "number": "a number",
    "boolean": "true or false",
}
_VALUE_NAMES = {
    bool: "a boolean",
    int: "a number",
    float: "a floating-point number",
    str: "a string",
    list: "a list",
    dict: "a map",
}


def _describe(value: object) -> str:
    """The type alone, as the value may be a secret."""
    return next((name for kind, name in _VALUE_NAMES.items() if isinstance(value, kind)), "null")


def _reads_as(text: str, expected: tuple[str, ...]) -> bool:
    if "boolean" in expected:
        return text.lower() in ("true", "false")
    return ("integer" in expected or "number" in expected) and text.lstrip("-").isdecimal()
