"""From a recipe to its releases and their objects: lay them out, render their manifests, fill them."""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache
from typing import Any

from trainstack.bundle.manifests import Manifests, Rendered, Slot, free_name, name_of
from trainstack.bundle.model import EXAMPLES, Bundle, Objects
from trainstack.bundle.teams import ForTeams, has_flux_policy
from trainstack.bundlefile.index import ORIGINS_FILE, BundleIndex, Release
from trainstack.bundlefile.roles import TEAM_ROLES, Role
from trainstack.documents import FieldPath, TrainstackError, data_root, did_you_mean, format_path, read_file
from trainstack.helm.archives import CHART_FILE
from trainstack.helm.constants import LONGEST_RELEASE
from trainstack.kube.manifest import Object, as_map
from trainstack.recipe.folders import File
from trainstack.recipe.model import Component, Recipe
from trainstack.trainer.constants import FLUX_SCRIPTS
from trainstack.trainer.versions import notes_on


def plan(recipe: Recipe) -> Bundle:
    """Upstream charts are referred to unmodified. Manifests go into plain charts in releases of their own.

    They are rendered in two rounds, as some depend on which runtimes the others give.
    """
    slots, manifests = _teams_first(_lay_out(recipe), recipe), Manifests(recipe)
    later = [each for each in slots if each.files and _reads_runtimes(recipe, each)]
    first = [each for each in slots if each.files and not _reads_runtimes(recipe, each)]
    charts = {each: manifests.of_release(each, ForTeams(recipe, ())) for each in first}
    examples = [manifests.examples(each) for each in recipe.installed if each.examples]
    parts = [*charts.values(), *examples]
    unused = {each.release.name for each in later if _is_unused(recipe, each, parts)}
    for_teams = ForTeams(recipe, [runtime for part in parts for runtime in part.cluster_runtimes])
    kept = [each for each in slots if each.release.name not in unused]
    rest = {each: manifests.of_release(each, for_teams) for each in later if each.release.name not in unused}
    parts += rest.values()
    _check_drops(recipe, parts)
    releases = [each.needing(x for x in each.release.needs if x not in unused).release for each in kept]
    return _filled(_index(recipe, releases, parts), for_teams, charts | rest, examples)


def _lay_out(recipe: Recipe) -> list[Slot]:
    slots: dict[str, Slot] = {}
    ends: dict[str, tuple[str, ...]] = {}  # For each component, the releases after which all of it is there.
    number = 0
    for component in recipe.components:
        needs = tuple(dict.fromkeys(release for each in component.needs for release in ends[each]))
        for places, files in _stages(recipe, component) if component in recipe.installed else ():
            # The teams' namespaces take no number, and a stage has one, so a new namespace renames no folder.
            number += 0 if component.role is Role.TEAM_NAMESPACES and not component.source else 10
            for name, namespace in places.items():
                if clash := slots.get(name):
                    other = clash.component.name
                    cause = f"the component '{other}' and another both make a release called '{name}'"
                    raise TrainstackError(cause, remedy="Rename one of the components.")
                release = Release(name, namespace, component.name, needs=needs)
                release = _in_folder(release, f"{number:03}-{name}", component, files)
                slots[name] = Slot(release, component, files)
            needs = tuple(places) or needs
        ends[component.name] = needs
    return list(slots.values())


def _stages(recipe: Recipe, component: Component) -> Iterator[tuple[Mapping[str, str], Sequence[File]]]:
    """The manifests before the chart, the chart, and those after it. Each with its releases' namespaces."""
    name, files = component.name, [each.file for each in component.manifests]
    # AICR applies all manifests both before the chart and after it, and a quota must come first.
    from_aicr = [each for each in files if component.source and each.dialect.renders_manifests]
    quotas = [each for each in from_aicr if "\nkind: ResourceQuota\n" in each.text]
    if early := [*(each.file for each in component.pre_manifests), *quotas]:
        yield {f"{name}-pre": component.namespace}, early
    if component.source:
        yield {name: component.namespace}, ()
        name += "-post"
    if late := [each for each in files if each not in quotas]:
        if component.per_workload_namespace:
            yield {per_namespace_name(name, each): each for each in _namespaces(recipe, component)}, late
        else:
            yield {name: component.namespace}, late


