"""What a catalog offers, as `list` prints it and as the shell completes it."""

from dataclasses import dataclass

from trainstack.documents import dump_json
from trainstack.documents.tables import table
from trainstack.recipe.catalog import Catalog
from trainstack.recipe.criteria import offered
from trainstack.recipe.layers import describe
from trainstack.recipe.recipe_files import named_criteria


@dataclass(frozen=True)
class Offer:
    recipes: dict[str, dict[str, str]]
    """The criteria of each named recipe."""
    choices: dict[str, list[str]]
    """The values of each criterion, and under `with` the optional components."""
    notes: tuple[str, ...] = ()

    @classmethod
    def of(cls, catalog: Catalog) -> "Offer":
        optional = sorted(catalog.mixins.keys() - catalog.trainer_mixins.values())
        misspelt = {(each.key, each.value) for each in catalog.doubts if each.is_plainly_misspelt}
        choices = {
            key: [value for value in values if (key, value) not in misspelt]
            for key, values in offered(catalog).items()
        }
        notes = (*catalog.notices, *map(str, catalog.doubts))
        return cls(named_criteria(catalog), {**choices, "with": optional}, notes)

    def as_json(self) -> str:
        return dump_json([{"name": name, "criteria": criteria} for name, criteria in self.recipes.items()])

    def as_text(self) -> str:
        recipes = ((name, describe(criteria)) for name, criteria in self.recipes.items())
        choices = ((f"--{flag}", ", ".join(values)) for flag, values in self.choices.items() if values)
        return f"{table(('RECIPE', 'CRITERIA'), recipes)}\n{table(('FLAG', 'VALUES'), choices)}"
