"""What a template expression may stand for, and the record of which values were read."""

from dataclasses import dataclass, field

Path = tuple[str | None, ...]
"""A place in a release's values. None stands for any key, or any item of a list."""

MAX_PATH = 16


@dataclass(frozen=True)
class Context:
    """The top-level object (`$`) of the chart whose values lie at `prefix`."""

    prefix: Path


@dataclass(frozen=True)
class Subcharts:
    """`.Subcharts` of the chart whose values lie at `prefix`."""

    prefix: Path


@dataclass(frozen=True)
class Ref:
    """Whatever the values hold at `path`."""

    path: Path


@dataclass(frozen=True)
class Composite:
    """The result of `dict` or `list`. A key that is computed is None."""

    items: tuple[tuple[str | None, "Value"], ...]


Symbol = Context | Subcharts | Ref | Composite | str | None
"""A `str` is that very string, and None is anything that does not come from the values."""

Value = frozenset[Symbol]
"""Everything that an expression may be."""

OPAQUE: Value = frozenset((None,))


def union(*values: Value) -> Value:
    return frozenset().union(*values)


@dataclass
class Reads:
    """How the templates use one place in the values, and the places below it."""

    children: dict[str | None, "Reads"] = field(default_factory=dict)
    whole: bool = False
    """It is printed, or handed to something that we can't see into, so all its keys count."""
    any_shape: bool = False
    """It is dumped or asked for its type, so it may be a map where its default is not, or the reverse."""

    def at(self, path: Path) -> "Reads":
        node = self
        for step in path:
            node = node.children.get(step) or node.children.setdefault(step, Reads())
        return node

    def absorb(self, other: "Reads", depth: int) -> None:
        """Add the uses of another place, down to `depth` levels."""
        self.whole |= other.whole or (depth <= 0 and bool(other.children))
        self.any_shape |= other.any_shape
        for step, child in list(other.children.items()) if depth > 0 else ():
            self.at((step,)).absorb(child, depth - 1)
