"""Helm's `--set` syntax: `a.b[0].c=value,d={x,y}`, with backslash escapes."""

import json
import re
from collections.abc import Iterator
from typing import Any, Literal

from trainstack.documents import limits
from trainstack.documents.errors import Location, TrainstackError
from trainstack.documents.reader import parse
from trainstack.documents.scalars import resolve
from trainstack.documents.trees import FieldPath, format_path
from trainstack.documents.writer import dump_flow

Typing = Literal["auto", "string", "json"]

_WORDS = {"true": True, "false": False, "null": None, "0": 0}


def parse_path(text: str, where: Location) -> FieldPath:
    """A path on its own, such as `a.b\\.c[0]`."""
    path, end = _path(text, 0, where)
    if end < len(text):
        raise TrainstackError(f"unexpected '{text[end]}' in the path", where, "Escape it with a backslash.")
    return path


def parse_assignments(
    text: str, typing: Typing, where: Location, *, empty_is_null: bool = True
) -> Iterator[tuple[FieldPath, Any]]:
    """The paths and values of one flag. "auto" types them as `--set` does, so `1.10` and `007` are text.

    To Helm, `--set-json a=` is null. Without `empty_is_null` it is an error.
    """
    at = 0
    before: FieldPath = ()
    while True:
        path, at = _path(text, at, where)
        if text[at : at + 1] != "=":
            remedy = "Write path=value, and a comma inside a value as '\\,'."
            # What follows a comma or a colon may be a part of a password.
            word = format_path(path).partition(":")[0]
            what = f"what follows the value of {format_path(before)}" if before else f"'{word}'"
            raise TrainstackError(f"{what} has no value", where, remedy)
        before = path
        if typing == "json" and not empty_is_null and text[at + 1 :].lstrip()[:1] in ("", ","):
            raise TrainstackError(f"{format_path(path)} has no value", where, "To remove it, write null.")
        value, at = _json(text, at + 1, where) if typing == "json" else _value(text, at + 1, typing, where)
        yield path, value
        if text[at:] in ("", ","):
            return
        if text[at] != ",":
            cause = f"unexpected text after the value of {format_path(path)}"
            raise TrainstackError(cause, where, "Try --set-json.")
        at += 1


def assign(tree: Any, path: FieldPath, value: Any) -> Any:
    """A copy of `tree` with `value` at `path`. Maps and lists are made, or replace a scalar, on the way."""
    if not path:
        return value
    step = path[0]
    if isinstance(step, int):
        items = list(tree) if isinstance(tree, list) else []
        items += [None] * (step + 1 - len(items))
        items[step] = assign(items[step], path[1:], value)
        return items
    fields = tree if isinstance(tree, dict) else {}
    return {**fields, step: assign(fields.get(step), path[1:], value)}


def _path(text: str, at: int, where: Location) -> tuple[FieldPath, int]:
    path: list[str | int] = []
    while len(path) < limits.NESTING // 2:
        if not (key := re.compile(r"(?s)(?:\\.|[^\\.\[=,])+").match(text, at)):
            raise TrainstackError("a key in the path is empty", where, "Write a.b=value.")
        path.append(_unescape(key[0]))
        at = key.end()
        while len(path) < limits.NESTING // 2 and (index := re.compile(r"\[([^\]]*)\]").match(text, at)):
            if not re.fullmatch(r"[0-9]{1,5}", index[1]) or int(index[1]) > limits.LIST_INDEX:
                cause = f"the list index '{index[1]}' is not a number from 0 to {limits.LIST_INDEX}"
                raise TrainstackError(cause, where)
            path.append(int(index[1]))
            at = index.end()
        if text[at : at + 1] != ".":
            return tuple(path), at
        at += 1
    raise TrainstackError(f"the path is deeper than the limit of {limits.NESTING // 2} levels", where)


def _value(text: str, at: int, typing: Typing, where: Location) -> tuple[Any, int]:
    if text[at : at + 1] != "{":
        match = re.compile(r"(?s)(?:\\.|[^\\,])*\\?").match(text, at)
        assert match
        return _typed(match[0], typing), match.end()
    if not (match := re.compile(r"(?s)\{((?:\\.|[^\\}])*)\}").match(text, at)):
        raise TrainstackError("the list has no closing '}'", where, "Write a literal brace as '\\{'.")
    items = re.findall(r"((?:\\.|[^\\,])*),", match[1] + ",", re.DOTALL)
    return [_typed(item, typing) for item in items], match.end()


def _json(text: str, at: int, where: Location) -> tuple[Any, int]:
    rest = text[at:].lstrip()
    if rest[:1] in ("", ","):
        return None, len(text) - len(rest)
    try:
        value, end = json.JSONDecoder().raw_decode(rest)
        json.dumps(value, allow_nan=False)  # Python's decoder takes NaN and 1e999, which JSON lacks.
        # Reading it as YAML applies the limits. Numbers follow Helm's rules, and keep their spelling.
        parse(dump_flow([value]), where.file)
        value = json.loads(rest[:end], parse_float=resolve, parse_int=resolve)
    except (ValueError, RecursionError) as error:
        raise TrainstackError(f"the value is not valid JSON: {error}", where) from None
    return value, len(text) - len(rest[end:].lstrip())


def _typed(written: str, typing: Typing) -> Any:
    text = _unescape(written)
    if typing == "string":
        return text
    if text.lower() in _WORDS:
        return _WORDS[text.lower()]
    if re.fullmatch(r"(?!0)[-+]?[0-9]{1,19}", text) and -(2**63) <= int(text) < 2**63:
        return int(text)
    return text


def _unescape(text: str) -> str:
    return re.sub(r"\\(.?)", r"\1", text, flags=re.DOTALL)
