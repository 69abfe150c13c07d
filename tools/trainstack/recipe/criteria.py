"""Completes a request's criteria from the catalog, or says what the catalog offers instead."""

from collections.abc import Iterable, Mapping

from trainstack.documents import TrainstackError, did_you_mean, spelling
from trainstack.recipe.catalog import Catalog
from trainstack.recipe.entry import Mention
from trainstack.recipe.layers import CRITERIA, Layer, describe


class NoCriteriaError(TrainstackError):
    """The request has no criteria at all, as a file may that is meant to be extended."""


def offered(catalog: Catalog) -> dict[str, list[str]]:
    """The values that overlays name, for each criterion."""
    named = [each for layer in catalog.overlays.values() for each in (layer.criteria, layer.defaults)]
    return {key: sorted({each[key] for each in named if key in each}) for key in CRITERIA}


def complete(catalog: Catalog, asked: Mapping[str, Mention]) -> dict[str, str]:
    """The criteria with aliases replaced, and with defaults and what a machine implies filled in."""
    criteria = _known(catalog, asked)
    if not criteria and catalog.dialect.needs_criteria:
        raise NoCriteriaError("no criteria were given", remedy=_combinations(catalog, {}, "service"))
    if "machine" in criteria:
        criteria = {**_implied_by_machine(catalog, criteria, asked["machine"]), **criteria}
    while more := _default_machine(catalog, criteria) or _next_defaults(catalog, criteria):
        criteria.update(more)
    matching = catalog.matching(criteria)
    for layer in sorted(matching, key=lambda each: -len(each.criteria)):
        try:
            check_requirements(catalog, layer, criteria, present_only=True)
        except TrainstackError as error:
            # The criterion may lie in a shared file, far from the recipe that it doesn't suit.
            in_files = [asked[key] for key in layer.criteria if key in asked and asked[key].entry.written]
            raise (in_files[0].error(error.cause, error.remedy) if in_files else error) from None
    try:
        for layer in sorted(matching, key=lambda each: len(each.criteria)):
            check_requirements(catalog, layer, criteria)
    except TrainstackError as error:
        if asked:
            raise
        raise NoCriteriaError(error.cause, error.location, error.remedy) from None
    for key in asked.keys() & criteria.keys() - {"nodes"}:
        if not any(criteria[key] in (each.criteria.get(key), each.defaults.get(key)) for each in matching):
            cause = f"no overlay serves {key} '{criteria[key]}' in {describe(criteria)}"
            raise asked[key].error(cause, _combinations(catalog, criteria, key))
    return {key: criteria[key] for key in (*CRITERIA, "nodes") if key in criteria}


def with_spelling(catalog: Catalog, criteria: Mapping[str, str]) -> dict[str, str]:
    """The criteria with the machine's name in the catalog's letter case."""
    for layer in catalog.overlays.values():
        if "machine" in criteria and layer.criteria.get("machine") == criteria["machine"]:
            return {**criteria, "machine": layer.spec.child("criteria").text("machine").strip()}
    return dict(criteria)


def check_requirements(
    catalog: Catalog, layer: Layer, criteria: Mapping[str, str], *, present_only: bool = False
) -> None:
    """Refuse criteria that a layer's `requires` rules out."""
    for key, wanted in layer.spec.get("requires", {}).items():
        allowed = [spelling(each).lower() for each in (wanted if isinstance(wanted, list) else [wanted])]
        if criteria.get(key) in allowed or ("any" in allowed if key in criteria else present_only):
            continue
        if "any" not in allowed:
            if key in criteria and _served_above(catalog, layer, criteria, key):
                continue
            subject = describe(layer.criteria) or f"'{layer.name}'"
            cause = f"{subject} is not offered with {key} '{criteria.get(key, 'omitted')}'"
            raise TrainstackError(cause, remedy=f"It is offered with {key}: {', '.join(allowed)}.")
        if key != "machine":
            choices = ", ".join(offered(catalog)[key])
            remedy = f"Name a recipe (see `trainstack list`), or add --{key}: {choices}."
            raise TrainstackError(f"no {key} was given", remedy=remedy)
        problem = "several machines have" if _machines(catalog, criteria) else "no machine is offered for"
        subject = describe({each: criteria[each] for each in ("service", "accelerator") if each in criteria})
        raise TrainstackError(f"{problem} {subject}", remedy=_machine_list(catalog, criteria))


