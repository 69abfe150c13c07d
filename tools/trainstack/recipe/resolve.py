"""Resolves a request into a recipe."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

from trainstack.bundlefile.migrations import later_defaults, migrated_component
from trainstack.bundlefile.roles import Role
from trainstack.documents import TrainstackError, did_you_mean, dig, nearest
from trainstack.recipe import gpus, overrides, roles, teams
from trainstack.recipe.catalog import Catalog
from trainstack.recipe.constraints import parse_expression
from trainstack.recipe.criteria import complete, with_spelling
from trainstack.recipe.declared import check_declared
from trainstack.recipe.deployer_values import fit_to_deployer
from trainstack.recipe.dialect import AICR, unused_remarks
from trainstack.recipe.draft import Draft, no_entry
from trainstack.recipe.entry import Entry, Mention
from trainstack.recipe.external import external_names, idle_values
from trainstack.recipe.layers import read_criteria
from trainstack.recipe.model import Recipe
from trainstack.recipe.order import install_order
from trainstack.recipe.own_files import beside, carried_by
from trainstack.recipe.pull_secrets import apply_pull_secrets
from trainstack.recipe.request import Fixed, Part, Request
from trainstack.recipe.retyped import refuse_retyped
from trainstack.recipe.spellings import doubts_on
from trainstack.recipe.stack import Applied, stack
from trainstack.recipe.values import Source, values_of
from trainstack.recipe.variable_order import refuse_cycles

# A component's entry in a layer: the layer's name, the entry, and the layer's place in the stack.
Ref = tuple[str, Entry, Applied | None]
# A layer's or a request's `spec`, and its place in the stack.
RankedSpec = tuple[Entry, Applied | None]


def resolve(request: Request, catalog: Catalog) -> Recipe:
    """Layers first, then the request's own values, then the scheduling flags, which add to both."""
    pins = [] if request.fixed else roles.asked_trainer_mixin(request, catalog)
    criteria, applied, drafts = _layered(request, catalog, pins)
    part_remarks = _start_those_of_parts(drafts, catalog, request)
    for at, part in enumerate(request.parts):
        if at and part is request.last("trainerVersion"):  # It outranks a lower part's `version`.
            roles.pin(drafts, pins, catalog)
        _apply_part(drafts, catalog, part, request)
        for draft in drafts.values():
            draft.claims_up_to[at] = len(draft.claims)
            draft.shared_claims = len(draft.claims) if part.shared else draft.shared_claims
    gpu_notices = gpus.fit_to_gpus(drafts)
    enabled = {name: draft for name, draft in drafts.items() if draft.enabled}
    if not enabled:
        raise TrainstackError(
            "the recipe has no component", remedy="Add componentRefs to an overlay that matches."
        )
    roles.pin(roles.fill_roles(enabled, drafts), pins, catalog)
    remarks = overrides.apply_scheduling(enabled, catalog, request)
    fit_to_deployer(enabled.values(), request.options.deployer)
    external = external_names(request, drafts, catalog)
    remarks += idle_values(external, drafts)
    installed = [draft for name, draft in sorted(enabled.items()) if name not in external]
    secret_notices = apply_pull_secrets(installed, list(request.mentions("pullSecrets")))
    for draft in enabled.values():
        check_declared(draft, catalog)
        refuse_retyped(draft)
        if draft.role is Role.RUNTIMES:
            refuse_cycles(draft)
        if not request.fixed:
            _check_after(draft, drafts, catalog)
    if not request.fixed:
        remarks += gpus.assumed_vendor(drafts, catalog, criteria.get("accelerator"))
        remarks += map(str, doubts_on(catalog.doubts, criteria))
    unused = [*request.unused, *(path for each in applied for path in each.layer.unused)]
    unused += [path for name in enabled for path in catalog.unused_in_registry.get(name, ())]
    specs: list[RankedSpec] = [(each.layer.spec, each) for each in applied]
    layers = tuple(each.layer.name for each in applied)
    if request.fixed:
        specs, layers = [(request.fixed.entry, None)], tuple(request.fixed.entry.get("layers", ()))
    notices = [text for spec, _ in specs for text in spec.get("notices", ())]
    order = install_order(enabled, drafts, _ranks(request, drafts, applied))
    recipe = Recipe(
        criteria=with_spelling(catalog, criteria),
        layers=layers,
        components=tuple(enabled[name].finish(enabled, catalog.dialect) for name in order),
        constraints=_constraints([*specs, *((part.spec, None) for part in request.parts)]),
        options=replace(request.options, external=external),
        notices=tuple(dict.fromkeys([*notices, *gpu_notices, *secret_notices])),
        remarks=(*catalog.notices, *request.remarks, *part_remarks, *unused_remarks(unused), *remarks),
        catalog=catalog,
        inputs=(*catalog.paths, *request.files),
        option_mentions=request.option_mentions,
        shared_drops=request.shared_only("dropRuntimes"),
    )
    teams.check(recipe)
    return recipe


