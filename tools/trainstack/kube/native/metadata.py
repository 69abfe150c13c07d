"""Object metadata, labels and label selectors."""

from typing import Any

from trainstack.documents import FieldPath
from trainstack.kube import names
from trainstack.kube.builtin.kubernetes import TYPES
from trainstack.kube.manifest import Object, as_list, as_map, maps_in
from trainstack.kube.native.decoding import decode
from trainstack.kube.native.field import Field
from trainstack.kube.violations import SchemaRule, Violation, shown

MAX_ANNOTATIONS = 256 * 1024
_STANDARD_FINALIZERS = ("kubernetes", "orphan", "foregroundDeletion")
_GENERATED = "xxxxx"


def decode_metadata(value: Any, path: FieldPath, violations: list[Violation]) -> Object:
    return decode(TYPES.named("meta.v1.ObjectMeta"), value, path, violations) or {}


def check_embedded(value: Any, path: FieldPath, violations: list[Violation]) -> Object:
    """Decode and check the metadata of a resource inside a custom resource, which needs no name."""
    metadata = Field(decode_metadata(value, path, violations), path, violations)
    metadata["name"].named(names.path_segment)
    metadata["namespace"].named(names.dns_label)
    check_template_metadata(metadata)
    return metadata.value or {}


def final_name(metadata: Object) -> str:
    """The name, or one that the server could make from `generateName`."""
    prefix = metadata.get("generateName", "")
    return str(metadata.get("name") or (prefix and prefix[: names.MAX_LABEL - len(_GENERATED)] + _GENERATED))


def check_metadata(metadata: Field, rule: names.NameRule, *, namespaced: bool) -> None:
    """The server drops the namespace of an object that can't have one."""
    given = metadata.value or {}
    if given.get("generateName"):
        metadata["name"].named(rule)
        metadata["generateName"].named(names.prefix_of(rule))
    else:
        metadata["name"].require().named(rule)
    if namespaced:
        metadata["namespace"].named(names.dns_label)
    if "labels" in given or "annotations" in given:
        check_template_metadata(metadata)
    if "finalizers" in given or "ownerReferences" in given:
        _check_lifetime(metadata)


def _check_lifetime(metadata: Field) -> None:
    for finalizer in metadata["finalizers"]:
        finalizer.require().named(names.qualified_name)
    if {"orphan", "foregroundDeletion"} <= set(metadata["finalizers"].value or ()):
        metadata["finalizers"].conflict("can't have both orphan and foregroundDeletion.")
    for owner in metadata["ownerReferences"]:
        for key in ("apiVersion", "kind", "name", "uid"):
            owner[key].require()
    for extra in [owner["controller"] for owner in metadata["ownerReferences"] if owner["controller"]][1:]:
        extra.conflict("is already true for another owner. An object has one controller.")


def check_finalizers(finalizers: Field) -> None:
    for finalizer in finalizers:
        if finalizer and "/" not in finalizer.value and finalizer.value not in _STANDARD_FINALIZERS:
            message = f"The finalizer {shown(finalizer.value)} needs a domain, as in example.com/a."
            finalizer.fail(SchemaRule.INVALID_NAME, message)


def check_template_metadata(metadata: Field) -> None:
    check_labels(metadata["labels"])
    annotations = metadata["annotations"]
    size = 0
    for entry in annotations:
        entry.key_named(names.annotation_key, SchemaRule.INVALID_LABEL)
        size += len((entry.key + entry.value).encode(errors="replace"))
    if size > MAX_ANNOTATIONS:
        message = f"The annotations take {size:,} bytes, and at most {MAX_ANNOTATIONS:,} are allowed."
        annotations.fail(SchemaRule.INVALID_LABEL, message)


def check_labels(labels: Field) -> None:
    for entry in labels:
        entry.key_named(names.qualified_name, SchemaRule.INVALID_LABEL)
        entry.named(names.label_value, SchemaRule.INVALID_LABEL)


def check_selector(selector: Field) -> None:
    check_labels(selector["matchLabels"])
    for requirement in selector["matchExpressions"]:
        requirement["operator"].one_of("In", "NotIn", "Exists", "DoesNotExist")
        check_requirement(requirement)


def check_requirement(requirement: Field, *, any_values: bool = False) -> None:
    """One expression of a label selector or a node selector."""
    operator, values = requirement["operator"].value, requirement["values"]
    requirement["key"].named(names.qualified_name, SchemaRule.INVALID_LABEL)
    if operator in ("Exists", "DoesNotExist"):
        values.forbid(f"with the operator {operator}")
    elif operator in ("In", "NotIn"):
        values.require()
    elif operator in ("Gt", "Lt") and len(values.value or ()) != 1:
        values.conflict(f"must hold exactly one value with the operator {shown(operator)}.")
    for value in () if any_values else values:
        value.named(names.label_value, SchemaRule.INVALID_LABEL)


def selects(selector: Object, labels: Object) -> bool:
    """Whether a label selector, which may be malformed, matches `labels`."""
    exact = all(labels.get(key) == value for key, value in as_map(selector.get("matchLabels")).items())
    return exact and all(_meets(each, labels) for each in maps_in(selector.get("matchExpressions")))


def _meets(requirement: Object, labels: Object) -> bool:
    key, operator = str(requirement.get("key", "")), requirement.get("operator")
    if operator in ("Exists", "DoesNotExist"):
        return (key in labels) is (operator == "Exists")
    return (labels.get(key) in as_list(requirement.get("values"))) is (operator == "In")
