"""What a Jinja template prints: text that remembers the template's line and the value behind each piece."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from typing import Any, NoReturn

from jinja2 import nodes, pass_context
from jinja2.compiler import CodeGenerator, Frame

from trainstack.bundle.origins import origin_of, plain, traced
from trainstack.documents import Document, FieldPath, Location, dig, is_built_in, merge, parse, spelling
from trainstack.documents.errors import TrainstackError
from trainstack.documents.version import Version
from trainstack.documents.writer import dump, dump_flow
from trainstack.kube.manifest import Object
from trainstack.kube.merge import combine

# From the start of a field to a value that is printed into it: its key, and no other field.
_SAME_FIELD = re.compile(r"[^\n,{\[]*")


class Printed(str):
    """To a template this is ordinary text."""

    parts: tuple[str, ...] = ()
    """The pieces that it was joined from."""
    where: Location | None = None
    is_literal: bool = False
    """Whether it stands in the template as it is, so that its lines follow the template's."""
    value: Any = None
    """The traced value that it is the text of."""
    objects: tuple[tuple[Object, Object], ...] = ()
    """Those that pass through the template as objects, and have no text. Each is plain, then traced."""

    def __str__(self) -> str:
        """Jinja calls `str` on all that it prints."""
        return self

    @classmethod
    def of(cls, text: str, **fields: Any) -> "Printed":
        printed = cls(text)
        vars(printed).update(fields)
        return printed


def concat(pieces: Iterable[str]) -> Printed:
    parts = tuple(pieces)
    objects = tuple(each for part in parts if isinstance(part, Printed) for each in part.objects)
    return Printed.of("".join(parts), parts=parts, objects=objects)


def add(*objects: Object) -> Printed:
    """Printing this puts the objects into the release, with no trip through text."""
    return Printed.of("", objects=tuple((plain(each), each) for each in objects))


@pass_context  # Else Jinja would call it while it compiles, and keep only the text.
def _print_value(_: object, value: Any, file: str, line: int, is_literal: bool) -> Printed:
    where = Location(file, line)
    if isinstance(value, Printed):
        return Printed.of(value, parts=(value,), objects=value.objects, where=where)
    text = spelling(value) if isinstance(value, int | float) else str(value)
    return Printed.of(text, where=where, is_literal=is_literal, value=value if origin_of(value) else None)


def _block(fields: Mapping[str, Any]) -> Printed:
    """YAML with a line for each field, and with indented lists, so that a template can go on below it."""
    return Printed.of("\n".join(_block_lines(plain(fields))), value=fields)


def _block_lines(value: Any) -> Iterator[str]:
    for key, item in value.items() if isinstance(value, dict) else enumerate(value):
        start = "-" if isinstance(key, int) else f"{dump_flow(key)}:"
        if item and isinstance(item, dict | list):
            yield start
            yield from (f"  {line}" for line in _block_lines(item))
        else:
            yield f"{start} {dump_flow(item)}"


def _from_yaml(text: str) -> Any:
    """The value of a block of YAML, so that a template can write one and pass it on."""
    try:
        return dig([each.data for each in parse(plain(text), "")], 0)
    except TrainstackError as error:
        raise TrainstackError(f"this block is not valid YAML: {error.cause}") from None


def fail(message: object) -> NoReturn:
    raise TrainstackError(plain(str(message)))


FILTERS: dict[str, Callable[..., Any]] = {
    "_printed": _print_value,
    "json": lambda value: Printed.of(dump_flow(plain(value)), value=value),
    "yaml": lambda value: dump(plain(value)).removesuffix("\n"),
    "block": _block,
    "from_yaml": _from_yaml,
    "merge": merge,
    "combine": combine,
    "version": lambda text: Version.parse(spelling(text)) or fail(f"'{text}' is not a version"),
}


class Generator(CodeGenerator):
    """Compiles a template so that all that it prints passes through `_print_value`."""

    def visit_Template(self, node: nodes.Template, frame: Frame | None = None) -> None:
        for output in list(node.find_all(nodes.Output)):
            output.nodes = [each if _is_blank(each) else self._filtered(each) for each in output.nodes]
        super().visit_Template(node, frame)

    def _filtered(self, node: nodes.Expr) -> nodes.Filter:
        facts = (self.filename, node.lineno, isinstance(node, nodes.TemplateData))
        arguments = [nodes.Const(each) for each in facts]
        place = {"lineno": node.lineno, "environment": self.environment}
        return nodes.Filter(node, "_printed", arguments, [], None, None, **place)


def _is_blank(node: nodes.Expr) -> bool:
    return isinstance(node, nodes.TemplateData) and node.data.isspace()


@dataclass(frozen=True, eq=False, repr=False)
class Output:
    """The way back from a template's whole output. Nothing is worked out until an error asks."""

    text: Printed
    file: str

    def source_of(self, place: Location) -> Location:
        """The line of the template that printed a place in the output."""
        offset = self._offset(place)
        at = bisect_right(self._pieces, offset, key=lambda piece: piece[0]) - 1
        start, where, piece = self._pieces[at]
        below = self.text.count("\n", start, offset) if piece.is_literal and where == piece.where else 0
        return Location(where.file, (where.line or 1) + below)

    def source_of_field(self, document: Document, start: FieldPath, path: FieldPath) -> Location:
        """The same for a field of the object that lies at `start` in a document of the output."""
        return self.source_of(document.locate((*start, *path)))

    def traced(self, document: Document, data: Any, path: FieldPath, printed: Any = None) -> Any:
        """The `data` at `path` in a document of the output, with the origins of what was `printed` there."""
        offset = self._offset(document.locate(path))
        at = bisect_left(self._values, offset, key=lambda pair: pair[0])
        if at < len(self._values) and _SAME_FIELD.fullmatch(self.text, offset, self._values[at][0]):
            printed = self._values[at][1]
        if not isinstance(data, dict | list):
            return traced(data, origin_of(printed))
        if printed == data:
            return printed
        steps: Iterable[Any] = data if isinstance(data, dict) else range(len(data))
        inner = {step: self.traced(document, data[step], (*path, step), dig(printed, step)) for step in steps}
        return inner if isinstance(data, dict) else list(inner.values())

    def _offset(self, place: Location) -> int:
        line = min(place.line or 1, len(self._line_starts))
        return self._line_starts[line - 1] + (place.column or 1) - 1

    @cached_property
    def _line_starts(self) -> list[int]:
        return [0, *accumulate(map(len, self.text.splitlines(keepends=True)))]

    @cached_property
    def _pieces(self) -> list[tuple[int, Location, Printed]]:
        return list(_pieces(self.text, 0, None, self.file))

    @cached_property
    def _values(self) -> list[tuple[int, Any]]:
        return [(start, piece.value) for start, _, piece in self._pieces if piece.value is not None]


def _pieces(
    text: str, start: int, outer: Location | None, file: str
) -> Iterator[tuple[int, Location, Printed]]:
    """The smallest pieces, with their offsets. What a macro of ours prints is placed where it was called."""
    piece = text if isinstance(text, Printed) else Printed(text)
    where = outer if not piece.where or (outer and is_built_in(piece.where.file)) else piece.where
    if not piece.parts:
        yield start, where or Location(file, 1), piece
    for part in piece.parts:
        yield from _pieces(part, start, where, file)
        start += len(part)
