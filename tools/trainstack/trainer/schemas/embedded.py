"""Kubernetes types as they appear inside Trainer's and JobSet's CRDs.

A CRD generator leaves out enums and most of the metadata, and spells a quantity as a pattern.
Each version of Trainer also embeds the types of its own Kubernetes library, which may be newer than ours.
"""

from functools import cache

from trainstack.kube.builtin import kubernetes
from trainstack.kube.openapi.node import QUANTITY_PATTERN, Schema, Types
from trainstack.trainer.schemas.dsl import (
    DNS_SUBDOMAIN,
    INT64,
    INT_OR_TEXT,
    TEXT,
    TEXT_MAP,
    TIME,
    choice,
    list_of,
    record,
    text,
    where,
)
from trainstack.trainer.versions import Behaviour, TrainerVersion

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
def types(version: TrainerVersion) -> Types:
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