def _in_folder(release: Release, folder: str, component: Component, files: Sequence[File]) -> Release:
    if files:
        return replace(release, path=folder, role=None if component.source else component.role)
    oci = component.source.startswith("oci://")
    return replace(
        release,
        repo=None if oci else component.source,
        chart=f"{component.source}/{component.chart}" if oci else component.chart,
        version=component.version,
        values=f"{folder}/values.yaml",
        role=component.role,
    )


def _namespaces(recipe: Recipe, component: Component) -> Sequence[str]:
    """Where a component with a release in each workload namespace goes."""
    if component.role is Role.SHARED_QUEUE:
        return recipe.options.workload_namespaces
    if component.role is Role.TEAM_RUNTIMES:
        return sorted(each.name for each in recipe.teams if each.has_own_runtimes)
    return sorted(recipe.job_namespaces)


def per_namespace_name(stem: str, namespace: str) -> str:
    """The name of a release that each namespace has, shortened to what Helm allows."""
    name = f"{stem}-{namespace}"
    if len(name) <= LONGEST_RELEASE:
        return name
    return f"{name[: LONGEST_RELEASE - 9]}-{hashlib.sha256(name.encode()).hexdigest()[:8]}"


def _teams_first(slots: list[Slot], recipe: Recipe) -> list[Slot]:
    """A namespace's LocalQueue moves between the shared queue's release and the teams', as it becomes a team
    or stops being one. The release that gives it up must come first, so the shared ones follow the teams'.
    """
    teams = {each.name for each in recipe.teams}
    at = next((at for at, each in enumerate(slots) if each.release.role is Role.TEAMS), 0)
    shared = [each for each in slots[:at] if each.release.role is Role.SHARED_QUEUE]
    takers = {each.release.name: each for each in shared if each.release.namespace not in teams}
    if not takers or any(takers.keys() & each.release.needs for each in slots[:at]):
        return slots
    giver = slots[at].release
    first = slots[at].needing(name for name in giver.needs if name not in takers)
    then = [each.needing([*each.release.needs, giver.name]) for each in takers.values()]
    return [*(each for each in slots[:at] if each.release.name not in takers), first, *then, *slots[at + 1 :]]


def _reads_runtimes(recipe: Recipe, slot: Slot) -> bool:
    """Whether its manifests depend on which runtimes there are, as the policies of a queue do."""
    shared, role = recipe.component_for(Role.SHARED_QUEUE), slot.release.role
    is_shared_quota = shared is not None and role is None and slot.component.name in shared.needs
    return role is Role.FLUX_SCRIPTS or role in TEAM_ROLES or is_shared_quota


def _is_unused(recipe: Recipe, slot: Slot, parts: Sequence[Rendered]) -> bool:
    """The Flux scripts are left out if no runtime runs Flux, unless their `enabled` was set."""
    if slot.release.role is not Role.FLUX_SCRIPTS or slot.component.setting_of(("enabled",)):
        return False
    dropped = recipe.options.drop_runtimes
    kept = (each for part in parts for each in part.runtimes if name_of(each) not in dropped)
    runs_flux = any(has_flux_policy(each) or FLUX_SCRIPTS in str(each) for each in kept)
    return recipe.component_for(Role.RUNTIMES) in recipe.installed and not runs_flux


def _check_drops(recipe: Recipe, parts: Sequence[Rendered]) -> None:
    """A shared file may drop a runtime that only other recipes have."""
    seen = {name_of(each) for part in parts for each in part.runtimes}
    runtimes = recipe.component_for(Role.RUNTIMES)
    for name in recipe.options.drop_runtimes:
        is_elsewhere = not runtimes or name in as_map(runtimes.values.get("runtimes"))
        if name not in seen and not (is_elsewhere and name in recipe.shared_drops):
            remedy = did_you_mean(name, seen, listing="This recipe has")
            where = recipe.place_of("dropRuntimes", name)
            raise TrainstackError(f"there is no runtime '{name}' to drop", where, remedy)


