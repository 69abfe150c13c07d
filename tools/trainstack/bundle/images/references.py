"""Image references: their syntax, where an object names them, and where each lies in a mirror.

An object names images for its containers, and for those that an operator will start.
"""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Literal

from trainstack.documents import Document, FieldPath, Location, TrainstackError, dig, scan, spelling
from trainstack.kube.kinds import CRD

DOCKER_HUB = "docker.io"

_HOST = r"(?:(?:localhost|[-A-Za-z0-9]+(?:\.[-A-Za-z0-9]+)+|\[[0-9a-fA-F:]+\])(?::\d+)?|[-A-Za-z0-9]+:\d+)"
_PART = r"[a-z0-9]+(?:(?:[._]|__|-+)[a-z0-9]+)*"
_REFERENCE = re.compile(
    rf"(?:({_HOST})/)?({_PART}(?:/{_PART})*)(?::(\w[-\w.]{{0,127}}))?(?:@([a-z0-9]+:[0-9a-f]{{32,}}))?",
    re.ASCII,
)
_REGISTRY = re.compile(rf"{_HOST}((?:/{_PART})*)")
_LONGEST = 500

_IMAGE_KEY = re.compile(r"image$", re.IGNORECASE)
_FLAG = re.compile(r"(--?[-\w.]+)=(.*)")
# What follows the colon in `nvidia.com/gpu:8` and `nvidia.com/gpu:NoSchedule`.
_NOT_A_TAG = re.compile(r"\d*|NoSchedule|PreferNoSchedule|NoExecute|true|false")
# What Trainer's Flux plugin starts unless a variable names another.
_TRAINERS_VIEW = "ghcr.io/converged-computing/flux-view-ubuntu:tag-jammy"
_SETTINGS = ("env", "args", "command", "data")


@dataclass(frozen=True)
class ImageReference:
    """The parts as written. Those that are left out are empty."""

    host: str
    path: str
    tag: str
    digest: str

    @property
    def full_path(self) -> str:
        """Docker Hub keeps its official images under library/."""
        official = self.host in ("", DOCKER_HUB) and "/" not in self.path
        return f"library/{self.path}" if official else self.path

    @property
    def suffix(self) -> str:
        return (f":{self.tag}" if self.tag else "") + (f"@{self.digest}" if self.digest else "")


def parse_reference(text: object) -> ImageReference | None:
    match = _REFERENCE.fullmatch(text) if isinstance(text, str) and len(text) < _LONGEST else None
    return ImageReference(*match.groups("")) if match else None


@dataclass(frozen=True)
class Mirror:
    """A registry, perhaps with a path, that takes the place of each image's host."""

    address: str

    @classmethod
    def parse(cls, text: str, where: Location | None = None) -> "Mirror":
        if _REGISTRY.fullmatch(address := text.rstrip("/")):
            return cls(address)
        remedy = "Write HOST[:PORT][/PATH] with no scheme and no tag, such as registry.example.com/mirror."
        raise TrainstackError(f"{text!r} is not a registry", where or Location("--registry"), remedy)

    def holds(self, text: str) -> bool:
        """Whether an image, or the start of one, is on the mirror's host: under its path or not."""
        return text.partition("/")[0].lower() == self.address.partition("/")[0].lower()

    def image(self, text: str) -> str:
        """Where an image lies in the mirror. Text that is no reference stays as it is."""
        reference = parse_reference(text)
        if self.holds(text) or not reference:
            return text
        return f"{self.address}/{reference.full_path}{reference.suffix}"

    def prefix(self, text: str) -> str:
        """The same for the start of a reference: a host, or a repository with or without one."""
        if self.holds(text):
            return text
        match = _REGISTRY.fullmatch(text)
        return self.address + match[1] if match else self.image(text)


@dataclass(frozen=True)
class Site:
    """An image, and the field that says which registry it comes from.

    That field ends with the whole reference, or holds its prefix. An indirect image has no such field.
    """

    image: str
    path: FieldPath
    form: Literal["whole", "prefix", "indirect"] = "whole"


def image_sites(data: Mapping[str, Any]) -> list[Site]:
    """Every image of one object, except in sections that say `enabled: false`."""
    if data.get("kind") in (CRD, "Secret"):
        return []
    sites = list(_walk(data, (), ""))
    if dig(data, "spec", "mlPolicy", "flux") is not None and "FLUX_VIEW_IMAGE" not in str(data):
        sites.append(Site(_TRAINERS_VIEW, ("spec", "mlPolicy", "flux"), "indirect"))
    return sites


def _walk(value: Any, path: FieldPath, name: str) -> Iterator[Site]:
    """`name` is what the value is called: its key, its variable, or the flag before it."""
    if isinstance(value, str):
        yield from _in_text(value, path, name)
    elif isinstance(value, list):
        for at, item in enumerate(value):
            before = value[at - 1] if at else None
            is_flag = isinstance(before, str) and before.startswith("-") and "=" not in before
            yield from _walk(item, (*path, at), str(before) if is_flag else name)
    elif isinstance(value, dict) and value.get("enabled") is not False:
        assembled = _assembled(value, path, name)
        yield from [assembled] if assembled else []
        for key, child in value.items():
            if not (assembled and isinstance(child, str)):
                called = spelling(value.get("name", "")) if key == "value" else key
                yield from _walk(child, (*path, key), called)


def _assembled(fields: Mapping[str, Any], path: FieldPath, name: str) -> Site | None:
    """In parts: {repository, image, version}, or under `image`, {registry, repository, name, tag}."""
    texts = {
        key: spelling(each) for key, each in fields.items() if each and not isinstance(each, dict | list)
    }
    keys: list[str]
    if _IMAGE_KEY.search(name):
        if "reference" in texts:
            return Site(texts["reference"], (*path, "reference"))
        keys = [key for key in ("registry", "repository", "name") if key in texts]
    else:
        keys = [key for key in ("repository", "image") if key in texts]
        keys = keys if len(keys) == 2 else []
    if not keys or keys == ["name"]:
        return None
    versions = [texts.get("tag") or texts.get("version"), texts.get("digest")]
    suffix = "".join(("@" if ":" in each else ":") + each for each in versions if each)
    image = "/".join(texts[key] for key in keys) + suffix
    return Site(image, (*path, keys[0]), "prefix") if parse_reference(image) else None


def _in_text(text: str, path: FieldPath, name: str) -> Iterator[Site]:
    is_image_field = path[-1] == "image" and path[0] != "metadata"
    if "\n" in text:
        yield from _embedded(text, path)
    elif is_image_field and (parse_reference(text) or "ontainers" in str(path)):
        yield from [Site(text, path)] if text else []
    elif _IMAGE_KEY.search(name) or any(step in _SETTINGS for step in path):
        if flag := _FLAG.fullmatch(text):
            name, text = flag.groups()
        if _looks_like_image(text, named="image" in name.lower()):
            yield Site(text, path)


def _looks_like_image(text: str, *, named: bool) -> bool:
    """A setting that is called an image needs a tag or a host. Any other needs both."""
    if not (reference := parse_reference(text)):
        return False
    if named:
        return bool(reference.suffix or reference.host)
    return bool(reference.host and (reference.digest or not _NOT_A_TAG.fullmatch(reference.tag)))


def _embedded(text: str, path: FieldPath) -> Iterator[Site]:
    """Manifests and settings that a ConfigMap or a script carries as YAML or JSON."""
    if "image" in text.lower():
        for item in scan(text, ""):
            if isinstance(item, Document) and isinstance(item.data, dict):
                yield from (Site(each.image, path, "indirect") for each in image_sites(item.data))
