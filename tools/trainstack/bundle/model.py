"""A bundle in memory, and the one place where its objects and values become text."""

import pickle
import posixpath
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from typing import Any, TypeVar

from trainstack.bundlefile.index import BundleIndex, Release
from trainstack.documents import Location, decode, dump, dump_all, parse
from trainstack.documents.trees import grouped
from trainstack.helm.archives import CHART_FILE
from trainstack.helm.chart import Chart
from trainstack.helm.templates.mask import static_text
from trainstack.kube.manifest import Locator, Manifest, Object, as_map, below, flatten
from trainstack.recipe.folders import File
from trainstack.trainer.constants import AGENT_CODE, AGENT_FILES

T = TypeVar("T")

EXAMPLES = "examples"
_PACKED = f"{AGENT_FILES}/{AGENT_CODE}: ".encode()


@dataclass(frozen=True, eq=False, repr=False)
class OwnObject:
    """An object of one of the bundle's own charts, or an example."""

    data: Object
    locate: Locator
    """The line of the catalog's manifest that wrote a field."""
    traced: Callable[[], Object] = dict
    """The same fields with their origins among the values. origins.py explains those."""

    @classmethod
    def whole(cls, data: Object, traced: Object, file: File) -> "OwnObject":
        """One that Python built for a manifest. It has no line of its own there."""
        top = Location(str(file.path), 1)
        return cls(data, lambda _: top, traced.copy)

    @cached_property
    def yaml(self) -> str:
        return dump(self.data)


Objects = tuple[OwnObject, ...]