def _index(recipe: Recipe, releases: Sequence[Release], parts: Sequence[Rendered]) -> BundleIndex:
    runtimes = recipe.component_for(Role.RUNTIMES)
    pods = runtimes.values if runtimes else {}
    given = [notice for part in parts for notice in part.notices]
    return BundleIndex(
        releases=tuple(releases),
        deployer=recipe.options.deployer,
        criteria=recipe.criteria,
        trainer_version=recipe.trainer_version,
        machine=recipe.machine,
        node_selector=pods.get("nodeSelector") or {},
        tolerations=tuple(pods.get("tolerations") or ()),
        runtimes=tuple(name_of(each.data) for part in parts for each in part.cluster_runtimes),
        workload_namespaces=tuple(sorted(recipe.job_namespaces)),
        teams=recipe.teams,
        constraints=recipe.constraints,
        notices=tuple(dict.fromkeys([*recipe.notices, *notes_on(recipe.trainer_version), *given])),
        external=tuple(_external(each) for each in recipe.components if each not in recipe.installed),
    )


def _external(component: Component) -> Release:
    chart, version = (component.chart, component.version) if component.source else (None, None)
    return Release(component.name, component.namespace, chart=chart, version=version, role=component.role)


def _filled(
    index: BundleIndex, for_teams: ForTeams, charts: Mapping[Slot, Rendered], examples: Sequence[Rendered]
) -> Bundle:
    """A release stays if its manifests render nothing, so that an upgrade removes what they made."""
    recipe = for_teams.recipe
    upstream = {each.name: each for each in recipe.installed if each.source}
    data: dict[str, Any] = {each.values: upstream[each.name].values for each in index.releases if each.values}
    if upstream:
        data[ORIGINS_FILE] = {name: _value_files(component) for name, component in upstream.items()}
    objects: dict[str, Objects] = {}
    files, sources = {}, {}
    for slot, rendered in charts.items():
        folder, values = slot.release.path, dict(slot.component.values)
        if slot.component.role is Role.TEAM_NAMESPACES:
            values["podSecurity"] = for_teams.chosen_pod_security
        read_by_helm = any("{{" in text for text, _ in rendered.for_helm.values())
        data[f"{folder}/{CHART_FILE}"] = _chart_metadata(slot)
        data[f"{folder}/values.yaml"] = {slot.component.name: values} if read_by_helm else {}
        objects |= {f"{folder}/templates/{name}": (each,) for name, each in rendered.objects.items()}
        for name, (text, source) in rendered.for_helm.items():
            files[f"{folder}/templates/{name}"] = text.encode()
            sources[f"{folder}/templates/{name}"] = source
    shown: dict[str, Objects] = {}
    for name, each in (pair for part in examples for pair in part.objects.items()):
        shown[free_name(name, shown)] = (each,)
    objects |= {f"{EXAMPLES}/{name}": held for name, held in shown.items()}
    return Bundle(index, files, objects, data, sources, recipe.remarks)


def _value_files(component: Component) -> dict[str, str]:
    """The file that set each value. Not its line: a comment that is added to one must change no bundle."""
    layers = [(each.entry.label, each.entry.data) for each in component.settings]
    return {format_path(path): label for path, label in _last_setters(component.values, layers, ())}


def _last_setters(
    values: Any, layers: list[tuple[str, Any]], path: FieldPath
) -> Iterator[tuple[FieldPath, str]]:
    """For each leaf of the `values` at `path`, the label of the last of the `layers` that has it."""
    for key, value in values.items():
        below = [(label, data[key]) for label, data in layers if isinstance(data, dict) and key in data]
        if isinstance(value, dict) and value:
            yield from _last_setters(value, below, (*path, key))
        elif below:
            yield (*path, key), below[-1][0]


def _chart_metadata(slot: Slot) -> Object:
    chart, component = {**_usual_metadata(), "name": slot.release.name}, slot.component
    if any(file.dialect.renders_manifests for file in slot.files):
        chart["name"] = component.chart or component.name
        chart["version"] = component.version.removeprefix("v") or chart["version"]
    return chart


@cache
def _usual_metadata() -> Object:
    return dict(read_file(data_root() / "charts" / "manifests" / CHART_FILE)[0].data)
