"""Reading the values that a chart is given: files and `--set` flags."""

from collections.abc import Iterator, Sequence
from itertools import takewhile
from pathlib import Path
from typing import Any

from trainstack.documents import Document, FieldPath, Location, TrainstackError, dig, merge, scan
from trainstack.documents.assignments import Typing, assign, parse_assignments
from trainstack.documents.files import read_bytes
from trainstack.lint.inputs.files import fault
from trainstack.lint.model import ValuesLayer
from trainstack.lint.reading import Reading

SET_FLAGS: dict[str, Typing] = {
    "--set-json": "json",
    "--set": "auto",
    "--set-string": "string",
    "--set-file": "string",
}
"""In the order in which Helm applies them."""


def read_values(file: str, text: str) -> tuple[list[ValuesLayer], Reading]:
    """A layer for each document of a values file, and its text with a warning for each duplicate key."""
    layers, violations = [], []
    for item in scan(text, file):
        if isinstance(item, Document):
            if not isinstance(item.data, dict):
                raise TrainstackError("a values file must hold a map", item.locate())
            layers.append(ValuesLayer(item.data, item.locate))
        elif item.kind == "duplicate-key":
            violations.append(fault(item, by_helm=True))
        else:
            raise item
    return layers, Reading(results=tuple(violations), texts={file: text})


def with_flags(layers: Sequence[ValuesLayer], flags: Sequence[tuple[str, str]]) -> tuple[ValuesLayer, ...]:
    """The layers, then one for each assignment of the `--set` flags."""
    result = list(layers)
    for where, path, value in _assignments(flags):
        # An index changes one item of the list that is already there.
        keys = tuple(takewhile(lambda step: isinstance(step, str), path))
        before = dig(merge(*(layer.values for layer in result)), *keys) if keys != path else None
        result.append(_flag_layer(assign({}, keys, assign(before, path[len(keys) :], value)), where))
    return tuple(result)


def _flag_layer(values: dict[str, Any], where: Location) -> ValuesLayer:
    return ValuesLayer(values, lambda path: where)


def _assignments(flags: Sequence[tuple[str, str]]) -> Iterator[tuple[Location, FieldPath, Any]]:
    for flag, typing in SET_FLAGS.items():
        for text in (text for name, text in flags if name == flag):
            for path, value in parse_assignments(text, typing, Location(flag)):
                yield Location(flag), path, _content(value) if flag == "--set-file" else value


def _content(name: Any) -> Any:
    """Reading it here also keeps Helm from being given an address to download."""
    if isinstance(name, list):
        return list(map(_content, name))
    return read_bytes(Path(name)).decode(errors="replace")
