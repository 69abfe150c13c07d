"""Kubernetes types as they appear inside Trainer's and JobSet's CRDs.

A CRD generator leaves out enums and most of the metadata, and spells a quantity as a pattern.
Each Trainer release also embeds the types of its own Kubernetes library, which is newer than ours.
"""

from __future__ import annotations

from functools import cache

from trainstack.kube.builtin import kubernetes, scheduling
from trainstack.kube.builtin.dsl import (
    COUNT,
    DNS_SUBDOMAIN,
    INT32,
    INT64,
    INT_OR_TEXT,
    TEXT,
    TEXT_MAP,
    TIME,
    Release,
    choice,
    keyed,
    list_of,
    record,
    set_of,
    text,
    where,
)
from trainstack.kube.openapi.node import QUANTITY_PATTERN, Schema, Types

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


@cache
def types(release: Release) -> Types:
    newer = _newer_fields(release)

    def define(name: str) -> Schema:
        if name in _REPLACED:
            return _REPLACED[name]
        schema = _as_in_crd(kubernetes.definition(name))
        short_name = name.rpartition(".")[2]
        if short_name == "PodFailurePolicyOnPodConditionsPattern" and release >= (2, 2):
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


def _newer_fields(release: Release) -> dict[str, dict[str, Schema]]:
    """By type, the fields of Kubernetes 1.36 (Trainer 2.2 and 2.3) and 1.37 (Trainer 2.4)."""
    if release < (2, 2):
        return {}
    fields: dict[str, dict[str, Schema]] = {
        "PodSpec": {"schedulingGroup": record(podGroupName=TEXT)},
        "PodCertificateProjection": {"userAnnotations": TEXT_MAP},
    }
    if release < (2, 4):
        return fields
    responder = record("name priority", name=text(1), priority=where(COUNT, maximum=100_000))
    fields["PodSpec"]["evictionResponders"] = keyed(responder, 10)
    fields["PodCertificateProjection"]["user"] = INT64
    for name in ("ConfigMap", "Secret", "DownwardAPI", "Projected"):
        fields[f"{name}VolumeSource"] = {"defaultUser": INT64}
    for name in (
        "KeyToPath",
        "DownwardAPIVolumeFile",
        "ServiceAccountTokenProjection",
        "ClusterTrustBundleProjection",
    ):
        fields[name] = {"user": INT64}
    health = where(choice("DataLoss", "Degraded", "Inaccessible"), minLength=1)
    conditions = keyed(
        record("reason status", message=TEXT, reason=text(1), status=health), 16, by="status reason"
    )
    return fields | {
        "EmptyDirVolumeSource": {"mode": INT32},
        "GRPCAction": {"mode": TEXT},
        "HTTPGetAction": {"protocol": TEXT},
        "VolumeMount": {"bindMountOptions": set_of(TEXT)},
        "JobSpec": {"scheduling": scheduling.of_job()},
        "PersistentVolumeClaimStatus": {
            "healthStatus": record(healthConditions=conditions, lastTransitionTime=TIME)
        },
    }
