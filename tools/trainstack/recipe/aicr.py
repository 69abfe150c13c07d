"""What is particular to NVIDIA AICR's catalogs."""

from collections.abc import Iterable

from trainstack.documents import FieldPath
from trainstack.documents.scalars import resolve_core

RESOLVER = resolve_core
# The root layer is known by its path, whatever its `metadata.name`.
ROOT_FILE = "overlays/base.yaml"
ALIASES = {
    "os": {"al2": "amazonlinux", "al2023": "amazonlinux"},
    "service": {"self-managed": "any", "self": "any", "vanilla": "any"},
}


def unused_remarks(paths: Iterable[FieldPath]) -> list[str]:
    """One message that names the fields that trainstack has no feature for."""
    names = sorted({str(path[-1]) for path in paths})
    if not names:
        return []
    return [f"trainstack has no feature for these AICR fields, so they do nothing: {', '.join(names)}."]
