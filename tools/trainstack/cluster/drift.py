"""How a live object differs from the bundle's."""

from collections.abc import Iterator
from typing import Any

from trainstack.documents import ABSENT, FieldPath, differences, dig, format_path
from trainstack.documents.secrets import masked
from trainstack.kube.manifest import Object
from trainstack.kube.quantity import try_parse
from trainstack.kube.schemas import SchemaSet
from trainstack.kube.violations import shown
from trainstack.trainer.constants import RUNTIME_KINDS

# Nothing but their schema's defaults changes these, so a field that was added is drift too.
_EXACT_KINDS = (*RUNTIME_KINDS, "ConfigMap")
_NOT_COMPARED = ("apiVersion", "kind", "metadata", "status", "stringData")
_LONGEST_SHOWN = 60


def drift(wanted: Object, found: Object, schemas: SchemaSet, *, show_secrets: bool = False) -> list[str]:
    """A phrase for each field that differs. Labels and annotations may be added freely."""
    kind = wanted["kind"]
    if kind in RUNTIME_KINDS:
        wanted, found = schemas.check(wanted).data, schemas.check({**found, "kind": kind}).data
    changes = list(_changes(_content(wanted), _content(found), (), exact=kind in _EXACT_KINDS))
    for path in (("metadata", "labels"), ("metadata", "annotations")):
        changes += _changes(dig(wanted, *path) or {}, dig(found, *path) or {}, path, exact=False)
    if show_secrets or not changes:
        return [_phrase(*change, secret=False) for change in changes]
    wanted, found = masked(wanted), masked({**found, "kind": kind})
    return [
        _phrase(path, old, new, secret=(dig(wanted, *path), dig(found, *path)) != (old, new))
        for path, old, new in changes
    ]


def _content(item: Object) -> Object:
    return {key: value for key, value in item.items() if key not in _NOT_COMPARED}


def _changes(
    wanted: Any, found: Any, root: FieldPath, *, exact: bool
) -> Iterator[tuple[FieldPath, Any, Any]]:
    """None stands for a side that is absent. An item that was added to a list always counts."""
    for change in differences(wanted, found, root):
        old, new = (None if side is ABSENT else side for side in (change.old, change.new))
        is_added_item = change.old is ABSENT and isinstance(change.path[-1], int)
        if is_added_item or not _is_same(old, new, change.path, exact=exact):
            yield change.path, old, new


def _is_same(wanted: Any, found: Any, path: FieldPath, *, exact: bool) -> bool:
    # Go types drop empty values and rewrite quantities. In a runtime, `torch: {}` means something.
    if found is None and not wanted:
        return wanted is None or not exact or path[0] != "spec"
    if wanted is None:
        return not exact
    is_amount = any(
        str(step).endswith(("limits", "requests", "hard", "Quota", "Limit")) for step in path[-2:]
    )
    return bool(
        wanted == found
        or (is_amount and try_parse(wanted) is not None and try_parse(wanted) == try_parse(found))
    )


def _phrase(path: FieldPath, wanted: Any, found: Any, *, secret: bool) -> str:
    where = format_path(path)
    if wanted is None or found is None:
        return f"{where} was {'added' if wanted is None else 'removed'}"
    if secret or any(
        isinstance(each, dict | list) or len(str(each)) > _LONGEST_SHOWN for each in (wanted, found)
    ):
        return f"{where} was changed"
    return f"{where} is {shown(found)}, not {shown(wanted)}"
