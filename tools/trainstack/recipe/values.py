"""Values, with the layer that set each one, and what two layers may not disagree on."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from itertools import combinations
from typing import Any

from trainstack.documents import ABSENT, FieldPath, Location, TrainstackError, differences, dig, format_path
from trainstack.documents.reader import is_left_empty
from trainstack.documents.secrets import HIDDEN, masked
from trainstack.documents.writer import dump_flow
from trainstack.recipe.entry import Entry, only_document
from trainstack.recipe.folders import File
from trainstack.recipe.layers import Applied


class SetBy(Enum):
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


@dataclass(frozen=True, eq=False, repr=False)
class Setting:
    """Values that one layer, file or flag gives to a component."""

    layer: str
    entry: Entry
    source: SetBy = SetBy.LAYER
    applied: Applied | None = None
    """Its layer's place in the stack. The defaults and the request have none."""

    def value_at(self, path: FieldPath) -> Any:
        return dig(self.entry.data, *path, default=ABSENT)

    def holding(self, data: Mapping[str, Any]) -> "Setting":
        return Setting(self.layer, self.entry.holding(data), self.source, self.applied)

    def is_peer_of(self, other: "Setting") -> bool:
        return bool(self.applied and other.applied and self.applied.is_peer_of(other.applied))

    def decides(self, path: FieldPath) -> bool:
        """Whether it sets `path`, or replaces an ancestor whole."""
        above = (self.value_at(path[:length]) for length in range(1, len(path)))
        is_cut = any(value is not ABSENT and not isinstance(value, dict) for value in above)
        return is_cut or self.value_at(path) is not ABSENT


def values_of(file: File) -> Entry:
    """A values file, which may be empty."""
    if not file.documents:
        return Entry({}, lambda path: Location(str(file.path), 1), file.label)
    document = only_document(file.documents, str(file.path))
    if not isinstance(document.data, dict):
        raise TrainstackError("a values file must be a map", document.locate(), "Write `key: value` lines.")
    return Entry(document.data, document.locate, file.label, document.written)


def without_empty_keys(values: Entry, declared_over: Mapping[str, Any] | None = None) -> Entry:
    """A key that is left empty says nothing, so it drops nothing. Only a written `null` does.

    A list replaces another whole, so its items stay as they are.
    An empty key may also declare a value that a template reads. With `declared_over`, the values of the
    layers below, it stays where those have nothing.
    """
    if values.written is None:
        return values
    return values.holding(_filled(values.data, values.written, declared_over))


def _filled(data: Mapping[str, Any], written: Any, held: Mapping[str, Any] | None) -> dict[str, Any]:
    kept = {}
    for key, value in data.items():
        if not (value is None or isinstance(value, dict)) or (held is not None and key not in held):
            kept[key] = value
            continue
        below = held[key] if held and isinstance(held[key], dict) else None
        as_written = dig(written, key)
        if is_left_empty(as_written) and not (isinstance(value, dict) and below is not None):
            continue
        kept[key] = _filled(value, as_written, below) if isinstance(value, dict) else value
    return kept


def refuse_conflicts(component: str, settings: Sequence[Setting]) -> None:
    """Raise the first key on which two unrelated overlays of equal rank disagree, if no layer settles it."""
    for (at, one), (to, other) in combinations(enumerate(settings, 1), 2):
        if not one.is_peer_of(other):
            continue
        above = [each for each in settings[at:] if not each.is_peer_of(one)]
        above += [each for each in settings[to:] if not each.is_peer_of(other)]
        # A list is one value.
        for found in differences(one.entry.data, other.entry.data, by_item=lambda old, new: False):
            path = found.path
            if found.old is ABSENT or found.new is ABSENT or any(each.decides(path) for each in above):
                continue
            here, there = (dig(masked(each.entry.data), *path, default=HIDDEN) for each in (other, one))
            raise other.entry.error(
                f"the overlays '{one.layer}' and '{other.layer}' have equal rank, and conflict on "
                f"{component}:{format_path(path)}: {dump_flow(here)} here, "
                f"{dump_flow(there)} at {one.entry.at(*path)}",
                *path,
                remedy="Set it in an overlay with more criteria, or make one the `base` of the other.",
            )
