"""Values, with the layer that set each one."""

from dataclasses import dataclass
from enum import Enum, auto
from typing import Any

from trainstack.documents import ABSENT, FieldPath, Location, TrainstackError, dig
from trainstack.recipe.entry import Entry
from trainstack.recipe.folders import File
from trainstack.recipe.schema import only_document


class Source(Enum):
    """What kind of thing gave a setting."""

    DEFAULTS = auto()
    """The component's values.yaml."""
    LAYER = auto()
    """An overlay, a mixin, or a recipe's `componentRefs`."""
    FLAG = auto()
    """`--set` or `--values`, or their keys in a recipe."""
    STORED = auto()
    """A resolved recipe's final values, which no longer have the layers below them."""
    PLACED = auto()
    """A flag gave the value, and the registry its path."""


@dataclass(frozen=True, eq=False)
class Setting:
    """Values that one layer, file or flag gives to a component."""

    layer: str
    entry: Entry
    source: Source = Source.LAYER

    def value_at(self, path: FieldPath) -> Any:
        return dig(self.entry.data, *path, default=ABSENT)

    def cuts(self, path: FieldPath) -> bool:
        """Whether it replaces an ancestor of `path` whole."""
        above = (self.value_at(path[:length]) for length in range(1, len(path)))
        return any(value is not ABSENT and not isinstance(value, dict) for value in above)


def values_of(file: File) -> Entry:
    """A values file, which may be empty."""
    if not file.documents:
        return Entry({}, lambda path: Location(str(file.path), 1), file.label)
    document = only_document(file.documents, str(file.path))
    if not isinstance(document.data, dict):
        raise TrainstackError("a values file must be a map", document.locate(), "Write `key: value` lines.")
    return Entry(document.data, document.locate, file.label, document.written)
