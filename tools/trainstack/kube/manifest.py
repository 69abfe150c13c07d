"""One Kubernetes object, with the way back to the text that it came from."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

from trainstack.documents import Document, FieldPath, Location

Object = dict[str, Any]
"""A Kubernetes object or a part of one, as plain data."""

Locator = Callable[[FieldPath], Location]


@dataclass(frozen=True, eq=False, repr=False)
class Manifest:
    """An object of a file or a release. It hashes by identity, so it can key a dict."""

    data: Object
    file: str
    locate: Locator
    default_namespace: str = ""
    """The release's namespace, which Helm gives to an object that names none."""
    masked: bool = False
    """Read from a Go template's source: placeholders stand for what the actions print."""
    preinstalled: bool = False
    """Made first and never owned by Helm, as what is in a chart's `crds/` folder."""
    editable: bool = False
    """Whether its source is a file that the user maintains, unlike stdin, an archive or a bundle."""

    api_version: str = field(init=False)
    group: str = field(init=False)
    kind: str = field(init=False)
    metadata: Object = field(init=False)
    name: str = field(init=False)
    namespace: str = field(init=False)
    """The object's own namespace, else its release's, else empty."""
    annotations: Object = field(init=False)

    def __post_init__(self) -> None:
        api_version, metadata = _text(self.data.get("apiVersion")), as_map(self.data.get("metadata"))
        vars(self).update(
            api_version=api_version,
            group=api_version.rpartition("/")[0],
            kind=_text(self.data.get("kind")),
            metadata=metadata,
            name=_text(metadata.get("name")),
            namespace=_text(metadata.get("namespace")) or self.default_namespace,
            annotations=as_map(metadata.get("annotations")),
        )

    @property
    def title(self) -> str:
        """`Kind/name`, for messages."""
        name = self.name or _text(self.metadata.get("generateName"))
        return f"{self.kind}/{name}" if name else self.kind


def as_map(value: object) -> dict[str, Any]:
    """The value if it is a map, else an empty one: input is not yet known to be well formed."""
    return value if isinstance(value, dict) else {}


def as_list(value: object) -> list[Any]:
    """The value if it is a list, else an empty one."""
    return value if isinstance(value, list) else []


def maps_in(value: object) -> list[dict[str, Any]]:
    """The maps among a list's items."""
    return [item for item in as_list(value) if isinstance(item, dict)]


def flatten(data: Any, path: FieldPath = ()) -> Iterator[tuple[FieldPath, Any]]:
    """A document, or the items of a `kind: List`, each with its path in the document."""
    fields = as_map(data)
    is_list = _text(fields.get("kind")).endswith("List") and isinstance(fields.get("items"), list)
    if not is_list:
        yield path, data
        return
    # The API server leaves the type out of the items of a PodList and the like, and kubectl puts it back.
    implied = {"apiVersion": fields.get("apiVersion"), "kind": fields["kind"].removesuffix("List")}
    for index, item in enumerate(fields["items"]):
        is_bare = implied["kind"] and isinstance(item, dict) and implied.keys().isdisjoint(item)
        yield from flatten({**implied, **item} if is_bare else item, (*path, "items", index))


def below(locate: Locator, prefix: FieldPath) -> Locator:
    """A locator for the part of a document at `prefix`."""
    return (lambda path: locate((*prefix, *path))) if prefix else locate


def manifests_of(document: Document, file: str, **traits: Any) -> Iterator[Manifest]:
    """The objects of a document. Anything without a kind is passed over."""
    for prefix, data in flatten(document.data):
        if _text(as_map(data).get("kind")):
            yield Manifest(data, file, below(document.locate, prefix), **traits)


def _text(value: object) -> str:
    return value if isinstance(value, str) else ""
