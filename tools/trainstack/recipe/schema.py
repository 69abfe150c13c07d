"""Checks catalog and recipe files against catalog.schema.json, in words that name the fix.

It walks the few keywords that this schema uses. Loading a JSON Schema library took an eighth of a
whole `bundle` run, so a test holds this to one instead.
"""

import json
import re
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path
from typing import Any

from trainstack.documents import (
    Document,
    FieldPath,
    Location,
    TrainstackError,
    did_you_mean,
    format_path,
    nearest,
    spelling,
)
from trainstack.recipe.entry import Entry

SCHEMA_FILE = Path(__file__).with_name("catalog.schema.json")

Rule = dict[str, Any]

_TYPES: dict[str, tuple[Any, str]] = {
    "object": (dict, "a map"),
    "array": (list, "a list"),
    "string": (str, "text"),
    "number": (int | float, "a number"),
    "integer": (int, "a whole number"),
    "boolean": (bool, "true or false"),
    "null": (type(None), "null"),
}
_CONDITIONS: dict[str, Callable[[Any, Any], object]] = {
    "const": lambda value, wanted: value == wanted,
    "enum": lambda value, options: value in options,
    "minimum": lambda value, least: value >= least,
    "pattern": lambda value, pattern: not isinstance(value, str) or re.fullmatch(pattern, value),
    "required": lambda value, keys: all(key in value for key in keys),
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
    """Raise the first mismatch with `$defs/SHAPE`.

    If `lenient`, unknown keys are returned instead, unless they are plainly misspellings.
    """
    unknown: list[FieldPath] = []
    found = _mismatches(entry.data, _definitions()[shape], ())
    # A misspelt key comes first, as it explains a missing one.
    for path, keyword, rule, value in sorted(found, key=lambda each: each[1] != "additionalProperties"):
        if not (lenient and keyword == "additionalProperties") or _is_typo(value, tuple(rule["properties"])):
            raise _explain(entry, path, keyword, rule, value)
        unknown.append(path)
    return tuple(unknown)


@cache
def _is_typo(key: str, valid: tuple[str, ...]) -> bool:
    return nearest(key, valid, likeness=0.86) is not None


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


def _mismatches(value: Any, rule: Rule, path: FieldPath) -> Iterator[tuple[FieldPath, str, Rule, Any]]:
    """The path, the keyword, the rule and the value of each violation."""
    if "$ref" in rule:
        rule = _definitions()[rule["$ref"].rpartition("/")[2]]
    if "type" in rule and not any(_has_type(value, name) for name in _type_names(rule)):
        yield path, "type", rule, value
        return
    for keyword, holds in _CONDITIONS.items():
        if keyword in rule and not holds(value, rule[keyword]):
            yield path, keyword, rule, value
    if isinstance(value, list):
        for at, item in enumerate(value):
            yield from _mismatches(item, rule.get("items", {}), (*path, at))
    elif isinstance(value, dict):
        for key, item in value.items():
            yield from _mismatches(key, rule.get("propertyNames", {}), (*path, key))
            below = rule.get("properties", {}).get(key, rule.get("additionalProperties"))
            if below is False:
                yield (*path, key), "additionalProperties", rule, key
            elif below:
                yield from _mismatches(item, below, (*path, key))


def _type_names(rule: Rule) -> list[str]:
    return rule["type"] if isinstance(rule["type"], list) else [rule["type"]]


def _has_type(value: Any, name: str) -> bool:
    return isinstance(value, _TYPES[name][0]) and isinstance(value, bool) == (name == "boolean")


def _explain(entry: Entry, path: FieldPath, keyword: str, rule: Rule, value: Any) -> TrainstackError:
    field = f"'{format_path(path)}'" if path else "the file"
    shown = (
        "a map" if isinstance(value, dict) else "a list" if isinstance(value, list) else repr(spelling(value))
    )
    remedy = None
    if keyword == "additionalProperties":
        cause, remedy = f"unknown key {field}", did_you_mean(value, rule["properties"], listing="Valid keys")
    elif keyword == "required":
        cause = f"{field} lacks '{next(key for key in rule['required'] if key not in value)}'"
    elif keyword == "type":
        wanted = _type_names(rule)
        cause = f"{field} must be {' or '.join(_TYPES[each][1] for each in wanted)}, not {shown}"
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
