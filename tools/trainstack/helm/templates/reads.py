"""Which values a chart's templates can read, found by running them on symbols instead of values.

Every branch is taken, and variables, `with`, `range` and `include` are followed. What can't be
followed counts as read in full, so the result errs towards knowing too many keys.
"""

from collections import ChainMap, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cache, reduce
from itertools import product

from trainstack.helm.templates import gotemplate
from trainstack.helm.templates.gotemplate import Action, Block, Branch, Node, Pipeline

Path = tuple[str | None, ...]
"""A place in a release's values. None stands for any key, or any item of a list."""

# Functions whose result is one of their arguments, or has the same keys.
_CHOOSING = {"and", "or", "default", "coalesce", "required"}
_COPYING = {"deepCopy", "mustDeepCopy", "fromYaml", "fromJson", "indent", "nindent", "trim"}
_REARRANGING = {"concat", "compact", "uniq", "reverse", "rest", "initial"}
_MERGING = {"merge", "mergeOverwrite", "mustMerge", "mustMergeOverwrite"}
_DUMPING = {"toYaml", "toYamlPretty", "toJson", "toPrettyJson", "toRawJson", "mustToJson", "mustToYaml"}
_PASSING = _CHOOSING | _COPYING | _REARRANGING | _MERGING | _DUMPING
# Functions through which no key reaches the output.
_PROBING = {"kindIs", "kindOf", "typeIs", "typeOf", "typeIsLike"}
_TESTING = {"not", "eq", "ne", "lt", "le", "gt", "ge", "empty", "len", "sha256sum", "sha1sum", "adler32sum"}
# How a string starts, and how the dot or a variable does. Any other word is a function or a constant.
_QUOTES, _ROOTS = ('"', "`"), (".", "$")
_MAX_PATH = 16
_MAX_CALL_DEPTH = 12
_MAX_STEPS = 1_000_000
_MAX_SYMBOLS = 200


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
Variables = ChainMap[str, Value]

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


def find_reads(templates: Iterable[tuple[str, Path]], prefixes: Iterable[Path]) -> Reads:
    """What the templates read. Each is its text, and the place of its chart's values.

    `prefixes` are those places for the chart and every subchart.
    """
    interpreter = _Interpreter(frozenset(prefixes))
    trees = [(gotemplate.parse_template(source), prefix) for source, prefix in templates]
    for nodes, prefix in trees:
        for block in (node.branches[0] for node in nodes if isinstance(node, Block)):
            if block.keyword == "define":
                interpreter.definitions[block.pipeline.strip('"`')].append((block.nodes, prefix))
    for nodes, prefix in trees:
        interpreter.run(nodes, frozenset((Context(prefix),)))
    # A template's name can be computed, so one that is never named may still run.
    for name, bodies in interpreter.definitions.items():
        for nodes, prefix in bodies if name not in interpreter.calls else ():
            interpreter.run(nodes, frozenset((Context(prefix),)))
    # Whatever is read from a map is also read from those that were merged into it.
    for target, source in dict.fromkeys(interpreter.merges):
        interpreter.reads.at(source).absorb(interpreter.reads.at(target), _MAX_PATH - len(source))
    return interpreter.reads


