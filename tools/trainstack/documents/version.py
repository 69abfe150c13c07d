"""The one type for versions: of charts, of Kubernetes, of a kernel."""

import re

_VERSION = re.compile(r"v?([0-9]{1,9}(?:\.[0-9]{1,9}){0,2})(?:[-+.].*)?")


class Version(tuple[int, ...]):
    """One to three numbers, which compare as a tuple does.

    >>> Version.parse("v1.33.2-eks-1")
    (1, 33, 2)
    >>> str(Version.parse("2.10.1").series)
    '2.10'
    """

    @classmethod
    def parse(cls, text: str | None) -> "Version | None":
        """None for text that is no version. A leading `v` and any suffix are ignored."""
        match = _VERSION.fullmatch((text or "").strip())
        return cls(map(int, match[1].split("."))) if match else None

    @property
    def series(self) -> "Version":
        """The major and the minor number."""
        return Version(self[:2])

    def __str__(self) -> str:
        return ".".join(map(str, self))


def same_release(one: str | None, other: str | None) -> bool:
    """Whether two texts name one release. `v2.3.0` and `2.3.0+build` do. `2.3.0-rc.1` is another."""
    one, other = ((text or "").removeprefix("v").partition("+")[0] for text in (one, other))
    return one == other
