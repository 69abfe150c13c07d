"""The start and the end of a log, which is what a JobLog holds."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from ..client import Object
from .hangs import Rhythm
from .records import dump, load, packed, unpacked
from .streams import LONGEST_LINE, SECOND, Line

HEAD_BYTES, TAIL_BYTES = 16 * 1024, 64 * 1024


@dataclass
class Excerpt:
    """Each line of `head` and `tail` is its time in nanoseconds, a space and its text."""

    head: bytearray = field(default_factory=bytearray)
    tail: bytearray = field(default_factory=bytearray)
    cut: int = 0
    """The lines between the two."""
    last: int = 0
    rhythm: Rhythm = field(default_factory=Rhythm)

    def add(self, line: Line) -> None:
        at, text = line
        shown = text.rstrip(b"\r").rpartition(b"\r")[2]  # A progress bar leaves its last state.
        entry = b"%d %s\n" % (at, shown[:LONGEST_LINE] + b" [cut]" * (len(shown) > LONGEST_LINE))
        self.last, self.rhythm = max(self.last, at), self.rhythm.after(at // SECOND)
        if not self.tail and len(self.head) + len(entry) <= HEAD_BYTES:
            self.head += entry
            return
        self.tail += entry
        while len(self.tail) > TAIL_BYTES:
            del self.tail[: self.tail.index(b"\n") + 1]
            self.cut += 1

    def last_lines(self) -> list[str]:
        lines = lines_in(self.tail if self.cut else self.head + self.tail)
        return [text.decode(errors="replace") for _, text in lines]

    def as_stored(self, variables: dict[str, str]) -> Object:
        """It keeps the variables that the text quotes anyway, so that a reader can hide them."""
        head, tail = (each.decode(errors="replace") for each in (self.head, self.tail))
        quoted = {name: value for name, value in variables.items() if value in head or value in tail}
        text = packed({"head": head, "tail": tail, "variables": quoted})
        return {"text": text, "cut": self.cut, "last": self.last, "rhythm": dump(self.rhythm)}


def restored(stored: Object) -> tuple[Excerpt, dict[str, str]]:
    """From a JobLog's `spec`, with its variables."""
    text = unpacked(stored["text"])
    head, tail = (bytearray(text[part].encode()) for part in ("head", "tail"))
    excerpt = Excerpt(head, tail, stored["cut"], stored["last"], load(Rhythm, stored["rhythm"]))
    return excerpt, text["variables"]


def lines_in(part: bytearray) -> Iterator[Line]:
    pairs = (line.partition(b" ") for line in bytes(part).split(b"\n")[:-1])
    return ((int(at), text) for at, _, text in pairs)


def secrets_of(spec: Object) -> dict[str, list[str]]:
    """The names of the Secrets that a pod takes variables from, and of those that it mounts."""
    containers = [*spec.get("initContainers", ()), *spec["containers"]]
    keys = (
        each.get("valueFrom", {}).get("secretKeyRef") for one in containers for each in one.get("env", ())
    )
    whole = (each.get("secretRef") for one in containers for each in one.get("envFrom", ()))
    volumes = spec.get("volumes", ())
    projected = (
        each.get("secret") for one in volumes for each in one.get("projected", {}).get("sources", ())
    )
    mounted = (each.get("secret") for each in volumes)
    return {
        "variables": sorted({each["name"] for each in (*keys, *whole) if each}),
        "files": sorted({each.get("secretName") or each["name"] for each in (*mounted, *projected) if each}),
    }


def variables_of(spec: Object) -> dict[str, str]:
    containers = [*spec.get("initContainers", ()), *spec["containers"]]
    given = (each for one in containers for each in one.get("env", ()))
    return {each["name"]: each["value"] for each in given if 4 <= len(each.get("value", "")) <= 4096}
