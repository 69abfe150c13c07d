"""Turns the YAML parser's events into plain values, within the limits."""

import base64
import math
from typing import Any

from yaml import AliasEvent, MappingEndEvent, MappingStartEvent, ScalarEvent, SequenceEndEvent

from trainstack.documents import limits
from trainstack.documents.errors import Location, YamlError, YamlFault
from trainstack.documents.scalars import Resolver, key_text, resolve
from trainstack.documents.trees import ABSENT

_TAGGED_TYPES: dict[str, Any] = {"int": int, "float": int | float, "bool": bool, "null": type(None)}


def too_deep(file: str, line: int) -> YamlError:
    """`line` counts from 0."""
    cause = f"nesting is deeper than the limit of {limits.NESTING} levels"
    return YamlError("limit", cause, Location(file, line + 1), "Flatten the document.")


class Builder:
    """Builds the documents of one file. This is the hot loop of every command."""

    def __init__(self, file: str, resolver: Resolver) -> None:
        self._file = file
        self._resolver = resolver
        self._known: dict[str, Any] = {}
        self._aliased = 0

    def document(self, parser: Any, first_line: int) -> tuple[Any, list[YamlError]]:
        """The value of the document that `parser` has just entered, and its duplicate keys."""
        self._next = parser.get_event
        self._first_line = first_line
        self._anchors: dict[str, Any] = {}
        self._duplicates: list[YamlError] = []
        self._path: list[str | int] = []
        self._count = 0
        return self._value(self._next()), self._duplicates

    def _value(self, event: Any) -> Any:
        kind = type(event)
        if kind is ScalarEvent:
            if event.tag:
                value = self._tagged(event)
            elif event.style:
                value = event.value
            elif (value := self._known.get(event.value, ABSENT)) is ABSENT:
                value = self._resolve(event)
        elif kind is AliasEvent:
            return self._alias(event)
        elif len(self._path) >= limits.NESTING:
            raise too_deep(self._file, self._first_line + event.start_mark.line)
        else:
            value = self._mapping() if kind is MappingStartEvent else self._sequence()
        if event.anchor:
            self._anchors[event.anchor] = value
        return value

    def _resolve(self, event: Any) -> Any:
        """An unquoted scalar that the file has not had before."""
        text = event.value
        value = self._resolver(text)
        if isinstance(value, float) and not math.isfinite(value):
            raise self._error("syntax", f"JSON, and so Kubernetes, has no {text}", event, "Quote it.")
        self._known[text] = value
        return value

    def _tagged(self, event: Any) -> Any:
        name = event.tag.removeprefix("tag:yaml.org,2002:")
        if name == "binary":
            try:
                return base64.b64decode(event.value).decode("utf-8", "replace")
            except ValueError:
                raise self._error("syntax", "this !!binary value is not base64", event) from None
        if name not in _TAGGED_TYPES:
            return event.value
        value = resolve(event.value)
        if not isinstance(value, _TAGGED_TYPES[name]) or (value and not math.isfinite(value)):
            raise self._error("syntax", f"'{event.value}' is not a valid !!{name}", event, "Remove the tag.")
        return value

    def _sequence(self) -> list[Any]:
        items: list[Any] = []
        path = self._path
        path.append(0)
        while type(event := self._next()) is not SequenceEndEvent:
            path[-1] = len(items)
            items.append(self._value(event))
            self._count += 1
            if self._count > limits.DOCUMENT_VALUES:
                raise self._too_large(event)
        path.pop()
        return items

    def _mapping(self) -> dict[str, Any]:
        result: dict[str, Any] = {}
        merged: set[str] | tuple[()] = ()
        path = self._path
        path.append("")
        next_event, value_of, known = self._next, self._value, self._known
        while (kind := type(event := next_event())) is not MappingEndEvent:
            # Most keys are bare words that the file has had before.
            is_bare = kind is ScalarEvent and not (event.style or event.tag or event.anchor)
            if type(key := known.get(event.value) if is_bare else None) is not str:
                key = self._key(event)
            path[-1] = key
            value = value_of(next_event())
            if key == "<<" and not getattr(event, "style", None):
                merged = {*merged, *self._merge(result, value, event)}
                continue
            if key in result:
                if isinstance(merged, set) and key in merged:
                    merged.remove(key)
                else:
                    remedy = "Keep one of them: Helm would silently use the last."
                    fault = self._error("duplicate-key", f"duplicate key '{key}'", event, remedy)
                    self._duplicates.append(fault)
            result[key] = value
            self._count += 1
            if self._count > limits.DOCUMENT_VALUES:
                raise self._too_large(event)
        path.pop()
        return result

    def _key(self, event: Any) -> str:
        key = self._value(event)
        if isinstance(key, dict | list):
            remedy = "If this is text that starts with '{' or '[', such as a template, quote it."
            raise self._error("syntax", "a map or list is used as a key", event, remedy)
        if key is None:
            raise self._error("syntax", "a key is empty or null", event, "Quote it if it is meant as text.")
        return key_text(key)

    def _merge(self, result: dict[str, Any], value: Any, event: Any) -> set[str]:
        """Apply `<<` and return the keys that it added. As in Helm, it overrides the keys above it."""
        before = set(result)
        for source in reversed(value) if isinstance(value, list) else [value]:
            if not isinstance(source, dict):
                raise self._error("syntax", "'<<' needs a map or a list of maps", event)
            result.update(source)
        return result.keys() - before

    def _alias(self, event: Any) -> Any:
        if event.anchor not in self._anchors:
            # It isn't named, as it may be a password that starts with `*`.
            remedy = "Define its anchor above it, outside itself, or quote a value that starts with '*'."
            raise self._error("syntax", "this alias has no anchor", event, remedy)
        return self._copy(self._anchors[event.anchor], len(self._path), event)

    def _copy(self, value: Any, depth: int, event: Any) -> Any:
        self._aliased += 1 + (len(value) // limits.ALIAS_TEXT_UNIT if isinstance(value, str) else 0)
        if self._aliased > limits.ALIAS_VALUES:
            cause = f"aliases expand past the limit of {limits.ALIAS_VALUES:,} values"
            raise self._error("limit", cause, event, "Use fewer nested aliases.")
        if not isinstance(value, dict | list):
            return value
        if depth >= limits.NESTING:
            raise too_deep(self._file, self._first_line + event.start_mark.line)
        if isinstance(value, list):
            return [self._copy(item, depth + 1, event) for item in value]
        self._aliased += sum(map(len, value)) // limits.ALIAS_TEXT_UNIT
        return {key: self._copy(item, depth + 1, event) for key, item in value.items()}

    def _too_large(self, event: Any) -> YamlError:
        cause = f"the document is larger than the limit of {limits.DOCUMENT_VALUES:,} values"
        return self._error("limit", cause, event, "Split it into several documents.")

    def _error(self, kind: YamlFault, cause: str, event: Any, remedy: str | None = None) -> YamlError:
        mark = event.start_mark
        where = Location(self._file, self._first_line + mark.line + 1, mark.column + 1)
        return YamlError(kind, cause, where, remedy, tuple(self._path) if kind == "duplicate-key" else ())