class _Interpreter:
    def __init__(self, prefixes: frozenset[Path]) -> None:
        self.reads = Reads()
        self.merges: list[tuple[Path, Path]] = []
        self.definitions: dict[str, list[tuple[list[Node], Path]]] = defaultdict(list)
        self.calls: dict[str, set[Value]] = {}
        self._prefixes = prefixes
        self._parse = cache(gotemplate.parse_pipeline)
        self._depth = 0
        self._steps = 0

    def run(self, nodes: list[Node], dot: Value) -> None:
        self._nodes(nodes, ChainMap({"$": dot, ".": dot}))

    def _nodes(self, nodes: list[Node], variables: Variables) -> None:
        self._steps += len(nodes)
        for node in nodes:
            if isinstance(node, Action):
                pipeline = self._parse(node.body)
                value = self._pipeline(pipeline, variables)
                if pipeline.variables:
                    self._bind(pipeline, (value,), variables)
                else:
                    self._consume(value)
            elif isinstance(node, Block) and node.branches[0].keyword != "define":
                scope = variables.new_child()
                for branch in node.branches:
                    self._branch(branch, scope)

    def _branch(self, branch: Branch, scope: Variables) -> None:
        pipeline = self._parse(branch.pipeline)
        if branch.keyword == "block":
            pipeline = Pipeline([pipeline.commands[0][1:], *pipeline.commands[1:]])
        value = self._pipeline(pipeline, scope)
        if branch.keyword == "range":
            self._allow_any_shape(value)
            value = self._field(value, None)
        self._bind(pipeline, (OPAQUE, value), scope)
        dot = {"with": {".": value}, "range": {".": value}, "block": {".": value, "$": value}}
        self._nodes(branch.nodes, scope.new_child(dot.get(branch.keyword, {})))

    def _bind(self, pipeline: Pipeline, values: Sequence[Value], variables: Variables) -> None:
        for name, value in zip(reversed(pipeline.variables), reversed(values), strict=False):
            if pipeline.declares:
                variables[name] = value
            else:
                self._widen(name, value, variables)

    def _widen(self, name: str, value: Value, variables: Variables) -> None:
        scope = next((scope for scope in variables.maps if name in scope), variables)
        scope[name] = union(scope.get(name, OPAQUE), value)

    def _pipeline(self, pipeline: Pipeline, variables: Variables) -> Value:
        piped: list[Value] = []
        for head, *rest in filter(None, pipeline.commands):
            arguments = [*(self._operand(operand, variables) for operand in rest), *piped]
            if isinstance(head, Pipeline) or head.startswith((*_QUOTES, *_ROOTS)):
                self._consume(*arguments)
                piped = [self._operand(head, variables)]
                continue
            if head in _MERGING and rest:
                self._merge_into(rest[0], arguments, variables)
            piped = [self._call(head, arguments)]
        if piped and len(piped[0]) > _MAX_SYMBOLS:
            return self._consume(piped[0])
        return piped[0] if piped else OPAQUE

    def _merge_into(self, target: str | Pipeline, arguments: list[Value], variables: Variables) -> None:
        """Merging changes its first argument in place, wherever else that is visible."""
        if isinstance(target, Pipeline) or not target.startswith(_ROOTS):
            return
        self.merges += product(_paths(arguments[0]), _paths(union(*arguments[1:])))
        name, _, fields = target.partition(".")
        if not fields:
            self._widen(name or ".", union(*arguments), variables)
        elif not all(isinstance(symbol, Ref) for symbol in arguments[0]):
            self._consume(*arguments[1:])

    def _operand(self, operand: str | Pipeline, variables: Variables) -> Value:
        if isinstance(operand, Pipeline):
            value, fields = self._pipeline(operand, variables), operand.fields
        elif operand.startswith(_ROOTS):
            name, _, fields = operand.partition(".")
            value = variables.get(name or ".", OPAQUE)
        else:
            return frozenset((gotemplate.unquote(operand),)) if operand.startswith(_QUOTES) else OPAQUE
        return reduce(self._field, filter(None, fields.split(".")), value)

    def _call(self, function: str, arguments: list[Value]) -> Value:
        if function in _DUMPING or function in _PROBING:
            self._allow_any_shape(*arguments)
        if function in _TESTING or function in _PROBING or not arguments:
            return OPAQUE
        if function in _PASSING:
            return union(*arguments)
        first, *rest = arguments
        match function:
            case "index" | "get":
                return self._index(first, rest)
            case "hasKey":
                self._index(first, rest)
                return OPAQUE
            case "dig" if len(arguments) > 2:
                return union(self._index(arguments[-1], arguments[:-2]), arguments[-2])
            case "first" | "last":
                return self._field(first, None)
            case "omit" | "pick" | "unset":
                for key in rest:
                    self._index(first, [key])
                return first
            case "ternary":
                return union(*arguments[:2])
            case "dict":
                pairs = zip(arguments[::2], arguments[1::2], strict=False)
                items = tuple((key, value) for keys, value in pairs for key in _keys(keys))
                return frozenset((Composite(items),))
            case "list" | "tuple":
                return frozenset((Composite(tuple((None, value) for value in arguments)),))
            case "set":
                self._consume(*rest)
                return first
            case "include" | "template":
                return self._include(first, rest[0] if rest else OPAQUE)
            case "keys" | "values" | "pluck":
                self._allow_any_shape(*arguments)
        return self._consume(*arguments)

    def _include(self, names: Value, argument: Value) -> Value:
        for name in _keys(names):
            exhausted = self._depth >= _MAX_CALL_DEPTH or self._steps > _MAX_STEPS
            if name is None or name not in self.definitions or exhausted:
                self._consume(argument)
            elif argument not in self.calls.setdefault(name, set()):
                self.calls[name].add(argument)
                self._depth += 1
                for nodes, _ in self.definitions[name]:
                    self.run(nodes, argument)
                self._depth -= 1
        return OPAQUE

    def _index(self, value: Value, steps: Sequence[Value]) -> Value:
        for step in steps:
            value = union(*(self._field(value, key) for key in _keys(step)))
        return value

    def _field(self, value: Value, key: str | None) -> Value:
        return union(*(self._field_of(symbol, key) for symbol in value)) or OPAQUE

    def _field_of(self, symbol: Symbol, key: str | None) -> Value:
        match symbol:
            case Context(prefix) if key in ("Values", "Subcharts"):
                return frozenset((Ref(prefix) if key == "Values" else Subcharts(prefix),))
            case Subcharts(prefix):
                return frozenset((Context((*prefix, key)),))
            case Composite(items):
                return union(*(value for name, value in items if None in (name, key) or name == key))
            case Ref(path) if len(path) >= _MAX_PATH:
                return self._consume(frozenset((symbol,)))
            case Ref(path) if key == "AsMap":
                return frozenset((symbol,))
            case Ref(path):
                path = ("global",) if key == "global" and path in self._prefixes else (*path, key)
                self.reads.at(path)
                return frozenset((Ref(path),))
        return OPAQUE

    def _consume(self, *values: Value) -> Value:
        pending, seen = list(values), set()
        while pending:
            for symbol in pending.pop():
                if isinstance(symbol, Ref):
                    self.reads.at(symbol.path).whole = True
                elif isinstance(symbol, Composite) and id(symbol) not in seen:
                    seen.add(id(symbol))
                    pending += (value for _, value in symbol.items)
        return OPAQUE

    def _allow_any_shape(self, *values: Value) -> None:
        for path in _paths(union(*values)):
            self.reads.at(path).any_shape = True


def _paths(value: Value) -> list[Path]:
    return [symbol.path for symbol in value if isinstance(symbol, Ref)]


def _keys(value: Value) -> set[str | None]:
    """The strings that a value may be. None stands for any other."""
    return {symbol if isinstance(symbol, str) else None for symbol in value}
