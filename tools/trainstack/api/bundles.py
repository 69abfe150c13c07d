"""The functions behind `bundle`."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

from trainstack.api.arguments import PathLike, Spec, checked, spec_of
from trainstack.api.recipes import resolve_with, resolved
from trainstack.bundle.build import build
from trainstack.bundle.checksums import Drift
from trainstack.bundle.cores import on_all_cores
from trainstack.bundle.deployers.gitops import place_in_git
from trainstack.bundle.fleet import Member, fleet, orphans
from trainstack.bundle.writer import pending, write_bundle
from trainstack.bundlefile.index import BundleIndex, Release
from trainstack.bundlefile.marker import is_bundle
from trainstack.documents import TrainstackError
from trainstack.documents.precious import Inputs
from trainstack.lint.refusal import RefusedError
from trainstack.recipe.model import Recipe
from trainstack.recipe.resolver import Resolver

__all__ = ["BundleIndex", "RefusedError", "Release"]


@dataclass(frozen=True)
class Outcome:
    """What became of one recipe of a fleet. It has either an `index` or an `error`."""

    recipe: str | None
    folder: Path
    index: BundleIndex | None = None
    error: TrainstackError | None = None
    changed: bool = False
    """Whether the folder was written or, in a check, would be."""
    drift: Drift | None = None
    """In a check, how the folder differs. None if it is missing."""
    notes: tuple[str, ...] = ()


class Outcomes(NamedTuple):
    members: tuple[Outcome, ...]
    several: bool
    """Whether each bundle has a subfolder of the output."""
    skipped: tuple[Path, ...]
    """What else a folder of recipes holds, such as values, shared settings and subfolders."""
    notes: tuple[str, ...] = ()
    """Why each of those was skipped."""

    def orphans(self) -> list[Path]:
        """The bundles in the output whose recipe is gone. Nothing removes them."""
        return orphans([Member(each.recipe, each.folder) for each in self.members]) if self.several else []

    def sharing_a_path(self) -> list[list[Path]]:
        """Each group of bundles that a GitOps controller would look for in one folder of one repository."""
        groups: dict[tuple[str, ...], list[Path]] = {}
        for each in self.members:
            if each.index and "repoPath" in each.index.traits.options:
                groups.setdefault(place_in_git(each.index), []).append(each.folder)
        return [folders for folders in groups.values() if len(folders) > 1]


@checked
def bundle(recipe: Recipe | PathLike, output: PathLike, *, force: bool = False) -> BundleIndex:
    """Write a bundle and return its index. Raises `RefusedError` if a lint rule refuses it."""
    found = resolved(recipe)
    made = build(found, Path(output), relock=force)
    write_bundle(made.files, Path(output), force=force, inputs=Inputs(_inputs_of(found, Path(output))))
    return made.index


@checked
def bundle_fleet(
    recipes: Iterable[PathLike],
    output: PathLike,
    spec: Mapping[str, Any] | Spec | None = None,
    *,
    force: bool = False,
    check: bool = False,
    progress: Callable[[int, int], None] = lambda done, total: None,
) -> Outcomes:
    """Write a bundle for each recipe, or with `check` only compare it. A bad one doesn't stop the rest."""
    resolver, names = Resolver(*spec_of(spec)), [os.fspath(each) for each in recipes]
    members, several, skipped = fleet(names, Path(output), resolver)
    made = on_all_cores(
        lambda member: _make(member, resolver, force=force, check=check),
        members,
        lambda done: progress(done, len(members)),
    )
    # One recipe's folder may hold what another reads, so nothing is written until all are read.
    inputs = Inputs(map(Path, dict.fromkeys(path for each in made for path in each.inputs)))
    outcomes = (each.outcome if check else _write(each, inputs, force=force) for each in made)
    return Outcomes(tuple(outcomes), several, tuple(each.path for each in skipped), tuple(map(str, skipped)))


class _Made(NamedTuple):
    """A recipe's bundle, still to be written. It passes between processes."""

    outcome: Outcome
    files: Mapping[str, bytes]
    inputs: tuple[str, ...]


def _make(member: Member, resolver: Resolver, *, force: bool, check: bool) -> _Made:
    outcome = Outcome(member.recipe, member.folder)
    inputs: tuple[str, ...] = ()
    try:
        recipe = resolve_with(resolver, member.recipe)
        try:
            made = build(recipe, member.folder, relock=force)
        finally:
            inputs = tuple(map(str, _inputs_of(recipe, member.folder)))
        drift = pending(made.files, member.folder) if check else None
    except (TrainstackError, OSError) as error:
        failure = error if isinstance(error, TrainstackError) else TrainstackError.of(error)
        inputs = inputs or tuple(map(str, resolver.inputs(member.recipe)))
        return _Made(replace(outcome, error=failure), {}, inputs)
    if check:
        outcome = replace(outcome, changed=drift != Drift(), drift=drift, notes=made.remarks)
    else:
        outcome = replace(outcome, notes=tuple(dict.fromkeys((*made.index.notices, *made.remarks))))
    return _Made(replace(outcome, index=made.index), {} if check else made.files, inputs)


def _write(made: _Made, inputs: Inputs, *, force: bool) -> Outcome:
    outcome = made.outcome
    if outcome.error:
        return outcome
    try:
        return replace(outcome, changed=write_bundle(made.files, outcome.folder, force=force, inputs=inputs))
    except TrainstackError as error:
        return Outcome(outcome.recipe, outcome.folder, error=error)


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
