"""`trainstack recipe`."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from trainstack.cli.aicr_flags import aicr_flags, refuse_registry_output
from trainstack.cli.recipe_flags import RECIPE_FLAGS, complete_recipe, flags, recipe_option, resolve_one
from trainstack.documents import dump, dump_json, replace_file
from trainstack.recipe.model import Recipe
from trainstack.recipe.views import as_mermaid, as_table

_FORMATS: dict[str, Callable[[Recipe], str]] = {
    "yaml": lambda recipe: dump(recipe.as_data()),
    "json": lambda recipe: dump_json(recipe.as_data()),
    "table": as_table,
    "mermaid": as_mermaid,
}


@click.command("recipe")
@click.argument("recipe", required=False, shell_complete=complete_recipe)
@recipe_option
@click.option("-t", "--format", "form", type=click.Choice(list(_FORMATS)), default="yaml", show_default=True)
@click.option("-o", "--output", type=click.Path(dir_okay=False), default="-", help="Write to a file.")
@flags(RECIPE_FLAGS)
@aicr_flags
def command(recipe: str | None, named: tuple[str, ...], form: str, output: str, **given: Any) -> None:
    """Print a resolved recipe: its components in install order, with their final values.

    RECIPE is a name from `trainstack list`, or a file. The YAML and JSON forms can be given to `bundle`.

    \b
    Examples:
      trainstack recipe h100-eks-training
      trainstack recipe --service gke --gpu h200 --format table
      trainstack recipe h100-eks-training --with kueue --format mermaid
    """
    refuse_registry_output(output)
    text = _FORMATS[form](resolve_one((recipe, *named), given))
    if output == "-":
        click.echo(text, nl=False)
    else:
        replace_file(Path(output), text.encode())
