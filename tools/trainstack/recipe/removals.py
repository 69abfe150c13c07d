"""Refuses a `null` that removes nothing, since what was meant to go would stay.

This concerns the names that users choose: teams, volumes, runtimes, variables, labels and so on. A key that a
schema spells out can't be misspelt, so `borrow: null` just says "none". A chart's defaults aren't known.
"""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

from trainstack.bundlefile.roles import Role
from trainstack.documents import FieldPath, TrainstackError, did_you_mean, dig, format_path, leaves
from trainstack.kube.manifest import as_map
from trainstack.recipe.catalog import Catalog
from trainstack.recipe.draft import Draft
from trainstack.recipe.entry import Mention
from trainstack.recipe.runtime_values import FABRIC_POD, is_variable, runtimes_of, scopes_of
from trainstack.recipe.values import Source

Tree = Mapping[str, Any]

_IMPORT = re.compile(r"""\{%[-+]?\s*(?:import|from|include|extends)\s+["']([^"']+)["']""")
_VARIABLE = re.compile(r"""(?:\bname["']?: *["']?|["'])([A-Za-z_]\w*)(?=["',}\s])""", re.ASCII)
_RUNTIME = re.compile(r"""\b(?:variants\(|enabled_runtimes\(values,)\s*["']([-.\w]+)""")
# The variables that bundle/runtimes/ sets, and so no template shows. A test removes each one of a bundle's.
_BUILT_VARIABLES = {
    *("BASH_ENV", "POD_IP", "STORAGE_URI", "TRAINSTACK_FABRIC_SCRIPT"),
    *("FLUX_GPUS_PER_NODE", "FLUX_INSTALLED_VIEW", "FLUX_VIEW_IMAGE"),
    *("OMPI_MCA_orte_fork_agent", "PRTE_MCA_odls_base_exec_agent", "PRTE_MCA_plm_ssh_args"),
    *("PRTE_MCA_prte_default_hostfile", "PRTE_MCA_prte_keep_fqdn_hostnames"),
}
# What `fabricPod.pci` adds to a pod.
_PCI_VARIABLE = "NCCL_TOPO_FILE"


def check_removals(draft: Draft, catalog: Catalog, is_name: Callable[[FieldPath], bool]) -> None:
    """`is_name` tells whether a path ends in a name of the user's choice."""
    if draft.role is Role.RUNTIMES:
        _refuse_removed_source(draft)
    given = [each.entry.data for each in draft.settings]
    for at, setting in enumerate(draft.settings):
        if setting.source not in (Source.LAYER, Source.FLAG):
            continue
        for path in filter(is_name, _removed(draft, given[at])):
            # An overlay or a shared file serves many clusters, and may remove what only some of them have.
            elsewhere = (
                _of_all_layers(draft, catalog) if setting.applied or at < draft.shared_settings else []
            )
            below, others = [*given[:at], *draft.outranked, *elsewhere], [*given, *elsewhere]
            if path[-1] in _names(draft, catalog, path, below, others):
                continue
            for length in range(1, len(path) + 1):  # It may be the team that is misspelt, not its volume.
                step, names = path[:length], _names(draft, catalog, path[:length], below, others)
                if step == path or (is_name(step) and step[-1] not in names and _only_nulls(given[at], step)):
                    raise setting.entry.error(_cause(draft, step), *step, remedy=_remedy(draft, step, names))


def _refuse_removed_source(draft: Draft) -> None:
    """A runtime that is `from` a removed one would go with it, unasked."""
    runtimes = runtimes_of(draft.values)
    for name, entry in runtimes.items():
        source = dig(entry, "from")
        if isinstance(source, str) and dig(runtimes, source, default=True) is None:
            cause = f"the runtime '{name}' is from '{source}', which this removes"
            raise draft.origin("runtimes", source).error(cause, "Set its `enabled` to false instead.")


def _removed(draft: Draft, values: Tree) -> Iterator[FieldPath]:
    yield from (path for path, value in leaves(values) if value is None)
    for name, entry in runtimes_of(values).items() if draft.role is Role.RUNTIMES else ():
        if entry == {"enabled": False} and not dig(draft.values, "runtimes", name, "from"):
            yield ("runtimes", name)


