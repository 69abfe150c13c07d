"""Reads YAML and JSON into documents that know their positions."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import yaml

from trainstack.documents.builder import Builder, too_deep
from trainstack.documents.errors import Location, YamlError
from trainstack.documents.files import read_text
from trainstack.documents.scalars import Resolver, key_text, resolve
from trainstack.documents.trees import FieldPath

_Parser: Any = getattr(yaml, "CBaseLoader", yaml.BaseLoader)

# A field's line and column (of its key, in a map), counted from 0, and the positions of its children.
_Position = tuple[int, int, dict[str | int, "_Position"]]
_LINE_BREAK = "\r\n|[\n\r\x85\u2028\u2029]"
_MAX_SYNTAX_ERRORS = 20


def text_line(number: int) -> str:
    """As the last step of a path, a line of a `|` text, counted from 1. Other text is located as a whole."""
    return f"line {number}"


class SourceText:
    """The text of one file, shared by its documents. Positions are found on demand, as few are needed."""

    def __init__(self, text: str, file: str, resolver: Resolver) -> None:
        self.text = text
        self.file = file
        self.resolver = resolver
        self._last: tuple[int, _Position] | None = None

    @cached_property
    def _line_starts(self) -> list[int]:
        return [0, *(match.end() for match in re.finditer(_LINE_BREAK, self.text))]

    def lines(self, first: int, end: int | None = None) -> str:
        """The text from line `first` up to line `end`, counted from 0."""
        starts = self._line_starts
        if first >= len(starts):
            return ""
        return self.text[starts[first] : starts[end] if end is not None and end < len(starts) else None]

    def line_at(self, offset: int) -> int:
        """The line, counted from 0, that holds the character at `offset`."""
        return len(re.compile(_LINE_BREAK).findall(self.text, 0, offset))

    def locate(self, first: int, last: int, path: FieldPath) -> Location:
        """The place of `path`, or of its nearest ancestor, in the document on lines `first` to `last`."""
        cached = self._last
        if cached is None or cached[0] != first:
            parser = _Parser(self.lines(first, last + 1))
            parser.get_event(), parser.get_event()
            cached = self._last = first, self._place(parser, parser.get_event(), {})
        line, column, children = cached[1]
        for step in path:
            if step not in children:
                break
            line, column, children = children[step]
        return Location(self.file, first + line + 1, column + 1)

    def _place(self, parser: Any, event: Any, anchors: dict[str, Any]) -> _Position:
        """`anchors` holds the children of each anchor so far."""
        children: dict[str | int, _Position] = {}
        if isinstance(event, yaml.AliasEvent):
            children = anchors.get(str(event.anchor), {})
        elif getattr(event, "style", None) == "|":
            first, end = event.start_mark.line, event.end_mark.line
            children = {text_line(line - first): (line, 0, {}) for line in range(first + 1, end + 1)}
        elif isinstance(event, yaml.SequenceStartEvent):
            while not isinstance(item := parser.get_event(), yaml.SequenceEndEvent):
                children[len(children)] = self._place(parser, item, anchors)
        elif isinstance(event, yaml.MappingStartEvent):
            while not isinstance(key := parser.get_event(), yaml.MappingEndEvent):
                value = self._place(parser, parser.get_event(), anchors)
                text, below = getattr(key, "value", ""), value[2]
                if text == "<<":
                    for *_, merged in below.values() if 0 in below else [value]:
                        children.update(merged)
                else:
                    name = text if getattr(key, "style", None) else key_text(self.resolver(text))
                    children[name] = key.start_mark.line, key.start_mark.column, below
        if event.anchor:
            anchors[event.anchor] = children
        return event.start_mark.line, event.start_mark.column, children


@dataclass(frozen=True, eq=False, repr=False)
class Document:
    """One non-empty YAML document. A number in `data` may be a subclass that keeps its spelling."""

    data: Any
    source: SourceText
    first_line: int
    last_line: int
    span: slice
    """Its characters in the source."""
    written: Any = None
    """The same tree with each scalar as it was written, from `parse_written` alone."""

    @property
    def file(self) -> str:
        return self.source.file

    @property
    def text(self) -> str:
        return self.source.text[self.span]

    def locate(self, path: FieldPath = ()) -> Location:
        """Where the field at `path` is written, or its nearest ancestor that is."""
        return self.source.locate(self.first_line, self.last_line, path)


def read_file(path: Path, name: str | None = None, resolver: Resolver = resolve) -> list[Document]:
    """The documents of a file. `name` is what locations call it."""
    return parse(read_text(path, name), name or str(path), resolver)


def parse(text: str, file: str, resolver: Resolver = resolve) -> list[Document]:
    """The documents of `text`. Raises the first fault."""
    documents = []
    for item in scan(text, file, resolver):
        if isinstance(item, YamlError):
            raise item
        documents.append(item)
    return documents


def scan(text: str, file: str, resolver: Resolver = resolve) -> Iterator[Document | YamlError]:
    """Documents and faults, in order. Reading resumes after a broken document, but not after a limit.

    A document with duplicate keys follows its faults, with the last value of each key.
    """
    source = SourceText(_join_surrogates(text), file, resolver)
    builder = Builder(file, resolver)
    line, rest = 0, source.text
    for _ in range(_MAX_SYNTAX_ERRORS):
        try:
            yield from _documents(rest, line, source, builder)
            return
        except YamlError as error:
            fault = error
        except (yaml.YAMLError, UnicodeEncodeError) as error:
            fault = _syntax_error(error, rest, line, source)
        yield fault
        assert fault.location and fault.location.line
        after = source.lines(max(fault.location.line - 1, line + 1))
        if fault.kind == "limit" or not (separator := re.search(r"(?m)^---(?=\s|$)", after)):
            return
        rest = after[separator.start() :]
        line = source.line_at(len(source.text) - len(rest))


def _documents(text: str, line: int, source: SourceText, builder: Builder) -> Iterator[Document | YamlError]:
    """`text` is the rest of the source, from `line` on."""
    parser, offset = _Parser(text), len(source.text) - len(text)
    parser.get_event()
    while isinstance(event := parser.get_event(), yaml.DocumentStartEvent):
        start: Any = event.start_mark
        data, duplicates = builder.document(parser, line)
        end = parser.get_event().end_mark
        yield from duplicates
        if data is not None:
            span = slice(offset + start.index, offset + end.index)
            yield Document(data, source, line + start.line, line + end.line, span)


def _join_surrogates(text: str) -> str:
    """JSON escapes an emoji as two halves, which the YAML parser refuses."""
    if "\\u" not in text or not text.lstrip().startswith(('{"', "{\n", "[")):
        return text

    def join(match: re.Match[str]) -> str:
        return bytes.fromhex(match[1] + match[2]).decode("utf-16-be") if match[1] else match[0]

    return re.sub(r"(?i)\\\\|\\u(d[89ab][0-9a-f]{2})\\u(d[c-f][0-9a-f]{2})", join, text)


def _syntax_error(error: Exception, text: str, line: int, source: SourceText) -> YamlError:
    if not isinstance(error, yaml.MarkedYAMLError) or not error.problem_mark:
        bad = yaml.reader.Reader.NON_PRINTABLE.search(text)
        at = source.line_at(len(source.text) - len(text) + bad.start()) if bad else 0
        where = Location(source.file, at + 1)
        cause = f"YAML can't hold the character U+{ord(bad[0]):04X}" if bad else str(error)
        return YamlError("encoding", cause, where, "Remove it, or escape it inside double quotes.")
    mark, cause = error.problem_mark, f"not valid YAML: {error.problem}"
    if "nesting depth" in cause:
        return too_deep(source.file, line + mark.line)
    if error.context_mark and not source.lines(line + mark.line).strip():
        mark = error.context_mark  # The end of the file says less than where the open construct starts.
    at = min(line + mark.line, source.line_at(len(source.text.rstrip())))
    if error.context and error.context_mark and line + error.context_mark.line < at:
        cause += f" ({error.context} that starts on line {line + error.context_mark.line + 1})"
    written = source.lines(at, at + 1)
    if "\t" in written[: mark.column + 1]:
        remedy = "Indent with spaces, not tabs."
    elif written.startswith(("<<<<<<<", "=======", ">>>>>>>")):
        remedy = "Resolve the merge conflict."
    elif written.startswith("```"):
        remedy = "Remove the Markdown fence."
    elif "\xa0" in source.lines(max(at - 1, 0), at + 1):
        remedy = "Replace the non-breaking space on this line, or the one above, with a plain one."
    else:
        remedy = "Check the indentation, quotes and brackets."
    return YamlError("syntax", cause, Location(source.file, at + 1, mark.column + 1), remedy)


class Bare(str):
    """An unquoted scalar that may be something else than text, as it was written."""


def parse_written(
    text: str, file: str, resolver: Resolver = resolve, *, empty_is_null: bool = False
) -> list[Document]:
    """The documents of one of trainstack's own files, in which keys are names and keep their spelling.

    Helm reads the key `007` as "7", and can't tell `a:` from `a: null`. Here a document has both trees:

    >>> (document,) = parse_written("007: {a: no, b: null, c: }", "teams.yaml")
    >>> document.data
    {'007': {'a': False, 'b': None, 'c': None}}
    >>> document.written
    {'007': {'a': 'no', 'b': 'null', 'c': ''}}

    With `empty_is_null`, `a:` counts as if `a: null` were written.
    """

    def as_written(scalar: str) -> Any:
        value = resolver(scalar)
        if isinstance(value, str) or (isinstance(value, float) and not math.isfinite(value)):
            return value
        return None if empty_is_null and not scalar else Bare(scalar)

    def meant(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: item if type(item) is str else meant(item) for key, item in value.items()}
        if isinstance(value, list):
            return [meant(item) for item in value]
        return resolver(str(value)) if isinstance(value, Bare) else value

    written = parse(text, file, as_written)
    documents = (replace(each, data=meant(each.data), written=each.data) for each in written)
    return [each for each in documents if each.data is not None]


def is_left_empty(written: Any) -> bool:
    """Whether a key has nothing after it, or only such keys below it, as when its lines are commented out."""
    if isinstance(written, dict):
        return bool(written) and all(map(is_left_empty, written.values()))
    return isinstance(written, Bare) and not written