@dataclass(frozen=True, eq=False, repr=False)
class Bundle:
    """Each path inside the bundle is in one of `files`, `objects` and `data`.

    A bundle that is sealed, or read from its folder, has only `files`. `remarks` are printed, and not kept.
    """

    index: BundleIndex
    files: Mapping[str, bytes]
    """What is text already, such as a script, or a manifest that goes to Helm as it is."""
    objects: Mapping[str, Objects] = field(default_factory=dict)
    data: Mapping[str, Any] = field(default_factory=dict)
    """The other YAML files, such as a release's values. A list stands for several documents."""
    sources: Mapping[str, File] = field(default_factory=dict)
    """The catalog's file behind each manifest in `files`."""
    remarks: tuple[str, ...] = ()

    def content(self, name: str) -> bytes:
        """One file as it is written."""
        if name in self.files:
            return self.files[name]
        if name in self.data:
            return _dumped(pickle.dumps(self.data[name]))
        text = "---\n".join(each.yaml for each in self.objects[name])
        if not name.startswith(f"{EXAMPLES}/"):
            # Helm's template engine would run `{{`, and erase `<no value>`.
            text = text.replace("{{", '{{ "{{" }}').replace("<no value>", r"\x3cno value>")
        return _aligned(text.encode())

    def with_files(self, files: Mapping[str, bytes]) -> "Bundle":
        return replace(self, files={**self.files, **files})

    def with_data(self, data: Mapping[str, Any]) -> "Bundle":
        """With these YAML files, in place of any text of the same name."""
        files = {name: content for name, content in self.files.items() if name not in data}
        return replace(self, files=files, data={**self.data, **data})

    def with_remarks(self, *remarks: str) -> "Bundle":
        return replace(self, remarks=(*self.remarks, *remarks))

    def with_notices(self, *notices: str) -> "Bundle":
        kept = tuple(dict.fromkeys((*self.index.notices, *notices)))
        return replace(self, index=replace(self.index, notices=kept))

    def edited(self, edit: Callable[[Object], Object]) -> "Bundle":
        """With each known object passed through `edit`. A file that this leaves the same keeps its text."""
        changed = {}
        for name, held in self.all_manifests()[0].items():
            if (new := [edit(each.data) for each in held]) != [each.data for each in held]:
                changed[name] = tuple(replace(each, data=data) for each, data in zip(held, new, strict=True))
        files = {name: content for name, content in self.files.items() if name not in changed}
        return replace(self, files=files, objects={**self.objects, **changed})

    def values(self, release: Release) -> dict[str, Any]:
        """What a release's values file holds, or the values.yaml of a chart of ours."""
        name = release.values or _inside(release, "values.yaml")
        if name in self.data:
            return dict(self.data[name])
        documents = parse(decode(self.files.get(name, b""), name), name)
        return as_map(documents[0].data) if documents else {}

    def chart(self, release: Release, *, with_objects: bool = False) -> Chart:
        """A chart of ours, with the files that are text already, or with the text of its objects too."""
        folder = release.path or ""
        held = [*self.below(folder, self.files), *self.below(folder, self.objects if with_objects else {})]
        files = {name: self.content(_inside(release, name)) for name in held}
        if metadata := self.data.get(_inside(release, CHART_FILE)):
            return _UnwrittenChart(files, folder, known=(dict(metadata), self.values(release)))
        return Chart(files, folder)

    def templates(self, release: Release) -> dict[str, Objects | str]:
        """What Helm installs of a chart of ours, by path: objects, or the text that only Helm can render."""
        if not release.path:
            return {}
        parts = self.chart(release).own_parts()
        return {path: held for part in parts for path, held in self._templates_of(part).items()}

    def _templates_of(self, chart: Chart) -> dict[str, Objects | str]:
        found: dict[str, Objects | str] = {**self.below(chart.label, self.objects, "templates/")}
        for name in chart.object_templates():
            source, label = chart.text(name), chart.file(name)
            text = static_text(source)
            file = str(self.sources[label].path) if label in self.sources else label
            found[name] = source if text is None else _objects_in(text, file)
        return {chart.file(name): found[name] for name in sorted(found)}

    def all_manifests(self) -> tuple[dict[str, Objects], dict[str, str]]:
        """The objects of the examples and of each release's `templates`, and the texts among those."""
        found = [pair for each in self.index.releases for pair in self.templates(each).items()]
        known = {name: held for name, held in found if not isinstance(held, str)}
        return self.examples | known, {name: held for name, held in found if isinstance(held, str)}

    @property
    def examples(self) -> dict[str, Objects]:
        return {name: held for name, held in self.objects.items() if name.startswith(f"{EXAMPLES}/")}

    def manifests(self, release: Release) -> list[Manifest]:
        """The objects of a chart of ours that are known without Helm."""
        known = {name: held for name, held in self.templates(release).items() if not isinstance(held, str)}
        return [Manifest(each.data, name, each.locate) for name, held in known.items() for each in held]

    def below(self, folder: str, held: Mapping[str, T], start: str = "") -> dict[str, T]:
        """Those of `files` or `objects` that lie under a folder, by their paths inside it."""
        prefix = "" if folder == "." else f"{folder}/"
        names = self._by_top_folder.get(prefix.partition("/")[0], ()) if prefix else held
        inside = (name for name in names if name in held and name.startswith(prefix + start))
        return {name.removeprefix(prefix): held[name] for name in inside}

    @cached_property
    def _by_top_folder(self) -> dict[str, list[str]]:
        """So that reading each of many releases takes no pass over all files."""
        return grouped((name.partition("/")[0], name) for name in (*self.files, *self.objects))


@dataclass(frozen=True, eq=False, repr=False)
class _UnwrittenChart(Chart):
    """Its Chart.yaml and its values.yaml are still data."""

    known: tuple[Object, Object] = ({}, {})

    @cached_property
    def metadata(self) -> Object:
        return self.known[0]

    @cached_property
    def defaults(self) -> Object:
        return self.known[1]


def _aligned(content: bytes) -> bytes:
    """Starts each packed annotation at a multiple of three bytes, by spaces.

    Helm stores a file in base64, and then compresses the release. Only aligned copies still look alike then.
    """
    done, *rest = content.split(_PACKED)
    for part in rest:
        done += _PACKED + b" " * (-len(done) % 3) + part
    return done


def _inside(release: Release, name: str) -> str:
    return posixpath.normpath(f"{release.path}/{name}")


def _objects_in(text: str, file: str) -> Objects:
    return tuple(
        OwnObject(data, below(document.locate, path))
        for document in parse(text, file)
        for path, data in flatten(document.data)
        if isinstance(data, dict)
    )


@lru_cache(maxsize=256)
def _dumped(pickled: bytes) -> bytes:
    """The bundles of a fleet share most of their values files."""
    data = pickle.loads(pickled)
    return (dump_all(data) if isinstance(data, list) else dump(data)).encode()


@lru_cache(maxsize=32)
def memo(*key: Hashable) -> dict[str, Any]:
    """Where the bundles of a fleet keep work that depends only on `key`, so that it is done once."""
    return {}
