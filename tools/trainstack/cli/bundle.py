"""`trainstack bundle`."""

import sys
from collections.abc import Iterator

import click

from trainstack import api
from trainstack.cli.recipe_flags import (
    BUNDLE_FLAGS,
    RECIPE_FLAGS,
    aicr_flags,
    complete_recipe,
    recipe_option,
    spec_flags,
)
from trainstack.cli.shared import print_notes


@click.command("bundle")
@click.argument("recipes", metavar="[RECIPE]...", nargs=-1, shell_complete=complete_recipe)
@recipe_option
@click.option("-o", "--output", required=True, metavar="DIR", type=click.Path(), help="The bundle's folder.")
@click.option("--force", is_flag=True, help="Replace the folder even if it holds edited or foreign files.")
@click.option("--check", is_flag=True, help="Write nothing, and exit 1 if the folder is out of date.")
@spec_flags(*RECIPE_FLAGS, *BUNDLE_FLAGS)
@aicr_flags
def command(
    recipes: tuple[str, ...], named: tuple[str, ...], output: str, force: bool, check: bool, spec: api.Spec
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
    outcomes = api.bundle_fleet(
        (*recipes, *named), output, spec, force=force, check=check, progress=_progress
    )
    print_notes((*outcomes.notes, *_notes(outcomes)))
    for each in outcomes.members:
        if each.error:
            click.echo(f"error: {each.named_error() if outcomes.several else each.error}", err=True)
        else:
            click.echo(_verdict(each) if check else _result(each))
    for note in outcomes.orphan_notes.values():
        click.echo(note if check else f"note: {note}", err=not check)
    raise click.exceptions.Exit(max(_status(each, check=check) for each in outcomes.members))


def _progress(done: int, total: int) -> None:
    if total > 1 and sys.stderr.isatty():
        click.echo(f"\rBundling {done}/{total}", err=True, nl=done == total)


def _notes(outcomes: api.Outcomes) -> Iterator[str]:
    """Each note once. One that doesn't hold for every bundle names the recipes that it holds for."""
    made = [each for each in outcomes.members if not each.error]
    recipes: dict[str, list[str]] = {}
    for outcome in made:
        for note in outcome.notes:
            recipes.setdefault(note, []).append(str(outcome.recipe))
    for note, names in recipes.items():
        yield note if len(names) >= len(made) else f"{', '.join(names)}: {note}"


def _result(outcome: api.Outcome) -> str:
    count = len(outcome.index.releases) if outcome.index else 0
    holds = f"{count} release{'' if count == 1 else 's'}; its README.md says how to install it"
    return f"{'Wrote' if outcome.changed else 'Already up to date:'} {outcome.folder} ({holds})."


def _verdict(outcome: api.Outcome) -> str:
    if not outcome.changed:
        return f"{outcome.folder} is up to date."
    lines = ["it is missing"] if outcome.drift is None else outcome.drift.lines()
    return f"{outcome.folder} is out of date:" + "".join(f"\n  {line}" for line in lines)


def _status(outcome: api.Outcome, *, check: bool) -> int:
    if outcome.error:
        return 1 if isinstance(outcome.error, api.RefusedError) else 2
    return int(check and outcome.changed)
