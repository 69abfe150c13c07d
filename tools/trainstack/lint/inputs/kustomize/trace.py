"""From a field of a built object back to the line that set it: in its file, a patch or a kustomization."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from trainstack.documents import ABSENT, Document, FieldPath, Location, dig, scalars_in, spelling
from trainstack.helm.values import pointer_steps
from trainstack.kube.manifest import Locator, Object, as_list, as_map, below, flatten
from trainstack.lint.inputs.kustomize.tree import Kustomization, Patch, documents_in

_MERGE_KEYS = ("mountPath", "containerPort", "port", "name")
_GENERATORS = {"ConfigMap": "configMapGenerator", "Secret": "secretGenerator"}
_SETTERS = ("namespace", "labels", "commonLabels", "commonAnnotations", "replicas")
"""The fields of a kustomization whose values appear in objects as they are written."""


@dataclass(frozen=True)
class _Fragment:
    """Part of an object as a file has it. A JSON patch gives the part at `prefix`."""

    data: Any
    locate: Locator
    prefix: tuple[str, ...] = ()


@dataclass(frozen=True)
class _Match:
    """How well a fragment explains a field."""

    is_exact: bool
    depth: int
    path: FieldPath


class BuildTracer:
    """For the objects of one build. Files are read only when a place is asked for."""

    def __init__(self, root: Kustomization, documents: Callable[[Path], list[Document]]) -> None:
        self._root = root
        self._documents = documents

    def locate(self, data: Object, origin: Path, fallback: Location, path: FieldPath) -> Location:
        """A field of a built object, which came from the file `origin`."""
        base = self._base(data, origin)
        if base is None:
            return fallback
        best, match = base, _match(base, data, path)
        is_patchable = path and path[-1] not in ("kind", "apiVersion") and path != ("metadata", "name")
        for fragment in self._patches_of(data) if is_patchable else ():
            other = _match(fragment, data, path)
            if other.is_exact or (not match.is_exact and other.depth > match.depth):
                best, match = fragment, other
        return (None if match.is_exact else self._setter(dig(data, *path))) or best.locate(match.path)

    def _base(self, data: Object, origin: Path) -> _Fragment | None:
        """The object in its file, or its generator, under a name that lacks the prefixes and suffixes."""
        documents, generator = self._documents(origin), _GENERATORS.get(str(data.get("kind")), "")
        fragments = [
            _Fragment(item, below(document.locate, prefix))
            for document in documents
            for prefix, item in flatten(document.data)
            if dig(item, "kind") == data.get("kind")
        ]
        for document in documents:
            for index, entry in enumerate(as_list(dig(document.data, generator))):
                stub = {"metadata": {"name": dig(entry, "name")}}
                fragments.append(_Fragment(stub, below(document.locate, (generator, index))))

        def likeness(fragment: _Fragment) -> tuple[int, bool]:
            same_namespace = dig(fragment.data, "metadata", "namespace") == dig(data, "metadata", "namespace")
            return len(_name(fragment.data)) if _name(fragment.data) in _name(data) else -1, same_namespace

        return max(fragments, key=likeness, default=None)

    def _patches_of(self, data: Object) -> Iterator[_Fragment]:
        for patch, fragment in self._patches:
            kind = patch.target.get("kind") or (None if patch.target else dig(fragment.data, "kind"))
            name = patch.target.get("name") if patch.target else re.escape(_name(fragment.data))
            if _fits(kind, str(data.get("kind"))) and _fits(name, _name(data)):
                yield fragment

    @cached_property
    def _patches(self) -> list[tuple[Patch, _Fragment]]:
        """Every patch of the build, in the order in which they are applied."""
        patches = (patch for node in self._root.tree() for patch in node.patches)
        return [(patch, fragment) for patch in patches for fragment in self._read(patch)]

    def _read(self, patch: Patch) -> Iterator[_Fragment]:
        for document in self._documents(patch.file):
            if patch.inline is None:
                yield from _fragments(document.data, document.locate)
            elif isinstance(text := dig(document.data, *patch.inline), str):
                for inner in documents_in(text, document.file):
                    yield from _fragments(inner.data, partial(_inside, document, patch.inline, inner))

    def _setter(self, value: Any) -> Location | None:
        """The last place at which a kustomization gives this very value, as its `namespace` does."""
        for node in reversed(self._root.tree()):
            for document in self._documents(node.file):
                for path, own in scalars_in({key: dig(document.data, key) for key in _SETTERS}):
                    if own is not None and own == value and path[-1] != "name":
                        return document.locate(path)
        return None


def _fragments(data: Any, locate: Locator) -> Iterator[_Fragment]:
    """A strategic merge patch, or each operation of a JSON patch."""
    if isinstance(data, dict):
        yield _Fragment(data, locate)
    for index, operation in enumerate(as_list(data)):
        if "value" in as_map(operation):
            prefix = pointer_steps(str(operation.get("path")))
            yield _Fragment(operation["value"], below(locate, (index, "value")), prefix)


def _inside(outer: Document, path: FieldPath, inner: Document, field: FieldPath) -> Location:
    """A field of a patch that is written as a block of text, at `path` of its kustomization."""
    start = outer.locate(path)
    first = start.line or 1
    if not re.search(r"\|[-+]?\s*$", outer.source.lines(first - 1, first)):
        return start
    place, text = inner.locate(field), outer.source.lines(first, first + 1)
    indent = len(text) - len(text.lstrip(" "))
    return Location(start.file, first + (place.line or 1), indent + (place.column or 1))


def _match(fragment: _Fragment, built: Any, path: FieldPath) -> _Match:
    """How far the fragment has the path, which it may index otherwise."""
    depth = len(fragment.prefix)
    leads_there = all(own in ("-", str(step)) for own, step in zip(fragment.prefix, path, strict=False))
    value, built = fragment.data, dig(built, *path[:depth], default=ABSENT)
    appends_another = fragment.prefix[-1:] == ("-",) and _index([value], built, 0) is None
    if not leads_there or depth > len(path) or appends_another:
        return _Match(False, -1, ())
    own: list[str | int] = []
    for step in path[depth:]:
        built = dig(built, step, default=ABSENT)
        found = _index(as_list(value), built, step) if isinstance(step, int) else step
        if found is None or dig(value, found, default=ABSENT) is ABSENT:
            return _Match(False, depth + len(own), tuple(own))
        value = value[found]
        own.append(found)
    is_exact = value == built and isinstance(value, bool) == isinstance(built, bool)
    return _Match(is_exact, len(path), tuple(own))


def _index(items: list[Any], built: Any, position: int) -> int | None:
    """Where a fragment's list has the item that the built list has at `position`."""
    key = next((each for each in _MERGE_KEYS if each in as_map(built)), None)
    same = [at for at, item in enumerate(items) if (dig(item, key) == built[key] if key else item == built)]
    if same:
        return position if position in same else same[0]
    # A name that refers to another object gets that object's prefix.
    renamed = (
        at for at, item in enumerate(items) if key and spelling(dig(item, key)) in spelling(built[key])
    )
    return next(renamed, position if not key and position < len(items) and isinstance(built, dict) else None)


def _name(data: Any) -> str:
    return spelling(dig(data, "metadata", "name") or "")


def _fits(pattern: Any, text: str) -> bool:
    """A target is a regular expression, for the name before or after it got its prefix."""
    try:
        return not pattern or re.search(str(pattern), text) is not None
    except re.error:
        return False
