"""How NVIDIA AICR's catalogs are read differently from ours. docs/aicr.md tells users the same."""

import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from trainstack.documents import Document, FieldPath
from trainstack.documents.scalars import Resolver, resolve, resolve_core
from trainstack.documents.written import parse_written

_AICR_VERSION = re.compile(r"^[^#\n]*apiVersion\W+aicr\.(nvidia\.com|run)/", re.MULTILINE)


class Dialect(NamedTuple):
    """The rules by which one catalog folder is read. The defaults are ours."""

    resolver: Resolver = resolve
    """What an unquoted scalar means."""
    empty_is_null: bool = False
    """A key of the values that is left empty is null, where in ours it drops nothing."""
    root_file: str | None = None
    """The file that holds the root overlay, whatever its `metadata.name`."""
    aliases: Mapping[str, Mapping[str, str]] = {}
    """Other spellings of criteria, beyond those that overlays list."""
    lenient: bool = False
    """Unknown fields, kinds and values are passed over, as are the faults of unused overlays."""
    replaces_files: bool = False
    """A file or a registry entry replaces its namesake in a folder below, where ours would merge with it."""
    overlays_are_recipes: bool = False
    """Each overlay that names an accelerator is a named recipe, and no criterion has a default."""
    one_values_file: bool = False
    """Only the last `valuesFile` counts, under every layer's `overrides`. It brings the defaults."""
    passes_on_enabled: bool = False
    """An `enabled` that a file sets is also a value of the chart's."""
    flags_replace: bool = False
    """A scheduling flag replaces what the layers hold, where ours adds to it."""
    renders_manifests: bool = False
    """Its own tool renders the manifests before Helm does, so they need adapting to be plain templates."""

    def parse(self, text: str, file: str) -> list[Document]:
        return parse_written(text, file, self.resolver, empty_is_null=self.empty_is_null)


OURS = Dialect()
AICR = Dialect(
    resolver=resolve_core,
    empty_is_null=True,
    root_file="overlays/base.yaml",
    aliases={
        "os": {"al2": "amazonlinux", "al2023": "amazonlinux"},
        "service": {"self-managed": "any", "self": "any", "vanilla": "any"},
    },
    lenient=True,
    replaces_files=True,
    overlays_are_recipes=True,
    one_values_file=True,
    passes_on_enabled=True,
    flags_replace=True,
    renders_manifests=True,
)


def dialect_of(registry: str) -> Dialect:
    """The dialect of a folder, from the text of the registry.yaml at its top."""
    return AICR if _AICR_VERSION.search(registry) else OURS


def unused_remarks(paths: Iterable[FieldPath]) -> list[str]:
    """One message that names the fields that a lenient reading passed over."""
    names = sorted({str(path[-1]) for path in paths})
    if not names:
        return []
    return [f"trainstack has no feature for these AICR fields, so they do nothing: {', '.join(names)}."]
