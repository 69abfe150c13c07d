"""Merging values, and remembering which layer set each one."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from trainstack.documents import FieldPath, Location, TrainstackError, dig
from trainstack.recipe.entry import Entry
from trainstack.recipe.folders import File
from trainstack.recipe.schema import only_document

UNSET: Any = object()


def merge(below: Mapping[str, Any], above: Mapping[str, Any]) -> dict[str, Any]:
    """Maps merge deeply; anything else replaces. A null stays, so that Helm drops the chart's default."""
    merged = dict(below)
    for key, value in above.items():
        old = merged.get(key)
        merged[key] = merge(old, value) if isinstance(old, dict) and isinstance(value, dict) else value
    return merged


@dataclass(frozen=True, eq=False)
class Setting:
    """Values that one layer, file or flag gives to a component."""

    layer: str
    entry: Entry

    def value_at(self, path: FieldPath) -> Any:
        return dig(self.entry.data, *path, default=UNSET)

    def cuts(self, path: FieldPath) -> bool:
        """Whether it replaces an ancestor of `path` whole."""
        above = (self.value_at(path[:length]) for length in range(1, len(path)))
        return any(value is not UNSET and not isinstance(value, dict) for value in above)

    def origin(self, path: FieldPath) -> str:
        """Where it sets `path`, without this machine's paths."""
        return str(Location(self.entry.label, self.entry.locate(path).line))


def values_of(file: File) -> Entry:
    """A values file, which may be empty."""
    if not file.documents:
        return Entry({}, lambda path: Location(str(file.path), 1), file.label)
    document = only_document(file.documents, str(file.path))
    if not isinstance(document.data, dict):
        raise TrainstackError("a values file must be a map", document.locate(), "Write `key: value` lines.")
    return Entry(document.data, document.locate, file.label)