def _ranks(request: Request, drafts: Mapping[str, Draft], applied: list[Applied]) -> dict[str, int]:
    """A resolved recipe keeps the order in which it lists its components."""
    if request.fixed and request.fixed.complete:
        return {name: at for at, name in enumerate(drafts)}
    return teams.install_ranks(drafts, applied)


def _layered(
    request: Request, catalog: Catalog, pins: list[Mention]
) -> tuple[dict[str, str], list[Applied], dict[str, Draft]]:
    """The criteria, the layers that they choose, and the components as those layers leave them."""
    if request.fixed:
        return _fixed_criteria(request, request.fixed), [], _fixed_drafts(catalog, request.fixed)
    criteria = complete(catalog, request.criteria)
    applied = stack(
        catalog, criteria, [*request.mentions("with"), *pins, *teams.asked_mixin(request, catalog)]
    )
    refs = [
        (each.layer.name, ref, each) for each in applied for ref in each.layer.spec.children("componentRefs")
    ]
    return criteria, applied, _drafts(catalog, refs)


def _start_those_of_parts(drafts: dict[str, Draft], catalog: Catalog, request: Request) -> list[str]:
    """Add the components that only the request names, so that every part can set their values.

    Returns a remark on each `ifPresent` entry whose name looks misspelt.
    """
    by_name: dict[str, list[Entry]] = {}
    for ref in (ref for part in request.parts for ref in part.spec.children("componentRefs")):
        if ref.text("name") not in drafts:
            by_name.setdefault(ref.text("name"), []).append(ref)
    own = [
        ref.data for part in request.parts if not part.shared for ref in part.spec.children("componentRefs")
    ]
    remarks = []
    for name, refs in by_name.items():
        absent = f"this recipe has no component '{name}' to leave out"
        switch = {"name": name, "overrides": {"enabled": False}}
        if not all(ref.get("ifPresent") for ref in refs):
            if [ref.data for ref in refs] == [switch] and switch in own:
                raise refs[0].error(absent, "name", remedy=did_you_mean(name, drafts, listing="It has"))
            drafts[name] = _start(catalog, refs)
        elif not catalog.knows(name) and (hint := did_you_mean(name, catalog.registry)):
            # A name that is less alike may be that of a component which only other recipes add.
            is_misspelt = nearest(name, catalog.registry, likeness=0.8)
            if is_misspelt and any(dig(ref.data, "overrides", "enabled") is False for ref in refs):
                raise refs[0].error(absent, "name", remedy=hint)
            remarks.append(
                f"{refs[0].at('name')}: no component is called '{name}', so this is not used. {hint}"
            )
    return remarks


def _apply_part(drafts: Mapping[str, Draft], catalog: Catalog, part: Part, request: Request) -> None:
    find = beside(part, request, catalog)
    for ref in part.spec.children("componentRefs"):
        if draft := drafts.get(ref.text("name")):
            draft.add_ref(part.layer, ref, find)
    teams.apply_part(drafts, part, request)
    overrides.apply_values(drafts, catalog, part)


def _drafts(catalog: Catalog, refs: Iterable[Ref]) -> dict[str, Draft]:
    by_name: dict[str, list[Ref]] = {}
    for each in refs:
        by_name.setdefault(each[1].text("name"), []).append(each)
    drafts = {}
    for name, own in by_name.items():
        entries = [ref for _, ref, _ in own]
        if all(ref.get("ifPresent") for ref in entries):
            _check_known(catalog, entries)
            continue
        drafts[name] = _start(catalog, entries)
        for layer, ref, applied in _with_one_values_file(own) if catalog.dialect.one_values_file else own:
            drafts[name].add_ref(layer, ref, catalog.file, applied)
    return drafts


def _with_one_values_file(refs: list[Ref]) -> list[Ref]:
    """Only the last `valuesFile` counts, and every layer's `overrides` lie above it."""
    files = [
        (layer, ref._replace(data={"valuesFile": ref.text("valuesFile")}), None)
        for layer, ref, _ in refs
        if ref.text("valuesFile")
    ]
    rest = [(layer, ref._replace(data={**ref.data, "valuesFile": ""}), by) for layer, ref, by in refs]
    return [*files[-1:], *rest]


