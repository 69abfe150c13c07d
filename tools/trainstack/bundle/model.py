"""A bundle in memory."""

import posixpath
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from trainstack.bundlefile.index import BundleIndex, Release
from trainstack.documents import decode, parse
from trainstack.kube.manifest import as_map
from trainstack.recipe.folders import File


@dataclass(frozen=True)
class Bundle:
    """`files` maps paths inside the bundle to their bytes.

    `sources` tells which catalog file each manifest came from. `remarks` are printed, and not kept.
    """

    index: BundleIndex
    files: Mapping[str, bytes]
    sources: Mapping[str, File] = field(default_factory=dict)
    remarks: tuple[str, ...] = ()

    def values(self, release: Release) -> dict[str, Any]:
        """What a release's values file holds, or the values.yaml of a chart of ours."""
        name = release.values or posixpath.normpath(f"{release.path}/values.yaml")
        documents = parse(decode(self.files.get(name, b""), name), name)
        return as_map(documents[0].data) if documents else {}

    def below(self, folder: str) -> dict[str, bytes]:
        """The files under one folder, by their paths inside it."""
        prefix = "" if folder == "." else f"{folder}/"
        names = self._by_top_folder.get(prefix.partition("/")[0], ()) if prefix else self.files
        return {name.removeprefix(prefix): self.files[name] for name in names if name.startswith(prefix)}

    @cached_property
    def _by_top_folder(self) -> dict[str, list[str]]:
        """So that reading each of many releases takes no pass over all files."""
        names: dict[str, list[str]] = {}
        for name in self.files:
            names.setdefault(name.partition("/")[0], []).append(name)
        return names
