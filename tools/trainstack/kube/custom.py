"""Kinds that a CustomResourceDefinition defines, and the check of their objects."""

import json
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

from trainstack.documents import FieldPath, dig
from trainstack.kube import names, quantity, violations
from trainstack.kube.builtin.kubernetes import TYPES
from trainstack.kube.manifest import Object
from trainstack.kube.native import metadata
from trainstack.kube.native.decoding import decode
from trainstack.kube.native.field import Field
from trainstack.kube.openapi import cel
from trainstack.kube.openapi.constraints import Validation, has_type
from trainstack.kube.openapi.formats import CannotCheck
from trainstack.kube.openapi.node import IDENTITY, QUANTITY_PATTERN, Node, Types
from trainstack.kube.violations import Fix, SchemaRule, Verdict, Violation, field_name, invalid_value, shown

_GO_ZERO: dict[str, Any] = {"string": "", "integer": 0, "boolean": False, "object": {}}
_QUANTITY = re.compile(QUANTITY_PATTERN)
_BLOCKING = (SchemaRule.WRONG_TYPE, SchemaRule.MISSING_FIELD, SchemaRule.UNKNOWN_FIELD)


@dataclass(frozen=True, eq=False, repr=False)
class CustomKind:
    """One served version of a custom resource. `load` gives its schema, or why there is none."""

    load: Callable[[], Node | str]
    namespaced: bool
    has_status: bool = False

    @cached_property
    def node(self) -> Node | str:
        return self.load()

    def check(self, data: Object, *, decoded: bool = False, rewritten: bool = False) -> Verdict:
        """With `decoded`, a webhook reads the object into Go types, which refuses a few more values.

        With `rewritten`, it also writes the object back from those types before validation.
        """
        if isinstance(self.node, str):
            return Verdict(data, unchecked=(self.node,), has_schema=False)
        walk = _Walk(decoded=decoded, rewritten=rewritten)
        own = metadata.decode_metadata(data.get("metadata"), ("metadata",), walk.found)
        field = Field(own, ("metadata",), walk.found)
        metadata.check_metadata(field, names.dns_subdomain, namespaced=self.namespaced)
        name = metadata.final_name(own)
        created = {**data, "metadata": {**own, "name": name} if name else own}
        if self.has_status and "status" in created:
            # The server drops a new object's status, but only after it has looked for unknown fields.
            status = _Walk()
            status.root(self.node, {"metadata": created["metadata"], "status": created.pop("status")})
            walk.found += [each for each in status.found if each.rule == SchemaRule.UNKNOWN_FIELD]
        result, found = walk.root(self.node, created), walk.found
        if self.has_status:  # Nor does it validate the defaults inside a status.
            result.pop("status", None)
            found = [x for x in found if x.path[:1] != ("status",) or x.rule == SchemaRule.UNKNOWN_FIELD]
        result["metadata"] = own
        return Verdict(result, tuple(found), tuple(dict.fromkeys(walk.unchecked)))


def kinds_of(crd: Object) -> Iterator[tuple[str, str, CustomKind]]:
    """The API version, the kind and the schema of each version that a CRD serves."""
    group, kind = dig(crd, "spec", "group"), dig(crd, "spec", "names", "kind")
    versions = dig(crd, "spec", "versions")
    if not (isinstance(group, str) and isinstance(kind, str) and isinstance(versions, list)):
        return
    for version in versions:
        if dig(version, "served") is True and isinstance(version.get("name"), str):
            load = partial(_schema_of, dig(version, "schema", "openAPIV3Schema"))
            namespaced = dig(crd, "spec", "scope") != "Cluster"
            has_status = dig(version, "subresources", "status") is not None
            yield f"{group}/{version['name']}", kind, CustomKind(load, namespaced, has_status)