def _start(catalog: Catalog, refs: list[Entry]) -> Draft:
    """A draft that holds what the registry and the component's values.yaml say."""
    _check_known(catalog, refs)
    name = refs[0].text("name")
    draft = _draft(catalog, name, refs[0])
    draft.add_lists(draft.entry, catalog.file)
    if not catalog.dialect.one_values_file or any(ref.text("valuesFile") for ref in refs):
        for file in catalog.default_values(name):
            draft.add_values("defaults", values_of(file), source=Source.DEFAULTS)
    return draft


def _draft(catalog: Catalog, name: str, first_mention: Entry) -> Draft:
    has_schema = catalog.settings_schema(name) is not None
    return Draft(name, catalog.registry.get(name) or no_entry(name), first_mention, has_schema)


def _check_known(catalog: Catalog, refs: list[Entry]) -> None:
    """A component that the registry lacks must say what it installs, and not look like a typo."""
    name = refs[0].text("name")
    if name in catalog.registry or any(
        ref.get("source")
        or (ref.get("manifestFiles") and (ref.get("namespace") or not nearest(name, catalog.registry)))
        for ref in refs
    ):
        return
    remedy = f"{did_you_mean(name, catalog.registry)} Add a new one to registry.yaml.".strip()
    raise refs[0].error(f"unknown component '{name}'", "name", remedy=remedy)


def _fixed_criteria(request: Request, fixed: Fixed) -> dict[str, str]:
    criteria = read_criteria(fixed.entry.child("criteria"))
    changing = [
        mention
        for key, mention in request.criteria.items()
        if key != "nodes" and mention.text != criteria.get(key)
    ]
    changing += request.mentions("with")
    if part := request.last("trainerVersion"):
        changing.append(Mention("", part.spec, ("trainerVersion",)))
    if changing:
        cause = f"{fixed.entry.label} is already resolved, so this can't change it"
        raise changing[0].error(cause, "Resolve the recipe again with that setting.")
    return criteria


def _fixed_drafts(catalog: Catalog, fixed: Fixed) -> dict[str, Draft]:
    if not fixed.complete:
        if catalog.dialect is not AICR:
            cause = "AICR's recipe results refer to files of its catalog"
            raise fixed.entry.error(cause, "kind", remedy="Pass that catalog's folder with --catalog.")
        return _drafts(catalog, [("recipe", ref, None) for ref in fixed.entry.children("componentRefs")])
    drafts = {}
    for ref in fixed.entry.children("components"):
        name = ref.text("name")
        drafts[name] = _draft(catalog, name, ref)
        current = ref._replace(data=migrated_component(ref.data, catalog.folders[0].find))
        drafts[name].add_ref("recipe", current, carried_by(fixed.entry, catalog))
        if not (ref.get("source") or catalog.dialect.one_values_file):
            for defaults in map(values_of, catalog.default_values(name)):
                later = defaults._replace(data=later_defaults(ref.get("values", {}), defaults.data))
                drafts[name].add_values("defaults", later, source=Source.DEFAULTS)
        drafts[name].add_values("recipe", ref.child("values"), source=Source.STORED)
    return drafts


def _check_after(draft: Draft, drafts: Mapping[str, Draft], catalog: Catalog) -> None:
    """`after` may name a component that this recipe lacks, but not one that doesn't exist."""
    for name, mention in draft.order["after"].items():
        if name not in drafts and not catalog.knows(name):
            raise mention.error(f"unknown component '{name}'", did_you_mean(name, catalog.registry))


def _constraints(specs: Iterable[RankedSpec]) -> tuple[Mapping[str, str], ...]:
    """A higher layer's constraint replaces a lower one of its name. Those of equal rank all hold."""
    held: list[tuple[dict[str, str], Entry, Applied | None]] = []
    for spec, applied in specs:
        for entry in spec.children("constraints"):
            constraint = {key: entry.text(key) for key in entry.data}
            try:
                parse_expression(constraint["value"])
            except TrainstackError as error:
                raise entry.error(error.cause, "value", remedy=error.remedy) from None
            held = [
                (old, by, rank)
                for old, by, rank in held
                if old["name"] != constraint["name"]
                or (old != constraint and (by is spec or (rank and applied and rank.is_peer_of(applied))))
            ]
            held.append((constraint, spec, applied))
    return tuple(sorted((each for each, _, _ in held), key=lambda each: (each["name"], each["value"])))
