"""What schemas are written with: short forms, and Kubernetes' types as they appear inside a CRD."""

from functools import cache
from typing import Any

from trainstack.kube.builtin import kubernetes
from trainstack.kube.openapi.node import QUANTITY_PATTERN, Condition, Schema, Types
from trainstack.trainer.versions import Behaviour, TrainerVersion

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

_REPLACED: dict[str, Schema] = {
    "meta.v1.ObjectMeta": record(
        name=TEXT, namespace=TEXT, labels=TEXT_MAP, annotations=TEXT_MAP, finalizers=list_of(TEXT)
    ),
    "meta.v1.Condition": record(
        "type status reason message lastTransitionTime",
        type=text(most=316, pattern=f"^({DNS_SUBDOMAIN}/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$"),
        status=choice("True", "False", "Unknown"),
        reason=text(1, 1024, pattern="^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$"),
        message=text(most=32768),
        lastTransitionTime=TIME,
        observedGeneration=where(INT64, minimum=0),
    ),
}

_NEWER_FIELDS: dict[str, dict[str, Schema]] = {
    "PodSpec": {"schedulingGroup": record(podGroupName=TEXT)},
    "PodCertificateProjection": {"userAnnotations": TEXT_MAP},
}


@cache
def embedded_types(version: TrainerVersion) -> Types:
    """A CRD generator leaves out enums and most of the metadata, and spells a quantity as a pattern.

    Each version of Trainer also embeds the types of its own Kubernetes library, which may be newer than ours.
    """
    is_newer = version.has(Behaviour.EMBEDS_NEWER_POD_FIELDS)
    newer = _NEWER_FIELDS if is_newer else {}

    def define(name: str) -> Schema:
        if name in _REPLACED:
            return _REPLACED[name]
        schema = _as_in_crd(kubernetes.definition(name))
        short_name = name.rpartition(".")[2]
        if short_name == "PodFailurePolicyOnPodConditionsPattern" and is_newer:
            return {**schema, "required": ["type"]}
        if short_name == "AzureDiskVolumeSource":  # Its enums' defaults go with them.
            return {**schema, "properties": {**schema["properties"], "cachingMode": TEXT, "kind": TEXT}}
        return {**schema, "properties": {**schema.get("properties", {}), **newer.get(short_name, {})}}

    return Types(define)


def _as_in_crd(schema: Schema) -> Schema:
    if schema.get("format") == "quantity":
        return where(INT_OR_TEXT, pattern=QUANTITY_PATTERN)
    result = {key: value for key, value in schema.items() if key != "enum"}
    for key in ("items", "additionalProperties"):
        if key in schema:
            result[key] = _as_in_crd(schema[key])
    if "properties" in schema:
        result["properties"] = {name: _as_in_crd(child) for name, child in schema["properties"].items()}
    return result
