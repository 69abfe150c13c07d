"""`trainstack explain`."""

from typing import Any

import click

from trainstack.cli.recipe_flags import RECIPE_FLAGS, complete_recipe, flags, recipe_option, resolve_one
from trainstack.documents import dump_json, format_path
from trainstack.documents.writer import dump_flow
from trainstack.recipe.explain import Explanation, explain


@click.command("explain")
@click.argument("target", metavar="COMPONENT[:PATH]")
@click.argument("recipe", required=False, shell_complete=complete_recipe)
@recipe_option
@click.option("--format", "form", type=click.Choice(["text", "json"]), default="text", show_default=True)
@flags(RECIPE_FLAGS)
def command(target: str, recipe: str | None, named: tuple[str, ...], form: str, **given: Any) -> None:
    """Show a component's final values, and each layer that set them, lowest first, with file and line.

    \b
    Examples:
      trainstack explain training-runtimes:machine.gpus h100-eks-training
      trainstack explain gpu-operator --service gke --gpu h100
    """
    if recipe and ":" in recipe and ":" not in target:  # The other commands take the recipe first.
        target, recipe = recipe, target
    component, explanations = explain(resolve_one((recipe, *named), given), target)
    if form == "json":
        values = [_as_data(each) for each in explanations]
        click.echo(dump_json({"component": component.name, "values": values}), nl=False)
        return
    if not explanations:
        click.echo(f"{component.name} has no values: the chart's defaults hold.")
    for each in explanations:
        click.echo(f"{component.name}:{format_path(each.path, escape=True)} = {dump_flow(each.value)}")
        for step in each.steps:
            ancestor = f"{format_path(step.path, escape=True)} = " if step.path != each.path else ""
            layer = "" if step.layer == step.location.file else f" ({step.layer})"
            click.echo(f"  {step.location}{layer}: {ancestor}{dump_flow(step.value)}")


def _as_data(explanation: Explanation) -> dict[str, Any]:
    steps = [
        {
            "layer": step.layer,
            "file": step.location.file,
            "line": step.location.line,
            "path": format_path(step.path, escape=True),
            "value": step.value,
        }
        for step in explanation.steps
    ]
    return {"path": format_path(explanation.path, escape=True), "value": explanation.value, "layers": steps}
