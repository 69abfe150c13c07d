"""A map from a catalog file, a recipe file or the flags, which remembers where it was written."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from trainstack.documents import Document, FieldPath, Location, TrainstackError, dig, spelling, without_nulls
from trainstack.documents.schema import Schema

SCHEMA = Schema(Path(__file__).with_name("catalog.schema.json"))
# Maps of Helm values, where null means something.
_VALUES_KEYS = ("overrides", "values", "teams")


@dataclass(frozen=True, eq=False, repr=False)
class Entry:
    """`label` names the source the same way on every machine, so that a bundle can record it."""

    data: Mapping[str, Any]
    locate: Callable[[FieldPath], Location]
    label: str
    written: Any = None
    """If it is in a file, its tree with each scalar as it was written there."""

    @staticmethod
    def of(document: Document, label: str) -> "Entry":
        """A catalog's or a recipe's file. A field left empty counts as absent, except inside values."""
        if not isinstance(document.data, dict):
            remedy = "Start it with apiVersion and kind."
            raise TrainstackError("expected a map of fields", document.locate(), remedy)
        return Entry(without_nulls(document.data, _VALUES_KEYS), document.locate, label, document.written)

    def check(self, shape: str, *, lenient: bool = False) -> tuple[FieldPath, ...]:
        """`Schema.check`, with one of the shapes in catalog.schema.json."""
        return SCHEMA.check(self.data, shape, self.locate, lenient=lenient)

    def holding(self, data: Mapping[str, Any]) -> "Entry":
        """Other data, as if it were written in the same place."""
        return Entry(data, self.locate, self.label, self.written)

    def get(self, key: str, default: Any = None) -> Any:
        value = self.data.get(key)
        return default if value is None else value

    def text(self, key: str) -> str:
        """A text field as it was spelt, or ""."""
        value = self.data.get(key)
        return "" if value is None else spelling(value)

    def at(self, *path: str | int) -> Location:
        return self.locate(path)

    def error(self, cause: str, *path: str | int, remedy: str | None = None) -> TrainstackError:
        return TrainstackError(cause, self.at(*path), remedy)

    def child(self, key: str) -> "Entry":
        return self._below(self.get(key, {}), key)

    def children(self, key: str) -> Iterator["Entry"]:
        return (self._below(item, key, at) for at, item in enumerate(self.get(key, ())))

    def mention(self, key: str) -> "Mention":
        return Mention(self.text(key), self, (key,))

    def mentions(self, key: str) -> Iterator["Mention"]:
        """The items of a list of texts."""
        return (Mention(text, self, (key, at)) for at, text in enumerate(self.get(key, ())))

    def one_or_more(self, key: str) -> Iterator["Mention"]:
        """The same, where a single one may stand without a list."""
        is_list = isinstance(self.get(key, ()), list | tuple)
        return self.mentions(key) if is_list else iter([self.mention(key)])

    def _below(self, data: Mapping[str, Any], *prefix: str | int) -> "Entry":
        return Entry(data, lambda path: self.locate((*prefix, *path)), self.label, dig(self.written, *prefix))


@dataclass(frozen=True, eq=False, repr=False)
class Mention:
    """A name or a path that somebody wrote, and where."""

    text: str
    entry: Entry
    path: FieldPath

    @property
    def location(self) -> Location:
        return self.entry.locate(self.path)

    def error(self, cause: str, remedy: str | None = None) -> TrainstackError:
        return TrainstackError(cause, self.location, remedy)


def only_document(documents: list[Document], file: str) -> Document:
    if not documents:
        raise TrainstackError("the file is empty", Location(file, 1))
    if len(documents) > 1:
        raise TrainstackError("a second document starts here", documents[1].locate(), "Keep one per file.")
    return documents[0]
