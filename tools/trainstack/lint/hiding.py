"""Takes the secrets of lint's inputs out of its findings, and out of the lines that they quote."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import takewhile
from typing import Any

from trainstack.documents import FieldPath, Location, YamlError, format_path, parse, secrets
from trainstack.documents.secrets import HIDDEN, Scrubber, holds_variables, masked, secrets_in
from trainstack.kube.manifest import Manifest
from trainstack.kube.violations import SchemaRule, Violation
from trainstack.lint.model import Finding
from trainstack.lint.reading import Batch
from trainstack.trainer.constants import RUNTIME_KINDS

# Helm's and kustomize's errors may print a value anywhere.
_QUOTING_A_PROGRAM = ("release/render-failed", "release/build-failed")

_FIRST_KEY = re.compile(r"""[\s{\[-]*+(?:["']?([\w./-]++)["']?[ \t]*+:(?=[\s"{\[]|$))?""")
_KEY = re.compile(r"""(?<![\w.-])([\w.-]++)["']?[ \t]*+:""")
_OPENS_TEXT = re.compile(r"(?::|^[ \t]*+-)[ \t]*+(?:[&!]\S++[ \t]++)?[|>][-+\d]*+[ \t]*+(?:#|\r?$)")
_IS_SECRET = re.compile(r"""\bkind["']?\s*+:\s*+["']?Secret|^\s*+(?:stringData|secretGenerator):""")
_SECRET_PART = re.compile(r"data|last-applied", re.IGNORECASE)
_OPEN_PARTS = ("apiVersion", "kind", "metadata", "type", "immutable")
_LONGEST_READ = 10_000


class Hider:
    """A finding may quote its own object, a runtime that the object joins, or a chart's values."""

    def __init__(self, batch: Batch) -> None:
        self._batch = batch
        self._own: dict[Manifest, Scrubber] = {}

    def finding(self, finding: Finding, violation: Violation, lines: Sequence[str], line: int) -> Finding:
        """`lines` are those of its file. It quotes the one of this number, or none for 0."""
        message, path = finding.message, violation.path
        source = excerpt(lines, line, path, finding.rule)
        # In `{name: A, value:b}`, the value has become a key.
        is_stray = finding.rule == SchemaRule.UNKNOWN_FIELD and any(map(holds_variables, path[:-1]))
        may_be_value = is_stray or any(sign in str(key) for key in path[-1:] for sign in "=: ")
        names = "" if may_be_value else f"{finding.path} {finding.object} {finding.file}"
        for scrubber in self._scrubbers(violation.subject):
            is_foreign = finding.rule in _QUOTING_A_PROGRAM
            message = scrubber.message(message) if is_foreign else scrubber.sentence(message, names)
            source = scrubber.sentence(source, names)
        if may_be_value and message != finding.message:
            path = (*path[:-1], HIDDEN)
        return replace(finding, message=message, path=format_path(path), source=source)

    def reason(self, reason: str, subject: Manifest | Location) -> str:
        """Why something was not checked."""
        for scrubber in self._scrubbers(subject):
            reason = scrubber.sentence(reason, subject.title if isinstance(subject, Manifest) else "")
        return reason

    def _scrubbers(self, subject: Manifest | Location) -> tuple[Scrubber, ...]:
        if isinstance(subject, Location):
            return (self._shared,)
        if subject not in self._own:
            self._own[subject] = Scrubber(secrets_in(subject.data))
        return self._shared, self._own[subject]

    @cached_property
    def _shared(self) -> Scrubber:
        objects = (*self._batch.reading.manifests, *self._batch.target.context)
        runtimes = [each.data for each in objects if each.kind in RUNTIME_KINDS]
        trees = (*self._batch.reading.chart_values, runtimes)
        return Scrubber([text for each in trees for text in secrets_in(each)])


def excerpt(lines: Sequence[str], number: int, path: FieldPath = (), rule: str = "") -> str:
    """Line `number`, counted from 1. If it may hold a secret, as any of a chart's values may, its first key.

    `path` and `rule` are those of the finding that quotes it.
    This works on text, since the line may be one that doesn't parse. What can't be told apart is hidden.
    """
    if not 0 < number <= len(lines):
        return ""
    at, line = number - 1, lines[number - 1].rstrip()
    parents = list(_parents(lines, at))
    keys = [key for parent in reversed(parents) for key in _KEY.findall(parent)]
    # In a text, a command or a variable's value, even what looks like a key is part of the value.
    is_value = "value" in keys or any(map(secrets.holds_command, keys))
    is_text = is_value or any(map(_OPENS_TEXT.search, parents))
    is_unreadable = len(line) > _LONGEST_READ or "\0" in line
    is_unsure = is_unreadable or (rule == "yaml/syntax" and any(map(_has_closed_key, _document(lines, at))))
    is_hidden = rule.startswith("values/") or is_unsure or _is_of_a_secret(lines, at, parents)
    if not (is_hidden or _hides(lines, at, keys, path, is_text=is_text)):
        return line
    start = _FIRST_KEY.match(line)
    assert start
    kept = line[: _indent(line)] if is_text else start[0]
    return line if kept == line else f"{kept}{' ' if kept.endswith(':') else ''}{HIDDEN}"


def _hides(lines: Sequence[str], at: int, keys: list[str], path: FieldPath, *, is_text: bool) -> bool:
    """Whether anything of the line would be masked, if it were put under its parents' keys."""
    line = lines[at].rstrip()
    is_variable = "value" in keys or any(map(holds_variables, (*keys, *path[:-1])))
    data = _fields(line)
    if data and is_text:
        return True
    if data is None or "#" in line:
        # A flag may be on the line before its value.
        words = [each.strip().removeprefix("- ").strip(" \\\"',[") for each in (lines[max(at - 1, 0)], line)]
        is_argument = masked(words, tuple(keys))[1] != words[1]
        return is_variable or is_argument or _has_closed_key(line) or _is_masked(data, keys)
    if is_variable and keys and (keys[-1] == "valueFrom" or keys[-1].endswith("Ref")):
        return _is_masked([{keys[-1]: data}], ["env"])
    if is_variable or "value" in data:
        # As in `{name: A, value:b}`.
        has_stray_key = any(value is None and key != _key(line) for key, value in data.items())
        return has_stray_key or _is_masked([{**_name_before(lines, at), **data}], ["env"])
    return _is_masked(data, keys)


def _is_masked(value: Any, keys: list[str]) -> bool:
    return bool(masked(value, tuple(keys)) != value)


def _fields(line: str) -> dict[str, Any] | None:
    """The keys and values of a line that is a map by itself."""
    try:
        documents = parse(line[_indent(line) :].rstrip().removesuffix(","), "")
    except YamlError:
        return None
    return documents[0].data if documents and isinstance(documents[0].data, dict) else None


def _name_before(lines: Sequence[str], at: int) -> dict[str, Any]:
    """The variable's name, if the line goes on with an item that starts with it."""
    goes_on = at and _key(lines[at]) == "value" and not lines[at].lstrip().startswith(("-", "{"))
    before = _fields(lines[at - 1]) if goes_on and lines[at - 1].lstrip().startswith("- name:") else None
    return before or {}


def _has_closed_key(line: str) -> bool:
    return any(map(secrets.is_closed_key, _KEY.findall(line)))


def _is_of_a_secret(lines: Sequence[str], at: int, parents: list[str]) -> bool:
    keys = [_key(each) for each in (lines[at], *parents)]
    is_open = any(key in _OPEN_PARTS for key in keys) and not any(
        _SECRET_PART.search(each.replace("metadata", "")) for each in (lines[at], *keys)
    )
    return not is_open and any(map(_IS_SECRET.search, _document(lines, at)))


def _parents(lines: Sequence[str], at: int) -> Iterator[str]:
    """The lines that this one is nested under, innermost first."""
    indent = _indent(lines[at])
    for line in (lines[each] for each in range(at - 1, -1, -1)):
        if indent == 0:
            return
        if line.strip() and not line.lstrip().startswith(("#", "{{")) and _indent(line) < indent:
            indent = _indent(line)
            yield line


def _document(lines: Sequence[str], at: int) -> Iterator[str]:
    for numbers in (range(at, -1, -1), range(at + 1, len(lines))):
        yield from takewhile(lambda line: not line.startswith("---"), (lines[each] for each in numbers))


def _key(line: str) -> str:
    match = _FIRST_KEY.match(line)
    return match[1] or "" if match else ""


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip(" \t-"))
