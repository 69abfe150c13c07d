"""Loads a catalog: the registry, overlays, mixins and named recipes of a stack of folders."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from trainstack.bundlefile.migrations import refuse_retired_macros
from trainstack.documents import Location, TrainstackError, data_root, did_you_mean, nearest, spelling
from trainstack.documents.files import CATALOG_FOLDERS
from trainstack.documents.schema import Schema
from trainstack.documents.trees import FieldPath, dig, merge
from trainstack.recipe.dialect import Dialect
from trainstack.recipe.entry import Entry, Mention, only_document
from trainstack.recipe.folders import File, Folder
from trainstack.recipe.layers import CRITERIA, ROOT, Aliases, Layer, find_doubts, without_aliases

_YAML = (".yaml", ".yml")
# A page about overlays, a template that writes them, and an editor's backup.
_NO_LAYERS = (".md", ".j2", "~")
_REGISTRIES = [place + "registry" + ending for place in ("", "recipes/") for ending in _YAML]
_LAYER_SHAPES = {"RecipeMetadata": "overlay", "RecipeMixin": "mixin"}


class Catalog:
    """The built-in catalog, or `replacement`, with each of `additions` laid over it."""

    def __init__(self, replacement: Path | None = None, additions: Sequence[Path] = ()) -> None:
        self.folders = tuple(Folder(root, level) for level, root in enumerate([replacement, *additions]))
        self.registry: dict[str, Entry] = {}
        self.unused_in_registry: dict[str, list[FieldPath]] = {}
        self.overlays: dict[str, Layer] = {}
        self.mixins: dict[str, Layer] = {}
        self.replacements: list[str] = []
        for folder in self.folders:
            self._load(folder)
        self.notices = [*self.replacements, *self._idle_overlays(), *self._idle_files(), *self._idle_values()]
        self.doubts = list(find_doubts(list(self.overlays.values())))

    @property
    def dialect(self) -> Dialect:
        return self.folders[0].dialect

    @property
    def aliases(self) -> dict[str, str]:
        """The other names of components, each with the name that it stands for."""
        entries = self.registry.items()
        return {key: name for name, entry in entries for key in entry.get("valueOverrideKeys", ())}

    @property
    def trainer_mixins(self) -> dict[str, str]:
        """The Trainer versions on offer, each with the mixin that pins it: 2.2 is `trainer-2.2`."""
        return {name.removeprefix("trainer-"): name for name in self.mixins if name.startswith("trainer-")}

    def criteria_aliases(self, *more: Layer) -> Aliases:
        """Other spellings of criteria. The dialect's win, then the overlays', then those of `more` layers."""
        tables = (layer.spec.get("aliases", {}) for layer in (*self.overlays.values(), *more))
        aliases: Aliases = {key: {} for key in CRITERIA}
        for table in (self.dialect.aliases, *tables):
            for key, names in table.items():
                for alias, value in names.items():
                    aliases[key].setdefault(alias.strip().lower(), spelling(value).strip().lower())
        return aliases

    def matching(self, criteria: Mapping[str, str]) -> list[Layer]:
        return [layer for layer in self.overlays.values() if layer.matches(criteria)]

    @property
    def refs(self) -> list[Entry]:
        """The `componentRefs` of every overlay and mixin."""
        layers = (*self.overlays.values(), *self.mixins.values())
        return [ref for layer in layers for ref in layer.refs]

    @property
    def paths(self) -> list[Path]:
        """Its folders, and the files found in them so far. Ours are too many for every run to look up."""
        paths = []
        for folder in self.folders:
            ours = (folder.root / name for name in CATALOG_FOLDERS)
            paths += [folder.root, *(ours if folder.root == data_root() else folder.found_paths)]
        return paths

    def knows(self, component: str) -> bool:
        return component in self.registry or any(ref.text("name") == component for ref in self.refs)

    def file(self, reference: Mention) -> File:
        """A file that a layer names. The topmost folder that has it wins."""
        for folder in reversed(self.folders):
            for name in (reference.text, f"recipes/{reference.text}"):
                if found := folder.find(name, reference):
                    return found
        top = reference.text.partition("/")[0] if "/" in reference.text else ""
        known = [name for folder in self.folders for name in folder.names(top, recurse=bool(top))]
        rule = "Paths are relative to the catalog's root. Is a --data or --catalog folder missing?"
        remedy = did_you_mean(reference.text, known) or rule
        raise reference.error(f"the catalog has no file '{reference.text}'", remedy)

    def file_named(self, name: str) -> File:
        """One that a template or a builder asks for. Its caller knows the place for an error."""
        try:
            return self.file(Mention(name, Entry({}, lambda path: Location(name), name), ()))
        except TrainstackError as error:
            raise TrainstackError(error.cause, remedy=error.remedy) from None

    def text_of(self, name: str) -> str:
        return self.file_named(name).text

    def default_values(self, component: str) -> list[File]:
        """The component's values.yaml in each folder."""
        files: list[File] = []
        names = [f"{place}components/{component}/values{end}" for place in ("recipes/", "") for end in _YAML]
        for folder in self.folders:
            found = [file for name in names if (file := folder.find(name))]
            files = found if found and folder.dialect.replaces_files else files + found
        return files

    def settings_schema(self, component: str) -> Schema | None:
        """The types of the values of a component without a chart, from the highest folder that gives them."""
        name = f"recipes/components/{component}/settings.schema.json"
        return next((file.schema for folder in reversed(self.folders) if (file := folder.find(name))), None)

    def recipes(self) -> dict[str, File]:
        """The named recipes, each called as its file is."""
        found = {
            Path(name).stem: file
            for folder in self.folders
            for name in folder.names("recipes", recurse=False)
            if name.endswith(_YAML) and name not in _REGISTRIES and (file := folder.find(name))
        }
        return dict(sorted(found.items()))

    def _idle_overlays(self) -> list[str]:
        parents = {ROOT, *(layer.spec.text("base") for layer in self.overlays.values())}
        return [
            f"The overlay '{name}' in {layer.file.label} never applies: it has no criteria "
            "and is nobody's base. To apply it always, write `criteria: {}`."
            for name, layer in self.overlays.items()
            if "criteria" not in layer.spec.data and name not in parents
        ]

    def _idle_files(self) -> Iterator[str]:
        """Layers that an editor saved under another ending, such as .yaml.txt."""
        for folder in self.folders if self.folders[0].root != data_root() else self.folders[1:]:
            for name in (*folder.names("overlays"), *folder.names("mixins")):
                is_other = not name.lower().endswith((*_YAML, *_NO_LAYERS))
                if is_other and (file := folder.find(name)) and _claims_to_be_layer(file):
                    yield f"{file.label} is not read, as its name doesn't end in .yaml."

    def _idle_values(self) -> Iterator[str]:
        """Values files of a `--data` folder that lie under a misspelt component's name."""
        for folder in self.folders[1:]:
            for name in (*folder.names("components"), *folder.names("recipes/components")):
                component = Path(name).parent.name
                if Path(name).stem != "values" or self.knows(component):
                    continue
                named = {ref.text("valuesFile") for ref in self.refs} & {name, name.removeprefix("recipes/")}
                if not named and (hint := did_you_mean(component, self.registry)):
                    yield f"data:{name} is not used: the catalog has no component '{component}'. {hint}"

    def _load(self, folder: Folder) -> None:
        where = Location(str(folder.root))
        if not folder.root.is_dir():
            raise TrainstackError("no such folder", where, "--data and --catalog take a catalog's folder.")
        if folder.level and self.folders[0].is_tested:
            refuse_retired_macros(folder.root)
        registries = [file for name in _REGISTRIES if (file := folder.find(name))]
        if len(registries) > 1:
            raise TrainstackError(f"two registries: {registries[0].path} and {registries[1].path}", where)
        for file in registries:
            self._load_registry(file, folder)
        layers = list(_layers(folder))
        self._drop_shadowed(layers, folder)
        aliases = self.criteria_aliases(*layers)
        for layer in layers:
            self._add(without_aliases(layer, aliases), folder)
        if not layers and not registries and not any(map(_is_payload, folder.names())):
            rule = "A catalog holds overlays/*.yaml, and may hold registry.yaml, components/ and manifests/."
            raise TrainstackError("this folder is not a catalog", where, rule)

    def _replaces(self, folder: Folder, lower: Layer) -> bool:
        """Whether it is the rule that a folder's files take the place of a lower layer's."""
        return folder.dialect.replaces_files and self.folders[lower.level].dialect.replaces_files

    def _drop_shadowed(self, layers: Sequence[Layer], folder: Folder) -> None:
        """A file replaces the one at its path, whatever their layers are called."""
        paths = {layer.file.label.removeprefix("data:") for layer in layers}
        for table in (self.overlays, self.mixins):
            for name, layer in list(table.items()):
                if self._replaces(folder, layer) and layer.file.label.removeprefix("data:") in paths:
                    del table[name]

    def _load_registry(self, file: File, folder: Folder) -> None:
        registry = Entry.of(only_document(file.documents, str(file.path)), file.label)
        unused = folder.check(registry, "registry")
        seen = set()
        for at, entry in enumerate(registry.children("components")):
            name = entry.text("name")
            if name in seen:
                raise entry.error(f"the component '{name}' is listed twice", "name", remedy="Keep one entry.")
            seen.add(name)
            below = None if file.dialect.replaces_files else self.registry.get(name)
            self.registry[name] = _laid_over(below, entry) if below else entry
            self.unused_in_registry[name] = [path[2:] for path in unused if path[:2] == ("components", at)]

    def _add(self, layer: Layer, folder: Folder) -> None:
        table = self.mixins if layer.file.get("kind") == "RecipeMixin" else self.overlays
        if other := table.get(layer.name):
            if other.level == layer.level:
                cause = f"the name '{layer.name}' is taken by {other.file.at('metadata', 'name')}"
                raise layer.file.error(cause, "metadata", "name", remedy="Rename one of them.")
            if not self._replaces(folder, other):
                self.replacements.append(
                    f"{layer.file.label} replaces {other.file.label} whole, as both are called "
                    f"'{layer.name}'. To add to it instead, take another name and set `base: {layer.name}`."
                )
        if layer.name == ROOT and layer.spec.text("base") not in ("", ROOT):
            raise layer.spec.error(f"'{ROOT}' is the root overlay, and can't have a parent", "base")
        table[layer.name] = layer


