"""Writes YAML that Helm, Kubernetes and other YAML readers all read back as the same values."""

import io
import json
import re
from collections.abc import Callable, Iterable
from functools import lru_cache
from typing import Any

import yaml

from trainstack.documents.scalars import resolve, spelling

_Emitter: Any = getattr(yaml, "CBaseDumper", yaml.BaseDumper)

# Text that some reader takes for another type, though Helm doesn't: dates, `1:30`, `=`, huge numbers.
_AMBIGUOUS = re.compile(r"=|<<|[-+]?[0-9.][-+0-9_.:eE]*|[-+]?0[xob][0-9a-fA-F_]+|\d{4}-\d\d?-\d\d?[Tt\s].*")
_DOTTED = re.compile(r"\d+(\.\d+){2,}")
_DECIMAL = re.compile(r"-?(0|[1-9][0-9]*)\.[0-9]+")
# `<no value>` goes in double quotes, where a chart can write it with an escape. So do the rarer line breaks.
_NEEDS_ESCAPE = ("<no value>", "\x85", "\u2028", "\u2029")

_MAP_START = yaml.MappingStartEvent(None, None, True, flow_style=False)
_MAP_END = yaml.MappingEndEvent()
_LIST_START = yaml.SequenceStartEvent(None, None, True, flow_style=False)
_LIST_END = yaml.SequenceEndEvent()


class Quoted(str):
    """Text that is written in quotes, though it doesn't need them as it stands."""


def dump(value: Any) -> str:
    """One YAML document, with keys in the order given."""
    stream = io.StringIO()
    emit = _Emitter(stream, allow_unicode=True, width=2**30).emit
    emit(yaml.StreamStartEvent())
    emit(yaml.DocumentStartEvent(explicit=False))
    _emit(value, emit)
    emit(yaml.DocumentEndEvent(explicit=False))
    emit(yaml.StreamEndEvent())
    text = stream.getvalue()
    return text.removesuffix("...\n") if text.endswith("\n...\n") else text


def dump_all(values: Iterable[Any]) -> str:
    """A stream of YAML documents."""
    return "---\n".join(map(dump, values))


def dump_json(value: Any) -> str:
    """Indented JSON with a final newline."""
    return json.dumps(value, indent=2, ensure_ascii=False) + "\n"


def dump_flow(value: Any) -> str:
    """A value on one line: JSON that is also YAML."""
    text = json.dumps(value, ensure_ascii=False)
    return re.sub("[\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]", lambda match: f"\\u{ord(match[0]):04x}", text)


def _emit(value: Any, emit: Callable[[Any], None]) -> None:
    if isinstance(value, Quoted):
        emit(yaml.ScalarEvent(None, None, (True, True), str(value), style=_text(str(value)).style or "'"))
    elif isinstance(value, str):
        emit(_text(value) if len(value) < 200 else _text.__wrapped__(value))
    elif isinstance(value, dict):
        emit(_MAP_START)
        for key, child in value.items():
            emit(_text(key))
            _emit(child, emit)
        emit(_MAP_END)
    elif isinstance(value, list | tuple):
        emit(_LIST_START)
        for child in value:
            _emit(child, emit)
        emit(_LIST_END)
    else:
        emit(yaml.ScalarEvent(None, None, (True, True), _plain(value)))


@lru_cache(maxsize=4096)
def _text(text: str) -> yaml.ScalarEvent:
    style = None
    # Helm trims each document, which would shorten a block that is last and ends in white space.
    has_loose_space = text[:1].isspace() or text.removesuffix("\n")[-1:].isspace()
    if has_loose_space or any(each in text for each in _NEEDS_ESCAPE):
        style = '"'
    elif "\n" in text:
        style = "|"
    elif not isinstance(resolve(text), str) or (_AMBIGUOUS.fullmatch(text) and not _DOTTED.fullmatch(text)):
        style = '"'
    return yaml.ScalarEvent(None, None, (True, True), text, style=style)


def _plain(value: Any) -> str:
    written = spelling(value)
    if value is None or isinstance(value, bool) or _DECIMAL.fullmatch(written):
        return written
    if isinstance(value, int):
        return str(value + 0)
    if not isinstance(value, float):
        raise TypeError(f"can't write {type(value).__name__} as YAML")
    # YAML 1.1 readers need a dot before the exponent.
    text = repr(value + 0)
    return text if "." in text else text.replace("e", ".0e")
