"""`trainstack bundle`."""

import sys
from pathlib import Path
from typing import Any, NamedTuple

import click

from trainstack.bundle.build import RefusedError, build
from trainstack.bundle.checksums import compare, digests
from trainstack.bundle.fleet import Member, fleet
from trainstack.bundle.writer import write_bundle
from trainstack.cli.aicr_flags import aicr_flags, refuse_registry_output
from trainstack.cli.recipe_flags import (
    BUNDLE_FLAGS,
    RECIPE_FLAGS,
    complete_recipe,
    flags,
    recipe_option,
    resolver_for,
)
from trainstack.documents import TrainstackError
from trainstack.recipe.resolver import Resolver


class _Outcome(NamedTuple):
    status: int
    result: str = ""
    error: str = ""
    notes: tuple[str, ...] = ()


@click.command("bundle")
@click.argument("recipes", metavar="[RECIPE]...", nargs=-1, shell_complete=complete_recipe)
@recipe_option
@click.option("-o", "--output", required=True, metavar="DIR", type=click.Path(), help="The bundle's folder.")
@click.option("--force", is_flag=True, help="Replace the folder even if it holds edited or foreign files.")
@click.option("--check", is_flag=True, help="Write nothing, and exit 1 if the folder is out of date.")
@flags(RECIPE_FLAGS, BUNDLE_FLAGS)
@aicr_flags
def command(
    recipes: tuple[str, ...], named: tuple[str, ...], output: str, force: bool, check: bool, **given: Any
) -> None:
    """Write a bundle that Helm installs. Exits 1 if a lint rule refuses one of its manifests.

    RECIPE is a name from `trainstack list`, or a file. With several, or a folder of them, each
    gets a subfolder of DIR named after its file, and a bad one doesn't stop the rest.

    \b
    Examples:
      trainstack bundle h100-eks-training -o bundle
      trainstack bundle h100-eks-training -o bundle --check
      trainstack bundle --service eks --gpu h100 --with kueue --workload-namespace team-a -o team-a
      trainstack bundle examples/recipes -o clusters
    """
    refuse_registry_output(output)
    resolver = resolver_for(given)
    words = [each for each in (*recipes, *named) if Path(each).name == each and Path(each).is_dir()]
    known = list(resolver.catalog.recipes()) if words else []
    members, several, skipped = fleet((*recipes, *named), Path(output), known)
    hidden = not (several and sys.stderr.isatty())
    with click.progressbar(members, label="Bundling", show_pos=True, file=sys.stderr, hidden=hidden) as bar:
        outcomes = {member: _make(member, resolver, force=force, check=check) for member in bar}
    notes = [f"Skipped {path}, which is not a recipe." for path in skipped]
    _report(outcomes, notes, several=several)
    raise click.exceptions.Exit(max(each.status for each in outcomes.values()))


def _make(member: Member, resolver: Resolver, *, force: bool, check: bool) -> _Outcome:
    try:
        recipe = resolver(member.recipe)
        bundle = build(recipe, member.folder, relock=force)
        notes = (*bundle.index.notices, *bundle.remarks)
        if check:
            lines = (
                compare(member.folder, digests(bundle.files)).lines()
                if member.folder.is_dir()
                else ["it is missing"]
            )
            verdict = "".join(f"\n  {line}" for line in lines)
            state = f"out of date:{verdict}" if lines else "up to date."
            return _Outcome(1 if lines else 0, f"{member.folder} is {state}", notes=bundle.remarks)
        written = write_bundle(bundle.files, member.folder, force=force, inputs=recipe.inputs)
    except TrainstackError as error:
        return _Outcome(1 if isinstance(error, RefusedError) else 2, error=str(error))
    except OSError as error:
        return _Outcome(2, error=str(TrainstackError.of(error)))
    count = len(bundle.index.releases)
    state = f"{count} release{'' if count == 1 else 's'}; its README.md says how to install it"
    return _Outcome(
        0, f"{'Wrote' if written else 'Already up to date:'} {member.folder} ({state}).", notes=notes
    )


def _report(outcomes: dict[Member, _Outcome], notes: list[str], *, several: bool) -> None:
    """A note that every bundle shares is printed once."""
    made = [each for each in outcomes.values() if not each.error]
    common = [note for note in made[0].notes if all(note in each.notes for each in made)] if made else []
    for note in (*notes, *common):
        click.echo(f"note: {note}", err=True)
    for member, outcome in outcomes.items():
        whose = f"{member.recipe}: " if several else ""
        for note in (each for each in outcome.notes if each not in common):
            click.echo(f"note: {whose}{note}", err=True)
        if outcome.error:
            click.echo(
                f"error: {'' if outcome.error.startswith(whose[:-1]) else whose}{outcome.error}", err=True
            )
        else:
            click.echo(outcome.result)
