"""What a user asks for: a named recipe or a recipe file, with flags on top."""

import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from trainstack.bundlefile.deployers import deployer_named
from trainstack.documents import FieldPath, TrainstackError
from trainstack.documents.files import similar_file
from trainstack.recipe.catalog import Catalog
from trainstack.recipe.entry import Entry, Mention
from trainstack.recipe.folders import File, Folder
from trainstack.recipe.layers import read_criteria
from trainstack.recipe.model import FILE_LISTS, OPTION_KEYS, BundleOptions

Catalogs = Callable[[Path | None, tuple[Path, ...]], Catalog]

RECIPE_ENDINGS = (".yaml", ".yml", ".json")


@dataclass(frozen=True, eq=False, repr=False)
class Part:
    """A recipe file's `spec`, or the flags in that shape."""

    spec: Entry
    file: Path | None = None
    shared: bool = False
    """Whether it was reached by `extends`."""
    home: Folder | None = None
    """The catalog folder of a named recipe, which its paths may not leave."""

    @property
    def folder(self) -> Path:
        """What its paths are relative to."""
        return self.file.parent if self.file else Path()

    @property
    def layer(self) -> str:
        """What `explain` calls it."""
        return "extends" if self.shared else "recipe"

    @property
    def refs(self) -> Iterator[Entry]:
        return self.spec.children("componentRefs")

    @property
    def paths(self) -> Iterator[Mention]:
        """Every file and folder that it names."""
        for key in ("extends", "catalog", "charts", "data"):
            yield from self.spec.one_or_more(key)
        yield from (replace(each, text=each.text.partition(":")[2]) for each in self.spec.mentions("values"))
        for ref in self.refs:
            yield ref.mention("valuesFile")
            yield from (each for key in FILE_LISTS for each in ref.mentions(key))


@dataclass(frozen=True, eq=False, repr=False)
class Request:
    """The parts come lowest precedence first: shared files, the recipe, the flags."""

    parts: tuple[Part, ...]
    fixed: Entry | None = None
    """A file that lists the components outright, so that no overlay is matched."""
    unused: tuple[FieldPath, ...] = ()
    """The fields of an AICR file that trainstack has no feature for."""
    remarks: tuple[str, ...] = ()

    @property
    def is_stored(self) -> bool:
        """Whether `fixed` holds the final values, as against AICR's references to values files."""
        return self.fixed is not None and self.fixed.text("kind").lower() == "resolvedrecipe"

    def last(self, key: str) -> Part | None:
        return next((part for part in reversed(self.parts) if key in part.spec.data), None)

    def mentions(self, key: str) -> Iterator[Mention]:
        return (mention for part in self.parts for mention in part.spec.one_or_more(key))

    @property
    def criteria(self) -> dict[str, Mention]:
        entries = [part.spec.child("criteria") for part in self.parts]
        return {key: Mention(value, e, (key,)) for e in entries for key, value in read_criteria(e).items()}

    @property
    def options(self) -> BundleOptions:
        given: dict[str, Any] = {}
        for key, name in OPTION_KEYS.items():
            if isinstance(default := getattr(BundleOptions, name), tuple):
                given[name] = tuple(sorted({each.text for each in self.mentions(key)})) or default
            elif part := self.last(key):
                given[name] = part.spec.text(key)
        given["pull_secrets"] = tuple(dict.fromkeys(each.text for each in self.mentions("pullSecrets")))
        if part := self.last("deployer"):
            deployer_named(given["deployer"], part.spec.at("deployer"))
        return BundleOptions(**given, charts=self._path("charts"))

    @property
    def option_mentions(self) -> dict[str, tuple[Mention, ...]]:
        """Where each option was given, lowest first."""
        return {key: tuple(self.mentions(key)) for key in OPTION_KEYS}

    def shared_only(self, key: str) -> frozenset[str]:
        """The items of a list that only shared files give. Such an item need not suit every recipe."""
        own = {each.text for part in self.parts if not part.shared for each in part.spec.mentions(key)}
        return frozenset(each.text for each in self.mentions(key)) - own

    @property
    def files(self) -> list[Path]:
        """The recipe files, and what they name that lies beside them."""
        named = [part.folder / each.text for part in self.parts for each in part.paths]
        return [*(part.file for part in self.parts if part.file), *filter(os.path.exists, named)]

    def catalog(self, load: Catalogs) -> Catalog:
        additions = [part.folder / each.text for part in self.parts for each in part.spec.one_or_more("data")]
        unique = {os.path.realpath(each): each for each in additions}
        return load(self._path("catalog"), tuple(unique.values()))

    def file(self, part: Part, catalog: Catalog, mention: Mention) -> File:
        """A values file or a manifest that a part names: beside the part's file, or else in the catalog."""
        path = part.folder / mention.text
        if os.path.isfile(path):
            # Two files may each name a manifests/quota.yaml of their own.
            top = next(each.folder for each in self.parts if not each.shared)
            reference = os.path.relpath(path, top) if part.shared else mention.text
            return File(path, path.name, own_reference=reference)
        try:
            return catalog.file(mention)
        except TrainstackError as error:
            rule = "A path is relative to the file that names it, or to a catalog's root."
            remedy = rule if ".." in mention.text or "/" not in mention.text else error.remedy
            cause = f"there is no file {path}, and the catalog has no file '{mention.text}'"
            raise mention.error(cause, similar_file(path) or remedy) from None

    def _path(self, key: str) -> Path | None:
        part = self.last(key)
        return part.folder / part.spec.text(key) if part else None
