"""What a kustomization refers to, read without running kustomize."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from trainstack.documents import Document, FieldPath, TrainstackError, read_text, scalars_in, scan
from trainstack.kube.manifest import as_list, as_map, flatten
from trainstack.lint.inputs.discovery import Permission, kustomization_in

_REMOTE = re.compile(r"[a-z][a-z0-9+.-]*://|git::|gh:|[\w.-]+@[\w.-]+[:/]|github\.com[:/]", re.IGNORECASE)
# Kustomize reads its keys in any letter case, so these are in lower case.
_RESOURCES = ("resources", "bases", "components")
_PLUGINS = ("generators", "transformers", "validators")
_PATCHES = ("patchesstrategicmerge", "patches", "patchesjson6902")
_HELM = ("helmcharts", "helmchartinflationgenerator")
_FILE_KEY = re.compile(r"paths?|files|envs?|configurations|crds|targetfilepath|valuesfile")
_ADDS_ONLY = {"apiversion", "kind", "metadata", "resources", "bases", "configmapgenerator", "secretgenerator"}


@dataclass(frozen=True)
class Patch:
    """A patch in a file, or one that is written in the kustomization at `inline`."""

    file: Path
    inline: FieldPath | None
    target: dict[str, Any]


@dataclass(frozen=True)
class Demand:
    """Something that a build would fetch or run."""

    permission: Permission
    what: str
    file: Path
    path: FieldPath


@dataclass(eq=False)
class Kustomization:
    """Every path is absolute, with links resolved."""

    file: Path
    text: str = ""
    data: dict[str, Any] = field(default_factory=dict)
    resources: list[Path] = field(default_factory=list)
    """The files that hold its own objects."""
    children: list["Kustomization"] = field(default_factory=list)
    patches: list[Patch] = field(default_factory=list)
    parts: set[Path] = field(default_factory=set)
    """The files that it reads, and that hold no objects: patches, a generator's input and the like."""
    demands: list[Demand] = field(default_factory=list)

    @property
    def is_component(self) -> bool:
        return self.data.get("kind") == "Component"

    @property
    def changes_objects(self) -> bool:
        return any(value and key.lower() not in _ADDS_ONLY for key, value in self.data.items())

    def tree(self) -> list["Kustomization"]:
        """Its bases and components, then itself: the order in which they act."""
        found: list[Kustomization] = []
        seen = {self}

        def visit(node: Kustomization) -> None:
            for child in node.children:
                if child not in seen:
                    seen.add(child)
                    visit(child)
            found.append(node)

        visit(self)
        return found


class Loader:
    """Reads each kustomization once. One that is broken refers to nothing, and its build says why."""

    def __init__(self) -> None:
        self._loaded: dict[Path, Kustomization] = {}

    def load(self, file: Path) -> Kustomization:
        file = file.parent.resolve() / file.name
        if file not in self._loaded:
            node = self._loaded[file] = Kustomization(file, text_of(file))
            node.data = next(iter(_maps_of(node.text)), {})
            for key, value in node.data.items():
                self._add_field(node, key, value)
        return self._loaded[file]

    def _add_field(self, node: Kustomization, key: str, value: Any) -> None:
        name = key.lower()
        if name in _HELM and value:
            node.demands.append(Demand(Permission.HELM, "a Helm chart", node.file, (key,)))
        for index, entry in enumerate(as_list(value)):
            if name in _RESOURCES and isinstance(entry, str):
                self._add_resource(node, entry, (key, index))
            elif name in _PLUGINS and isinstance(entry, str):
                self._add_plugins(node, entry, (key, index))
            elif name in _PATCHES:
                _add_patch(node, entry, (key, index))
        if name not in (*_RESOURCES, *_PLUGINS):
            _add_files(node, {key: value}, (key,))

    def _add_resource(self, node: Kustomization, entry: str, at: FieldPath) -> None:
        if path := _local(node, entry, at):
            if inner := kustomization_in(path):
                node.children.append(self.load(inner))
            else:
                node.resources.append(path)

    def _add_plugins(self, node: Kustomization, entry: str, at: FieldPath) -> None:
        """An entry is a plugin's configuration, a file of those, or a kustomization that builds them."""
        configurations = _maps_of(entry)
        if not configurations and (path := _local(node, entry, at)):
            files = [path]
            if inner := kustomization_in(path):
                tree = self.load(inner).tree()
                files = [file for each in tree for file in each.resources]
                node.parts.update(part for each in tree for part in (each.file, *each.parts))
                node.demands += (demand for each in tree for demand in each.demands)
                if any(each.changes_objects for each in tree):  # A patch could give one any address.
                    node.demands.append(Demand(Permission.PLUGINS, "patched plugins", node.file, at))
            node.parts.update(files)
            configurations = [each for file in files for each in _maps_of(text_of(file))]
        for each in configurations:
            kind = str(each.get("kind"))
            if each.get("apiVersion") != "builtin":
                node.demands.append(Demand(Permission.PLUGINS, f"the plugin {kind}", node.file, at))
            elif kind.startswith("HelmChart"):
                node.demands.append(Demand(Permission.HELM, "a Helm chart", node.file, at))
            _add_files(node, each, at)


def _add_patch(node: Kustomization, entry: Any, at: FieldPath) -> None:
    fields = {key.lower(): value for key, value in as_map(entry).items()}
    name, target = fields.get("path", entry), as_map(fields.get("target"))
    if isinstance(fields.get("patch"), str):
        node.patches.append(Patch(node.file, (*at, "patch"), target))
    elif isinstance(name, str) and _maps_of(name):
        node.patches.append(Patch(node.file, at, target))
    elif isinstance(name, str) and (path := _local(node, name, at)):
        node.patches.append(Patch(path, None, target))
        node.parts.add(path)


def _add_files(node: Kustomization, data: dict[str, Any], at: FieldPath) -> None:
    """Kustomize downloads any file that is given as an address."""
    for name in _file_names(data):
        keyless = name if _REMOTE.match(name) else name.split("=", 1)[-1]  # A generator's `KEY=FILE`.
        if (path := _local(node, keyless, at)) and os.path.isfile(path):
            node.parts.add(path)


def _file_names(data: dict[str, Any]) -> Iterator[str]:
    for path, value in scalars_in(data):
        keys = [step.lower() for step in path if isinstance(step, str)]
        is_name = isinstance(value, str) and "\n" not in value and _FILE_KEY.fullmatch(keys[-1])
        if is_name and "valuesinline" not in keys:
            yield value


def _local(node: Kustomization, name: str, at: FieldPath) -> Path | None:
    """The path that an entry names. An address is noted as a demand instead."""
    if _REMOTE.match(name.strip()):
        node.demands.append(Demand(Permission.REMOTE, name, node.file, at))
        return None
    return None if "\0" in name else Path(os.path.realpath(node.file.parent / name))


def text_of(file: Path) -> str:
    try:
        return read_text(file) if os.path.isfile(file) else ""
    except TrainstackError:
        return ""


def _maps_of(text: str) -> list[dict[str, Any]]:
    """The maps among the documents of some text, and among the items of a List."""
    documents = (each.data for each in scan(text, "") if isinstance(each, Document))
    items = (item for data in documents for each in as_list(data) or [data] for _, item in flatten(each))
    return [each for each in items if isinstance(each, dict)]
