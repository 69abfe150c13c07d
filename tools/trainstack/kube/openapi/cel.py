"""The CEL rules and RE2 patterns of users' CRDs.

The CEL engine is loaded on first use, and some Pythons have none.
"""

import base64
import json
import re
from functools import cache, lru_cache
from importlib.util import find_spec
from typing import Any

from trainstack.documents import FieldPath, spelling
from trainstack.kube.openapi.formats import CannotCheck, is_base64, is_number
from trainstack.kube.openapi.node import IDENTITY, Node, Schema, Types
from trainstack.kube.violations import SchemaRule, Violation, field_name

NOT_INSTALLED = "the CEL engine, cel-expr-python, is not installed for this Python"

_STRING_LITERAL = r"""(?s)'(?:[^'\\]|\\.)*+'?|"(?:[^"\\]|\\.)*+"?"""
_ESCAPES = {"__": "__underscores__", ".": "__dot__", "-": "__dash__", "/": "__slash__"}
_RESERVED = frozenset(
    "true false null in as break const continue else for function if import let loop package "  # noqa: SIM905
    "namespace return var void while".split()
)
_ANYTHING = Types().node({})


class _Code(str):
    """CEL for a time or a duration. The engine takes neither as data, so they are written into the source."""


class _Failure(CannotCheck):
    """The object gives the rule no result, which the server counts as a failure."""


@cache
def is_installed() -> bool:
    return find_spec("cel_expr_python") is not None


def check_rule(rule: Schema, node: Node, value: Any, path: FieldPath) -> Violation | None:
    """Apply one entry of `x-kubernetes-validations` as on creation, when there is no old object."""
    source = rule.get("rule", "")
    if re.search(r"(?<![\w.])oldSelf\b", re.sub(_STRING_LITERAL, "", source)):
        if not rule.get("optionalOldSelf"):
            return None
        source = f"cel.bind(oldSelf, dyn(optional.none()), {source}\n)"
    text = " ".join(rule.get("rule", "").split())
    subject = _typed(node, value, is_resource=node.is_resource or not path)
    try:
        outcome = _evaluate(source, subject)
    except _Failure as error:
        return Violation(SchemaRule.VALIDATION_RULE, path, f"The CRD's rule `{text}` {error}")
    except CannotCheck as error:
        raise CannotCheck(f"the rule `{text}` can't be evaluated: {error}") from None
    if not isinstance(outcome, bool):
        raise CannotCheck(f"the rule `{text}` gives neither true nor false")
    if outcome:
        return None
    steps = re.findall(r"\.([^.\[]+)|\['([^']*)'\]", rule.get("fieldPath", ""))
    path = (*path, *(plain or quoted for plain, quoted in steps))
    message = f"{field_name(path)} breaks a rule of its CRD: {_message(rule, subject) or text}"
    return Violation(SchemaRule.VALIDATION_RULE, path, message)


def undefined_field(source: str, node: Node, *, is_resource: bool) -> str | None:
    """A field that a rule selects, as in `self.spec.nope`, and that the schema lacks."""
    code = re.sub("//.*", "", re.sub(_STRING_LITERAL, "''", source))  # Without strings and comments.
    for chain in re.findall(r"(?<![\w.])self((?:\.\w+\b(?!\s*\())+)", code):
        owner, has_identity = node, is_resource
        for name in chain.split(".")[1:]:
            if owner.type != "object" or owner.values or (has_identity and name in IDENTITY):
                break
            keys = {spelt: key for key in owner.fields for spelt in (_escaped(key), f"__{key}__")}
            if name not in keys:
                return str(name)
            owner = owner.fields[keys[name]]
            has_identity = owner.is_resource
    return None


def matches(pattern: str, text: str) -> bool:
    try:
        return bool(_evaluate("self[0].matches(self[1])", [text, pattern]))
    except CannotCheck as error:
        raise CannotCheck(f"the pattern {pattern} can't be evaluated: {error}") from None


@lru_cache(maxsize=4096)
def syntax_error(source: str) -> str | None:
    """Why an expression doesn't parse. None too if the engine can't say, as for one beyond its limits."""
    try:
        _parser().compile(source, disable_check=True)
    except (ImportError, RuntimeError, TypeError, ValueError) as error:
        return _first_line(error).partition("Syntax error: ")[2] or None
    return None


def _escaped(key: str) -> str:
    return re.sub(r"__|[./-]", lambda match: _ESCAPES[match[0]], key)


