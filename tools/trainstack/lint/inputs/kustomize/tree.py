"""What a kustomization refers to, read without running kustomize."""

import os
import re
from dataclasses import dataclass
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


class Kustomization:
    """Every path is absolute, with links resolved. A broken one refers to nothing, and its build says why."""

    def __init__(self, file: Path, loaded: dict[Path, "Kustomization"]) -> None:
        loaded[file] = self  # At once, as a base may refer back to it.
        self._loaded = loaded
        self.file = file
        self.text = text_of(file)
        self.resources: list[Path] = []
        """The files that hold its own objects."""
        self.children: list[Kustomization] = []
        self.patches: list[Patch] = []
        self.parts: set[Path] = set()
        """The files that it reads, and that hold no objects: patches, a generator's input and the like."""
        self.demands: list[Demand] = []
        data = next(iter(_maps_of(self.text)), {})
        self.is_component = data.get("kind") == "Component"
        self.changes_objects = any(value and key.lower() not in _ADDS_ONLY for key, value in data.items())
        for key, value in data.items():
            self._add_field(key, value)

    def tree(self, seen: set["Kustomization"] | None = None) -> list["Kustomization"]:
        """Its bases and components, then itself: the order in which they act."""
        seen = seen or set()
        seen.add(self)
        return [*(each for child in self.children if child not in seen for each in child.tree(seen)), self]

    def _add_field(self, key: str, value: Any) -> None:
        name = key.lower()
        if name in _HELM and value:
            self.demands.append(Demand(Permission.HELM, "a Helm chart", self.file, (key,)))
        for index, entry in enumerate(as_list(value)):
            if name in _RESOURCES and isinstance(entry, str) and (path := self._local(entry, (key, index))):
                if inner := kustomization_in(path):
                    self.children.append(load(inner, self._loaded))
                else:
                    self.resources.append(path)
            elif name in _PLUGINS and isinstance(entry, str):
                self._add_plugins(entry, (key, index))
            elif name in _PATCHES:
                self._add_patch(entry, (key, index))
        if name not in (*_RESOURCES, *_PLUGINS):
            self._add_files({key: value}, (key,))

    def _add_plugins(self, entry: str, at: FieldPath) -> None:
        """An entry is a plugin's configuration, a file of those, or a kustomization that builds them."""
        configurations = _maps_of(entry)
        if not configurations and (path := self._local(entry, at)):
            files = [path]
            if inner := kustomization_in(path):
                tree = load(inner, self._loaded).tree()
                files = [file for each in tree for file in each.resources]
                self.parts.update([part for each in tree for part in (each.file, *each.parts)])
                self.demands += [demand for each in tree for demand in each.demands]
                if any(each.changes_objects for each in tree):  # A patch could give one any address.
                    self.demands.append(Demand(Permission.PLUGINS, "patched plugins", self.file, at))
            self.parts.update(files)
            configurations = [each for file in files for each in _maps_of(text_of(file))]
        for each in configurations:
            kind = str(each.get("kind"))
            if each.get("apiVersion") != "builtin":
                self.demands.append(Demand(Permission.PLUGINS, f"the plugin {kind}", self.file, at))
            elif kind.startswith("HelmChart"):
                self.demands.append(Demand(Permission.HELM, "a Helm chart", self.file, at))
            self._add_files(each, at)

    def _add_patch(self, entry: Any, at: FieldPath) -> None:
        fields = {key.lower(): value for key, value in as_map(entry).items()}
        name, target = fields.get("path", entry), as_map(fields.get("target"))
        if isinstance(fields.get("patch"), str):
            self.patches.append(Patch(self.file, (*at, "patch"), target))
        elif isinstance(name, str) and _maps_of(name):
            self.patches.append(Patch(self.file, at, target))
        elif isinstance(name, str) and (path := self._local(name, at)):
            self.patches.append(Patch(path, None, target))
            self.parts.add(path)

    def _add_files(self, data: dict[str, Any], at: FieldPath) -> None:
        """Kustomize downloads any file that is given as an address."""
        for field, name in scalars_in(data):
            keys = [step.lower() for step in field if isinstance(step, str)]
            is_name = isinstance(name, str) and "\n" not in name and _FILE_KEY.fullmatch(keys[-1])
            if is_name and "valuesinline" not in keys:
                keyless = name if _REMOTE.match(name) else name.split("=", 1)[-1]  # A generator's `KEY=FILE`.
                if (path := self._local(keyless, at)) and os.path.isfile(path):
                    self.parts.add(path)

    def _local(self, name: str, at: FieldPath) -> Path | None:
        """The path that an entry names. An address is noted as a demand instead."""
        if _REMOTE.match(name.strip()):
            self.demands.append(Demand(Permission.REMOTE, name, self.file, at))
            return None
        return None if "\0" in name else Path(os.path.realpath(self.file.parent / name))


def load(file: Path, loaded: dict[Path, Kustomization]) -> Kustomization:
    """The kustomization in a file. Each is read once, and kept in `loaded`."""
    file = file.parent.resolve() / file.name
    return loaded.get(file) or Kustomization(file, loaded)


def text_of(file: Path) -> str:
    try:
        return read_text(file) if os.path.isfile(file) else ""
    except TrainstackError:
        return ""


def documents_in(text: str, file: str) -> list[Document]:
    """Those that can be read."""
    return [each for each in scan(text, file) if isinstance(each, Document)]


def _maps_of(text: str) -> list[dict[str, Any]]:
    """The maps among the documents of some text, and among the items of a List."""
    documents = (each.data for each in documents_in(text, ""))
    items = (item for data in documents for each in as_list(data) or [data] for _, item in flatten(each))
    return [each for each in items if isinstance(each, dict)]