def _laid_over(below: Entry, above: Entry) -> Entry:
    def locate(path: FieldPath) -> Location:
        return (below if dig(above.data, *path) is None else above).locate(path)

    return Entry(merge(below.data, above.data), locate, above.label)


def _is_payload(name: str) -> bool:
    return name.startswith(("manifests/", "components/", "recipes/"))


def _layers(folder: Folder) -> Iterator[Layer]:
    """Everything under overlays/ and mixins/ must be a layer. Elsewhere, only a file that says so is one."""
    names = [*folder.names("overlays"), *folder.names("mixins")]
    expected = set(names)
    if folder.root != data_root():
        names += [name for name in folder.names() if name not in expected and not _is_payload(name)]
    for name in names:
        if not name.lower().endswith(_YAML) or (name not in expected and (folder.root / name).is_symlink()):
            continue
        file = folder.find(name)
        if not file and name in expected:
            where = Location(str(folder.root / name))
            raise TrainstackError("this is not a file, nor a link to one", where, "Restore it, or remove it.")
        if not file or (name not in expected and not _claims_to_be_layer(file)):
            folder.forget(name)
            continue
        for document in file.documents:
            entry = Entry.of(document, file.label)
            if name == file.dialect.root_file and document is file.documents[0]:
                entry = entry.holding({**entry.data, "metadata": {"name": ROOT}})
            kind = entry.text("kind") or "RecipeMetadata"
            if kind in _LAYER_SHAPES:
                yield Layer(entry, folder.level, folder.check(entry, _LAYER_SHAPES[kind]))
            elif name in expected and (not folder.dialect.lenient or nearest(kind, _LAYER_SHAPES)):
                remedy = did_you_mean(kind, _LAYER_SHAPES, listing="Kinds for this folder")
                raise entry.error(f"'{kind}' is not a kind of layer", "kind", remedy=remedy)


def _claims_to_be_layer(file: File) -> bool:
    """A template that writes layers is none, but a layer may hold `{{` in its values."""
    try:
        names_a_kind = any(kind in file.text for kind in _LAYER_SHAPES)
        return names_a_kind and ("{{" not in file.text or bool(file.documents))
    except TrainstackError:
        return False
