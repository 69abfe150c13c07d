"""Trees of plain data: paths to their fields, the one deep merge and the one diff."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any, TypeVar

K = TypeVar("K")
V = TypeVar("V")
FieldPath = tuple[str | int, ...]

_ESCAPES = str.maketrans({"\\": "\\\\", ".": "\\.", "[": "\\["})
ABSENT: Any = object()
"""Stands for a key or a list item that is not there, which differs from one that is null."""

ListTest = Callable[[list[Any], list[Any]], bool]


def format_path(path: Iterable[str | int], *, escape: bool = False) -> str:
    """`spec.containers[0].name`. With `escape`, keys are written as `--set` reads them."""
    text = ""
    for step in path:
        if isinstance(step, int):
            text += f"[{step}]"
        else:
            text += ("." if text else "") + (step.translate(_ESCAPES) if escape else step)
    return text


def dig(value: Any, *path: str | int, default: Any = None) -> Any:
    """The value at `path`, or `default` if any step is missing or of another type."""
    for step in path:
        if isinstance(step, int):
            if not isinstance(value, list) or not 0 <= step < len(value):
                return default
        elif not isinstance(value, dict) or step not in value:
            return default
        value = value[step]
    return value


def leaves(value: Any, path: FieldPath = ()) -> Iterator[tuple[FieldPath, Any]]:
    """What a merge treats as a whole, with its path: scalars, lists and empty maps."""
    if isinstance(value, dict) and (value or not path):
        for key, child in value.items():
            yield from leaves(child, (*path, key))
    else:
        yield path, value


def scalars_in(value: Any, path: FieldPath = ()) -> Iterator[tuple[FieldPath, Any]]:
    """Each scalar or null, through maps and lists, with its path."""
    if isinstance(value, dict | list):
        for step, child in value.items() if isinstance(value, dict) else enumerate(value):
            yield from scalars_in(child, (*path, step))
    else:
        yield path, value


def without_field(fields: Mapping[str, Any], path: FieldPath) -> dict[str, Any]:
    """A copy that lacks the field at `path`, a path through maps alone. It need not be there."""
    key, below = str(path[0]), path[1:]
    if not below:
        return {name: value for name, value in fields.items() if name != key}
    if not isinstance(fields.get(key), dict):
        return dict(fields)
    return {**fields, key: without_field(fields[key], below)}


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


@dataclass(frozen=True)
class FieldChange:
    """What two trees hold at one path. One side may be `ABSENT`."""

    path: FieldPath
    old: Any
    new: Any


def differences(
    old: Any, new: Any, path: FieldPath = (), *, by_item: ListTest = lambda old, new: True
) -> Iterator[FieldChange]:
    """Each place where two trees differ. `true` differs from `1`.

    >>> list(differences({"a": [1, 2]}, {"a": [1, 3]}))
    [Difference(path=('a', 1), old=2, new=3)]

    Two lists for which `by_item` is false are compared whole.
    """
    if isinstance(old, dict) and isinstance(new, dict):
        for key in old | new:
            yield from differences(old.get(key, ABSENT), new.get(key, ABSENT), (*path, key), by_item=by_item)
    elif isinstance(old, list) and isinstance(new, list) and by_item(old, new):
        for at, (old_item, new_item) in enumerate(zip_longest(old, new, fillvalue=ABSENT)):
            yield from differences(old_item, new_item, (*path, at), by_item=by_item)
    elif old != new or isinstance(old, bool) != isinstance(new, bool):
        yield FieldChange(path, old, new)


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


def grouped(pairs: Iterable[tuple[K, V]]) -> dict[K, list[V]]:
    """The values of each key, in their order. Any other key gives an empty list."""
    groups = defaultdict(list)
    for key, value in pairs:
        groups[key].append(value)
    return groups
