"""The functions that show recipes and catalogs, for `recipe`, `list`, `explain` and `query`."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from trainstack.api.arguments import PathLike, checked, format_named
from trainstack.api.recipes import local_output, resolve, resolver_for
from trainstack.documents import Location, dig, dump, dump_json, replace_file
from trainstack.documents.assignments import parse_path
from trainstack.documents.precious import ProtectedInputs
from trainstack.documents.secrets import HIDDEN, masked
from trainstack.recipe import explain as explaining
from trainstack.recipe.explain import Explanations
from trainstack.recipe.model import Recipe
from trainstack.recipe.views import FORMATS, Offer, as_query_tree

__all__ = [
    "Explanations",
    "Offer",
    "Selection",
    "explain",
    "format_recipe",
    "list_recipes",
    "query",
    "save_recipe",
    "select",
]

_SOME_HIDDEN = "What may be secret is shown as ***. Add --show-secrets to see it."


@dataclass(frozen=True)
class Selection:
    value: Any
    notes: tuple[str, ...]

    def as_json(self) -> str:
        return dump_json(self.value)

    def as_yaml(self) -> str:
        """Text has no quotes."""
        return f"{self.value}\n" if isinstance(self.value, str) else dump(self.value)


@checked
def list_recipes(spec: Mapping[str, Any] | None = None) -> Offer:
    """The named recipes and the criteria of the built-in catalog, or of the one that `spec` names."""
    return Offer.of(resolver_for(spec).catalog)


@checked
def explain(recipe: Recipe | PathLike, target: str, *, show_secrets: bool = False) -> Explanations:
    """The values at or below `COMPONENT[:PATH]`, each with the layers that set it."""
    return explaining.explain(_as_bundled(recipe), target, show_secrets=show_secrets)


@checked
def select(recipe: Recipe | PathLike, selector: str, *, show_secrets: bool = False) -> Selection:
    """One value of a resolved recipe, such as `components.kubeflow-trainer.version`. "." is all of it."""
    found, written = _as_bundled(recipe), selector.removeprefix(".")
    tree, path = as_query_tree(found), parse_path(written, Location("--selector")) if written else ()
    value = explaining.select(tree, path)
    # The whole tree is masked, as it may be a neighbour that says what is secret. Notices are plain prose.
    safe = masked(tree) | {key: tree[key] for key in tree.keys() & {"notices"}}
    shown = value if show_secrets else dig(safe, *path, default=HIDDEN)
    return Selection(shown, found.remarks if shown == value else (*found.remarks, _SOME_HIDDEN))


@checked
def query(recipe: Recipe | PathLike, selector: str, *, show_secrets: bool = False) -> Any:
    """The bare value that `select` finds."""
    return select(recipe, selector, show_secrets=show_secrets).value


def _as_bundled(recipe: Recipe | PathLike) -> Recipe:
    """With its images where `--registry` moves them."""
    found = recipe if isinstance(recipe, Recipe) else resolve(recipe)
    if found.options.registry is None:
        return found
    from trainstack.bundle.images.registry import as_bundled

    return as_bundled(found)


@checked
def format_recipe(recipe: Recipe, form: str = "yaml") -> str:
    """What `trainstack recipe` prints."""
    return format_named(form, FORMATS)(recipe)


@checked
def save_recipe(recipe: Recipe, output: PathLike, form: str = "yaml") -> None:
    """Write that to a file, which must not be one that the recipe was read from."""
    file = local_output(output)
    ProtectedInputs(recipe.inputs).refuse_file(file)
    replace_file(file, format_recipe(recipe, form).encode())
