"""The syntax of a Go template: text, actions, the blocks that actions open, and the pipelines in them."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import lru_cache

from trainstack.documents import limits

STRING = r'"(?:\\.|[^"\\\n])*+"|`[^`]*+`'

_ACTION = re.compile(
    rf"\{{\{{(?:-?\s*/\*.*?\*/\s*-?|(?P<body>(?:{STRING}|'(?:\\.|[^'\\\n])++'|[^\"`'}}]|\}}(?!\}}))*+))\}}\}}",
    re.DOTALL,
)
_TRIM_MARKS = re.compile(r"^-\s|\s-$")
_KEYWORD = re.compile(r"(if|with|range|define|block|else|end)\b\s*")
_TOKEN = re.compile(rf"{STRING}|\".*|'(?:\\.|[^'\\]){{1,10}}'|\)(?:\.\w+)*|[(|]|[^\s()|\"`]+")
_DECLARATION = re.compile(r"(\$\w*)(?:\s*,\s*(\$\w*))?\s*(:?=)")


@dataclass(frozen=True, eq=False, repr=False)
class Text:
    """Literal text that starts on `line`, counted from 1."""

    text: str
    line: int


@dataclass(frozen=True, eq=False, repr=False)
class Action:
    """What stands between `{{` and `}}`."""

    body: str
    line: int


@dataclass(frozen=True, eq=False, repr=False)
class Branch:
    """One arm of a block. `else if x` has the keyword `if`, and a bare `else` has none."""

    keyword: str
    pipeline: str
    nodes: list["Node"]


@dataclass(frozen=True, eq=False, repr=False)
class Block:
    """An `if`, `with`, `range`, `define` or `block`, up to its `end`."""

    branches: list[Branch]


Node = Text | Action | Block


@dataclass(frozen=True, eq=False, repr=False)
class Pipeline:
    """Commands, whose result goes to `variables` if there are any."""

    commands: list[list["str | Pipeline"]]
    """Each has words as they are written, such as `default`, `"a"` and `$x.b`, or pipelines in brackets."""
    fields: str = ""
    """What follows its closing bracket, such as `.a.b`."""
    variables: tuple[str, ...] = ()
    declares: bool = False


@lru_cache(maxsize=64)
def parse_template(source: str) -> list[Node]:
    """The template's tree. Faults are passed over: `syntax_fault` finds them."""
    top: list[Node] = []
    open_blocks: list[Block] = []
    for piece in _pieces(source):
        nodes = open_blocks[-1].branches[-1].nodes if open_blocks else top
        keyword, rest = _split(piece.body) if isinstance(piece, Action) else ("", "")
        if not keyword:
            nodes.append(piece)
        elif keyword == "end":
            del open_blocks[-1:]
        elif keyword == "else":
            if open_blocks:
                open_blocks[-1].branches.append(Branch(*_split(rest), []))
        elif len(open_blocks) < limits.NESTING // 2:
            open_blocks.append(Block([Branch(keyword, rest, [])]))
            nodes.append(open_blocks[-1])
    return top


def parse_pipeline(body: str) -> Pipeline:
    """The inside of an action. Faults are passed over: reporting them is Helm's job."""
    declaration = _DECLARATION.match(body)
    stack = [Pipeline([[]])]
    for token in _TOKEN.findall(body, declaration.end() if declaration else 0):
        if token == "(" and len(stack) < limits.NESTING // 4:
            stack.append(Pipeline([[]]))
        elif token.startswith(")") and len(stack) > 1:
            inner = stack.pop()
            stack[-1].commands[-1].append(replace(inner, fields=token[1:]))
        elif token == "|":
            stack[-1].commands.append([])
        else:
            stack[-1].commands[-1].append(token)
    if not declaration:
        return stack[0]
    variables = tuple(filter(None, declaration.group(1, 2)))
    return replace(stack[0], variables=variables, declares=declaration[3] == ":=")


def syntax_fault(source: str) -> tuple[int, str] | None:
    """The line and cause of an action or block that isn't closed, or of an `end` too many."""
    opened: list[Action] = []
    for piece in _pieces(source):
        if isinstance(piece, Text):
            if (at := piece.text.find("{{")) >= 0:
                line = piece.line + piece.text.count("\n", 0, at)
                return line, "this '{{', or a quote inside it, is never closed"
        elif (keyword := _split(piece.body)[0]) in ("else", "end"):
            if not opened:
                return piece.line, f"this '{keyword}' has no block to belong to"
            if keyword == "end":
                opened.pop()
        elif keyword:
            opened.append(piece)
    return (opened[-1].line, f"this '{_split(opened[-1].body)[0]}' has no 'end'") if opened else None


def unquote(literal: str) -> str:
    """The text of a Go string literal."""
    if literal.startswith("`"):
        return literal[1:-1]
    return re.sub(r"\\(.)", lambda match: {"n": "\n", "t": "\t"}.get(match[1], match[1]), literal[1:-1])


def _pieces(source: str) -> Iterator[Text | Action]:
    at, line = 0, 1
    while (start := source.find("{{", at)) >= 0 and (match := _ACTION.match(source, start)):
        yield Text(source[at:start], line)
        line += source.count("\n", at, start)
        if match["body"] is not None:
            yield Action(_TRIM_MARKS.sub("", match["body"]).strip(), line)
        line += match[0].count("\n")
        at = match.end()
    yield Text(source[at:], line)


def _split(body: str) -> tuple[str, str]:
    match = _KEYWORD.match(body)
    return (match[1], body[match.end() :]) if match else ("", body)
