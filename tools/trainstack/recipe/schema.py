"""Reads catalog and recipe files as entries, and checks them against catalog.schema.json."""

from pathlib import Path

from trainstack.documents import (
    Document,
    FieldPath,
    Location,
    TrainstackError,
    without_nulls,
)
from trainstack.documents.schema import Schema
from trainstack.recipe.entry import Entry

SCHEMA = Schema(Path(__file__).with_name("catalog.schema.json"))


# Maps of Helm values, where null means something.
_VALUES_KEYS = ("overrides", "values", "teams")


def entry_of(document: Document, label: str) -> Entry:
    """The document as an entry. A field left empty counts as absent, except inside values."""
    if not isinstance(document.data, dict):
        raise TrainstackError(
            "expected a map of fields", document.locate(), "Start it with apiVersion and kind."
        )
    return Entry(without_nulls(document.data, _VALUES_KEYS), document.locate, label, document.written)


def only_document(documents: list[Document], file: str) -> Document:
    if not documents:
        raise TrainstackError("the file is empty", Location(file, 1))
    if len(documents) > 1:
        raise TrainstackError("a second document starts here", documents[1].locate(), "Keep one per file.")
    return documents[0]


def check(entry: Entry, shape: str, *, lenient: bool = False) -> tuple[FieldPath, ...]:
    """`Schema.check`, for an entry."""
    return SCHEMA.check(entry.data, shape, entry.locate, lenient=lenient)
