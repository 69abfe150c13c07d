"""An inventory as text, JSON or CycloneDX."""

from collections.abc import Callable
from typing import Any
from urllib.parse import quote

from trainstack import __version__
from trainstack.bundle.images.inventory import Image, Inventory
from trainstack.bundle.images.references import DOCKER_HUB, Mirror, Reference, parse_reference
from trainstack.documents import dump_json


def _text(found: Inventory, mirror: Mirror | None) -> str:
    """An image a line, for a pipe. With a mirror, its place there follows."""
    names = [each.reference for each in found.images]
    return "".join(f"{name} {mirror.image(name)}\n" if mirror else f"{name}\n" for name in names)


def _json(found: Inventory, mirror: Mirror | None) -> str:
    images = [
        {
            "image": each.reference,
            **({"mirror": mirror.image(each.reference)} if mirror else {}),
            "usedBy": [use._asdict() for use in each.uses],
            "notes": list(each.notes),
        }
        for each in found.images
    ]
    return dump_json({"images": images, "unchecked": [each._asdict() for each in found.unchecked]})


def _cyclonedx(found: Inventory, mirror: Mirror | None) -> str:
    """It has no serial number and no time, so that one bundle always gives the same bytes."""
    gaps = [_property("unchecked", f"{each.release}: {each.reason}") for each in found.unchecked]
    tool = {"type": "application", "name": "trainstack", "version": __version__}
    document = {
        "bomFormat": "CycloneDX",
        "specVersion": "1.6",
        "version": 1,
        "metadata": {"tools": {"components": [tool]}, **({"properties": gaps} if gaps else {})},
        "components": [_component(each, mirror) for each in found.images],
        **({"compositions": [{"aggregate": "incomplete"}]} if gaps else {}),
    }
    return dump_json(document)


def _component(image: Image, mirror: Mirror | None) -> dict[str, Any]:
    reference = parse_reference(image.reference) or Reference("", image.reference, "", "")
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


def _package_url(reference: Reference) -> str:
    name = quote(reference.path.rpartition("/")[2], safe="")
    version = f"@{quote(reference.digest)}" if reference.digest else ""
    repository = quote(f"{reference.host or DOCKER_HUB}/{reference.full_path}")
    tag = f"&tag={reference.tag}" if reference.tag else ""
    return f"pkg:oci/{name}{version}?repository_url={repository}{tag}"


def _property(name: str, value: str) -> dict[str, str]:
    return {"name": f"trainstack:{name}", "value": value}


FORMATS: dict[str, Callable[[Inventory, Mirror | None], str]] = {
    "text": _text,
    "json": _json,
    "cyclonedx": _cyclonedx,
}
