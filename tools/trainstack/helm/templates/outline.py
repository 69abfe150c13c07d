"""From a field of a rendered object back to the line of the template that printed it.

The template is read as an outline, by indentation alone, with every branch in place. Where
several entries could have printed a field, the one that is most like the object is taken.
"""

import re
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from functools import cached_property
from typing import Any

from trainstack.documents import ABSENT, FieldPath, Location, dig, spelling
from trainstack.helm.templates import is_masked
from trainstack.helm.templates.mask import PLACEHOLDER, mask

_ITEM = "-"
_DASH = re.compile(r"-(?: +|$)")
_ENTRY = re.compile(r"""("[^"]*"|'[^']*'|[^\s#"'\[{][^#]*?(?<!\s))\s*+:(?:\s++(.*))?$""")
_INDENT = re.compile(r"indent (\d+)")


@dataclass(frozen=True)
class _Line:
    """A key, a list item (`key` is `-`), or an action that prints whole lines (`key` is None)."""

    key: str | None
    line: int
    indent: int
    value: str = ""
    children: list["_Line"] = field(default_factory=list)


class Outline:
    """One template. It is only read when a location is asked for."""

    def __init__(self, source: str, file: str) -> None:
        self._source = source
        self._file = file

    def locate_text(self, rendered_line: str) -> Location:
        """The line that is most like a line of output."""
        lines = [PLACEHOLDER.sub("", line).strip() for line in self._lines]
        close = get_close_matches(rendered_line.strip()[:200], lines, n=1, cutoff=0.3)
        return Location(self._file, lines.index(close[0]) + 1 if close else 1)

    def locate(self, data: Any, path: FieldPath) -> Location:
        """A field of a document that this template printed."""
        entry = max(self._documents, key=lambda each: (_likeness(each, data), bool(each.children)))
        found = next((child for child in entry.children if child.key is not None), None) if not path else None
        for step in path:
            data = dig(data, step, default=ABSENT)
            child = _child(entry, step, data)
            if child is None:
                found = _printer(entry) if data is not ABSENT else None
                break
            entry = child
        entry = found or (entry.children[0] if entry.indent < 0 and entry.children else entry)
        return Location(self._file, entry.line, max(entry.indent, 0) + 1)

    @cached_property
    def _lines(self) -> list[str]:
        return mask(self._source, "all").split("\n")

    @cached_property
    def _documents(self) -> list[_Line]:
        documents = [_Line("", 1, -1)]
        stack = documents[:]
        for number, line in enumerate(self._lines, 1):
            if line.startswith("---"):
                documents.append(_Line("", number, -1))
                stack = documents[-1:]
                continue
            for entry in _entries(line.rstrip(), number):
                depth = max(at for at, parent in enumerate(stack) if _holds(parent, entry))
                stack[depth].children.append(entry)
                # An action's own indentation says nothing about the lines after it.
                if entry.key is not None:
                    stack[depth + 1 :] = [entry]
        return documents


def _entries(line: str, number: int) -> list[_Line]:
    text = line.lstrip(" ")
    if text and not PLACEHOLDER.sub("", text).strip():
        stated = _INDENT.search(text)
        return [_Line(None, number, int(stated[1]) if stated else len(line) - len(text))]
    entries = []
    while dash := _DASH.match(text):
        entries.append(_Line(_ITEM, number, len(line) - len(text)))
        text = text[dash.end() :]
    if pair := _ENTRY.match(text):
        entries.append(_Line(pair[1].strip("\"'"), number, len(line) - len(text), _scalar(pair[2] or "")))
    elif entries:
        entries[-1] = replace(entries[-1], value=_scalar(text))
    return entries


def _scalar(text: str) -> str:
    return re.sub(r"(?<!\S)#.*", "", text).rstrip().strip("\"'")


def _holds(parent: _Line, child: _Line) -> bool:
    """List items may stand at the indentation of their key."""
    level_item = child.key == _ITEM and parent.key != _ITEM and not parent.value
    return parent.indent < child.indent or (parent.indent == child.indent and level_item)


def _child(parent: _Line, step: str | int, value: Any) -> _Line | None:
    if isinstance(step, str):
        named = [child for child in parent.children if child.key == step]
        return max(named, key=lambda child: _likeness(child, value), default=None)
    items = [child for child in parent.children if child.key == _ITEM]
    ranked = [
        (_likeness(item, value), -abs(position - step), position) for position, item in enumerate(items)
    ]
    if not ranked or (max(ranked)[0] <= 0 and _printer(parent)):
        return None
    return items[max(ranked)[2]]


def _printer(parent: _Line) -> _Line | None:
    """The first child that can print keys which the template does not spell out."""
    return next((child for child in parent.children if child.key is None or is_masked(child.key)), None)


def _likeness(entry: _Line, value: Any, depth: int = 8) -> int:
    """Above 0 if the entry looks like the source of this value, below 0 if it can't be."""
    if isinstance(value, dict | list) and not depth:
        return 0
    if isinstance(value, list):
        items = [child for child in entry.children if child.key == _ITEM]
        return sum(_likeness(item, each, depth - 1) for item, each in zip(items, value, strict=False))
    if isinstance(value, dict):
        best: dict[str | None, int] = {}
        for child in (each for each in entry.children if each.key in value):
            # An object of another kind is never a match, however much else it shares.
            score = (1 + _likeness(child, value[child.key], depth - 1)) * (20 if child.key == "kind" else 1)
            best[child.key] = max(score, best.get(child.key, score))
        return sum(best.values())
    if value is ABSENT or not entry.value or entry.value[0] in "|>":
        return 0
    if not is_masked(entry.value):
        return 3 if entry.value == spelling(value) else -3
    literals = [part for part in PLACEHOLDER.split(entry.value) if part]
    return 1 + bool(literals) if all(part in spelling(value) for part in literals) else -3
