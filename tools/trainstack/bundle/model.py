"""A bundle in memory."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from trainstack.helm.index import BundleIndex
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

    def below(self, folder: str) -> dict[str, bytes]:
        """The files under one folder, by their paths inside it."""
        prefix = f"{folder}/"
        return {
            name.removeprefix(prefix): data for name, data in self.files.items() if name.startswith(prefix)
        }
