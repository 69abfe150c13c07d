"""Short ways to write schemas."""

from typing import Any

from trainstack.kube.openapi.node import Condition, Schema

TEXT: Schema = {"type": "string"}
BOOL: Schema = {"type": "boolean"}
INT: Schema = {"type": "integer"}
INT32: Schema = {"type": "integer", "format": "int32"}
INT64: Schema = {"type": "integer", "format": "int64"}
COUNT: Schema = {**INT32, "minimum": 0}
TIME: Schema = {"type": "string", "format": "date-time"}
INT_OR_TEXT: Schema = {"x-kubernetes-int-or-string": True}
TEXT_MAP: Schema = {"type": "object", "additionalProperties": TEXT}
DNS_LABEL = "[a-z0-9]([-a-z0-9]*[a-z0-9])?"
DNS_SUBDOMAIN = rf"{DNS_LABEL}(\.{DNS_LABEL})*"


def where(schema: Schema, *conditions: Condition | None, **keywords: Any) -> Schema:
    """`schema` with more conditions and OpenAPI keywords. Those given as None are left out."""
    result = {**schema, **{key: value for key, value in keywords.items() if value is not None}}
    if kept := tuple(condition for condition in conditions if condition):
        result["conditions"] = (*schema.get("conditions", ()), *kept)
    return result


def record(required: str = "", /, **fields: Schema | None) -> Schema:
    """An object. `required` names fields, separated by spaces. Fields given as None are left out."""
    properties = {name: schema for name, schema in fields.items() if schema is not None}
    return where({"type": "object"}, properties=properties, required=required.split() or None)


def text(least: int | None = None, most: int | None = None, **keywords: Any) -> Schema:
    return where(TEXT, minLength=least, maxLength=most, **keywords)


def choice(*options: str, default: str | None = None) -> Schema:
    return where(TEXT, enum=list(options), default=default)


def list_of(item: Schema, most: int | None = None) -> Schema:
    return where({"type": "array", "items": item}, maxItems=most)


def set_of(item: Schema, most: int | None = None) -> Schema:
    return {**list_of(item, most), "x-kubernetes-list-type": "set"}


def keyed(item: Schema, most: int | None = None, by: str = "name") -> Schema:
    """A list in which no two items agree on all the fields named in `by`."""
    return {**list_of(item, most), "x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": by.split()}


def ref(name: str) -> Schema:
    """A Kubernetes type. A bare name is one of `core.v1`."""
    return {"$ref": name if "." in name else f"core.v1.{name}"}


def at_least_one(field: str) -> Condition:
    return Condition(lambda count: count >= 1, f"'{field}' must be at least 1.")


def at_most_one_of(*fields: str) -> Condition:
    message = f"Only one of {', '.join(fields[:-1])} and {fields[-1]} may be set. Remove the others."
    return Condition(lambda value: sum(field in value for field in fields) <= 1, message)


METADATA = ref("meta.v1.ObjectMeta")
