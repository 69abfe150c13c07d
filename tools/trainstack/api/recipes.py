"""`resolve`, and how each other function resolves the recipes that it is given."""

import math
import os
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from trainstack.api.arguments import PathLike, checked
from trainstack.bundlefile import deployers
from trainstack.documents import FieldPath, Location, TrainstackError, format_path, limits
from trainstack.recipe.model import Component, Recipe
from trainstack.recipe.resolver import Resolver
from trainstack.trainer.versions import notes_on

__all__ = ["DEPLOYERS", "Component", "Recipe", "Spec", "resolve"]

DEPLOYERS = tuple(each.name for each in deployers.DEPLOYERS)
"""The default is the first."""


class Spec(dict[str, Any]):
    """A `spec` whose errors call a field what `name_of` says, such as the flag that set it."""

    def __init__(self, data: Mapping[str, Any], name_of: Callable[[FieldPath], str]) -> None:
        super().__init__(data)
        self.name_of = name_of


@checked
def resolve(recipe: PathLike | None = None, spec: Mapping[str, Any] | None = None) -> Recipe:
    """Resolve a named recipe or a recipe file. `spec`, shaped like a recipe's, lies over it."""
    return resolved(recipe, resolver_for(spec))


def resolver_for(spec: Mapping[str, Any] | None) -> Resolver:
    name_of = spec.name_of if isinstance(spec, Spec) else lambda path: format_path(("spec", *path))
    return Resolver(_plain(spec or {}, (), name_of), name_of)


def resolved(recipe: Recipe | PathLike | None, resolver: Resolver) -> Recipe:
    """The recipe, with what is to be said of its Trainer version among its notes."""
    if isinstance(recipe, Recipe):
        return recipe
    found = resolver(None if recipe is None else os.fspath(recipe))
    return replace(found, remarks=(*found.remarks, *notes_on(found.trainer_version)))


def local_output(output: PathLike) -> Path:
    if "://" in os.fspath(output):
        remedy = "trainstack doesn't push bundles to a registry. Push the folder with your own tool."
        raise TrainstackError("the output must be a local path", Location(os.fspath(output)), remedy)
    return Path(output)


def _plain(value: Any, path: FieldPath, name_of: Callable[[FieldPath], str]) -> Any:
    """A copy that YAML can hold, and that shares nothing with the caller's."""

    def refuse(cause: str, remedy: str) -> TrainstackError:
        return TrainstackError(cause, Location(name_of(path)), remedy)

    if len(path) > limits.NESTING:
        raise refuse(f"nesting is deeper than the limit of {limits.NESTING} levels", "Does it hold itself?")
    if isinstance(value, Mapping):
        for key in value:
            if not isinstance(key, str):
                raise refuse(f"the key {key!r} is not text", "Put it in quotes.")
        return {key: _plain(item, (*path, key), name_of) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item, (*path, at), name_of) for at, item in enumerate(value)]
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, str | int | None) or (isinstance(value, float) and math.isfinite(value)):
        return value
    raise refuse(f"YAML can't hold {value!r}", "Give text, a number, True, False, None, a list or a dict.")
