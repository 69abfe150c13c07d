"""Read an object as the API server's strict JSON decoder reads it into Go types."""

import math
from collections.abc import Iterator
from typing import Any

from trainstack.documents import FieldPath
from trainstack.kube import quantity, violations
from trainstack.kube.manifest import Object
from trainstack.kube.openapi.formats import is_base64, is_number, is_time
from trainstack.kube.openapi.node import Node
from trainstack.kube.violations import Violation, invalid_value, shown, wrong_type

_ZERO: dict[str, Any] = {"string": "", "integer": 0, "number": 0, "boolean": False, "object": {}, "array": []}


def decode(node: Node, value: Any, path: FieldPath, found: list[Violation], strict: bool = True) -> Any:
    """A copy of `value` with defaults, and without null, unknown and ill-typed fields.

    A null in a list or a map becomes Go's zero value. None stands for a value of the wrong type.
    """
    kind = node.type
    if value is None:
        value = 0 if node.format == "quantity" else _ZERO.get(kind)
    if kind == "string" and isinstance(value, str):
        problem = _bad_text(node.format, value, path) if node.format else None
    elif kind == "object" and isinstance(value, dict):
        # Types with a decoder of their own are not held to strictness.
        return _decode_map(node, value, path, found, strict and "lenient" not in node.schema)
    elif kind == "array" and isinstance(value, list):
        items = [decode(node.items, item, (*path, at), found, strict) for at, item in enumerate(value)]
        return items if None not in items or not node.items.type else None
    else:
        problem = _bad_scalar(node, value, path)
    if problem:
        found.append(problem)
        return None
    return value


def absent_fields(node: Node, value: Any, path: FieldPath) -> Iterator[FieldPath]:
    """The fields that the OpenAPI requires, and that a decoded value lacks."""
    if isinstance(value, list):
        for index, item in enumerate(value):
            yield from absent_fields(node.items, item, (*path, index))
    elif isinstance(value, dict):
        yield from ((*path, key) for key in node.required if key not in value)
        for key, child in value.items():
            if key in node.fields:
                yield from absent_fields(node.fields[key], child, (*path, key))


def _decode_map(node: Node, value: Object, path: FieldPath, found: list[Violation], strict: bool) -> Object:
    children, values = node.children, node.values
    result = {}
    for key, child in value.items():
        if (field := children[key]) is None:
            if strict:
                found.append(violations.unknown_field((*path, key)))
        elif isinstance(child, str) and field.type == "string" and not field.format:
            result[key] = child
        elif child is not None or values:
            decoded = decode(field, child, (*path, key), found, strict)
            if decoded is not None:
                result[key] = decoded
    for key, default in node.defaults.items():
        if default and result.get(key, "") == "":
            result[key] = default
    return result


def _bad_text(format_name: str, text: str, path: FieldPath) -> Violation | None:
    if format_name == "byte" and not is_base64(text.replace("\n", "").replace("\r", "")):
        return invalid_value(path, "must be base64. Encode it, or in a Secret move it to 'stringData'.")
    if format_name == "date-time" and not is_time(text):
        return invalid_value(path, f"must be a time such as 2030-01-31T12:00:00Z, not {shown(text)}.")
    return None


def _bad_scalar(node: Node, value: Any, path: FieldPath) -> Violation | None:
    kind = node.type
    if node.format == "quantity":
        valid = quantity.try_parse(value) is not None
        return None if valid else violations.invalid_quantity(path, value)
    if (kind == "integer" or node.int_or_string) and is_number(value) and value % 1 == 0:
        bits = 64 if node.format == "int64" else 32
        if -(2 ** (bits - 1)) <= value < 2 ** (bits - 1):
            return None
        return invalid_value(path, f"must fit in {bits} bits, which {shown(value)} does not.")
    if node.int_or_string:
        return None if isinstance(value, str) else wrong_type(path, value, "integer", "string")
    fits = (
        not kind
        or (kind == "boolean" and isinstance(value, bool))
        or (kind == "number" and is_number(value) and math.isfinite(value))
        or ("lenient" in node.schema and isinstance(value, bool | list))
    )
    return None if fits else wrong_type(path, value, kind)