def _message(rule: Schema, subject: Any) -> str:
    try:
        computed = _evaluate(rule["messageExpression"], subject) if "messageExpression" in rule else ""
    except CannotCheck:
        computed = ""
    return " ".join(str(computed or rule.get("message", "")).split())


def _typed(node: Node | None, value: Any, *, is_resource: bool = False) -> Any:
    """A value as the server hands it to CEL: with the schema's types and escaped field names."""
    node = node or _ANYTHING
    if isinstance(value, dict):
        return _typed_map(node, value, is_resource or node.is_resource)
    if isinstance(value, list):
        return [_typed(None if node is _ANYTHING else node.items, item) for item in value]
    if is_number(value):
        is_double = node.type == "number" or isinstance(value, float) or abs(value) >= 2**63
        return float(value) if is_double else int(value)
    return _typed_text(node.format, value) if isinstance(value, str) else value


def _typed_map(node: Node, value: dict[str, Any], is_resource: bool) -> dict[str, Any]:
    if node.values or node is _ANYTHING:
        return {key: _typed(node.values, child) for key, child in value.items()}
    typed = {}
    for key, child in value.items():
        if is_resource and key == "metadata":
            typed[key] = {name: spelling(child[name]) for name in ("name", "generateName") if name in child}
        elif child is not None:
            typed[_escaped(key)] = _typed(node.fields.get(key), child)
            if key in _RESERVED:
                typed[f"__{key}__"] = typed[key]
    return typed


def _typed_text(format_name: str, text: str) -> Any:
    if format_name in ("date", "date-time"):
        time = text.upper() if "T" in text.upper() else f"{text}T00:00:00Z"
        return _Code(f"timestamp({_source_of(time)})")
    if format_name == "duration":
        return _Code(f"duration({_source_of(text)})")
    return base64.b64decode(text) if format_name == "byte" and is_base64(text) else text


def _evaluate(source: str, subject: Any) -> Any:
    """The value of an expression, with `subject` as `self`. Raises `CannotCheck`."""
    if _holds_code(subject):
        source, subject = f"cel.bind(self, dyn({_source_of(subject)}), {source}\n)", None
    expression = _compile(source)
    if isinstance(expression, str):
        raise CannotCheck(expression)
    from trainstack.kube.openapi.cel_library import ERROR, REFUSED  # Only now is the engine known to load.

    try:
        result = expression.eval(data={"self": subject})
    except (RuntimeError, TypeError, ValueError, OverflowError) as error:
        raise CannotCheck(_first_line(error)) from None
    if result.type() != ERROR:
        return result.plain_value()
    if absent := re.search(r'Key not found in map : "?([^"]*)', str(result.value())):
        raise _Failure(f"needs the field '{absent[1]}'. Set it.")
    if refusal := _first_line(result.value()).partition(REFUSED)[2]:
        raise _Failure(f"fails: {refusal}.")
    raise CannotCheck(_first_line(result.value()))


@lru_cache(maxsize=4096)
def _compile(source: str) -> Any:
    """The compiled expression, or the reason why there is none."""
    if not is_installed():
        return NOT_INSTALLED
    try:
        from trainstack.kube.openapi.cel_library import ENVIRONMENT

        return ENVIRONMENT.compile(source)
    except ImportError as error:
        return f"the CEL engine can't be loaded ({error})"
    except (RuntimeError, TypeError, ValueError) as error:
        if unknown := re.search(r"undeclared reference to '([^']+)'", str(error)):
            return f"the CEL engine lacks '{unknown[1]}'"
        return _first_line(error)


@cache
def _parser() -> Any:
    """Only optional values add syntax. The other extensions are most of the time and memory of loading."""
    from cel_expr_python import cel
    from cel_expr_python.ext import ext_optional

    return cel.NewEnv(extensions=[ext_optional.ExtOptional()])


def _first_line(error: object) -> str:
    return re.sub(r"^([A-Z_]+: )+(<input>:[-0-9:]+ )?", "", str(error).partition("\n")[0])


def _holds_code(value: Any) -> bool:
    children = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return isinstance(value, _Code) or any(map(_holds_code, children))


def _source_of(value: Any) -> str:
    if isinstance(value, _Code):
        return value
    if isinstance(value, dict):
        entries = (f"{_source_of(key)}: {_source_of(child)}" for key, child in value.items())
        return "{" + ", ".join(entries) + "}"
    if isinstance(value, list):
        return f"[{', '.join(map(_source_of, value))}]"
    return repr(value) if isinstance(value, bytes) else json.dumps(value, ensure_ascii=False)
