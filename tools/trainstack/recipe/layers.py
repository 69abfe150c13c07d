"""Overlays and mixins, and the criteria that they name: by an alias, or perhaps misspelt."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from trainstack.documents import FieldPath, did_you_mean, dig, nearest, spelling
from trainstack.recipe.entry import Entry

CRITERIA = ("service", "accelerator", "os", "intent", "platform", "machine")
ROOT = "base"

# How many criteria are set, then the level of the catalog folder.
Rank = tuple[int, int]
# For each criterion, the value that each alias stands for.
Aliases = dict[str, dict[str, str]]


def read_criteria(entry: Entry) -> dict[str, str]:
    """The criteria that are set, in lower case. `any`, and 0 nodes, mean not set."""
    given = {key: entry.text(key).strip().lower() for key in (*CRITERIA, "nodes")}
    return {key: value for key, value in given.items() if value not in ("", "any", "0")}


def describe(criteria: Mapping[str, str]) -> str:
    return " ".join(f"{key}={criteria[key]}" for key in (*CRITERIA, "nodes") if key in criteria)


@dataclass(frozen=True, eq=False, repr=False)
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
    def defaults(self) -> Mapping[str, str]:
        return read_criteria(self.spec.child("defaults")) if "defaults" in self.spec.data else {}

    @cached_property
    def refs(self) -> list[Entry]:
        return list(self.spec.children("componentRefs"))

    @cached_property
    def adds(self) -> set[str]:
        """The components that it brings, as against those that it only sets values of."""
        return {ref.text("name") for ref in self.refs if not ref.get("ifPresent")}

    def introduces(self, key: str) -> bool:
        """Whether it says its value of a criterion is new. To name a machine does, for it and its GPU."""
        has_name = any(dig(ref.data, "overrides", "machine", "name") for ref in self.refs)
        return key in self.spec.get("introduces", ()) or (has_name and key in ("machine", "accelerator"))

    def matches(self, criteria: Mapping[str, str]) -> bool:
        """An overlay without a `criteria` field never matches, and serves as a parent."""
        if "criteria" not in self.spec.data:
            return self.name == ROOT
        return self.criteria.items() <= criteria.items()


@dataclass(frozen=True, eq=False, repr=False)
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


def without_aliases(layer: Layer, aliases: Aliases) -> Layer:
    """The layer as if it had written `amazonlinux` for `al2023`."""

    def meant(key: str, value: Any) -> Any:
        if isinstance(value, list):
            return [meant(key, each) for each in value]
        target = aliases.get(key, {}).get(spelling(value).strip().lower(), "any")
        return value if target == "any" else target

    spec = dict(layer.spec.data)
    for field in spec.keys() & {"criteria", "defaults", "requires"}:
        spec[field] = {key: meant(key, value) for key, value in spec[field].items()}
    if spec == layer.spec.data:
        return layer
    return replace(layer, file=layer.file.holding({**layer.file.data, "spec": spec}))


@dataclass(frozen=True, eq=False, repr=False)
class Doubt:
    """A value in a team's overlay that no folder below has, and that nothing says is new."""

    layer: Layer
    field: str
    key: str
    value: str
    known: tuple[str, ...]

    @property
    def is_plainly_misspelt(self) -> bool:
        """As 'ubunto' is for 'ubuntu'. 'oke' is not so like 'gke'."""
        return nearest(self.value, self.known, likeness=0.8) is not None

    def __str__(self) -> str:
        only_with = f"it applies only with --{self.key} {self.value}"
        effect = only_with if self.field == "criteria" else "no overlay for it applies"
        # The machines are too many to list.
        hint = did_you_mean(self.value, self.known, listing=None if self.key == "machine" else "Known")
        sentences = (
            f"{self.layer.spec.at(self.field, self.key)}: the overlay '{self.layer.name}' names the unknown",
            f"{self.key} '{self.value}', so {effect}.",
            hint,
            f"If it is a new one, add `introduces: [{self.key}]` to the overlay.",
        )
        return " ".join(filter(None, sentences))


def find_doubts(overlays: list[Layer]) -> Iterator[Doubt]:
    if not any(layer.level for layer in overlays):
        return
    named = [
        (layer, field, key, value)
        for layer in overlays
        for field, values in (("criteria", layer.criteria), ("defaults", layer.defaults))
        for key, value in values.items()
        if key in CRITERIA
    ]
    # The lowest folder that names each value. One that an overlay introduces is known in all.
    levels: dict[str, dict[str, int]] = {key: {} for key in CRITERIA}
    for layer, _, key, value in named:
        level = 0 if layer.introduces(key) else layer.level
        levels[key][value] = min(level, levels[key].get(value, level))
    served = {pair for layer in overlays for pair in layer.criteria.items()}
    for layer, field, key, value in named:
        if 0 < layer.level <= levels[key][value] and not (field == "defaults" and (key, value) in served):
            known = sorted(each for each, level in levels[key].items() if level < layer.level)
            yield Doubt(layer, field, key, value, tuple(known))


def doubts_on(doubts: list[Doubt], criteria: Mapping[str, str]) -> list[Doubt]:
    """Those that bear on a request: an overlay that would apply but for them, or a default that was taken."""

    def bears(doubt: Doubt) -> bool:
        if doubt.field == "defaults":
            return criteria.get(doubt.key) == doubt.value
        doubted = {
            each.key: each.value for each in doubts if each.layer is doubt.layer and each.field == doubt.field
        }
        return criteria.get(doubt.key) != doubt.value and doubt.layer.matches({**criteria, **doubted})

    return list(filter(bears, doubts))
