"""The function behind `images`, and its result as text, JSON or CycloneDX."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any
from urllib.parse import quote

from trainstack import __version__
from trainstack.api.arguments import PathLike, checked, format_named, path_of
from trainstack.api.contents import notes_on_bundle
from trainstack.bundle.images.inventory import Image, UncheckedRelease, inventory
from trainstack.bundle.images.references import DOCKER_HUB, ImageReference, Mirror, parse_reference
from trainstack.documents import dump_json

__all__ = ["Inventory", "images"]


@dataclass(frozen=True)
class Inventory:
    images: list[Image]
    unchecked: list[UncheckedRelease]
    notes: tuple[str, ...]
    mirror: Mirror | None

    def formatted(self, form: str = "text") -> str:
        return format_named(form, {"text": _text, "json": _json, "cyclonedx": _cyclonedx})(self)


@checked
def images(bundle: PathLike, *, charts: PathLike | None = None, registry: str | None = None) -> Inventory:
    """A bundle's images, and the releases that could not be looked into.

    With `registry`, each format also says where `bundle --registry` looks for the image.
    """
    mirror = None if registry is None else Mirror.parse(registry)
    found, unchecked = inventory(Path(bundle), path_of(charts))
    notes = (f"{image.reference}: {note}" for image in found for note in image.notes)
    return Inventory(found, unchecked, (*notes_on_bundle(Path(bundle)), *notes), mirror)


def _text(found: Inventory) -> str:
    """An image a line, for a pipe. With a mirror, its place there follows."""
    names, mirror = [each.reference for each in found.images], found.mirror
    return "".join(f"{name} {mirror.image(name)}\n" if mirror else f"{name}\n" for name in names)


def _json(found: Inventory) -> str:
    images = [
        {
            "image": each.reference,
            **({"mirror": found.mirror.image(each.reference)} if found.mirror else {}),
            "usedBy": [asdict(use) for use in each.uses],
            "notes": list(each.notes),
        }
        for each in found.images
    ]
    return dump_json({"images": images, "unchecked": [asdict(each) for each in found.unchecked]})


def _cyclonedx(found: Inventory) -> str:
    """It has no serial number and no time, so that one bundle always gives the same bytes."""
    gaps = [_property("unchecked", f"{each.release}: {each.reason}") for each in found.unchecked]
    tool = {"type": "application", "name": "trainstack", "version": __version__}
    document = {
        "bomFormat": "CycloneDX",
        "specVersion": "1.6",
        "version": 1,
        "metadata": {"tools": {"components": [tool]}, **({"properties": gaps} if gaps else {})},
        "components": [_component(each, found.mirror) for each in found.images],
        **({"compositions": [{"aggregate": "incomplete"}]} if gaps else {}),
    }
    return dump_json(document)


def _component(image: Image, mirror: Mirror | None) -> dict[str, Any]:
    reference = parse_reference(image.reference) or ImageReference("", image.reference, "", "")
    properties = [
        *(_property("release", name) for name in dict.fromkeys(use.release for use in image.uses)),
        *(_property("note", note) for note in image.notes),
        *([_property("mirror", mirror.image(image.reference))] if mirror else []),
    ]
    return {
        "type": "container",
        "bom-ref": image.reference,
        "name": image.reference.removesuffix(reference.suffix),
        "version": reference.digest or reference.tag or "latest",
        "purl": _package_url(reference),
        "properties": properties,
    }


def _package_url(reference: ImageReference) -> str:
    name = quote(reference.path.rpartition("/")[2], safe="")
    version = f"@{quote(reference.digest)}" if reference.digest else ""
    repository = quote(f"{reference.host or DOCKER_HUB}/{reference.full_path}")
    tag = f"&tag={reference.tag}" if reference.tag else ""
    return f"pkg:oci/{name}{version}?repository_url={repository}{tag}"


def _property(name: str, value: str) -> dict[str, str]:
    return {"name": f"trainstack:{name}", "value": value}
