"""How NVIDIA AICR's catalogs are read differently from ours. docs/aicr.md tells users the same."""

from collections.abc import Iterable, Mapping

from trainstack.documents import Document, FieldPath
from trainstack.documents.reader import parse_written
from trainstack.documents.scalars import resolve_core
from trainstack.recipe.entry import Entry
from trainstack.recipe.layers import Ref


class Dialect:
    """The rules by which one catalog folder is read. These are ours."""

    aliases: Mapping[str, Mapping[str, str]] = {}
    """Other spellings of criteria, beyond those that overlays list."""
    lenient = False
    """Unknown fields, kinds and values are passed over, as are the faults of unused overlays."""
    needs_criteria = False
    """No criterion has a default."""
    replaces_files = False
    """A file or a registry entry replaces its namesake in a folder below, where ours would merge with it."""
    passes_on_enabled = False
    """An `enabled` that a file sets is also a value of the chart's."""
    flags_replace = False
    """A scheduling flag replaces what the layers hold, where ours adds to it."""
    renders_manifests = False
    """Its own tool renders the manifests before Helm does, so they need adapting to be plain templates."""
    root_file: str | None = None
    """The file whose overlay is the root one, whatever its `metadata.name`."""
    overlays_are_recipes = False
    """An overlay that names an accelerator is also a named recipe."""

    def parse(self, text: str, file: str) -> list[Document]:
        return parse_written(text, file)

    def takes_defaults(self, refs: Iterable[Entry]) -> bool:
        """Whether a component with these entries starts from its values.yaml."""
        return True

    def in_order(self, refs: list[Ref]) -> list[Ref]:
        """A component's entries, as they are applied."""
        return refs


class _Aicr(Dialect):
    aliases: Mapping[str, Mapping[str, str]] = {
        "os": {"al2": "amazonlinux", "al2023": "amazonlinux"},
        "service": {"self-managed": "any", "self": "any", "vanilla": "any"},
    }
    lenient = needs_criteria = replaces_files = passes_on_enabled = flags_replace = renders_manifests = True
    root_file = "overlays/base.yaml"
    overlays_are_recipes = True

    def parse(self, text: str, file: str) -> list[Document]:
        """It is YAML 1.2, and a key of the values that is left empty is null."""
        return parse_written(text, file, resolve_core, empty_is_null=True)

    def takes_defaults(self, refs: Iterable[Entry]) -> bool:
        return any(ref.text("valuesFile") for ref in refs)

    def in_order(self, refs: list[Ref]) -> list[Ref]:
        """Only the last `valuesFile` counts, and every layer's `overrides` lie above it."""
        files = [
            (layer, ref.holding({"valuesFile": ref.text("valuesFile")}), None)
            for layer, ref, _ in refs
            if ref.text("valuesFile")
        ]
        rest = [(layer, ref.holding({**ref.data, "valuesFile": ""}), by) for layer, ref, by in refs]
        return [*files[-1:], *rest]


OURS, AICR = Dialect(), _Aicr()


def unused_remarks(paths: Iterable[FieldPath]) -> list[str]:
    """One message that names the fields that a lenient reading passed over."""
    names = sorted({str(path[-1]) for path in paths})
    if not names:
        return []
    return [f"trainstack has no feature for these AICR fields, so they do nothing: {', '.join(names)}."]
