"""The inside of a Go template's action: variables, commands and their operands."""

import re
from dataclasses import dataclass

from trainstack.documents import limits
from trainstack.helm.templates.gotemplate import STRING, unquote

_TOKEN = re.compile(rf"{STRING}|\".*|'(?:\\.|[^'\\]){{1,10}}'|\)(?:\.\w+)*|[(|]|[^\s()|\"`]+")
_DECLARATION = re.compile(r"(\$\w*)(?:\s*,\s*(\$\w*))?\s*(:?=)")


@dataclass(frozen=True)
class Literal:
    text: str


@dataclass(frozen=True)
class Chain:
    """Fields of the dot (`.`), of a variable, or of a pipeline in brackets."""

    start: "str | Pipeline"
    fields: tuple[str, ...]


Operand = Literal | Chain | str
"""A `str` is the name of a function, or a constant such as `true` or `8`."""


@dataclass(frozen=True)
class Pipeline:
    """Commands, each a list of operands, whose result goes to `variables` if there are any."""

    commands: list[list[Operand]]
    variables: tuple[str, ...] = ()
    declares: bool = False


def parse_pipeline(body: str) -> Pipeline:
    """Faults are passed over: reporting them is Helm's job."""
    declaration = _DECLARATION.match(body)
    stack = [Pipeline([[]])]
    for token in _TOKEN.findall(body, declaration.end() if declaration else 0):
        if token == "(" and len(stack) < limits.NESTING // 4:
            stack.append(Pipeline([[]]))
        elif token.startswith(")") and len(stack) > 1:
            inner = stack.pop()
            stack[-1].commands[-1].append(Chain(inner, _fields(token)))
        elif token == "|":
            stack[-1].commands.append([])
        else:
            stack[-1].commands[-1].append(_operand(token))
    if not declaration:
        return stack[0]
    return Pipeline(stack[0].commands, tuple(filter(None, declaration.group(1, 2))), declaration[3] == ":=")


def _operand(token: str) -> Operand:
    if token[0] in '"`':
        return Literal(unquote(token))
    if token[0] in ".$":
        return Chain(token.partition(".")[0] or ".", _fields(token))
    return token


def _fields(token: str) -> tuple[str, ...]:
    return tuple(filter(None, token.split(".")[1:]))
