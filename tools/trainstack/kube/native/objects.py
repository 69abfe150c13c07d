"""The check of an object of one of Kubernetes' own kinds."""

from collections.abc import Callable
from functools import cache
from typing import Any

from trainstack.documents import FieldPath
from trainstack.kube import names
from trainstack.kube.builtin.kubernetes import TYPES, kinds
from trainstack.kube.native import batch, networking, pods, policies, resources, storage
from trainstack.kube.native.decoding import decode
from trainstack.kube.native.field import Field
from trainstack.kube.native.metadata import check_finalizers, check_metadata, check_selector, final_name
from trainstack.kube.openapi.node import Node, Schema
from trainstack.kube.violations import SchemaRule, Verdict, Violation

_MODULES = (batch, networking, pods, policies, resources, storage)
_CHECKS: dict[str, Callable[[Field], None]] = {
    "meta.v1.LabelSelector": check_selector,
    **{name: check for module in _MODULES for name, check in module.CHECKS.items()},
}
"""By type. A check runs wherever a value of its type is present."""

_NAME_RULES: dict[str, names.NameRule] = {
    "Namespace": names.dns_label,
    "StatefulSet": names.dns_label,
    "Service": names.rfc1035_label,
    **dict.fromkeys(("Role", "ClusterRole", "RoleBinding", "ClusterRoleBinding"), names.path_segment),
    **dict.fromkeys(("PodDisruptionBudget", "APIService", "Event"), names.path_segment),
    **dict.fromkeys(("CertificateSigningRequest", "IPAddress"), names.path_segment),
}

_OPTIONAL = frozenset(
    {
        "apiextensions.v1.CustomResourceDefinitionVersion.served",
        "apiextensions.v1.CustomResourceDefinitionVersion.storage",
        "apps.v1.ControllerRevision.revision",
        "core.v1.Event.involvedObject",
        "core.v1.HTTPHeader.value",
        "core.v1.ISCSIPersistentVolumeSource.lun",
        "core.v1.ISCSIVolumeSource.lun",
        "core.v1.LimitRangeSpec.limits",
        "core.v1.PreferredSchedulingTerm.preference",
        "core.v1.SleepAction.seconds",
        "core.v1.Sysctl.value",
        "batch.v1.PodFailurePolicy.rules",
        "batch.v1.PodFailurePolicyOnPodConditionsPattern.status",
        "discovery.v1.EndpointSlice.endpoints",
        "rbac.v1.RoleRef.apiGroup",
        "resource.v1.DeviceClass.spec",
        "resource.v1.ResourceClaim.spec",
        "resource.v1.ResourceClaimTemplate.spec",
        "resource.v1.ResourceClaimTemplateSpec.spec",
        "scheduling.v1.PriorityClass.value",
        "storage.v1.CSIDriver.spec",
        "storage.v1.CSINode.spec",
        "storage.v1.CSINodeSpec.drivers",
        "storage.v1.TokenRequest.audience",
    }
)
"""Fields that the OpenAPI calls required, although the server takes them empty."""

_FREE_TEXT = frozenset({"core.v1.ResourceQuotaSpec.scopes", "core.v1.Lifecycle.stopSignal"})
"""Fields whose enum in the OpenAPI is not what the server enforces."""

_ANY_FINALIZER = frozenset(
    f"{group}.k8s.io"
    for group in ("admissionregistration", "apiextensions", "apiregistration", "coordination", "node")
) | {"policy"}
"""The groups whose objects, like custom resources, may have a finalizer without a domain."""

_NOT_VISITED = ("metadata", "status", "openAPIV3Schema")


def check_object(entry: Schema, data: dict[str, Any], *, strict: bool = True) -> Verdict:
    """`entry` is the kind's, from `kubernetes.kinds()`."""
    node = TYPES.named(entry["type"])
    violations: list[Violation] = []
    decoded = decode(node, data, (), violations, strict)
    is_stored = not data["kind"].endswith("Review")
    if is_stored and all(violation.rule == SchemaRule.UNKNOWN_FIELD for violation in violations):
        root = Field(decoded, (), violations)
        rule = _NAME_RULES.get(data["kind"], names.dns_subdomain)
        if data["kind"] != "LimitRange" or final_name(decoded.get("metadata", {})):  # The server names one.
            check_metadata(root["metadata"], rule, namespaced=entry["namespaced"])
        if data["apiVersion"].rpartition("/")[0] not in _ANY_FINALIZER:
            check_finalizers(root["metadata"]["finalizers"])
        _visit(node, root)
    return Verdict(decoded, tuple(violations), policies.unparsed_expressions(data))


def check_made(data: dict[str, Any]) -> list[Violation]:
    """What is wrong with an object that a controller makes, whose types may be newer than ours."""
    found = check_object(kinds()[data["apiVersion"]][data["kind"]], data, strict=False).violations
    return list({each.path: each for each in reversed(found)}.values())[::-1]


def check_part(type_name: str, value: Any, path: FieldPath) -> list[Violation]:
    """What is wrong with a value of one type, such as `core.v1.PodSpec`, that stands at `path`."""
    node = TYPES.named(type_name)
    violations: list[Violation] = []
    decoded = decode(node, value, path, violations, strict=False)
    if not violations:
        _visit(node, Field(decoded, path, violations))
    return violations


def _visit(node: Node, field: Field) -> None:
    if options := node.schema.get("enum"):
        field.one_of(*options)
    elif node.type == "array":
        for item in field:
            _visit(node.items, item)
    elif node.name and isinstance(field.value, dict):
        for key in node.required:
            if not field.value.get(key) and f"{node.name}.{key}" not in _OPTIONAL:
                field[key].require()
        if check := _CHECKS.get(node.name):
            check(field)
        for key in field.value:
            if (below := _checked_child(node, key)) is not None:
                _visit(below, field[key])


@cache
def _checked_child(node: Node, key: str) -> Node | None:
    """The node of a field, if anything in it may need a check."""
    below = node.children[key]
    if not below or key in _NOT_VISITED or f"{node.name}.{key}" in _FREE_TEXT:
        return None
    inner = below.items if below.type == "array" else below
    return below if inner.name or "enum" in inner.schema or inner.type == "array" else None
