"""Reading a Go template as YAML without rendering it: placeholders stand for its actions."""

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache
from typing import Any, Literal

from trainstack.documents import Document, YamlError, scan
from trainstack.helm.templates import CLOSE, OPEN
from trainstack.helm.templates.gotemplate import STRING, Action, Node, Text, parse_template, unquote
from trainstack.kube.manifest import Manifest, manifests_of

Branches = Literal["first", "last", "all"]

PLACEHOLDER = re.compile(f"{OPEN}[^{OPEN}{CLOSE}\n]*+{CLOSE}")

_LITERAL_BRACES = '{{ "{{" }}'
_PRINTS_NOTHING = re.compile(r"\$\w*\s*:?=|(?:fail|break|continue)\b")
_PRINTS_LINES = re.compile(
    rf"^(?:[ \t]*+{PLACEHOLDER.pattern})+[ \t]*+$"
    rf"|(?={OPEN}[^{OPEN}{CLOSE}\n]*\bnindent ){PLACEHOLDER.pattern}",
    re.MULTILINE,
)


def static_text(source: str) -> str | None:
    """What a template renders to, if its only actions stand for a literal `{{`."""
    parts = source.split(_LITERAL_BRACES)
    return None if any("{{" in part for part in parts) else "{{".join(parts)


def mask(source: str, branches: Branches) -> str:
    """The template with a placeholder for each printing action. Every line keeps its number."""
    output: list[str] = []
    line = 1
    for piece in _printed(parse_template(source), branches):
        head, newline, tail = piece.text.partition("\n")
        output.append(head)
        if newline:
            output.append("\n" * (piece.line + 1 - line) + tail)
            line = piece.line + 1 + tail.count("\n")
    return "".join(output)


def masked_objects(source: str, file: str, **traits: Any) -> tuple[list[Manifest], list[YamlError]]:
    """The objects that a template can print, and the places that can't be read without rendering it.

    Each condition is read once as true and once as false, so an object may come in two forms.
    """
    objects, faults = _read_masked(source, file, tuple(traits.items()))
    # Each release needs objects of its own, as they are told apart by identity.
    return [replace(each) for each in objects], list(faults)


@lru_cache(maxsize=64)
def _read_masked(
    source: str, file: str, traits: tuple[tuple[str, Any], ...]
) -> tuple[list[Manifest], list[YamlError]]:
    """The bundles of a fleet share most of their templates."""
    objects: dict[object, Manifest] = {}
    faults: dict[object, YamlError] = {}
    for text in dict.fromkeys(masked_yaml(source, branches) for branches in ("first", "last")):
        for item in scan(text, file):
            if isinstance(item, Document):
                for each in manifests_of(item, file, masked=True, **dict(traits)):
                    objects.setdefault((each.locate(("kind",)), each.name, repr(each.annotations)), each)
            elif item.kind != "duplicate-key":
                faults.setdefault(item.location, item)
    return list(objects.values()), list(faults.values())


def masked_yaml(source: str, branches: Branches) -> str:
    """`mask`, less the placeholders that stand for whole lines, which would not parse."""
    return _PRINTS_LINES.sub("", mask(source, branches))


def _printed(nodes: list[Node], branches: Branches) -> Iterator[Text]:
    for node in nodes:
        if isinstance(node, Text):
            yield node
        elif isinstance(node, Action):
            yield Text(_placeholder(node.body), node.line)
        elif node.branches[0].keyword != "define":
            arms = node.branches
            for arm in {"first": arms[:1], "last": arms[-1:], "all": arms}[branches]:
                yield from _printed(arm.nodes, branches)


def _placeholder(body: str) -> str:
    if _PRINTS_NOTHING.match(body):
        return ""
    if re.fullmatch(STRING, body) and "\n" not in unquote(body):
        return unquote(body)
    words = re.sub(r"[^\w.$|()-]+", " ", re.sub(r"\|\s*+s?quote$", "", body))
    return f"{OPEN}{words.strip()}{CLOSE}"
