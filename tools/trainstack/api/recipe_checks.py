"""The recipes among lint's inputs: what `trainstack bundle` would say of each, with nothing written."""

import os
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import replace
from pathlib import Path

from trainstack.api.recipes import resolver_for
from trainstack.bundle.build import findings_on
from trainstack.documents import Location, TrainstackError, YamlError, is_built_in
from trainstack.kube.violations import Violation
from trainstack.lint.inputs.files import fault, sentence
from trainstack.lint.model import Unchecked
from trainstack.lint.reading import Reading
from trainstack.recipe.criteria import NoCriteriaError
from trainstack.recipe.fleet_files import entries, looks_like_recipe, why_unread
from trainstack.recipe.recipe_files import extended_by
from trainstack.recipe.resolver import Resolver


def check_recipes(reading: Reading, files: Mapping[Path, bool], excludes: Callable[[Path], bool]) -> Reading:
    """The reading, with the results for its recipes. `files` were read, each marked as named or found."""
    reading = _with_whole_fleets(reading, files, excludes)
    resolve, extended = resolver_for(None), extended_by(reading.recipes)
    results = [each for file in reading.recipes for each in _results(file, resolve, extended)]
    return replace(reading, results=(*reading.results, *results))


def _with_whole_fleets(
    reading: Reading, files: Mapping[Path, bool], excludes: Callable[[Path], bool]
) -> Reading:
    """Add what else `bundle` would build where a recipe was found. Name what it would pass over."""
    folders = {Path(each).parent for each in reading.recipes if files.get(Path(each)) is False}
    read = files.keys() - set(reading.skipped)
    added, gaps = [], []
    for path in (each for folder in sorted(folders) for each in entries(folder)):
        if path in read or excludes(path) or not looks_like_recipe(path):
            continue
        if why := why_unread(path):
            reason = f"this looks like a recipe, but is not in its folder's fleet, as {why}"
            gaps.append(Unchecked(Location(str(path)), reason))
        else:
            added.append(path)
    reading = replace(reading, skipped=tuple(each for each in reading.skipped if each not in added))
    return Reading.join([reading, Reading(results=tuple(gaps), recipes=tuple(map(str, added)))])


def _results(file: str, resolve: Resolver, extended: Collection[str]) -> Iterator[Violation | Unchecked]:
    """A file that another extends may be partial. It is then checked only as a part of that one."""
    try:
        for each in findings_on(resolve(file)):
            if isinstance(each, str):
                yield Unchecked(Location(file), each)
                continue
            where, message = _placed(file, Location(each.file, each.line), each.message)
            yield Violation(each.rule, (), message, severity=each.severity, subject=where)
    except YamlError as error:
        yield fault(error)
    except TrainstackError as error:
        if os.path.realpath(file) in extended:
            return
        if isinstance(error, NoCriteriaError):
            reason = "this recipe has no criteria, so only its form was checked. Lint one that extends it"
            yield Unchecked(Location(file), reason)
        else:
            where, message = _placed(file, error.location, sentence(" ".join(error.message.split())))
            yield Violation("release/recipe", (), message, subject=where)


def _placed(recipe: str, where: Location | None, message: str) -> tuple[Location, str]:
    """In the file at fault if that is the user's, and else in the recipe."""
    if where is None or Path(where.file) == Path(recipe):
        return where or Location(recipe), message
    if Path(where.file).is_file() and not is_built_in(where.file):
        return where, f"{message} Found with the recipe {recipe}."
    return Location(recipe), f"{message} Found at {where}."
