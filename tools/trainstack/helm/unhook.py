"""Turning the lasting hooks of a Go-template manifest into plain objects."""

import re
from collections.abc import Iterable

from trainstack.documents import TrainstackError
from trainstack.documents.editing import Edit, apply_edits, find_key, line_starts, remove_entry
from trainstack.helm.hooks import HOOK, HOOK_KEYS, annotation
from trainstack.helm.lifecycle import Lifecycle
from trainstack.helm.templates.mask import masked_objects
from trainstack.kube.manifest import Manifest

_ANNOTATIONS = re.compile(r"^ *annotations:[ \t]*\r?\n\Z", re.MULTILINE)
_ACTION_NEXT = re.compile(r"(?:\s*#[^\n]*+)*+\s*\{\{")


def drop_lasting_hooks(text: str, file: str, beside: Iterable[str] = ()) -> tuple[str, list[str]]:
    """The template without the hook annotations of its lasting objects, and the titles of those objects.

    Jobs, Pods and what only they use stay hooks. `beside` holds the texts of the release's other
    templates, whose Jobs may use this one's objects.
    """
    if HOOK not in text:
        return text, []
    objects, _ = masked_objects(text, file)
    others = [each for other in beside if other != text for each in masked_objects(other, "")[0]]
    lifecycle = Lifecycle([*objects, *others])
    lasting = [each for each in objects if each in lifecycle.hooks and lifecycle.is_lasting(each)]
    starts = line_starts(text)
    edits = [edit for manifest in lasting for edit in _removals(manifest, text, starts)]
    return apply_edits(text, edits), [manifest.title for manifest in lasting]


def _removals(manifest: Manifest, text: str, starts: list[int]) -> list[Edit]:
    keys = [key for key in manifest.annotations if key in HOOK_KEYS]
    edits = [_removal(manifest, key, text, starts) for key in keys]
    # An `annotations:` with nothing left below it goes too, unless an action may print more.
    first = min(edit.start for edit in edits)
    header = _ANNOTATIONS.search(text, max(first - 200, 0), first)
    is_empty = len(keys) == len(manifest.annotations)
    if header and is_empty and not _ACTION_NEXT.match(apply_edits(text, edits), first):
        edits.append(Edit(header.start(), header.end(), ""))
    return edits


def _removal(manifest: Manifest, name: str, text: str, starts: list[int]) -> Edit:
    where = manifest.locate(annotation(name))
    at = find_key(text, starts, where, name)
    edit = None if at is None else remove_entry(text, at)
    if not edit:
        cause = f"can't remove '{name}' from {manifest.title} as it is written"
        raise TrainstackError(cause, where, "Put the annotation on a line of its own, or remove it.")
    return edit