def _schema_of(schema: Any) -> Node | str:
    found: list[Violation] = []
    decoded = decode(TYPES.named("apiextensions.v1.JSONSchemaProps"), schema, (), found, strict=False)
    if found:
        return f"the schema of its CRD is invalid: {found[0].message}"
    return Types().node(decoded) if decoded else "its CRD has no schema"


class _Walk(Validation):
    """Prunes, defaults and validates one object, in one pass over it."""

    def __init__(self, *, decoded: bool = False, rewritten: bool = False) -> None:
        super().__init__()
        self._decoded = decoded
        self._rewritten = rewritten
        self._ruled: list[tuple[Node, Any, FieldPath]] = []

    def root(self, node: Node, data: Object) -> Object:
        """Check a whole object, whose metadata the caller has decoded."""
        result = self._map(node, data, (), is_resource=True)
        if "metadata" in node.fields:
            self.validate(node.fields["metadata"], data["metadata"], ("metadata",))
        self._constrain(node, result, ())
        if not any(violation.rule in _BLOCKING for violation in self.found):
            for ruled in (*self._ruled, (node, result, ())):
                self._apply_rules(*ruled)
        return result

    def _value(self, node: Node, value: Any, path: FieldPath) -> Any:
        kind = node.type
        if isinstance(value, str) and kind == "string":
            if len(value) in node.safe_lengths:
                return value
        elif isinstance(value, dict) and (kind == "object" or not (kind or node.int_or_string)):
            value = self._map(node, value, path, is_resource=node.is_resource)
        elif isinstance(value, list) and (kind == "array" or not (kind or node.int_or_string)):
            value = self._list(node, value, path)
        elif node.is_quantity and value is not None:
            value, violation = self._quantity(node, value, path)
            if violation:
                self.found.append(violation)
                return value
        elif not has_type(node, value):
            expected = [kind] if kind else ["integer", "string"]
            self.found.append(violations.wrong_type(path, value, *expected))
            return value
        elif self._decoded and node.format == "int32" and value and not -(2**31) <= value < 2**31:
            self.found.append(invalid_value(path, f"must fit in 32 bits, which {shown(value)} does not."))
        if node.constraints:
            self._constrain(node, value, path)
        if node.has_rules and value is not None:
            self._ruled.append((node, value, path))
        return value

    def _map(self, node: Node, value: Object, path: FieldPath, *, is_resource: bool) -> Object:
        children = node.children
        result = self._identity(value, path) if is_resource else {}
        for key, child in value.items():
            if is_resource and key in IDENTITY:
                continue
            if (field := children[key]) is None:
                if node.keeps_unknown:
                    result[key] = child
                else:
                    self.found.append(violations.unknown_field((*path, key)))
            elif isinstance(child, str) and len(child) in field.safe_lengths:
                result[key] = child
            elif child is not None or field.nullable:
                result[key] = self._value(field, child, (*path, key))
            elif "default" in field.schema:
                result[key] = self._value(field, field.schema["default"], (*path, key))
        for key, default in node.defaults.items():
            if key not in result and (field := children[key]):
                result[key] = self._value(field, default, (*path, key))
        for key in node.required:
            if key in result:
                continue
            if self._rewritten and (field := node.fields.get(key)) and field.type in _GO_ZERO:
                result[key] = self._value(field, _GO_ZERO[field.type], (*path, key))
            else:
                self.found.append(violations.missing_field((*path, key)))
        return result

    def _identity(self, value: Object, path: FieldPath) -> Object:
        result = {key: value[key] for key in IDENTITY if value.get(key) is not None}
        if not path:
            return result
        for key, rule in (("apiVersion", names.api_version), ("kind", names.kind)):
            if not result.get(key):
                self.found.append(violations.missing_field((*path, key)))
            elif not isinstance(result[key], str):
                self.found.append(violations.wrong_type((*path, key), result[key], "string"))
            elif complaint := rule(result[key]):
                self.found.append(invalid_value((*path, key), f"{complaint}."))
        if "metadata" in result:
            result["metadata"] = metadata.check_embedded(result["metadata"], (*path, "metadata"), self.found)
        return result

    def _list(self, node: Node, value: list[Any], path: FieldPath) -> list[Any]:
        items, safe = node.items, node.items.safe_lengths
        if None in value and not items.nullable:
            filler = items.schema.get("default", _GO_ZERO.get(items.type) if self._rewritten else None)
            value = [filler if item is None else item for item in value]
        result = [
            item if isinstance(item, str) and len(item) in safe else self._value(items, item, (*path, index))
            for index, item in enumerate(value)
        ]
        if node.list_type != "atomic" and len(result) > 1:
            self.found += _duplicates(node, result, path)
        return result

    def _quantity(self, node: Node, value: Any, path: FieldPath) -> tuple[Any, Violation | None]:
        """The value as it is stored, and what is wrong with it."""
        parsed = quantity.try_parse(value)
        if self._rewritten and parsed is not None:
            value = str(parsed)
        if isinstance(value, float) and parsed is not None and not value.is_integer():
            remedy = f'Write "{value}" or {parsed}.'
            message = f"A custom resource takes no unquoted fraction as a quantity. {remedy}"
            return value, Violation(SchemaRule.INVALID_QUANTITY, path, message, fix=Fix())
        is_spelt = _QUANTITY.fullmatch(value) if isinstance(value, str) else has_type(node, value)
        is_valid = is_spelt and not (self._decoded and parsed is None)
        return value, None if is_valid else violations.invalid_quantity(path, value)

    def _apply_rules(self, node: Node, value: Any, path: FieldPath) -> None:
        for condition in node.conditions:
            if not condition.holds(value):
                self.found.append(Violation(condition.rule, (*path, *condition.path), condition.message))
        for rule in node.cel_rules:
            try:
                if violation := cel.check_rule(rule, node, value, path):
                    self.found.append(violation)
            except CannotCheck as error:
                self._skip(path, error)


