"""Decides which values a report may show. A variable's value is secret unless it is known to be harmless.

`harmless` lists what is known, and `credentials` looks inside text. A `Scrubber` takes the secrets of a tree
out of text that may quote them: a log, or another program's error.
"""

import base64
import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache, lru_cache
from itertools import chain
from pathlib import Path
from typing import Any
from urllib.parse import quote

from trainstack import resident
from trainstack.documents import credentials, harmless
from trainstack.documents.credentials import HIDDEN as HIDDEN
from trainstack.documents.credentials import Span, is_secret_key, is_variable_name, without
from trainstack.documents.credentials import holds_variables as holds_variables
from trainstack.documents.credentials import masked_flag as masked_flag
from trainstack.documents.credentials import without_quoted_secrets as without_quoted_secrets
from trainstack.documents.files import data_root
from trainstack.documents.own_code import without_comment_lines, without_comments
from trainstack.documents.scalars import spelling
from trainstack.documents.trees import FieldPath, dig

_COMMAND_WORDS = frozenset(("command", "commands", "cmd", "args", "arguments", "entrypoint", "script"))
_VARIABLES_FIELDS = frozenset(("name", "value", "valueFrom"))
_NAME_PATH = ("metadata", "name")
_NAME = r"[\w-]+"
_NAME_AND_VALUE = r"(?s)([^=:]*+[=:])(.+)"
_KEEPS_A_COPY = "kubectl.kubernetes.io/last-applied-configuration"

_SHORTEST = 4
"""Anything shorter turns up by chance."""
_WORDLIKE = 8
"""Fewer small letters or digits than this are also found inside other words and numbers."""
_PIECE = 12
"""So many characters of a longer secret are hidden even without the rest, which may be cut off or wrapped."""
_MOST_PIECES = 500_000
_REFERENCE_LIKE = re.compile(r" ?\$?[({]?(?P<name>\w+)(?=(?P<after>[)}]? ?))")
_ENDS_IN_ESCAPE = r"(?:\[[\d;]*[a-z]|\\[a-z]|\\x\w\w|\\u\w{4}|%\w\w)$"


def masked(value: Any, path: FieldPath = ()) -> Any:
    """The same tree, fit to be shown. `path` is where it lies.

    >>> masked({"db": {"password": "hush", "user": "me"}, "args": ["--token=hush"]})
    {'db': {'password': '***', 'user': 'me'}, 'args': ['--token=***']}
    >>> masked({"env": {"ANY_NAME": 1234, "NCCL_DEBUG": "INFO"}})
    {'env': {'ANY_NAME': '***', 'NCCL_DEBUG': 'INFO'}}
    """
    return _Masker().tree(value, tuple(step for step in path if isinstance(step, str)))


def secrets_in(value: Any) -> list[str]:
    """Each text that `masked` hides."""
    masker = _Masker()
    masker.tree(value, ())
    return masker.secrets


def scrub(text: str, secrets: Iterable[str]) -> str:
    """The text without these secrets, and without a credential in an address or a header."""
    return Scrubber(secrets).message(text)


def is_closed_key(key: str) -> bool:
    """Whether a secret may lie under a key."""
    tests = (holds_variables, holds_command, is_secret_key, is_variable_name)
    return key == "value" or any(test(key) for test in tests)


@lru_cache(maxsize=1024)
def holds_command(key: str) -> bool:
    """Whether a command or its arguments lie under a key."""
    return not _COMMAND_WORDS.isdisjoint(credentials.key_words(key)[-1:])