def _only_nulls(values: Tree, path: FieldPath) -> bool:
    return all(value is None for _, value in leaves(dig(values, *path), path))


def _of_all_layers(draft: Draft, catalog: Catalog) -> list[Tree]:
    """What any overlay or mixin gives the component, whether or not it applies here."""
    return [
        _without_removals(ref.get("overrides", {})) for ref in catalog.refs if ref.text("name") == draft.name
    ]


def _without_removals(values: Tree) -> Tree:
    kept = {key: value for key, value in values.items() if value not in (None, {"enabled": False})}
    return {
        key: _without_removals(value) if isinstance(value, dict) else value for key, value in kept.items()
    }


def _names(
    draft: Draft, catalog: Catalog, path: FieldPath, below: Sequence[Tree], others: Sequence[Tree]
) -> set[str]:
    """What could be removed in the place of `path`: a lower layer's, or what any layer hands down to it."""
    names = _keys(below, path[:-1])
    if draft.role is not Role.RUNTIMES:
        return names
    for parent in _handing_down(draft.values, path):
        names |= _keys(others, parent)
    if is_variable(path):
        names |= _BUILT_VARIABLES
        names |= {_PCI_VARIABLE} if any(dig(each, *FABRIC_POD, "pci") for each in others) else set()
        found = {name for text in _templates(draft, catalog) for name in _VARIABLE.findall(text)}
        names |= {name for name in found if name[0].isupper() and (name.isupper() or "_" in name)}
    elif path[:-1] == ("runtimes",):
        found = {name for text in _templates(draft, catalog) for name in _RUNTIME.findall(text)}
        names |= {*found, *(f"{name}-fullnode" for name in found)} & {str(path[-1])}
    return names


def _keys(trees: Sequence[Tree], parent: FieldPath) -> set[str]:
    return {key for tree in trees for key in as_map(dig(tree, *parent))}


def _handing_down(values: Tree, path: FieldPath) -> list[FieldPath]:
    """The maps whose keys a runtime also has: those for all runtimes, the fabric's, and its sources'."""
    match path:
        case ("env", _):
            return [(*FABRIC_POD, "env")]
        case ("runtimes", str(name), *within, _) if within:
            return [(*scope, *within) for scope in scopes_of(values, name)[:-1]]
    return []


def _templates(draft: Draft, catalog: Catalog) -> Iterator[str]:
    """The text of the component's manifests, and of what they import. They set variables of their own."""
    waiting = [each.file for each in draft.files["manifestFiles"].values()]
    seen: set[str] = set()
    while waiting:
        text = waiting.pop().text
        yield text
        for name in set(_IMPORT.findall(text)) - seen:
            seen.add(name)
            with suppress(TrainstackError):  # Rendering says what is missing, with its line.
                waiting.append(catalog.file(Mention(name, draft.first_mention, ())))


def _cause(draft: Draft, path: FieldPath) -> str:
    match draft.role, path:
        case Role.TEAMS, (name,):
            return f"there is no team '{name}' to remove"
        case Role.TEAMS, (team, "volumes", name):
            return f"the team '{team}' has no volume '{name}' to remove"
        case Role.RUNTIMES, ("runtimes", name):
            return f"there is no runtime '{name}' to remove"
    what = "variable" if draft.role is Role.RUNTIMES and is_variable(path) else "key"
    return f"{draft.name}:{format_path(path[:-1])} has no {what} '{path[-1]}' to remove"


def _remedy(draft: Draft, path: FieldPath, names: set[str]) -> str:
    later = [each.entry.data for each in draft.settings if each.source is Source.PLACED]
    placed = _keys(list(map(_without_removals, later)), path[:-1])
    if path[-1] in placed:
        return "`scheduling`, or one of its flags, adds it after all values. Remove it there."
    listing = None if "env" in path else "There are"
    return did_you_mean(str(path[-1]), names | placed, listing=listing) or "Leave it out."
