"""All that the files of earlier releases need. It is applied to their plain data when they are opened.

To add a migration:

1. Put a file that needs it into tests/project/stored/, as the earlier release wrote it.
2. Add a step to the function for that kind of file. Files don't say which release wrote them, so the step
   must look at what the data lacks, and must leave today's files as they are.
3. Test the result in tests/project/test_stored_formats.py.
"""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from trainstack.bundlefile.roles import Role, implied_role
from trainstack.documents import FieldPath, Location, TrainstackError, dig, spelling
from trainstack.kube.manifest import as_map

_SETS_POD_SECURITY = "manifests/teams/pod-security.yaml.j2"
_CHECKS_POD_SECURITY = "manifests/teams/pod-security-check.tpl"
_HAS_OUR_RUNTIMES = "manifests/runtimes/machine.yaml.j2"
_RESIDENTS = {name: f"manifests/resident/{name}.yaml.j2" for name in ("watchdog", "recorder")}
_RETIRED_MACROS = ("runtimes/_pod", "runtimes/_mpi", "runtimes/_flux", "teams/_flavor", "teams/_kept")

RETIRED_SETTING = "holdFailureSeconds"
"""Of the runtimes, for all or for one. The agent now does its work."""
RETIRED_VARIABLES = frozenset({"POD_IP"})
"""The runtimes no longer set these, and a recipe may still remove them."""


def migrated_index(index: Mapping[str, Any]) -> dict[str, Any]:
    """A `bundle.yaml` that fits its schema, as it would be written today."""
    listed = {key: list(map(_with_role, index.get(key, ()))) for key in ("releases", "external")}
    # Trainer's version was recorded only if its component had the usual name.
    pinned = next((each.get("version") for each in listed["releases"] if each["role"] == Role.TRAINER), None)
    return {"trainerVersion": pinned, **index, **listed}


def _with_role(release: Mapping[str, Any]) -> dict[str, Any]:
    """The first bundles had no roles."""
    component, chart = spelling(release.get("component", release["name"])), spelling(release.get("chart", ""))
    return {"role": implied_role(component, chart.rpartition("/")[2]), **release}


def migrated_component(component: Mapping[str, Any], in_catalog: Callable[[str], object]) -> dict[str, Any]:
    """One of a resolved recipe's `components`. `in_catalog` tells whether the catalog has a file."""
    files = component.get("manifestFiles", [])
    if _SETS_POD_SECURITY in files and _CHECKS_POD_SECURITY not in files and in_catalog(_CHECKS_POD_SECURITY):
        return {**component, "manifestFiles": [*files, _CHECKS_POD_SECURITY]}
    values = component.get("values") or {}
    for name, file in _RESIDENTS.items() if _HAS_OUR_RUNTIMES in files else ():
        if name not in values and in_catalog(file):
            files, values = [*files, file], {**values, name: {"enabled": True}}
            component = {**component, "manifestFiles": files, "values": values}
    return dict(component)


def later_defaults(stored: Mapping[str, Any], defaults: Mapping[str, Any]) -> dict[str, Any]:
    """The defaults that came after a recipe was resolved. Today's templates may read them.

    One that would switch on something new is left out:

    >>> later_defaults({"ssh": {"port": 22}}, {"ssh": {"port": 2222, "user": 0}, "new": {"enabled": True}})
    {'ssh': {'user': 0}}
    """
    later = {}
    for key, default in defaults.items():
        if key not in stored and not dig(default, "enabled"):
            later[key] = default
        elif isinstance(default, dict) and isinstance(stored.get(key), dict):
            later |= {key: below} if (below := later_defaults(stored[key], default)) else {}
    return later


def retired_settings(values: Mapping[str, Any]) -> list[FieldPath]:
    """Where the runtimes' values have `RETIRED_SETTING`."""
    owners: list[FieldPath] = [(), *(("runtimes", name) for name in as_map(values.get("runtimes")))]
    return [(*each, RETIRED_SETTING) for each in owners if RETIRED_SETTING in as_map(dig(values, *each))]


def refuse_retired_macros(data: Path) -> None:
    """A `--data` folder could replace these files of ours, which our templates no longer import."""
    for file in (data / "manifests" / f"{name}.j2" for name in _RETIRED_MACROS):
        if file.is_file():
            cause = "the built-in templates no longer read this file, so its edits would be lost"
            remedy = "Move them to settings such as `pod` and `env`. If your templates import it, rename it."
            raise TrainstackError(cause, Location(str(file)), remedy)
