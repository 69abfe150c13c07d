"""`trainstack query`."""

from typing import Any

import click

from trainstack.cli.aicr_flags import aicr_flags
from trainstack.cli.recipe_flags import RECIPE_FLAGS, complete_recipe, flags, recipe_option, resolve_one
from trainstack.documents import Location, dump, dump_json
from trainstack.documents.assignments import parse_path
from trainstack.recipe.explain import select
from trainstack.recipe.views import as_query_tree


@click.command("query")
@click.argument("recipe", required=False, shell_complete=complete_recipe)
@recipe_option
@click.option(
    "--selector", required=True, metavar="PATH", help="A path as for --set. '.' selects everything."
)
@click.option(
    "-t", "--format", "form", type=click.Choice(["yaml", "json"]), default="yaml", show_default=True
)
@flags(RECIPE_FLAGS)
@aicr_flags
def command(recipe: str | None, named: tuple[str, ...], selector: str, form: str, **given: Any) -> None:
    """Print one value of a resolved recipe. In the YAML form, text has no quotes.

    \b
    Examples:
      trainstack query h100-eks-training --selector components.kubeflow-trainer.version
      trainstack query --service eks --gpu b200 --selector components.training-runtimes.values.machine
    """
    written = selector.removeprefix(".")
    path = parse_path(written, Location("--selector")) if written else ()
    value = select(as_query_tree(resolve_one((recipe, *named), given)), path)
    text = dump_json(value) if form == "json" else f"{value}\n" if isinstance(value, str) else dump(value)
    click.echo(text, nl=False)
