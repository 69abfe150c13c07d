"""The forms in which a recipe is printed, and the tree that `query` selects from."""

from collections.abc import Callable
from typing import Any

from trainstack.bundlefile.teams import as_map_by_name
from trainstack.documents import dump, dump_json
from trainstack.documents.tables import table
from trainstack.recipe.model import Recipe


def as_table(recipe: Recipe) -> str:
    rows = [
        (_title(recipe, c.name), c.chart or "-", c.version or "-", c.namespace, ", ".join(c.needs))
        for c in recipe.components
    ]
    return table(("COMPONENT", "CHART", "VERSION", "NAMESPACE", "AFTER"), rows)


def as_mermaid(recipe: Recipe) -> str:
    """The layers in the order applied, and the components in the order installed, with their dependencies."""
    ids = {each.name: f"c{at}" for at, each in enumerate(recipe.components)}
    lines = ["flowchart LR", '  subgraph layers["Layers, lowest first"]', "    direction TB"]
    labels = [name.replace('"', "#quot;") for name in recipe.layers]
    lines += [f'    l{at}["{label}"]' for at, label in enumerate(labels)]
    lines += [f"    l{at - 1} --> l{at}" for at in range(1, len(recipe.layers))]
    lines += ["  end", '  subgraph releases["Releases, in install order"]', "    direction TB"]
    for number, each in enumerate(recipe.components, 1):
        title = f"{number}: {_title(recipe, each.name)} {each.version}".strip()
        lines.append(f'    {ids[each.name]}["{title}"]')
    lines += [f"    {ids[need]} --> {ids[each.name]}" for each in recipe.components for need in each.needs]
    return "\n".join([*lines, "  end", "  layers ==> releases", ""])


def as_query_tree(recipe: Recipe) -> dict[str, Any]:
    """The resolved recipe with its components keyed by name, and the other fields that AICR's `query` has."""
    data = recipe.as_data()
    return {
        **data,
        "components": {each["name"]: {"type": "Helm", **each} for each in data["components"]},
        **({"teams": as_map_by_name(recipe.teams)} if recipe.teams else {}),
        "deploymentOrder": [each.name for each in recipe.components],
        "metadata": {"appliedOverlays": data["layers"]},
    }


def _title(recipe: Recipe, name: str) -> str:
    return f"{name} (external)" if name in recipe.options.external else name


FORMATS: dict[str, Callable[[Recipe], str]] = {
    "yaml": lambda recipe: dump(recipe.as_data()),
    "json": lambda recipe: dump_json(recipe.as_data()),
    "table": as_table,
    "mermaid": as_mermaid,
}
