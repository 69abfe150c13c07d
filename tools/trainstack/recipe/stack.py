"""Puts the layers that apply in order: by the number of criteria set, parents first."""

from collections.abc import Iterable, Mapping

from trainstack.documents import did_you_mean
from trainstack.recipe.catalog import Catalog
from trainstack.recipe.criteria import check_requirements
from trainstack.recipe.entry import Mention
from trainstack.recipe.layers import ROOT, Applied, Layer, Rank

_ABOVE_OVERLAYS = 100


def stack(catalog: Catalog, criteria: Mapping[str, str], mixins: Iterable[Mention]) -> list[Applied]:
    """The matching overlays with their parents and mixins, then the mixins that were asked for."""
    chains = [_chain(catalog, layer) for layer in catalog.overlays.values() if layer.matches(criteria)]
    for layer in catalog.overlays.values():
        if not catalog.dialect.lenient:
            _chain(catalog, layer)
    ranked = [(_rank(chain, criteria), chain) for chain in chains]
    builder = _Stack(catalog, criteria)
    for rank, chain in sorted(ranked, key=lambda each: (each[0], len(each[1]), each[1][-1].name)):
        below: frozenset[Layer] = frozenset()
        for layer in chain:
            below = builder.add(layer, rank, below)
    builder.add_mixins(mixins, (_ABOVE_OVERLAYS, 0), frozenset(), ())
    return list(builder.applied.values())


def _rank(chain: list[Layer], criteria: Mapping[str, str]) -> Rank:
    if chain[-1].name == ROOT:
        return (-1, 0)
    return max(
        (len(each.criteria), each.level) for each in chain if each.name != ROOT and each.matches(criteria)
    )


def _chain(catalog: Catalog, layer: Layer) -> list[Layer]:
    """The overlay's ancestors from the root down, then itself."""
    chain = [layer]
    while chain[0].name != ROOT:
        child, name = chain[0], chain[0].spec.text("base") or ROOT
        if name not in catalog.overlays:
            if name == ROOT:
                break
            cause = f"the parent '{name}' of the overlay '{child.name}' doesn't exist"
            raise child.spec.error(cause, "base", remedy=did_you_mean(name, catalog.overlays))
        if catalog.overlays[name] in chain:
            circle = " -> ".join([*(each.name for each in reversed(chain)), name])
            raise child.spec.error(f"parents form a cycle: {circle}", "base", remedy="Remove one `base`.")
        chain.insert(0, catalog.overlays[name])
    return chain


class _Stack:
    def __init__(self, catalog: Catalog, criteria: Mapping[str, str]) -> None:
        self._catalog = catalog
        self._criteria = criteria
        self.applied: dict[Layer, Applied] = {}

    def add(
        self, layer: Layer, rank: Rank, below: frozenset[Layer], via: tuple[str, ...] = ()
    ) -> frozenset[Layer]:
        """Add a layer after its mixins, once. Returns it with everything that it builds on."""
        if layer not in self.applied:
            check_requirements(self._catalog, layer, self._criteria)
            below = self.add_mixins(layer.spec.mentions("mixins"), rank, below, via)
            self.applied[layer] = Applied(layer, rank, below)
        return self.applied[layer].below | {layer}

    def add_mixins(
        self, names: Iterable[Mention], rank: Rank, below: frozenset[Layer], via: tuple[str, ...]
    ) -> frozenset[Layer]:
        mixins = self._catalog.mixins
        for name in names:
            if name.text not in mixins:
                remedy = did_you_mean(name.text, mixins, listing="Offered") or "This catalog has none."
                raise name.error(f"unknown optional component or mixin '{name.text}'", remedy)
            if name.text in via:
                raise name.error(f"mixins form a cycle: {' -> '.join((*via, name.text))}", "Remove one.")
            below |= self.add(mixins[name.text], rank, below, (*via, name.text))
        return below
