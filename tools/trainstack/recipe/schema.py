"""Checks catalog and recipe files against catalog.schema.json, in words that name the fix."""

import json
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

from trainstack.documents import (
    Document,
    FieldPath,
    Location,
    TrainstackError,
    did_you_mean,
    dig,
    format_path,
    spelling,
)
from trainstack.recipe.entry import Entry

SCHEMA_FILE = Path(__file__).with_name("catalog.schema.json")

_TYPE_WORDS = {
    "object": "a map",
    "array": "a list",
    "string": "text",
    "number": "a number",
    "integer": "a whole number",
    "boolean": "true or false",
    "null": "null",
}
# Maps of Helm values, where null means something.
_VALUES_KEYS = ("overrides", "values")


def entry_of(document: Document, label: str) -> Entry:
    """The document as an entry. A field left empty counts as absent, except inside values."""
    if not isinstance(document.data, dict):
        raise TrainstackError(
            "expected a map of fields", document.locate(), "Start it with apiVersion and kind."
        )
    return Entry(_without_nulls(document.data), document.locate, label)


def only_document(documents: list[Document], file: str) -> Document:
    if not documents:
        raise TrainstackError("the file is empty", Location(file, 1))
    if len(documents) > 1:
        raise TrainstackError("a second document starts here", documents[1].locate(), "Keep one per file.")
    return documents[0]


def check(entry: Entry, shape: str, *, lenient: bool = False) -> tuple[FieldPath, ...]:
    """Raise the first mismatch with `$defs/SHAPE`. If `lenient`, unknown keys are returned instead."""
    unknown: list[FieldPath] = []
    for path, keyword, rule, value in sorted(_mismatches(entry, shape), key=lambda each: each[1]):
        if keyword != "additionalProperties":
            raise _explain(entry, path, keyword, rule, value)
        for key in (key for key in value if key not in rule["properties"]):
            if not lenient:
                remedy = did_you_mean(key, rule["properties"], listing="Valid keys")
                raise entry.error(f"unknown key '{format_path((*path, key))}'", *path, key, remedy=remedy)
            unknown.append((*path, key))
    return tuple(unknown)


def _without_nulls(value: Any) -> Any:
    if isinstance(value, list):
        return [_without_nulls(item) for item in value]
    if not isinstance(value, dict):
        return value
    return {k: v if k in _VALUES_KEYS else _without_nulls(v) for k, v in value.items() if v is not None}


@cache
def _definitions() -> dict[str, Any]:
    definitions: dict[str, Any] = json.loads(SCHEMA_FILE.read_bytes())["$defs"]
    return definitions


@cache
def _validator(shape: str) -> Any:
    import jsonschema_rs

    return jsonschema_rs.Draft202012Validator({"$defs": _definitions(), "$ref": f"#/$defs/{shape}"})


def _mismatches(entry: Entry, shape: str) -> Iterator[tuple[FieldPath, str, dict[str, Any], Any]]:
    # The validator takes exact built-in types only, and numbers here keep their spelling in a subclass.
    plain = json.loads(json.dumps(entry.data))
    for error in _validator(shape).iter_errors(plain):
        *rule_path, keyword = error.schema_path
        path = _typed_path(plain, error.instance_path)
        value = dig(entry.data, *path)
        rule = dig({"$defs": _definitions()}, *rule_path)
        if keyword == "pattern" and isinstance(value, dict):
            value = next(key for key in value if not _validator("labelKey").is_valid(key))
        yield path, keyword, rule, value


def _typed_path(value: Any, steps: list[str | int]) -> FieldPath:
    path: FieldPath = ()
    for step in steps:
        path += (int(step) if isinstance(dig(value, *path), list) else str(step),)
    return path


def _explain(
    entry: Entry, path: FieldPath, keyword: str, rule: dict[str, Any], value: Any
) -> TrainstackError:
    field = f"'{format_path(path)}'" if path else "the file"
    shown = (
        "a map" if isinstance(value, dict) else "a list" if isinstance(value, list) else repr(spelling(value))
    )
    remedy = None
    if keyword == "required":
        cause = f"{field} lacks '{next(key for key in rule['required'] if key not in value)}'"
    elif keyword == "type":
        wanted = rule["type"] if isinstance(rule["type"], list) else [rule["type"]]
        cause = f"{field} must be {' or '.join(_TYPE_WORDS[each] for each in wanted)}, not {shown}"
        if "string" in wanted and isinstance(value, int | float):
            remedy = "Put it in quotes."
    elif keyword in ("enum", "const"):
        cause = f"{field} can't be {shown}"
        remedy = did_you_mean(spelling(value), rule.get("enum") or [rule["const"]], listing="Valid")
    elif keyword == "minimum":
        cause = f"{field} must be {rule['minimum']} or more, not {value}"
    else:
        cause = f"{shown} is not {rule.get('title', 'valid here')}"
    return entry.error(cause, *path, remedy=remedy)
