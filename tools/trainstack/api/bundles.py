"""The functions behind `bundle`. For one recipe or a fleet, each bundle goes through `_make` and `_write`."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import partial
from pathlib import Path
from typing import Any

from trainstack.api.arguments import PathLike, checked
from trainstack.api.recipes import local_output, resolved, resolver_for
from trainstack.bundle.build import build
from trainstack.bundle.checksums import Drift
from trainstack.bundle.deployers import place_in_git
from trainstack.bundle.fleet import fleet, orphans
from trainstack.bundle.folder import pending, write_bundle
from trainstack.bundlefile.index import BundleIndex, Release, is_bundle
from trainstack.documents import TrainstackError
from trainstack.documents.precious import ProtectedInputs
from trainstack.documents.secrets import masked_flag
from trainstack.lint.model import RefusedError
from trainstack.recipe.model import Recipe
from trainstack.recipe.resolver import Resolver

__all__ = ["BundleIndex", "Outcome", "Outcomes", "RefusedError", "Release", "bundle", "bundle_fleet"]


@dataclass(frozen=True)
class NotedIndex(BundleIndex):
    """A new bundle's index, with the warnings and notices that came with it."""

    notes: tuple[str, ...] = field(default=(), compare=False)


@dataclass(frozen=True)
class Outcome:
    """What became of one recipe of a fleet. It has either an `index` or an `error`."""

    recipe: str | None
    folder: Path
    index: NotedIndex | None = None
    error: TrainstackError | None = None
    changed: bool = False
    """Whether the folder was written or, in a check, would be."""
    drift: Drift | None = None
    """In a check, how the folder differs. None if it is missing."""

    @property
    def notes(self) -> tuple[str, ...]:
        return self.index.notes if self.index else ()

    def named_error(self) -> str:
        """Its error, starting with its recipe."""
        text = str(self.error)
        return text if text.startswith(f"{self.recipe}:") else f"{masked_flag(str(self.recipe))}: {text}"


@dataclass(frozen=True)
class Outcomes:
    members: tuple[Outcome, ...]
    several: bool
    """Whether each bundle has a subfolder of the output."""
    skipped: tuple[Path, ...]
    """What else a folder of recipes holds, such as values, shared settings and subfolders."""
    notes: tuple[str, ...]
    """Why each of those was skipped, and then which bundles would overwrite each other in Git."""
    orphan_notes: Mapping[Path, str]

    def orphans(self) -> list[Path]:
        """The bundles in the output whose recipe is gone. Nothing removes them."""
        return list(self.orphan_notes)


_Made = tuple[Outcome, Mapping[str, bytes], list[str]]
"""An outcome so far, the files to be written, and the paths that were read. It passes between processes."""


@checked
def bundle(recipe: Recipe | PathLike, output: PathLike, *, force: bool = False) -> NotedIndex:
    """Write a bundle and return its index. Raises `RefusedError` if a lint rule refuses it."""
    folder = local_output(output)
    given = recipe if isinstance(recipe, Recipe) else os.fspath(recipe)
    (outcome,) = _write([_make((folder, given), resolver_for(None), force=force, check=False)], force=force)
    if outcome.error:
        raise outcome.error
    assert outcome.index
    return outcome.index


@checked
def bundle_fleet(
    recipes: Iterable[PathLike],
    output: PathLike,
    spec: Mapping[str, Any] | None = None,
    *,
    force: bool = False,
    check: bool = False,
    progress: Callable[[int, int], None] = lambda done, total: None,
) -> Outcomes:
    """Write a bundle for each recipe, or with `check` only compare it. A bad one doesn't stop the rest."""
    folder, resolver = local_output(output), resolver_for(spec)
    members, skipped = fleet([os.fspath(each) for each in recipes], folder, resolver)
    make = partial(_make, resolver=resolver, force=force, check=check)
    if several := folder not in members:
        from trainstack.bundle.workers import on_all_cores

        made = on_all_cores(make, list(members.items()), progress)
    else:
        made = [make(*members.items())]
        progress(1, 1)
    outcomes = [outcome for outcome, _, _ in made] if check else _write(made, force=force)
    gone = {
        each: f"{each} has no recipe here. If its cluster is gone, remove the folder."
        for each in (orphans(folder, members) if several else ())
    }
    notes = (*skipped.values(), *_shared_repo_paths(outcomes))
    return Outcomes(tuple(outcomes), several, tuple(skipped), notes, gone)


def _make(member: tuple[Path, Recipe | str | None], resolver: Resolver, *, force: bool, check: bool) -> _Made:
    folder, given = member
    name = given if isinstance(given, str) else None
    inputs: list[str] = []
    try:
        recipe = resolved(given, resolver)
        try:
            made = build(recipe, folder, relock=force)
        finally:
            inputs += map(str, _inputs_of(recipe, folder))
        drift = pending(made.files, folder) if check else None
    except (TrainstackError, OSError) as error:
        failure = error if isinstance(error, TrainstackError) else TrainstackError.of(error)
        return Outcome(name, folder, error=failure), {}, inputs or list(map(str, resolver.inputs(name)))
    notes = made.remarks if check else tuple(dict.fromkeys((*made.index.notices, *made.remarks)))
    facts = {each.name: getattr(made.index, each.name) for each in fields(made.index)}
    outcome = Outcome(name, folder, NotedIndex(**facts, notes=notes), changed=drift != Drift(), drift=drift)
    return outcome, {} if check else made.files, inputs


def _write(made: Sequence[_Made], *, force: bool) -> list[Outcome]:
    # One recipe's folder may hold what another reads, so nothing is written until all are read.
    inputs = ProtectedInputs(map(Path, dict.fromkeys(path for _, _, paths in made for path in paths)))

    def written(outcome: Outcome, files: Mapping[str, bytes]) -> Outcome:
        try:
            return replace(outcome, changed=write_bundle(files, outcome.folder, force=force, inputs=inputs))
        except TrainstackError as error:
            return Outcome(outcome.recipe, outcome.folder, error=error)

    return [outcome if outcome.error else written(outcome, files) for outcome, files, _ in made]


def _inputs_of(recipe: Recipe, folder: Path) -> Iterator[Path]:
    """What the bundle in `folder` is made from. It may lie beside the charts of --charts, not in one."""
    yield from recipe.inputs
    yield from recipe.catalog.paths  # By now also the files that its templates read.
    if charts := recipe.options.charts:
        yield charts
        root, target = charts.resolve(), folder.resolve()
        above = [each for each in (target, *target.parents) if each.is_relative_to(root)]
        if any((each / "Chart.yaml").is_file() and not is_bundle(each) for each in above):
            yield folder


def _shared_repo_paths(outcomes: Iterable[Outcome]) -> Iterator[str]:
    """A note on each group of bundles that a GitOps controller would look for in one place."""
    groups: dict[tuple[str, ...], list[str]] = {}
    for each in outcomes:
        if each.index and "repoPath" in each.index.traits.options:
            groups.setdefault(place_in_git(each.index), []).append(str(each.folder))
    for folders in groups.values():
        if len(folders) > 1:
            yield (
                f"{', '.join(folders)} have the same --repo-path,"
                " so their clusters would all sync one bundle. Give each recipe its own `repoPath`."
            )
