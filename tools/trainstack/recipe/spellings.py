"""The criteria that overlays name: aliases are resolved, and a value that may be misspelt is named."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

from trainstack.documents import did_you_mean, dig, nearest, spelling
from trainstack.recipe.entry import Entry
from trainstack.recipe.layers import CRITERIA, Layer, read_criteria

# The fields of a layer that hold values of criteria.
_FIELDS = ("criteria", "defaults", "requires")
# 'ubunto' is this like 'ubuntu', and 'oke' is less like 'gke'.
_PLAINLY_MISSPELT = 0.8

# For each criterion, the value that each alias stands for.
Aliases = dict[str, dict[str, str]]


def aliases_of(tables: list[Mapping[str, Mapping[str, Any]]]) -> Aliases:
    """The tables as one, in lower case. The first that has an alias wins."""
    aliases: Aliases = {key: {} for key in CRITERIA}
    for table in tables:
        for key, names in table.items():
            for alias, value in names.items():
                aliases[key].setdefault(alias.strip().lower(), spelling(value).strip().lower())
    return aliases


def without_aliases(layer: Layer, aliases: Aliases) -> Layer:
    """The layer as if it had written `amazonlinux` for `al2023`."""

    def meant(key: str, value: Any) -> Any:
        if isinstance(value, list):
            return [meant(key, each) for each in value]
        target = aliases.get(key, {}).get(spelling(value).strip().lower(), "any")
        return value if target == "any" else target

    spec = dict(layer.spec.data)
    for field in spec.keys() & _FIELDS:
        spec[field] = {key: meant(key, value) for key, value in spec[field].items()}
    if spec == layer.spec.data:
        return layer
    return replace(layer, file=layer.file.holding({**layer.file.data, "spec": spec}))


@dataclass(frozen=True, eq=False)
class Doubt:
    """A value in a team's overlay that no folder below has, and that nothing says is new."""

    layer: Layer
    field: str
    key: str
    value: str
    known: tuple[str, ...]

    @property
    def is_plainly_misspelt(self) -> bool:
        return nearest(self.value, self.known, _PLAINLY_MISSPELT) is not None

    def __str__(self) -> str:
        effect = (
            f"so it applies only with --{self.key} {self.value}"
            if self.field == "criteria"
            else "so no overlay for it applies"
        )
        # The machines are too many to list.
        hint = did_you_mean(self.value, self.known, listing=None if self.key == "machine" else "Known")
        sentences = (
            f"{self.layer.spec.at(self.field, self.key)}: the overlay '{self.layer.name}' names the unknown",
            f"{self.key} '{self.value}', {effect}.",
            hint,
            f"If it is a new one, add `introduces: [{self.key}]` to the overlay.",
        )
        return " ".join(filter(None, sentences))


def find_doubts(overlays: list[Layer]) -> Iterator[Doubt]:
    known = {level: _known(overlays, level) for level in {each.level for each in overlays if each.level}}
    served = {pair for each in overlays for pair in each.criteria.items()} if known else set()
    for layer in (each for each in overlays if each.level):
        for field, key, value in _named(layer):
            is_served_default = field == "defaults" and (key, value) in served
            if value not in known[layer.level][key] and not is_served_default:
                yield Doubt(layer, field, key, value, tuple(sorted(known[layer.level][key])))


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


def _named(layer: Layer) -> Iterator[tuple[str, str, str]]:
    """The field, the criterion and the value, for each value that an overlay names."""
    for field in ("criteria", "defaults"):
        named = read_criteria(layer.spec.child(field))
        yield from ((field, key, value) for key, value in named.items() if key in CRITERIA)


def _known(overlays: list[Layer], level: int) -> dict[str, set[str]]:
    """Each criterion's values in the folders below a level, and those that any overlay introduces."""
    known: dict[str, set[str]] = {key: set() for key in CRITERIA}
    for layer in overlays:
        for _, key, value in _named(layer):
            if layer.level < level or _introduces(layer.spec, key):
                known[key].add(value)
    return known


def _introduces(spec: Entry, key: str) -> bool:
    """An overlay that gives a machine its name introduces that machine, and its GPU."""
    names_machine = any(dig(ref, "overrides", "machine", "name") for ref in spec.get("componentRefs", ()))
    return key in spec.get("introduces", ()) or (names_machine and key in ("machine", "accelerator"))
