"""A schema, prepared for checking one level at a time as values reach it."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from trainstack.documents import FieldPath
from trainstack.kube.violations import SchemaRule

Schema = Mapping[str, Any]

IDENTITY = ("apiVersion", "kind", "metadata")
"""The fields that every resource has, whatever its schema says."""
QUANTITY_PATTERN = (
    r"^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))"
    r"(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$"
)
"""How CRD generators mark a quantity."""
JUNCTORS = ("allOf", "anyOf", "oneOf", "not")
_CONSTRAINTS = (
    *("enum", "minLength", "minItems", "minProperties", "minimum"),
    *("maxLength", "maxItems", "maxProperties", "maximum", "multipleOf", "pattern", "format", *JUNCTORS),
)


@dataclass(frozen=True, eq=False, repr=False)
class Condition:
    """Python in place of a CEL rule, under the key `conditions` of a built-in schema."""

    holds: Callable[[Any], object]
    message: str
    path: FieldPath = ()
    rule: SchemaRule = SchemaRule.VALIDATION_RULE


class Types:
    """The named types that schemas refer to with `$ref`. A user's CRD has none."""

    def __init__(self, define: Callable[[str], Schema] | None = None) -> None:
        self._define = define
        self._nodes: dict[str, Node] = {}
        self.built_in = define is not None

    def named(self, name: str) -> Node:
        if name not in self._nodes:
            assert self._define
            self._nodes[name] = Node(self._define(name), self, name)
        return self._nodes[name]

    def node(self, schema: Schema) -> Node:
        """The node of a schema. Keys beside a `$ref` add to the named type."""
        if "$ref" not in schema or not self.built_in:
            return Node(schema, self)
        named = self.named(schema["$ref"])
        return named if len(schema) == 1 else Node({**named.schema, **schema}, self, named.name)


class Node:
    """One level of a schema. Its children are built on first use."""

    def __init__(self, schema: Schema, types: Types, name: str = "") -> None:
        self.schema = schema
        self.types = types
        self.name = name
        self.type: str = schema.get("type", "")
        self.format: str = schema.get("format", "")
        self.required: tuple[str, ...] = tuple(schema.get("required", ()))
        self.nullable: bool = schema.get("nullable", False)
        self.int_or_string: bool = schema.get("x-kubernetes-int-or-string", False)
        self.keeps_unknown: bool = schema.get("x-kubernetes-preserve-unknown-fields", False)
        self.is_resource: bool = schema.get("x-kubernetes-embedded-resource", False)
        self.list_type: str = schema.get("x-kubernetes-list-type", "atomic")
        self.list_keys: tuple[str, ...] = tuple(schema.get("x-kubernetes-list-map-keys", ()))
        self.is_quantity: bool = self.int_or_string and schema.get("pattern") == QUANTITY_PATTERN
        self.conditions: tuple[Condition, ...] = schema.get("conditions", ())
        self.cel_rules: list[Schema] = schema.get("x-kubernetes-validations", [])
        self.children: Mapping[str, Node | None] = _Children(self)
        """`children[key]` describes a map's value, or is None. Unlike `fields`, it builds no other key's."""
        properties = schema.get("properties", {}).items()
        self.defaults = {key: child["default"] for key, child in properties if "default" in child}
        idle = ("pattern" if self.is_quantity else "", "format" if self.type != "string" else "")
        self.constraints = [key for key in _CONSTRAINTS if key in schema and key not in idle]
        """Its keywords that restrict a value. A quantity's pattern and a number's format go with the type."""
        self.has_rules = bool(self.conditions or self.cel_rules)
        self.safe_lengths = range(0)
        """The lengths at which text needs no further look. Most text has no other limit."""
        if self.type == "string" and not self.has_rules and {"minLength", "maxLength"} >= {*self.constraints}:
            least, most = schema.get("minLength", 0), schema.get("maxLength", 2**32)
            self.safe_lengths = range(int(least), int(most) + 1)

    @cached_property
    def fields(self) -> Mapping[str, Node]:
        return {name: self.types.node(child) for name, child in self.schema.get("properties", {}).items()}

    @cached_property
    def items(self) -> Node:
        """The node of a list's items."""
        items = self.schema.get("items")
        keeps = {"x-kubernetes-preserve-unknown-fields": True} if self.keeps_unknown else {}
        return self.types.node({**items, **keeps} if isinstance(items, Mapping) else keeps)

    @cached_property
    def values(self) -> Node | None:
        """The node of a map's values, if its keys are free."""
        values = self.schema.get("additionalProperties")
        if isinstance(values, Mapping):
            return self.types.node(values)
        return self.types.node({"nullable": True}) if values else None

    def at(self, path: FieldPath) -> Node | None:
        """The node that describes the value at `path`."""
        node: Node | None = self
        for step in path:
            if node is not None:
                node = node.items if isinstance(step, int) else node.children[step]
        return node


class _Children(dict[str, Node | None]):
    def __init__(self, parent: Node) -> None:
        self._parent = parent
        self._properties: Schema = parent.schema.get("properties", {})

    def __missing__(self, key: str) -> Node | None:
        if key not in self._properties:
            return self._parent.values
        node = self[key] = self._parent.types.node(self._properties[key])
        return node