class _Masker:
    """Copies a tree without its secrets, and collects them. `keys` are the maps' keys above a value."""

    def __init__(self) -> None:
        self.secrets: list[str] = []

    def tree(self, value: Any, keys: tuple[str, ...], before: Any = None) -> Any:
        """`before` is the item before this one in a list."""
        key = keys[-1] if keys else ""
        if isinstance(value, dict) and value.get("kind") in harmless.KINDS:
            return value
        if isinstance(value, dict) and harmless.is_our_monitoring(value.get("kind"), dig(value, *_NAME_PATH)):
            return value
        if isinstance(value, dict) and holds_variables(key):
            return {self._name(name): self._variable(name, child) for name, child in value.items()}
        if isinstance(value, list | tuple) and holds_variables(key):
            return list(map(self._item, value))
        if isinstance(value, dict) and len(value) == 1 and before is not None and holds_command(key):
            return self._hidden_with_keys(value)
        if isinstance(value, dict):
            return {self._key(name): self._field(value, name, keys) for name in value}
        if isinstance(value, list | tuple):
            pairs = zip(("", *value), value, strict=False)
            return [self.tree(item, keys, previous) for previous, item in pairs]
        if value is None or isinstance(value, bool):
            return value
        text, is_command = spelling(value), any(map(holds_command, keys[-2:]))
        if "\n" in text and text.strip() in _own_scripts():
            return value
        is_in_secret = any(map(is_secret_key, keys[-2:-1])) and not credentials.is_reference_key(key)
        # Some charts take their variables as one text.
        if (value and (is_in_secret or is_secret_key(key))) or (holds_variables(key) and {*text} & {*"=:\n"}):
            return self._hidden(value)
        if "alerts" in keys and "://" in text:  # Whoever knows such an address may post to it.
            return self._hidden(value)
        if before is None:
            return self._without(value, credentials.in_value(text, is_command=is_command))
        flag = before if isinstance(before, str) else ""
        return self._without(value, credentials.in_argument(flag, text, is_command=is_command))

    def _key(self, key: str) -> str:
        """A variable that lacks a space, or a script's line that lacks its indent, is read as a key."""
        mistyped = re.fullmatch(_NAME_AND_VALUE, key)
        if mistyped and is_closed_key(mistyped[1][:-1]):
            return self._name(key)
        return self._without(key, credentials.in_value(key, is_command=True)) if " " in key else key

    def _field(self, holder: dict[str, Any], key: str, keys: tuple[str, ...]) -> Any:
        value, name = holder[key], holder.get("name")
        if key == _KEEPS_A_COPY:
            return self._hidden_copy(value)
        if holder.get("kind") == "Secret" and key in ("data", "stringData"):
            return self._hidden(value)
        # A variable is known by its shape too, under whatever key it lies.
        if key == "value" and isinstance(name, str) and (re.fullmatch(_NAME, name) or is_secret_key(name)):
            return self._variable(name, value)
        if is_variable_name(key) and (not isinstance(value, dict) or None in value.values()):
            return self._variable(key, value)
        return self.tree(value, (*keys, key))

    def _name(self, name: str) -> str:
        """In `{A=b}` and `{A:b}`, the value has become a part of the name."""
        mistyped = re.fullmatch(_NAME_AND_VALUE, name)
        return mistyped[1] + self._hidden(mistyped[2]) if mistyped else name

    def _item(self, item: Any) -> Any:
        """One of a list of variables: `{name, value}` or `NAME=value`."""
        if isinstance(item, dict):
            # `{name: A, value:b}` and `{name: A, value: b,c}` each have a key that was meant as a value.
            self.secrets += (key for key in item if item[key] is None and key not in _VARIABLES_FIELDS)
            name = item.get("name")
            return {
                key: self.tree(value, ()) if _is_open(key, value) else self._variable(name or key, value)
                for key, value in item.items()
            }
        name, _, value = item.partition("=") if isinstance(item, str) else ("", "", "")
        if value.strip("=") and re.fullmatch(_NAME, name):
            return f"{name}={self._variable(name, value)}"
        return self._variable("", item)

    def _variable(self, name: Any, value: Any) -> Any:
        if isinstance(value, dict) and None in value.values() and _VARIABLES_FIELDS.isdisjoint(value):
            return self._hidden_with_keys(value)
        if isinstance(value, dict):
            return {
                key: self.tree(child, ()) if _is_source(key, child) else self._variable(name, child)
                for key, child in value.items()
            }
        if isinstance(name, str) and name in harmless.VARIABLES:
            return self.tree(value, ())
        is_empty = not isinstance(value, list | tuple) and harmless.holds_nothing(spelling(value))
        return value if is_empty else self._hidden(value)

    def _hidden(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {key: self._hidden(child) for key, child in value.items()}
        if isinstance(value, list | tuple):
            return list(map(self._hidden, value))
        if value is None or value == "":
            return value
        self.secrets.append(spelling(value))
        return HIDDEN

    def _hidden_copy(self, text: Any) -> Any:
        """An older copy of the object, as JSON. Only what is secret in it counts as a secret elsewhere."""
        with suppress(TypeError, ValueError, RecursionError):
            if isinstance(copy := json.loads(text), dict) and "kind" in copy:
                self.tree(copy, ())
                return HIDDEN
        return self._hidden(text)

    def _hidden_with_keys(self, value: dict[str, Any]) -> str:
        """For text that YAML has read as a map, as it lacked quotes."""
        self._hidden([*value, *value.values()])
        return HIDDEN

    def _without(self, value: Any, found: Iterable[Span]) -> Any:
        if not (spans := list(found)):
            return value
        text = spelling(value)
        self.secrets += (text[start:end] for start, end in spans)
        return without(text, spans)


@cache
def _own_scripts() -> frozenset[str]:
    """The catalog's scripts and the resident programs are static, so they hold no secret."""
    folders = (data_root() / "manifests", Path(resident.__file__).parent)
    files = (file for folder in folders for suffix in ("sh", "py") for file in folder.rglob(f"*.{suffix}"))
    texts = [file.read_text(encoding="utf-8") for file in files]
    shortened = (*map(without_comments, texts), *map(without_comment_lines, texts))
    return frozenset(each.strip() for each in (*texts, *shortened))


def _is_open(key: str, value: Any) -> bool:
    """Whether a field of `{name, value}` is not its value, however that is spelt."""
    return (key == "name" and isinstance(value, str)) or _is_source(key, value)


def _is_source(key: str, value: Any) -> bool:
    return isinstance(value, dict) and (key == "valueFrom" or key.endswith("Ref"))


class Scrubber:
    """Hides secrets whatever stands next to them, in time that grows with the text alone.

    >>> Scrubber(["hf_a1b2c3d4"]).log("GET /to%3Dhf_a1b2c3d4")
    'GET /to%3D***'
    """

    def __init__(self, secrets: Iterable[str], *, lacks_some: bool = False) -> None:
        """With `lacks_some`, there are more secrets than these. A log then loses each random-looking word."""
        secrets = set(secrets)
        forms = {form for each in secrets for form in _forms(each) if len(form) >= _SHORTEST}
        step = 1 if sum(map(len, forms)) < _MOST_PIECES else _PIECE
        self._pieces = {
            form[at : at + _PIECE]
            for form in forms
            for at in (*range(0, len(form) - _PIECE, step), max(len(form) - _PIECE, 0))
        }
        self._starts = {piece[:_SHORTEST] for piece in self._pieces}
        self._referred_to = {name for each in secrets for name in harmless.referred_to(each)}
        self._lacks_some = lacks_some

    def log(self, text: str) -> str:
        """For what a user's program printed."""
        guessed = credentials.random_words(text) if self._lacks_some else ()
        return without(text, chain(self._found(text), credentials.in_log(text), guessed))

    def message(self, text: str) -> str:
        """For another program's error."""
        return without(text, chain(self._found(text), credentials.in_message(text)))

    def sentence(self, text: str, names: str = "") -> str:
        """For a sentence of ours, which may quote a value.

        A variable may be set to "worker", or to the job's name. So a short word is hidden only where it is
        quoted, and nothing is hidden that is part of `names`, which the report shows anyway.
        Nor is a variable's name hidden because a secret refers to it, as `$(HOST):80` does to HOST.
        """
        in_references = self._in_references(text)
        found = (
            (start, end)
            for start, end in self._found(text)
            if text[start:end] not in names
            and not _is_prose(text, start, end)
            and not in_references.issuperset(range(start, end))
        )
        return without(text, chain(found, credentials.in_message(text)))

    def _in_references(self, text: str) -> set[int]:
        """The positions of each name that a secret refers to, and of the signs and spaces around it."""
        words = (each for each in _REFERENCE_LIKE.finditer(text) if each["name"] in self._referred_to)
        return {at for each in words for at in range(each.start(), each.end("after"))}

    def _found(self, text: str) -> Iterator[Span]:
        for start in range(len(text) if self._starts else 0):
            if text[start : start + _SHORTEST] in self._starts:
                for end in range(start + _SHORTEST, min(start + _PIECE, len(text)) + 1):
                    if text[start:end] in self._pieces and not _is_inside_a_word(text, start, end):
                        yield start, end


def _forms(secret: str) -> Iterator[str]:
    """As it is, as programs escape it, and those of its parts that may be printed alone."""
    secret = secret.strip()
    yield from (secret, " ".join(secret.split()), json.dumps(secret)[1:-1], repr(secret)[1:-1])
    if len(secret) >= _WORDLIKE:
        written = secret.encode(errors="replace")
        yield from (quote(written, safe=""), base64.b64encode(written).decode().rstrip("="))
    yield from (line.strip() for line in secret.splitlines() if len(line.strip()) >= _WORDLIKE)
    yield from (secret[start:end].rpartition(":")[2] for start, end in credentials.in_message(secret))
    *parts, last = re.split(r"""[\s:=,;@&"'{}\[\]]+""", secret)
    if ":" in secret:
        yield last
    yield from (part for part in (*parts, last) if len(part) >= _WORDLIKE and not _is_word(part[1:]))


def _is_word(text: str) -> bool:
    return text.isalpha() and text.islower()


def _is_inside_a_word(text: str, start: int, end: int) -> bool:
    """As "train" is in "trainer". The letter that ends a colour code or an escape is no part of a word."""
    found = text[start:end]
    is_alike = str.isdigit if found.isdigit() else _is_word
    if len(found) >= _WORDLIKE or not is_alike(found):
        return False
    before = text[max(start - 2 * _PIECE, 0) : start]
    follows_alike = is_alike(before[-1:]) and not re.search(_ENDS_IN_ESCAPE, before)
    return follows_alike or is_alike(text[end : end + 1])


def _is_prose(text: str, start: int, end: int) -> bool:
    is_quoted = text[max(start - 2, 0) : start].endswith(("'", '"', "`", "=", ": "))
    return end - start < _WORDLIKE and _is_word(text[start:end]) and not is_quoted
