"""What a check of one object gives back."""

from __future__ import annotations

from enum import StrEnum
from typing import Any, NamedTuple

from trainstack.documents import FieldPath, format_path, spelling
from trainstack.kube import quantity


class Problem(StrEnum):
    """The kinds of violation. Each is the lint rule `schema/VALUE`."""

    UNKNOWN_KIND = "unknown-kind"
    UNKNOWN_FIELD = "unknown-field"
    WRONG_TYPE = "wrong-type"
    MISSING_FIELD = "missing-field"
    INVALID_VALUE = "invalid-value"
    INVALID_QUANTITY = "invalid-quantity"
    INVALID_NAME = "invalid-name"
    INVALID_LABEL = "invalid-label"
    DUPLICATE_ITEM = "duplicate-item"
    INCONSISTENT_FIELDS = "inconsistent-fields"
    VALIDATION_RULE = "validation-rule"


class Violation(NamedTuple):
    """One reason for the API server to refuse an object. `path` may name an absent field."""

    kind: Problem
    path: FieldPath
    message: str
    needs_quotes: bool = False
    """Whether putting the value in quotes, as it is written, repairs it."""


class Verdict(NamedTuple):
    """The outcome of a check. The cluster refuses the object if there are violations."""

    data: dict[str, Any]
    """A copy with defaults filled in, and without nulls and unknown fields."""
    violations: tuple[Violation, ...] = ()
    unchecked: tuple[str, ...] = ()
    """Why the object, or a rule of its schema, could not be checked."""
    has_schema: bool = True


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
    return Violation(Problem.MISSING_FIELD, path, f"{field_name(path)} is required.")


def unknown_field(path: FieldPath) -> Violation:
    return Violation(Problem.UNKNOWN_FIELD, path, f"Unknown field {shown(path[-1])}.")


def invalid_value(path: FieldPath, complaint: str) -> Violation:
    """`complaint` starts with "must" and has its own punctuation."""
    return Violation(Problem.INVALID_VALUE, path, f"{field_name(path)} {complaint}")


def invalid_quantity(path: FieldPath, value: object) -> Violation:
    given = _describe(value) if isinstance(value, dict | list) else shown(value)
    return Violation(
        Problem.INVALID_QUANTITY,
        path,
        f"{field_name(path)} must be a quantity, not {given}. {quantity.advice(value)}",
    )


def wrong_type(path: FieldPath, value: object, *expected: str) -> Violation:
    """`expected` are OpenAPI type names."""
    wanted = " or ".join(_TYPE_NAMES.get(each, each) for each in expected)
    message = f"{field_name(path)} must be {wanted}, not {_describe(value)}."
    if expected == ("string",) and isinstance(value, int | float):
        return Violation(Problem.WRONG_TYPE, path, f"{message} Put it in quotes.", needs_quotes=True)
    if "array" in expected and value is not None:
        message += " Start each item with '- '."
    elif isinstance(value, str) and _reads_as(value, expected):
        message += " Remove the quotes."
    return Violation(Problem.WRONG_TYPE, path, message)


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
