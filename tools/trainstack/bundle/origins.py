"""Where each field of the bundle's own objects comes from, so that an error can point at the user's value.

Templates get a component's values as `traced` gives them: each text and number knows its own place among
those values. It keeps that place wherever it is copied, until `plain` takes it off for lint and the writer.

>>> values = traced({"shmSizeLimit": "7"}, Origin("training-runtimes", ()))
>>> volume = {"name": "shm", "emptyDir": {"sizeLimit": values["shmSizeLimit"]}}
>>> [str(origin) for _, origin in origins_in(volume)]
['training-runtimes:shmSizeLimit']
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import takewhile
from typing import Any

from trainstack.documents import ABSENT, FieldPath, Location, TrainstackError, dig, format_path, is_built_in
from trainstack.documents.scalars import SpeltFloat, SpeltInt, spelling
from trainstack.kube.manifest import Object, as_map
from trainstack.recipe.model import Component, Recipe


@dataclass(frozen=True)
class Origin:
    """A place among a component's values. As text it ends at the first list, which is set as a whole."""

    component: str
    path: FieldPath

    def __str__(self) -> str:
        return f"{self.component}:{format_path(takewhile(lambda step: isinstance(step, str), self.path))}"

    def in_users_input(self, recipe: Recipe) -> Location | None:
        """The flag or the line that set the value, unless the built-in catalog did."""
        component = recipe.component(self.component)
        if not component or not component.setting_of(self.path):
            return None
        where = component.locate(self.path)
        return None if is_built_in(where.file) else where


class _Text(str):
    origin: Origin


class _Integer(SpeltInt):
    origin: Origin


class _Real(SpeltFloat):
    origin: Origin


def traced(value: Any, origin: Origin | None) -> Any:
    """A copy in which each text and number knows its origin. A key stands in for a boolean or a null."""
    if origin is None or value is None or isinstance(value, bool):
        return value
    if isinstance(value, list):
        return [traced(item, Origin(origin.component, (*origin.path, at))) for at, item in enumerate(value)]
    if isinstance(value, dict):
        fields = {}
        is_set_whole = any(isinstance(step, int) or step == "env" for step in origin.path)
        for key, item in value.items():
            inner = Origin(origin.component, (*origin.path, key))
            # Several layers fill a map, so its own key is nobody's.
            is_shared = item and isinstance(item, dict) and not is_set_whole
            fields[key if is_shared else traced(key, inner)] = traced(item, inner)
        return fields
    copy: _Text | _Integer | _Real
    if isinstance(value, str):
        copy = _Text(value)
    else:
        copy = _Integer(value) if isinstance(value, int) else _Real(value)
        copy.text = spelling(value)
    copy.origin = origin
    return copy


def origin_of(value: object) -> Origin | None:
    return value.origin if isinstance(value, _Text | _Integer | _Real) else None


def as_text(value: Any) -> Any:
    """A scalar as it was spelt, with its origin."""
    return traced(spelling(value), origin_of(value))


def plain(value: Any) -> Any:
    """The value as JSON would give it back: with no origins, no spellings and no tuples."""
    if type(value) is str or value is None or isinstance(value, bool):
        return value
    if isinstance(value, dict):
        return {plain(spelling(key)): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, int | float):
        return value + 0
    # One of Jinja's undefined names raises its own error as soon as it is printed.
    raise TypeError(f"{type(value).__name__} is not data: {value}")


def origins_in(value: Any) -> Iterator[tuple[Any, Origin]]:
    """Each traced key and scalar, with its origin."""
    if isinstance(value, dict):
        yield from origins_in([*value, *value.values()])
    elif isinstance(value, list | tuple):
        for item in value:
            yield from origins_in(item)
    elif origin := origin_of(value):
        yield value, origin


def origin_at(fields: Any, path: FieldPath, *, of_key: bool = False) -> Origin | None:
    """That of the scalar at `path`, or else that of its key."""
    own = None if of_key else origin_of(dig(fields, *path))
    parent = dig(fields, *path[:-1])
    keys = parent if path and isinstance(parent, dict) else ()
    return own or next((origin_of(key) for key in keys if key == path[-1]), None)


def users_origin_near(
    fields: Object, path: FieldPath, runtime: Object, message: str, recipe: Recipe
) -> Origin | None:
    """The user's setting behind a fault in a field that is not itself theirs, such as a whole volume.

    It is the one that the `message` quotes: in that field, beside it, or in the `runtime` that the object is
    or runs on. If none is quoted, it is the one that set all of the user's values in or beside the field.
    """
    while dig(fields, *path, default=ABSENT) is ABSENT:
        path = path[:-1]
    is_item = bool(path) and isinstance(path[-1], int)
    near = [dig(fields, *each) for each in ([path] if is_item else [path, path[:-1]])]
    # A whole pod or container has too many settings for any to be named without a reason.
    near = [each for each in near if as_map(each).keys().isdisjoint(("spec", "containers", "image"))]
    given = [[x for x in origins_in(place) if x[1].in_users_input(recipe)] for place in (*near, runtime)]
    words = set(re.findall(r"[-\w./]*\w", message))
    for pairs in given:
        if quoted := [(spelling(value), origin) for value, origin in pairs if spelling(value) in words]:
            return max(quoted, key=lambda pair: len(pair[0]))[1]
    origins = next(([origin for _, origin in pairs] for pairs in given[:-1] if pairs), [])
    steps = zip(*(each.path for each in origins), strict=False)
    shared = tuple(alike[0] for alike in takewhile(lambda alike: len(set(alike)) == 1, steps))
    return Origin(origins[0].component, shared) if shared else None


class SettingError(TrainstackError):
    """A setting can't work. It may be one of ours that the user broke, by a value at one of `causes`."""

    def __init__(self, path: FieldPath, complaint: str, causes: Sequence[FieldPath] = ()) -> None:
        super().__init__(complaint)
        self.path = path
        self.causes = causes

    def placed(self, component: Component, recipe: Recipe) -> TrainstackError:
        """The error at the flag or the line that is to blame."""
        cause = f"{component.name}:{format_path(self.path)}: {self.cause}"
        for path in (self.path, *self.causes):
            origin = Origin(component.name, path)
            if where := origin.in_users_input(recipe):
                return TrainstackError(cause if path == self.path else f"because of {origin}: {cause}", where)
        # A missing field has no line of its own, so its nearest ancestor's is given.
        paths = (self.path[:length] for length in range(len(self.path), 0, -1))
        return TrainstackError(cause, component.locate(next(filter(component.setting_of, paths), self.path)))
