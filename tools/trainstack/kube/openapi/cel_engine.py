"""Evaluating a CEL expression. The engine is loaded on first use, and some Pythons have none."""

import json
import re
from dataclasses import dataclass
from functools import cache, lru_cache
from importlib.util import find_spec
from typing import Any

from trainstack.kube.openapi import cel_library
from trainstack.kube.openapi.formats import CannotCheck

_ABSENT_KEY = re.compile(r'Key not found in map : "?([^"]*)')
NOT_INSTALLED = "the CEL engine, cel-expr-python, is not installed for this Python"


@dataclass(frozen=True)
class Call:
    """A time or a duration. The engine takes neither as data, so they are written into the source."""

    function: str
    text: str


class Failure(CannotCheck):
    """The object gives the rule no result, which the server counts as a failure."""


@cache
def is_installed() -> bool:
    return find_spec("cel_expr_python") is not None


def matches(pattern: str, text: str) -> bool:
    try:
        return bool(evaluate("self[0].matches(self[1])", [text, pattern]))
    except CannotCheck as error:
        raise CannotCheck(f"the pattern {pattern} can't be evaluated: {error}") from None


def evaluate(source: str, subject: Any) -> Any:
    """The value of an expression, with `subject` as `self`. Raises `CannotCheck`."""
    if _holds_call(subject):
        source, subject = f"cel.bind(self, dyn({_source_of(subject)}), {source}\n)", None
    expression = _compile(source)
    if isinstance(expression, str):
        raise CannotCheck(expression)
    try:
        result = expression.eval(data={"self": subject})
    except (RuntimeError, TypeError, ValueError, OverflowError) as error:
        raise CannotCheck(_first_line(error)) from None
    if result.type() != _engine().Type.ERROR:
        return result.plain_value()
    if absent := _ABSENT_KEY.search(str(result.value())):
        raise Failure(f"needs the field '{absent[1]}'. Set it.")
    if refusal := _first_line(result.value()).partition(cel_library.REFUSED)[2]:
        raise Failure(f"fails: {refusal}.")
    raise CannotCheck(_first_line(result.value()))


@lru_cache(maxsize=4096)
def syntax_error(source: str) -> str | None:
    """Why an expression doesn't parse. None too if the engine can't say, as for one beyond its limits."""
    try:
        _parser().compile(source, disable_check=True)
    except (ImportError, RuntimeError, TypeError, ValueError) as error:
        return _first_line(error).partition("Syntax error: ")[2] or None
    return None


@lru_cache(maxsize=4096)
def _compile(source: str) -> Any:
    """The compiled expression, or the reason why there is none."""
    if not is_installed():
        return NOT_INSTALLED
    try:
        return _environment().compile(source)
    except ImportError as error:
        return f"the CEL engine can't be loaded ({error})"
    except (RuntimeError, TypeError, ValueError) as error:
        if unknown := re.search(r"undeclared reference to '([^']+)'", str(error)):
            return f"the CEL engine lacks '{unknown[1]}'"
        return _first_line(error)


def _engine() -> Any:
    from cel_expr_python import cel

    return cel


@cache
def _parser() -> Any:
    """Only optional values add syntax. The other extensions are most of the time and memory of loading."""
    from cel_expr_python.ext import ext_optional

    return _engine().NewEnv(extensions=[ext_optional.ExtOptional()])


@cache
def _environment() -> Any:
    from cel_expr_python.ext import ext_bindings, ext_encoders, ext_lists, ext_math, ext_optional, ext_strings

    engine = _engine()
    extensions = [
        ext_strings.ExtStrings(),
        ext_lists.ExtLists(),
        ext_math.ExtMath(),
        ext_optional.ExtOptional(),
        ext_bindings.ExtBindings(),
        ext_encoders.ExtEncoders(),
    ]
    extensions.append(engine.CelExtension("kubernetes", _declarations(engine)))
    return engine.NewEnv(variables={"self": engine.Type.DYN}, extensions=extensions)


def _declarations(engine: Any) -> list[Any]:
    overloads: dict[str, list[Any]] = {}
    for is_member, table in ((False, cel_library.FUNCTIONS), (True, cel_library.METHODS)):
        for name, parameters, call in table:
            types, key = [getattr(engine.Type, each) for each in parameters.split()], f"{name}({parameters})"
            overload = engine.Overload(key, parameters=types, is_member=is_member, impl=call)
            overloads.setdefault(name, []).append(overload)
    return [engine.FunctionDecl(name, each) for name, each in overloads.items()]


def _first_line(error: object) -> str:
    return re.sub(r"^([A-Z_]+: )+(<input>:[-0-9:]+ )?", "", str(error).partition("\n")[0])


def _holds_call(value: Any) -> bool:
    children = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return isinstance(value, Call) or any(map(_holds_call, children))


def _source_of(value: Any) -> str:
    if isinstance(value, Call):
        return f"{value.function}({_source_of(value.text)})"
    if isinstance(value, dict):
        return (
            "{" + ", ".join(f"{_source_of(key)}: {_source_of(child)}" for key, child in value.items()) + "}"
        )
    if isinstance(value, list):
        return f"[{', '.join(map(_source_of, value))}]"
    return repr(value) if isinstance(value, bytes) else json.dumps(value, ensure_ascii=False)
