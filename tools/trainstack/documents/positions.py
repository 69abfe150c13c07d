"""Where the fields of a document are. Worked out on demand, since most documents never need it."""

import re
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import yaml

from trainstack.documents.errors import Location
from trainstack.documents.scalars import Resolver, key_text
from trainstack.documents.trees import FieldPath

Parser: Any = getattr(yaml, "CBaseLoader", yaml.BaseLoader)

_LINE_BREAK = re.compile("\r\n|[\n\r\x85\u2028\u2029]")


@dataclass(frozen=True, eq=False)
class _Position:
    """A field's position (of its key, in a map), counted from 0, and those of its children."""

    line: int
    column: int
    children: dict[str | int, "_Position"]


class SourceText:
    """The text of one file, shared by its documents."""

    def __init__(self, text: str, file: str, resolver: Resolver) -> None:
        self.text = text
        self.file = file
        self.resolver = resolver
        self._last: tuple[int, _Position] | None = None

    @cached_property
    def _line_starts(self) -> list[int]:
        return [0, *(match.end() for match in _LINE_BREAK.finditer(self.text))]

    def lines(self, first: int, end: int | None = None) -> str:
        """The text from line `first` up to line `end`, counted from 0."""
        starts = self._line_starts
        if first >= len(starts):
            return ""
        return self.text[starts[first] : starts[end] if end is not None and end < len(starts) else None]

    def line_at(self, offset: int) -> int:
        """The line, counted from 0, that holds the character at `offset`."""
        return len(_LINE_BREAK.findall(self.text, 0, offset))

    def locate(self, first: int, last: int, path: FieldPath) -> Location:
        """The place of `path`, or of its nearest ancestor, in the document on lines `first` to `last`."""
        cached = self._last
        if cached is None or cached[0] != first:
            parser = Parser(self.lines(first, last + 1))
            parser.get_event(), parser.get_event()
            cached = self._last = first, self._place(parser, parser.get_event(), {})
        place = cached[1]
        for step in path:
            if step not in place.children:
                break
            place = place.children[step]
        return Location(self.file, first + place.line + 1, place.column + 1)

    def _place(self, parser: Any, event: Any, anchors: dict[str, _Position]) -> _Position:
        place = _Position(event.start_mark.line, event.start_mark.column, {})
        if isinstance(event, yaml.AliasEvent):
            return replace(place, children=anchors.get(str(event.anchor), place).children)
        if isinstance(event, yaml.SequenceStartEvent):
            while not isinstance(item := parser.get_event(), yaml.SequenceEndEvent):
                place.children[len(place.children)] = self._place(parser, item, anchors)
        elif isinstance(event, yaml.MappingStartEvent):
            while not isinstance(key := parser.get_event(), yaml.MappingEndEvent):
                value = self._place(parser, parser.get_event(), anchors)
                text, children = getattr(key, "value", ""), value.children
                if text == "<<":
                    for merged in children.values() if 0 in children else [value]:
                        place.children.update(merged.children)
                else:
                    name = text if getattr(key, "style", None) else key_text(self.resolver(text))
                    place.children[name] = _Position(key.start_mark.line, key.start_mark.column, children)
        if event.anchor:
            anchors[event.anchor] = place
        return place
