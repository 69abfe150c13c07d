"""Resolves a request into a recipe. `Resolver` is the entry point of this package."""

import contextlib
import os
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

from trainstack.documents import FieldPath, TrainstackError, decode, limits
from trainstack.recipe import components, gpus, overrides, teams
from trainstack.recipe.catalog import Catalog
from trainstack.recipe.constraints import merged_constraints
from trainstack.recipe.criteria import with_spelling
from trainstack.recipe.declared import check_declared, is_tested, refuse_retyped
from trainstack.recipe.dialect import unused_remarks
from trainstack.recipe.draft import Draft
from trainstack.recipe.entry import Entry
from trainstack.recipe.layers import Applied
from trainstack.recipe.model import Recipe
from trainstack.recipe.order import check_after, fill_roles, install_order
from trainstack.recipe.pull_secrets import apply_pull_secrets
from trainstack.recipe.recipe_files import extended_by, read_request
from trainstack.recipe.request import Part, Request, beside, flags_part
from trainstack.recipe.spellings import doubts_on
from trainstack.recipe.variable_order import refuse_cycles


class Resolver:
    """Resolves recipes with one `spec` laid over each. Every catalog is loaded once.

    `name_of` tells what errors should call a field of `spec`, such as the flag that set it.
    """

    def __init__(self, spec: Mapping[str, Any], name_of: Callable[[FieldPath], str]) -> None:
        self._flags = flags_part(spec, name_of)
        self._load = cache(Catalog)

    @property
    def catalog(self) -> Catalog:
        return read_request(None, self._flags, self._load).catalog(self._load)

    def __call__(self, recipe: str | None) -> Recipe:
        """`recipe` is a name, a file, "-" for stdin, or None if `spec` says everything."""
        stdin = decode(sys.stdin.buffer.read(limits.FILE_BYTES + 1), "<stdin>") if recipe == "-" else None
        request = read_request(recipe, self._flags, self._load, stdin)
        catalog = request.catalog(self._load)
        try:
            found = _resolve(request, catalog)
        except TrainstackError as error:
            # What a replaced overlay held is gone, which often explains the error.
            if catalog.replacements:
                error.remedy = "\nnote: ".join([error.remedy or "", *catalog.replacements])
            raise
        # Where stdin is redirected from a file, this path leads to it.
        return found if stdin is None else replace(found, inputs=(*found.inputs, Path("/dev/stdin")))

    def inputs(self, recipe: str | None) -> list[Path]:
        """What a recipe that doesn't resolve would read, as far as that can be told."""
        paths = [Path(recipe)] if recipe and os.path.isfile(recipe) else []
        with contextlib.suppress(TrainstackError, OSError):
            request = read_request(recipe, self._flags, self._load)
            paths += request.files
            paths += request.catalog(self._load).paths
        return paths

    def shared_only(self, files: Sequence[str]) -> list[str]:
        """Those of the files that another of them extends, and that make no recipe alone."""
        extended = extended_by(files)
        return [file for file in files if os.path.realpath(file) in extended and not self._resolves(file)]

    def _resolves(self, file: str) -> bool:
        try:
            self(file)
        except TrainstackError:
            return False
        return True


def _resolve(request: Request, catalog: Catalog) -> Recipe:
    """Layers first, then the request's own values, then the scheduling flags, which add to both."""
    pins = [] if request.fixed else components.asked_trainer_mixin(request, catalog)
    criteria, applied, drafts = components.layered(request, catalog, pins)
    part_remarks = components.start_those_of_parts(drafts, catalog, request)
    for at, part in enumerate(request.parts):
        if at and part is request.last("trainerVersion"):  # It outranks a lower part's `version`.
            components.pin_trainer(drafts, pins, catalog)
        _apply_part(drafts, catalog, part, request)
        for draft in drafts.values():
            draft.settings_up_to[at] = len(draft.settings)
            draft.shared_settings = len(draft.settings) if part.shared else draft.shared_settings
    gpu_notices = gpus.fit_to_gpus(drafts)
    enabled = {name: draft for name, draft in drafts.items() if draft.enabled}
    if not enabled:
        raise TrainstackError(
            "the recipe has no component", remedy="Add componentRefs to an overlay that matches."
        )
    components.pin_trainer(fill_roles(enabled, drafts), pins, catalog)
    remarks = overrides.apply_scheduling(enabled, catalog, request)
    overrides.fit_to_deployer(enabled.values(), request.options.deployer)
    external = overrides.external_names(request, drafts, catalog)
    remarks += overrides.idle_values(external, drafts)
    installed = [draft for name, draft in sorted(enabled.items()) if name not in external]
    secret_notices = apply_pull_secrets(installed, list(request.mentions("pullSecrets")))
    for draft in enabled.values():
        if request.fixed or not is_tested(draft, catalog):
            check_declared(draft, catalog)
            refuse_retyped(draft)
            refuse_cycles(draft)
        if not request.fixed:
            check_after(draft, drafts, catalog)
    if not request.fixed:
        remarks += gpus.assumed_vendor(drafts, catalog, criteria.get("accelerator"))
        remarks += map(str, doubts_on(catalog.doubts, criteria))
    unused = [*request.unused, *(path for each in applied for path in each.layer.unused)]
    unused += [path for name in enabled for path in catalog.unused_in_registry.get(name, ())]
    specs: list[tuple[Entry, Applied | None]] = [(each.layer.spec, each) for each in applied]
    layers = tuple(each.layer.name for each in applied)
    if request.fixed:
        specs, layers = [(request.fixed, None)], tuple(request.fixed.get("layers", ()))
    notices = [text for spec, _ in specs for text in spec.get("notices", ())]
    order = install_order(enabled, drafts, _ranks(request, drafts, applied))
    recipe = Recipe(
        criteria=with_spelling(catalog, criteria),
        layers=layers,
        components=tuple(enabled[name].finish(enabled, catalog.dialect) for name in order),
        constraints=merged_constraints([*specs, *((part.spec, None) for part in request.parts)]),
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
    if request.is_stored:
        return {name: at for at, name in enumerate(drafts)}
    return teams.install_ranks(drafts, applied)


def _apply_part(drafts: Mapping[str, Draft], catalog: Catalog, part: Part, request: Request) -> None:
    find = beside(part, request, catalog)
    for ref in part.spec.children("componentRefs"):
        if draft := drafts.get(ref.text("name")):
            draft.add_ref(part.layer, ref, find)
    teams.apply_part(drafts, part, request)
    overrides.apply_values(drafts, catalog, part)
