"""The commands that read recipes: `recipe`, `list`, `explain`, `query` and `diff`."""

from collections.abc import Iterable

import click

from trainstack import api
from trainstack.cli.recipe_flags import (
    CATALOG_FLAGS,
    RECIPE_FLAGS,
    aicr_flags,
    complete_recipe,
    recipe_option,
    spec_flags,
)
from trainstack.cli.shared import format_flag, print_notes, show_secrets_flag


@click.command("recipe")
@click.argument("recipe", required=False, shell_complete=complete_recipe)
@recipe_option
@format_flag("yaml", "json", "table", "mermaid", short=True)
@click.option("-o", "--output", type=click.Path(dir_okay=False), default="-", help="Write to a file.")
@spec_flags(*RECIPE_FLAGS)
@aicr_flags
def recipe(recipe: str | None, named: tuple[str, ...], form: str, output: str, spec: api.Spec) -> None:
    """Print a resolved recipe: its components in install order, with their final values.

    RECIPE is a name from `trainstack list`, or a file. The YAML and JSON forms can be given to `bundle`.

    \b
    Examples:
      trainstack recipe h100-eks-training
      trainstack recipe --service gke --gpu h200 --format table
      trainstack recipe h100-eks-training --with kueue --format mermaid
    """
    resolved = _resolve_one((recipe, *named), spec)
    if output == "-":
        click.echo(api.format_recipe(resolved, form), nl=False)
    else:
        api.save_recipe(resolved, output, form)


@click.command("list")
@format_flag("table", "json")
@spec_flags(*CATALOG_FLAGS)
def list_recipes(form: str, spec: api.Spec) -> None:
    """List the named recipes. The table also shows what else the catalog offers.

    \b
    Examples:
      trainstack list
      trainstack list --format json
    """
    offer = api.list_recipes(spec)
    print_notes(offer.notes)
    click.echo(offer.as_json() if form == "json" else offer.as_text(), nl=False)


@click.command("explain")
@click.argument("target", metavar="COMPONENT[:PATH]")
@click.argument("recipe", required=False, shell_complete=complete_recipe)
@recipe_option
@format_flag("text", "json")
@show_secrets_flag
@spec_flags(*RECIPE_FLAGS)
def explain(
    target: str, recipe: str | None, named: tuple[str, ...], form: str, show_secrets: bool, spec: api.Spec
) -> None:
    """Show a component's final values, and each layer that set them, lowest first, with file and line.

    \b
    Examples:
      trainstack explain training-runtimes:machine.gpus h100-eks-training
      trainstack explain gpu-operator --service gke --gpu h100
    """
    if recipe and ":" in recipe and ":" not in target:  # The other commands take the recipe first.
        target, recipe = recipe, target
    found = api.explain(_resolve_one((recipe, *named), spec), target, show_secrets=show_secrets)
    click.echo(found.as_json() if form == "json" else found.as_text(), nl=False)


@click.command("query")
@click.argument("recipe", required=False, shell_complete=complete_recipe)
@recipe_option
@click.option(
    "--selector", required=True, metavar="PATH", help="A path as for --set. '.' selects everything."
)
@format_flag("yaml", "json", short=True)
@show_secrets_flag
@spec_flags(*RECIPE_FLAGS)
@aicr_flags
def query(
    recipe: str | None, named: tuple[str, ...], selector: str, form: str, show_secrets: bool, spec: api.Spec
) -> None:
    """Print one value of a resolved recipe. In the YAML form, text has no quotes.

    Variables' values and credentials are hidden, also if the selector names just one.

    \b
    Examples:
      trainstack query h100-eks-training --selector components.kubeflow-trainer.version
      trainstack query --service eks --gpu b200 --selector components.training-runtimes.values.machine
    """
    resolved = _resolve_one((recipe, *named), spec)
    found = api.select(resolved, selector, show_secrets=show_secrets)
    print_notes(each for each in found.notes if each not in resolved.notes)
    click.echo(found.as_json() if form == "json" else found.as_yaml(), nl=False)


@click.command("diff")
@click.argument("old", shell_complete=complete_recipe)
@click.argument("new", shell_complete=complete_recipe)
@format_flag("text", "markdown", "json")
@show_secrets_flag
@spec_flags(*CATALOG_FLAGS)
def diff(old: str, new: str, form: str, show_secrets: bool, spec: api.Spec) -> None:
    """Compare two recipes, bundles or fleets by meaning: versions, values, runtimes and order.

    OLD and NEW are each a named recipe, a recipe file or a bundle's folder. Or both are fleets: folders of
    bundles or of recipes. A change that the install would refuse, or that restarts GPU drivers, is marked.
    Variables' values and credentials are hidden. Exits 1 if they differ.

    \b
    Examples:
      trainstack diff h100-eks-training b200-eks-training
      trainstack diff bundle h100-eks-training --format markdown
      trainstack diff clusters examples/recipes
    """
    found = api.diff(old, new, spec, show_secrets=show_secrets)
    print_notes(found.notes)
    click.echo(found.formatted(form), nl=False)
    raise click.exceptions.Exit(1 if found.changes else 0)


def _resolve_one(recipes: Iterable[str | None], spec: api.Spec) -> api.Recipe:
    """The recipe that a command names, or that its flags describe. Its notes are printed at once."""
    names = [each for each in recipes if each is not None]
    if len(names) > 1:
        raise click.UsageError(f"This command takes one recipe, and was given {', '.join(names)}.")
    resolved = api.resolve(names[0] if names else None, spec)
    print_notes(resolved.notes)
    return resolved
