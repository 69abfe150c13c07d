"""The folders that make up a catalog, and the files in them. No reference or symlink leaves its folder."""

import os
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path

from trainstack.documents import Document, FieldPath, Location, TrainstackError, data_root, read_text
from trainstack.documents.schema import Schema
from trainstack.recipe.dialect import AICR, OURS, Dialect
from trainstack.recipe.entry import Entry, Mention


@dataclass(frozen=True, eq=False, repr=False)
class File:
    """A text file, read once. `label` names it without this machine's paths."""

    path: Path
    label: str
    dialect: Dialect = OURS
    level: int = 0
    """That of its catalog folder."""
    own_reference: str | None = None
    """For a file that a recipe brings, its path from that recipe."""
    content: str | None = None
    """The text of a file that is not on disk."""

    @cached_property
    def text(self) -> str:
        return read_text(self.path) if self.content is None else self.content

    @cached_property
    def documents(self) -> list[Document]:
        return self.dialect.parse(self.text, str(self.path))

    @cached_property
    def schema(self) -> Schema:
        return Schema(self.path)


Finder = Callable[[Mention], File]


class Folder:
    """A catalog folder. Folders of a higher `level` are laid over those of a lower one.

    Without a `root` it is the built-in catalog. The tests check its files, so a run need not.
    """

    def __init__(self, root: Path | None, level: int) -> None:
        self.root = root or data_root()
        self.level = level
        self.is_tested = root is None
        self._files: dict[str, File | None] = {}
        self._real_folder = cache(os.path.realpath)

    @cached_property
    def dialect(self) -> Dialect:
        """The registry.yaml at its top tells."""
        registry = read_text(path) if (path := self._inside("registry.yaml")) else ""
        return AICR if re.search(r"(?m)^[^#\n]*apiVersion\W+aicr\.(nvidia\.com|run)/", registry) else OURS

    def find(self, reference: str, by: Mention | None = None) -> File | None:
        """The file at a path relative to the root, if there is one."""
        if reference not in self._files:
            path = self._inside(reference, by)
            label = ("data:" if self.level else "") + os.path.normpath(reference)
            self._files[reference] = File(path, label, self.dialect, self.level) if path else None
        return self._files[reference]

    def check(self, entry: Entry, shape: str) -> tuple[FieldPath, ...]:
        """Check one of its files. Returns the fields that its dialect passes over."""
        return () if self.is_tested else entry.check(shape, lenient=self.dialect.lenient)

    def forget(self, reference: str) -> None:
        """A file that was looked at turned out to be no part of the catalog."""
        del self._files[reference]

    @property
    def found_references(self) -> list[str]:
        return [reference for reference, file in self._files.items() if file]

    @property
    def found_paths(self) -> list[Path]:
        return [file.path for file in self._files.values() if file]

    def names(self, below: str = "", *, recurse: bool = True) -> Iterator[str]:
        """The files under a subfolder, in order, without hidden ones."""
        if not (self.root / below).is_dir():
            return
        self.confine(below)
        for item in sorted(os.scandir(self.root / below), key=lambda each: each.name):
            name = os.path.join(below, item.name)
            if item.name.startswith("."):
                continue
            if not item.is_dir():
                yield name
            elif item.is_symlink() and recurse:
                self.confine(name)
            elif recurse:
                yield from self.names(name)

    def _inside(self, reference: str, by: Mention | None = None) -> Path | None:
        path = os.path.join(self.root, reference)
        if by and (".." in reference or os.path.isabs(reference)):
            self.confine(reference, by)
        elif not self.is_tested and os.path.lexists(path):
            self.confine(reference)
        return Path(path) if os.path.isfile(path) else None

    def _real_path(self, reference: str) -> str:
        """`os.path.realpath`, with each folder resolved once for all the files in it."""
        path = os.path.join(self.root, reference)
        folder, name = os.path.split(path)
        if name in ("", ".", "..") or os.path.islink(path):
            return os.path.realpath(path)
        return os.path.join(self._real_folder(folder), name)

    def confine(self, reference: str, by: Mention | None = None) -> None:
        """Refuse a path, relative to the root, that leads out of the folder."""
        is_relative = "\0" not in reference and not os.path.isabs(reference)
        inside = os.path.join(self._real_folder(self.root), "")
        if not (is_relative and f"{self._real_path(reference)}/".startswith(inside)):
            raise TrainstackError(
                f"'{reference}' leads outside the catalog {self.root}",
                by.location if by else Location(str(self.root / reference)),
                "Copy the file into the catalog, and refer to it relative to the catalog's root.",
            )
