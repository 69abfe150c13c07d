"""A resolved recipe: components in install order, with their final values."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from functools import cached_property
from pathlib import Path
from typing import Any

from trainstack.bundlefile.deployers import DEFAULT_DEPLOYER
from trainstack.bundlefile.machine import Machine
from trainstack.bundlefile.roles import Role
from trainstack.bundlefile.teams import Team, teams_of
from trainstack.documents import ABSENT, API_VERSION, FieldPath, Location, TrainstackError
from trainstack.recipe.catalog import Catalog
from trainstack.recipe.entry import Mention
from trainstack.recipe.folders import File
from trainstack.recipe.values import Setting

FILE_LISTS = ("manifestFiles", "preManifestFiles", "exampleFiles")


@dataclass(frozen=True)
class ManifestFile:
    """A manifest, and the path by which a layer named it."""

    reference: str
    file: File


@dataclass(frozen=True, eq=False)
class Component:
    """An upstream chart with values, extra manifests, or both. `source` is empty without a chart."""

    name: str
    namespace: str
    source: str = ""
    chart: str = ""
    version: str = ""
    values: Mapping[str, Any] = field(default_factory=dict)
    settings: tuple[Setting, ...] = ()
    manifests: tuple[ManifestFile, ...] = ()
    pre_manifests: tuple[ManifestFile, ...] = ()
    examples: tuple[ManifestFile, ...] = ()
    requires: tuple[str, ...] = ()
    after: tuple[str, ...] = ()
    per_workload_namespace: bool = False
    role: Role | None = None

    @property
    def needs(self) -> tuple[str, ...]:
        return (*self.requires, *self.after)

    def setting_of(self, path: FieldPath) -> Setting | None:
        """The last layer that set the value at `path`."""
        return next((each for each in reversed(self.settings) if each.value_at(path) is not ABSENT), None)

    def locate(self, path: FieldPath) -> Location:
        """Where the value at `path` was set."""
        setting = self.setting_of(path)
        return setting.entry.locate(path) if setting else Location(self.name)

    def error(self, cause: str, path: FieldPath, remedy: str) -> TrainstackError:
        """An error at the place that set a value."""
        return TrainstackError(cause, self.locate(path), remedy)

    def as_data(self) -> dict[str, Any]:
        optional = {
            "role": self.role and self.role.value,
            "source": self.source,
            "chart": self.chart,
            "dependencyRefs": list(self.requires),
            "after": list(self.after),
            "preManifestFiles": [each.reference for each in self.pre_manifests],
            "manifestFiles": [each.reference for each in self.manifests],
            "exampleFiles": [each.reference for each in self.examples],
        }
        return {
            "name": self.name,
            "version": self.version or None,
            "namespace": self.namespace,
            **{key: value for key, value in optional.items() if value},
            "values": self.values,
        }


@dataclass(frozen=True)
class BundleOptions:
    """What a request says about the bundle, beyond its components."""

    workload_namespaces: tuple[str, ...] = ("default",)
    drop_runtimes: tuple[str, ...] = ()
    external: tuple[str, ...] = ()
    """The components that the cluster has already."""
    pull_secrets: tuple[str, ...] = ()
    deployer: str = DEFAULT_DEPLOYER
    repo: str | None = None
    repo_path: str | None = None
    revision: str | None = None
    registry: str | None = None
    release_name: str | None = None
    namespace: str | None = None
    charts: Path | None = None

    def as_data(self) -> dict[str, Any]:
        return {
            key: list(value) if isinstance(value, tuple) else value
            for key, name in OPTION_KEYS.items()
            if (value := getattr(self, name)) != getattr(BundleOptions, name)
        }


OPTION_KEYS = {
    re.sub("_(.)", lambda letter: letter[1].upper(), each.name): each.name
    for each in fields(BundleOptions)
    if each.name != "charts"
}
"""Each option's key in a recipe, such as `repoPath`, with its attribute. A recipe doesn't store `charts`."""


@dataclass(frozen=True, eq=False)
class Recipe:
    """`notices` are kept in the bundle. `remarks` concern how it was asked for, and are only printed."""

    criteria: Mapping[str, str]
    layers: tuple[str, ...]
    components: tuple[Component, ...]
    constraints: tuple[Mapping[str, str], ...]
    options: BundleOptions
    notices: tuple[str, ...]
    remarks: tuple[str, ...]
    catalog: Catalog
    inputs: tuple[Path, ...] = ()
    """The files and folders that it was read from."""
    option_mentions: Mapping[str, tuple[Mention, ...]] = field(default_factory=dict)
    shared_drops: frozenset[str] = frozenset()
    """The runtimes that only a shared file drops. This recipe need not have them."""

    @property
    def notes(self) -> tuple[str, ...]:
        """Its remarks, under the name that every result of the API has for them."""
        return self.remarks

    def place_of(self, key: str, item: str | None = None) -> Location | None:
        """The flag or the line that gave an option, or one item of it."""
        given = [each for each in self.option_mentions.get(key, ()) if item in (None, each.text)]
        return given[-1].location if given else None

    def component(self, name: str) -> Component | None:
        return next((each for each in self.components if each.name == name), None)

    def component_for(self, role: Role) -> Component | None:
        return next((each for each in self.components if each.role is role), None)

    @property
    def installed(self) -> tuple[Component, ...]:
        """The components that are not external."""
        return tuple(each for each in self.components if each.name not in self.options.external)

    @property
    def machine(self) -> Machine:
        runtimes = self.component_for(Role.RUNTIMES)
        return Machine.of(runtimes.values if runtimes else {})

    @cached_property
    def teams(self) -> tuple[Team, ...]:
        component = self.component_for(Role.TEAMS)
        return teams_of(component.values) if component else ()

    @property
    def job_namespaces(self) -> tuple[str, ...]:
        """Where jobs run: each team's namespace, then the other workload namespaces."""
        return tuple(dict.fromkeys([*(each.name for each in self.teams), *self.options.workload_namespaces]))

    @property
    def trainer_version(self) -> str | None:
        """The version of Trainer's chart, if the recipe has it."""
        trainer = self.component_for(Role.TRAINER)
        return trainer.version if trainer else None

    def as_data(self) -> dict[str, Any]:
        """What `trainstack recipe` prints. It can be read back as a recipe."""
        manifests = (each for c in self.components for each in (*c.pre_manifests, *c.manifests, *c.examples))
        carried = {each.reference: each.file.text for each in manifests if each.file.own_reference}
        return {
            "apiVersion": API_VERSION,
            "kind": "ResolvedRecipe",
            "criteria": dict(self.criteria),
            "layers": list(self.layers),
            "constraints": list(self.constraints),
            "notices": list(self.notices),
            "options": self.options.as_data(),
            "components": [component.as_data() for component in self.components],
            **({"files": carried} if carried else {}),
        }
