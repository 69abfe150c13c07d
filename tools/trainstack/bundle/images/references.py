"""The syntax of image references, and where each lies in a mirror."""

import re
from dataclasses import dataclass

from trainstack.documents import Location, TrainstackError

DOCKER_HUB = "docker.io"

_HOST = r"(?:(?:localhost|[-A-Za-z0-9]+(?:\.[-A-Za-z0-9]+)+|\[[0-9a-fA-F:]+\])(?::\d+)?|[-A-Za-z0-9]+:\d+)"
_PART = r"[a-z0-9]+(?:(?:[._]|__|-+)[a-z0-9]+)*"
_REFERENCE = re.compile(
    rf"(?:({_HOST})/)?({_PART}(?:/{_PART})*)(?::(\w[-\w.]{{0,127}}))?(?:@([a-z0-9]+:[0-9a-f]{{32,}}))?",
    re.ASCII,
)
_REGISTRY = re.compile(rf"{_HOST}((?:/{_PART})*)")
_LONGEST = 500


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
        address = text.rstrip("/")
        if not _REGISTRY.fullmatch(address):
            remedy = (
                "Write HOST[:PORT][/PATH] with no scheme and no tag, such as registry.example.com/mirror."
            )
            raise TrainstackError(f"{text!r} is not a registry", where or Location("--registry"), remedy)
        return cls(address)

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
