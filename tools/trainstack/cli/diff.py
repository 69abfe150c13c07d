"""`trainstack diff`."""

from pathlib import Path
from typing import Any

import click

from trainstack.bundle.build import outline
from trainstack.bundle.diff import diff
from trainstack.bundle.diff_formats import FORMATS
from trainstack.bundle.model import Bundle
from trainstack.bundle.reading import read_bundle
from trainstack.cli.recipe_flags import CATALOG_FLAGS, complete_recipe, flags, resolver_for


@click.command("diff")
@click.argument("old", shell_complete=complete_recipe)
@click.argument("new", shell_complete=complete_recipe)
@click.option("--format", "form", type=click.Choice(list(FORMATS)), default="text", show_default=True)
@flags(CATALOG_FLAGS)
def command(old: str, new: str, form: str, **given: Any) -> None:
    """Compare two recipes or bundles by meaning: versions, values, runtimes and order.

    OLD and NEW are each a named recipe, a recipe file or a bundle's folder. Exits 1 if they differ.

    \b
    Examples:
      trainstack diff h100-eks-training b200-eks-training
      trainstack diff bundle h100-eks-training --format markdown
    """
    resolver = resolver_for(given)

    def load(name: str) -> Bundle:
        return read_bundle(Path(name)) if Path(name).is_dir() else outline(resolver(name))

    changes = diff(load(old), load(new))
    click.echo(FORMATS[form](changes), nl=False)
    raise click.exceptions.Exit(1 if changes else 0)
