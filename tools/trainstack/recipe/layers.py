"""Overlays and mixins."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

from trainstack.documents import FieldPath, spelling
from trainstack.recipe.entry import Entry

CRITERIA = ("service", "accelerator", "os", "intent", "platform", "machine")
ROOT = "base"

# How many criteria are set, then the level of the catalog folder.
Rank = tuple[int, int]


def read_criteria(entry: Entry) -> dict[str, str]:
    """The criteria that are set, in lower case. `any`, and 0 nodes, mean not set."""
    given = {key: entry.text(key).strip().lower() for key in (*CRITERIA, "nodes")}
    return {key: value for key, value in given.items() if value not in ("", "any", "0")}


def describe(criteria: Mapping[str, str]) -> str:
    return " ".join(f"{key}={criteria[key]}" for key in (*CRITERIA, "nodes") if key in criteria)


@dataclass(frozen=True, eq=False)
class Layer:
    """An overlay or a mixin. `unused` lists the fields of an AICR file that trainstack has no feature for."""

    file: Entry
    level: int
    unused: tuple[FieldPath, ...] = ()

    @cached_property
    def name(self) -> str:
        return spelling(self.file.data["metadata"]["name"])

    @cached_property
    def spec(self) -> Entry:
        return self.file.child("spec")

    @cached_property
    def criteria(self) -> Mapping[str, str]:
        return read_criteria(self.spec.child("criteria"))

    @cached_property
    def refs(self) -> list[Entry]:
        return list(self.spec.children("componentRefs"))

    @cached_property
    def adds(self) -> set[str]:
        """The components that it brings, as against those that it only sets values of."""
        return {ref.text("name") for ref in self.refs if not ref.get("ifPresent")}

    def matches(self, criteria: Mapping[str, str]) -> bool:
        """An overlay without a `criteria` field never matches, and serves as a parent."""
        if "criteria" not in self.spec.data:
            return self.name == ROOT
        return self.criteria.items() <= criteria.items()


@dataclass(frozen=True, eq=False)
class Applied:
    """A layer in the stack. `below` holds what it builds on, and so may override: parents and mixins."""

    layer: Layer
    rank: Rank
    below: frozenset[Layer]

    def is_peer_of(self, other: "Applied") -> bool:
        """Whether nothing says which of the two wins."""
        related = self.layer is other.layer or self.layer in other.below or other.layer in self.below
        return self.rank == other.rank and not related


# A component's entry in a layer: the layer's name, the entry, and the layer's place in the stack.
Ref = tuple[str, Entry, Applied | None]
