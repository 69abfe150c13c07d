"""The function behind `diff`."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from trainstack.api.arguments import PathLike, checked, format_named
from trainstack.api.recipes import resolved, resolver_for
from trainstack.bundle.build import outline
from trainstack.bundle.diff import Change, changes_between
from trainstack.bundle.diff_formats import FORMATS
from trainstack.bundle.fleet import contents
from trainstack.bundle.folder import read_bundle
from trainstack.bundle.model import Bundle
from trainstack.bundle.workers import on_all_cores
from trainstack.documents import Location, TrainstackError
from trainstack.recipe.model import Recipe
from trainstack.trainer.versions import notes_on

__all__ = ["Change", "Comparison", "diff"]


@dataclass(frozen=True)
class Comparison:
    changes: tuple[Change, ...]
    notes: tuple[str, ...]

    def formatted(self, form: str = "text") -> str:
        """The changes as text, markdown or json."""
        return format_named(form, FORMATS)(self.changes)


@checked
def diff(
    old: Recipe | PathLike,
    new: Recipe | PathLike,
    spec: Mapping[str, Any] | None = None,
    *,
    show_secrets: bool = False,
) -> Comparison:
    """What differs between two recipes, bundles or fleets. `spec` lies over each unresolved recipe."""
    resolver = resolver_for(spec)

    def load(side: Recipe | PathLike) -> Bundle:
        if isinstance(side, Recipe) or not Path(side).is_dir():
            return outline(resolved(side, resolver))
        return read_bundle(Path(side))

    def compare(*sides: Bundle) -> Comparison:
        notes = dict.fromkeys(note for side in sides for note in notes_on(side.index.trainer_version))
        return Comparison(tuple(changes_between(*sides, show_secrets=show_secrets)), tuple(notes))

    fleets = [None if isinstance(each, Recipe) else contents(Path(each), resolver) for each in (old, new)]
    (before, old_skipped), (after, new_skipped) = (each or ({}, {}) for each in fleets)
    if None in fleets:
        if before or after:
            fleet, single = (old, "NEW") if before else (new, "OLD")
            remedy = "Name two fleets, or one of its bundles or recipes."
            raise TrainstackError(f"this is a fleet, and {single} is not", Location(str(fleet)), remedy)
        return compare(load(old), load(new))
    if not (before or after):
        raise TrainstackError(f"neither {old} nor {new} holds a bundle or a recipe")

    def load_member(path: Path) -> Bundle:
        try:
            return load(path)
        except TrainstackError as error:
            if str(path) in str(error):
                raise
            raise TrainstackError(str(error), Location(str(path))) from None

    def compare_member(name: str) -> Comparison:
        sides = [load_member(fleet[name]) for fleet in (before, after) if name in fleet]
        if len(sides) == 2:
            return compare(*sides)
        return Comparison((Change("added" if name in after else "removed", "bundle", ()),), ())

    names = sorted(before | after)
    found = dict(zip(names, on_all_cores(compare_member, names), strict=True))
    changes = (replace(each, bundle=name) for name in names for each in found[name].changes)
    notes = [*old_skipped.values(), *new_skipped.values()]
    notes += (note for each in found.values() for note in each.notes)
    return Comparison(tuple(changes), tuple(dict.fromkeys(notes)))
