"""Which recipes a command names, the folder that each one's bundle goes to, and what is passed over."""

import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from trainstack.bundle.checksums import CHECKSUMS_FILE
from trainstack.bundlefile.index import bundles_in, is_bundle
from trainstack.documents import Location, TrainstackError
from trainstack.recipe.fleet_files import entries, looks_like_recipe, recipes_below, recipes_in, why_unread
from trainstack.recipe.recipe_files import extended_by
from trainstack.recipe.request import RECIPE_ENDINGS
from trainstack.recipe.resolver import Resolver

_NO_RECIPE = "which is not a recipe by itself."
_TOO_DEEP = "as no recipe in a subfolder is built."

Members = Mapping[Path, str | None]
"""The recipe of each bundle's folder: a file, a name, or None when the flags say everything."""
Skipped = dict[Path, str]
"""The files and subfolders of a fleet's folder that are no members, each with a note that says why."""


def fleet(recipes: Sequence[str], output: Path, resolver: Resolver) -> tuple[Members, Skipped]:
    """One recipe goes to `output`. Several, or a folder of them, go to a subfolder each.

    A word is a named recipe, even if a folder has its name.
    """
    folders = [each for each in dict.fromkeys(recipes) if each != "-" and Path(each).is_dir()]
    if any(os.sep not in each for each in folders):  # Only then is the catalog needed this early.
        folders = [each for each in folders if each not in resolver.catalog.recipes()]
    if len(recipes) <= 1 and not folders:
        return {output: recipes[0] if recipes else None}, {}
    sources: list[str] = []
    for recipe in dict.fromkeys(recipes):
        if recipe == "-":
            raise TrainstackError("a recipe on stdin has no name for its folder", remedy="Give it alone.")
        sources += _recipes_of(recipe) if recipe in folders else [recipe]
    named = _by_folder(dict.fromkeys(sources), output)
    # A shared file that has a bundle was once a whole recipe, so its error is reported.
    shared = resolver.shared_only([each for each in sources if os.path.isfile(each)])
    members = {folder: each for folder, each in named.items() if each not in shared or is_bundle(folder)}
    members = members or named  # They all extend each other, which is an error of each.
    reasons: dict[Path, str] = {}
    for folder in folders:
        reasons |= _others(Path(folder), [*sources, *folders, output, *members], sources)
    reasons |= {Path(each): _NO_RECIPE for folder, each in named.items() if folder not in members}
    return members, _noted(reasons)


def _recipes_of(folder: str) -> list[str]:
    if files := recipes_in(Path(folder)):
        return list(map(str, files))
    notes = ["Recipes are *.yaml files at its top.", *_noted(_others(Path(folder))).values()]
    raise TrainstackError("this folder holds no recipe", Location(folder), "\nnote: ".join(notes))


def _by_folder(sources: Iterable[str], output: Path) -> dict[Path, str]:
    named: dict[Path, str] = {}
    first: dict[str, str] = {}  # By the name in small letters, as some file systems ignore case.
    for source in sources:
        path = Path(source)
        folder = output / (path.stem if path.suffix.lower() in RECIPE_ENDINGS else path.name)
        if (other := first.setdefault(folder.name.lower(), source)) != source:
            cause = f"{other} and {source} would both be written to {folder}"
            raise TrainstackError(cause, remedy="Rename one of them.")
        named[folder] = source
    return named


def _others(folder: Path, taken: Iterable[str | Path] = (), recipes: Iterable[str] = ()) -> dict[Path, str]:
    """Why each entry that the command has not `taken` is left. `recipes` may extend some of them."""
    known = set(map(os.path.abspath, taken))
    others = [each for each in entries(folder) if os.path.abspath(each) not in known]
    extended = extended_by(recipes) if others else set()
    reasons = {}
    for entry in others:
        if not entry.is_dir():
            why = why_unread(entry)
            is_meant = why and looks_like_recipe(entry) and os.path.realpath(entry) not in extended
            reasons[entry] = f"as {why}. If it is a cluster's recipe, rename it." if is_meant else _NO_RECIPE
        elif below := [each for each in recipes_below(entry) if os.path.realpath(each) not in extended]:
            for each in below:
                if os.path.abspath(each) not in known:
                    reasons[each] = f"{_TOO_DEEP} {each.parent} can be given as a fleet of its own."
        else:
            reasons[entry] = _TOO_DEEP
    return reasons


def _noted(reasons: Mapping[Path, str]) -> Skipped:
    return {path: f"Skipped {path}, {reason}" for path, reason in reasons.items()}


def contents(folder: Path, resolver: Resolver) -> tuple[dict[str, Path], Skipped] | None:
    """A fleet's bundles or else its recipes, by name. None for what is no fleet, such as one bundle."""
    if not folder.is_dir() or is_bundle(folder):
        return None
    if bundles := bundles_in(folder):
        others = [each for each in entries(folder) if each not in bundles]
        skipped = _noted(dict.fromkeys(others, "which is not one of this fleet's bundles."))
        return {each.name: each for each in bundles}, skipped
    if all(each.name.startswith(".") for each in folder.iterdir()):
        return {}, _noted(_others(folder))
    if (folder / CHECKSUMS_FILE).exists() or not (recipes_in(folder) or any(recipes_below(folder))):
        return None
    # With a separator it is never taken for a named recipe.
    members, skipped = fleet([os.path.join(os.curdir, folder)], folder, resolver)
    return {each.name: Path(str(recipe)) for each, recipe in members.items()}, skipped


def orphans(output: Path, members: Members) -> list[Path]:
    """The bundles beside a fleet's whose recipe is gone: it is no member, nor does it lie beside one."""
    unknown = [each for each in bundles_in(output) if each not in members]
    homes = {Path(each).parent for each in members.values() if each and os.path.isfile(each)}
    beside = {file.stem for home in homes for file in recipes_in(home)} if unknown else set()
    return [each for each in unknown if each.name not in beside]