def _served_above(catalog: Catalog, layer: Layer, criteria: Mapping[str, str], key: str) -> bool:
    """Whether a folder above the layer's adds what it rules out: a new value, or this very combination."""
    naming = [each for each in catalog.overlays.values() if each.criteria.get(key) == criteria[key]]
    is_new = all(each.level > layer.level for each in naming)
    return any(
        is_new or (layer.criteria and layer.criteria.items() <= each.criteria.items())
        for each in naming
        if each.level > layer.level and each.matches(criteria)
    )


def _known(catalog: Catalog, asked: Mapping[str, Mention]) -> dict[str, str]:
    valid = offered(catalog)
    aliases = catalog.criteria_aliases()
    criteria = {}
    for key, mention in asked.items():
        value = mention.text
        if key != "nodes" and value not in valid[key]:
            value = aliases[key].get(value, value)
            if value == "any":
                continue
            if value not in valid[key]:
                remedy = did_you_mean(value, valid[key], listing="Offered") or f"This catalog names no {key}."
                raise mention.error(f"unknown {key} '{value}'", remedy)
        criteria[key] = value
    return criteria


def _next_defaults(catalog: Catalog, criteria: Mapping[str, str]) -> dict[str, str]:
    """The missing defaults of the highest matching overlay that has any."""
    matching = catalog.matching(criteria)
    for layer in sorted(matching, key=lambda each: (len(each.criteria), each.level), reverse=True):
        if missing := {key: value for key, value in layer.defaults.items() if key not in criteria}:
            return missing
    return {}


def _machine_overlays(catalog: Catalog) -> list[Layer]:
    """The overlays that tie a machine to its other criteria."""
    overlays = catalog.overlays.values()
    return [each for each in overlays if "machine" in each.criteria and len(each.criteria) > 1]


def _machines(catalog: Catalog, criteria: Mapping[str, str]) -> list[Layer]:
    """Those that would match if the request named their machine. All that a machine implies must be given."""
    overlays = _machine_overlays(catalog)
    fitting = [each for each in overlays if each.matches({**criteria, "machine": each.criteria["machine"]})]
    unmet = [each for each in overlays if each not in fitting]
    return [
        each
        for each in fitting
        if not any(low.level < each.level and low.criteria.items() > each.criteria.items() for low in unmet)
    ]


def _default_machine(catalog: Catalog, criteria: Mapping[str, str]) -> dict[str, str]:
    if "machine" in criteria or not (fitting := _machines(catalog, criteria)):
        return {}
    fitting = [each for each in fitting if not each.spec.get("givesWay")] or fitting
    for level in reversed(range(len(catalog.folders))):
        marked = {
            each.criteria["machine"] for each in fitting if each.level == level and each.spec.get("default")
        }
        if marked:
            return {"machine": marked.pop()} if len(marked) == 1 else {}
    # A machine that a team adds doesn't unseat the sole one of the catalog below.
    lowest = min(each.level for each in fitting)
    names = {each.criteria["machine"] for each in fitting if each.level == lowest}
    return {"machine": names.pop()} if len(names) == 1 else {}


def _implied_by_machine(catalog: Catalog, criteria: Mapping[str, str], mention: Mention) -> dict[str, str]:
    own = [each for each in _machine_overlays(catalog) if each.criteria["machine"] == criteria["machine"]]
    if not own:
        return {}
    lowest = min(each.level for each in own)
    fitting = [
        each for each in own if all(criteria.get(key, value) == value for key, value in each.criteria.items())
    ]
    if not fitting:
        cause = f"the machine '{criteria['machine']}' doesn't go with {describe(criteria)}"
        remedy = f"It is offered as {describe(own[0].criteria)}. {_machine_list(catalog, criteria)}"
        raise mention.error(cause, remedy)
    fitting = [each for each in fitting if each.level == lowest] or fitting
    return dict(set.intersection(*(set(each.criteria.items()) for each in fitting)))


def _machine_list(catalog: Catalog, criteria: Mapping[str, str]) -> str:
    overlays = _machine_overlays(catalog)
    near = [each for each in overlays if each.criteria.get("service") == criteria.get("service")] or overlays
    return _listing(near)


def _combinations(catalog: Catalog, criteria: Mapping[str, str], key: str) -> str:
    having = [each for each in catalog.overlays.values() if key in each.criteria]
    same = [each for each in having if each.criteria[key] == criteria.get(key)]
    return _listing(same or having)


def _listing(layers: Iterable[Layer]) -> str:
    return "\n  ".join(["Offered:", *sorted({describe(each.criteria) for each in layers})])
