"""Paths to fields inside a document."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

FieldPath = tuple[str | int, ...]

_ESCAPES = str.maketrans({"\\": "\\\\", ".": "\\.", "[": "\\["})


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
