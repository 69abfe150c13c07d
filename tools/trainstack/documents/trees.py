"""The one deep merge and the one diff of plain data."""

from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any, NamedTuple

from trainstack.documents.paths import FieldPath

ABSENT: Any = object()
"""Stands for a key or a list item that is not there, which differs from one that is null."""

ListTest = Callable[[list[Any], list[Any]], bool]


def merge(*layers: Mapping[str, Any], null_erases: bool = False) -> dict[str, Any]:
    """The layers as one, lowest first. Maps merge deeply, and anything else replaces what is below it.

    >>> merge({"a": {"x": 1, "y": [1]}}, {"a": {"x": None, "y": [2]}})
    {'a': {'x': None, 'y': [2]}}

    The null stays, so that Helm later drops the chart's default. With `null_erases` it drops the key now.
    """
    merged = dict(layers[0]) if layers else {}
    for layer in layers[1:]:
        for key, value in layer.items():
            below = merged.get(key, ABSENT)
            if isinstance(value, dict) and isinstance(below, dict):
                merged[key] = merge(below, value, null_erases=null_erases)
            elif null_erases and value is None and below is not ABSENT:
                del merged[key]
            else:
                merged[key] = value
    return merged


class Difference(NamedTuple):
    """What two trees hold at one path. One side may be `ABSENT`."""

    path: FieldPath
    old: Any
    new: Any


def differences(
    old: Any, new: Any, path: FieldPath = (), *, by_item: ListTest = lambda old, new: True
) -> Iterator[Difference]:
    """Each place where two trees differ. `true` differs from `1`.

    >>> list(differences({"a": [1, 2]}, {"a": [1, 3]}))
    [Difference(path=('a', 1), old=2, new=3)]

    Two lists for which `by_item` is false are compared whole.
    """
    if isinstance(old, dict) and isinstance(new, dict):
        for key in old | new:
            yield from differences(old.get(key, ABSENT), new.get(key, ABSENT), (*path, key), by_item=by_item)
    elif isinstance(old, list) and isinstance(new, list) and by_item(old, new):
        for at in range(max(len(old), len(new))):
            yield from differences(_item(old, at), _item(new, at), (*path, at), by_item=by_item)
    elif old != new or isinstance(old, bool) != isinstance(new, bool):
        yield Difference(path, old, new)


def _item(items: list[Any], at: int) -> Any:
    return items[at] if at < len(items) else ABSENT


def without_nulls(value: Any, keep: Collection[str] = (), *, in_lists: bool = True) -> Any:
    """The value without the fields that are null. What lies under a key in `keep` is untouched."""
    if isinstance(value, list) and in_lists:
        return [without_nulls(item, keep) for item in value]
    if not isinstance(value, dict):
        return value
    return {
        key: item if type(item) is str or key in keep else without_nulls(item, keep, in_lists=in_lists)
        for key, item in value.items()
        if item is not None
    }
