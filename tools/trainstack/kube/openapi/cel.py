"""The CEL rules and RE2 patterns of users' CRDs, on the CEL engine."""

import base64
import re
from typing import Any

from trainstack.documents import FieldPath, spelling
from trainstack.kube.openapi import formats
from trainstack.kube.openapi.cel_engine import Call, Failure, evaluate
from trainstack.kube.openapi.constraints import is_number
from trainstack.kube.openapi.formats import CannotCheck
from trainstack.kube.openapi.node import IDENTITY, Node, Schema, Types
from trainstack.kube.violations import SchemaRule, Violation, field_name

_STRING_LITERAL = re.compile(r"""(?s)'(?:[^'\\]|\\.)*+'?|"(?:[^"\\]|\\.)*+"?""")
_ESCAPES = {"__": "__underscores__", ".": "__dot__", "-": "__dash__", "/": "__slash__"}
_RESERVED = frozenset(
    "true false null in as break const continue else for function if import let loop package "  # noqa: SIM905
    "namespace return var void while".split()
)
_ANYTHING = Types().node({})


def check_rule(rule: Schema, node: Node, value: Any, path: FieldPath) -> Violation | None:
    """Apply one entry of `x-kubernetes-validations` as on creation, when there is no old object."""
    source = rule.get("rule", "")
    if re.search(r"(?<![\w.])oldSelf\b", _STRING_LITERAL.sub("", source)):
        if not rule.get("optionalOldSelf"):
            return None
        source = f"cel.bind(oldSelf, dyn(optional.none()), {source}\n)"
    text = " ".join(rule.get("rule", "").split())
    subject = _typed(node, value, is_resource=node.is_resource or not path)
    try:
        outcome = evaluate(source, subject)
    except Failure as error:
        return Violation(SchemaRule.VALIDATION_RULE, path, f"The CRD's rule `{text}` {error}")
    except CannotCheck as error:
        raise CannotCheck(f"the rule `{text}` can't be evaluated: {error}") from None
    if not isinstance(outcome, bool):
        raise CannotCheck(f"the rule `{text}` gives neither true nor false")
    if outcome:
        return None
    path = (*path, *_field_path(rule.get("fieldPath", "")))
    message = f"{field_name(path)} breaks a rule of its CRD: {_message(rule, subject) or text}"
    return Violation(SchemaRule.VALIDATION_RULE, path, message)


def undefined_field(source: str, node: Node, *, is_resource: bool) -> str | None:
    """A field that a rule selects, as in `self.spec.nope`, and that the schema lacks."""
    for chain in re.findall(r"(?<![\w.])self((?:\.\w+\b(?!\s*\())+)", _code_of(source)):
        owner, has_identity = node, is_resource
        for name in chain.split(".")[1:]:
            if owner.type != "object" or owner.values or (has_identity and name in IDENTITY):
                break
            fields = {
                each: child for key, child in owner.fields.items() for each in (_escaped(key), f"__{key}__")
            }
            if name not in fields:
                return str(name)
            owner, has_identity = fields[name], fields[name].is_resource
    return None


def _code_of(source: str) -> str:
    """Without strings and comments."""
    return re.sub("//.*", "", _STRING_LITERAL.sub("''", source))


def _escaped(key: str) -> str:
    return re.sub(r"__|[./-]", lambda match: _ESCAPES[match[0]], key)


def _message(rule: Schema, subject: Any) -> str:
    try:
        computed = evaluate(rule["messageExpression"], subject) if "messageExpression" in rule else ""
    except CannotCheck:
        computed = ""
    return " ".join(str(computed or rule.get("message", "")).split())


def _field_path(text: str) -> FieldPath:
    return tuple(plain or quoted for plain, quoted in re.findall(r"\.([^.\[]+)|\['([^']*)'\]", text))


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
            escaped = _escaped(key)
            typed[escaped] = _typed(node.fields.get(key), child)
            if key in _RESERVED:
                typed[f"__{key}__"] = typed[key]
    return typed


def _typed_text(format_name: str, text: str) -> Any:
    if format_name in ("date", "date-time"):
        return Call("timestamp", text.upper() if "T" in text.upper() else f"{text}T00:00:00Z")
    if format_name == "duration":
        return Call("duration", text)
    return base64.b64decode(text) if format_name == "byte" and formats.is_base64(text) else text