def _duplicates(node: Node, items: list[Any], path: FieldPath) -> Iterator[Violation]:
    seen = set()
    for index, item in enumerate(items):
        if node.list_type == "map" and not isinstance(item, dict):
            continue
        parts = [item.get(key) for key in node.list_keys] if node.list_type == "map" else [item]
        identity = tuple(x if isinstance(x, str) else (json.dumps(x, sort_keys=True),) for x in parts)
        if identity in seen:
            named = zip(node.list_keys or ("value",), parts, strict=False)
            what = " and ".join(f"{key} {shown(part)}" for key, part in named)
            message = f"{field_name(path)} already has an item with {what}. Remove one of them."
            yield Violation(SchemaRule.DUPLICATE_ITEM, (*path, index), message)
        seen.add(identity)


@dataclass(frozen=True, eq=False, repr=False)
class Operator:
    """The kinds of one operator, and what its webhooks do by merely reading an object. Empty by default."""

    kinds: Mapping[str, Mapping[str, CustomKind]] = field(default_factory=dict)
    """By API version and kind."""
    keywords: Mapping[str, str] = field(default_factory=dict)
    """For each of its API groups, the word by which a misspelling of that group is recognised."""
    decodes: Callable[[Object], bool] = lambda data: False
    """Whether a webhook reads the object into Go types, so that an integer must fit its type."""
    rewrites: Callable[[Object], bool] = lambda data: False
    """Whether a webhook writes the object back from those types before it is validated."""
    defaults: Callable[[Object], Object] = lambda data: data
    """The object as a webhook completes it, before the schema is applied."""
    hint: Callable[[Object, FieldPath], str | None] = lambda data, path: None
    """A remedy for an unknown field, or at `kind` an unknown kind, that is better than its spelling."""
    undescribed: str = ""
    """If the schemas lack some fields, why. An unknown field that is no plain slip is then unchecked."""
