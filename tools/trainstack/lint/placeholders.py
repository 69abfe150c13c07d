"""Finds and reads `${VAR}` placeholders, which envsubst or Flux CD fills in before a manifest is applied.

`image: ${IMAGE}` and `replicas: $NODES` have one. `args: ["echo ${HOME}"]` is a script, and has none.
"""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

from trainstack.documents import Document, FieldPath, Location, YamlError, scan
from trainstack.documents.trees import scalars_in
from trainstack.kube.manifest import Object, as_list

BRACED = re.compile(r"(?<!\$)\$\{[A-Za-z_]\w*(?:[-:=+?#%/^,][^{}\n]*)?\}")
PLACEHOLDER = re.compile(rf"{BRACED.pattern}|(?<!\$)\$[A-Z_][A-Z0-9_]*\b")

_BLANK = re.compile(r"<[A-Za-z][\w -]{0,63}>|__[A-Z][A-Z0-9_]{0,63}__")
_AROUND_BLANKS = re.compile(r"[\w./:@-]*")
"""Unlike what stands around a regular expression's `(?P<name>`, or in a line of HTML."""
_CAPITALS = re.compile(r"[A-Z][A-Z0-9]*+_[A-Z0-9_]++")

_COMMANDS = ("command", "args")
_FREE_TEXT = frozenset((*_COMMANDS, "data", "stringData", "annotations"))
_SHELL = re.compile(r"(?:.*/)?(?:ba|da|z|a|k)?sh|-[a-z]*c|.*\.sh")


@dataclass(frozen=True)
class OpenField:
    """A value or a key that has a placeholder."""

    path: FieldPath
    text: str
    is_key: bool = False


def names_of(text: str) -> str:
    """The text's placeholders, without the defaults that they may hold."""
    found = (re.sub(r"(?<=\w)[^\w}][^}]*+", "", each) for each in PLACEHOLDER.findall(text))
    return ", ".join(dict.fromkeys(found))


def variables_in(text: str) -> set[str]:
    """The bare names of the text's placeholders."""
    return {each.strip("${}") for each in names_of(text).split(", ") if each}


def holder_of(field: OpenField) -> FieldPath | None:
    """The container in whose command or `env` the field is."""
    path = field.path
    if not field.is_key and len(path) > 2 and path[-2] in _COMMANDS:
        return path[:-2]
    return path[:-3] if not field.is_key and path[-3::2] == ("env", "value") else None


def find_fields(value: Any, path: FieldPath = ()) -> Iterator[OpenField]:
    """The fields of an object that have placeholders."""
    if isinstance(value, dict):
        for key, child in value.items():
            if "$" in key and PLACEHOLDER.search(key):
                yield OpenField((*path, key), key, is_key=True)
            if key not in _COMMANDS or not _may_reach_shell(value):
                yield from find_fields(child, (*path, key))
    elif isinstance(value, list):
        for index, child in enumerate(value):
            yield from find_fields(child, (*path, index))
    elif isinstance(value, str) and "$" in value and _has_placeholder(value, path):
        yield OpenField(path, value)


def find_blanks(data: Object, wants_number: Callable[[FieldPath], bool]) -> Iterator[OpenField]:
    """The values that a reader or a script fills in: `namespace: <team>` is read as `${team}`.

    `NUM_GPUS` is one only where a number belongs. As a name, it may be a real mistake.
    """
    for path, value in scalars_in(data):
        # A Secret's data is base64, so even `$TOKEN` is no text there.
        is_encoded = path[:1] == ("data",) and data.get("kind") == "Secret"
        if not isinstance(value, str) or not (is_encoded or {*_FREE_TEXT, "value"}.isdisjoint(path[-2:])):
            continue
        if _BLANK.search(value) and _AROUND_BLANKS.fullmatch(_BLANK.sub("", value)):
            yield OpenField(path, _BLANK.sub(lambda blank: _as_placeholder(blank[0]), value))
        elif (is_encoded and "{" not in value and PLACEHOLDER.fullmatch(value)) or (
            _CAPITALS.fullmatch(value) and wants_number(path)
        ):
            yield OpenField(path, _as_placeholder(value))


def _as_placeholder(blank: str) -> str:
    return "${" + re.sub("[ -]", "_", blank.strip("<>$")) + "}"


def _may_reach_shell(container: dict[str, Any]) -> bool:
    """Without a command, the arguments go to the image's entrypoint, which is often a script."""
    words = [*as_list(container.get("command")), *as_list(container.get("args"))]
    return not as_list(container.get("command")) or any(_SHELL.fullmatch(str(word)) for word in words)


def _has_placeholder(text: str, path: FieldPath) -> bool:
    if "\n" in text or re.search(r"\s", BRACED.sub("", text)):
        return False  # A script, or a file for a program that fills it in.
    # Without braces, `$PATH:/opt/bin` or a password is as likely to be meant as it stands.
    if not _FREE_TEXT.isdisjoint(path[-2:]):
        return bool(BRACED.search(text))
    if path[-1] == "value":
        return bool(BRACED.search(text) or PLACEHOLDER.fullmatch(text))
    return bool(PLACEHOLDER.search(text))


# Braces and commas end a plain scalar in `{name: ${NAME}}`. Characters for private use stand in for them.
_HIDE = str.maketrans("{},", "\ue000\ue001\ue002")
_SHOW = str.maketrans("\ue000\ue001\ue002", "{},")
_WHOLE_LINE = re.compile("^[ \t]*\\$\ue000[^\ue001\n]*\ue001[ \t]*$", re.MULTILINE)


def _is_syntax_fault(item: Document | YamlError) -> bool:
    return isinstance(item, YamlError) and item.kind == "syntax"


def scan_unfilled(text: str, file: str) -> tuple[list[Document | YamlError], list[Location]]:
    """What `scan` gives, and the placeholders that stand for whole lines and had to be left out."""
    hidden = BRACED.sub(lambda match: match[0].translate(_HIDE), text)
    items, left_out = list(scan(hidden, file)), []
    if any(map(_is_syntax_fault, items)):
        shorter = list(scan(_WHOLE_LINE.sub("", hidden), file))
        if sum(map(_is_syntax_fault, shorter)) < sum(map(_is_syntax_fault, items)):
            items = shorter
            starts = (each.start() for each in _WHOLE_LINE.finditer(hidden))
            left_out = [Location(file, text.count("\n", 0, start) + 1) for start in starts]
    shown = [replace(each, data=_shown(each.data)) if isinstance(each, Document) else each for each in items]
    return shown, left_out


def _shown(value: Any) -> Any:
    if isinstance(value, dict):
        return {_shown(key): _shown(child) for key, child in value.items()}
    if isinstance(value, list):
        return list(map(_shown, value))
    return value.translate(_SHOW) if isinstance(value, str) else value
