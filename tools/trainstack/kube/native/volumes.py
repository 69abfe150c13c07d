"""A pod's volumes."""

import re

from trainstack.kube import names, quantity
from trainstack.kube.native.field import Field, unique
from trainstack.kube.native.metadata import check_template_metadata
from trainstack.kube.native.storage import check_claim_spec
from trainstack.kube.violations import SchemaRule, shown

_VOLUME_FIELDS = (
    "metadata.name",
    "metadata.namespace",
    "metadata.uid",
    "metadata.labels",
    "metadata.annotations",
)
_SIZE_DIVISORS = ("1", "1k", "1M", "1G", "1T", "1P", "1E", "1Ki", "1Mi", "1Gi", "1Ti", "1Pi", "1Ei")
_RESOURCE_FIELD = r"(limits|requests)\.(cpu|memory|ephemeral-storage|hugepages-.*)"


def check_relative_path(path: Field) -> None:
    if path and path.value.startswith("/"):
        path.invalid("must be a relative path.")
    _check_no_parent(path)


def check_field_reference(reference: Field, allowed: tuple[str, ...]) -> None:
    """A `fieldRef`: one of `allowed`, or a single label or annotation."""
    reference["apiVersion"].one_of("v1")
    path = reference["fieldPath"]
    entry = re.fullmatch(r"metadata\.(labels|annotations)\['(.*)'\]", path.value or "")
    if not entry:
        path.one_of(*allowed)
    elif complaint := (names.qualified_name if entry[1] == "labels" else names.annotation_key)(entry[2]):
        path.fail(SchemaRule.INVALID_LABEL, f"The key {shown(entry[2])} {complaint}.")


def _check_no_parent(path: Field) -> None:
    if path and ".." in path.value.split("/"):
        path.invalid("must not contain '..'.")


def _volume(volume: Field) -> None:
    """One with no source is an emptyDir."""
    volume["name"].named(names.dns_label)
    if sources := [key for key in volume.value if key != "name"]:
        volume.exactly_one(*sources)
    for kind, key in (("configMap", "name"), ("secret", "secretName"), ("ephemeral", "volumeClaimTemplate")):
        if volume[kind].present:
            volume[kind][key].require()
    for source in volume.each("configMap", "secret", "downwardAPI", "projected"):
        _check_mode(source["defaultMode"])
    size = volume["emptyDir"]["sizeLimit"]
    if size.present and quantity.parse(size.value).nanos < 0:
        size.fail(SchemaRule.INVALID_QUANTITY, f"{size.label} must not be negative.")


def _check_mode(mode: Field) -> None:
    if mode.present and not 0 <= mode.value <= 0o777:
        mode.invalid(f"must be from 0 to 0777 (511), not {mode.value}. An octal mode needs its leading 0.")


def _file(item: Field) -> None:
    _check_mode(item["mode"])
    check_relative_path(item["path"])
    if item["path"] and item["path"].value.startswith(".."):
        item["path"].invalid("must not start with '..'.")


def _downward_file(item: Field) -> None:
    _file(item)
    item.exactly_one("fieldRef", "resourceFieldRef")
    check_field_reference(item["fieldRef"], _VOLUME_FIELDS)
    if item["resourceFieldRef"].present:
        item["resourceFieldRef"]["containerName"].require()


def _resource_reference(reference: Field) -> None:
    resource = reference["resource"]
    if resource and not re.fullmatch(_RESOURCE_FIELD, resource.value):
        resource.invalid(
            "must be 'limits.' or 'requests.', then cpu, memory, ephemeral-storage or hugepages-SIZE."
        )
    elif resource and reference["divisor"].present:
        allowed = ("1m", "1") if resource.value.endswith(".cpu") else _SIZE_DIVISORS
        if quantity.canonical(reference["divisor"].value) not in ("0", *allowed):
            reference["divisor"].invalid(f"must be one of {', '.join(allowed)} for {resource.value}.")


def _projected(volume: Field) -> None:
    paths = []
    for source in volume["sources"]:
        if source:
            source.exactly_one(*source.value)
        for named in source.each("configMap", "secret"):
            named["name"].require()
        paths += [
            item["path"]
            for kind in source.each("configMap", "secret", "downwardAPI")
            for item in kind["items"]
        ]
        source["serviceAccountToken"]["expirationSeconds"].between(600, 2**32)
    unique(paths, "path")


def _nfs(volume: Field) -> None:
    if volume["path"] and not volume["path"].value.startswith("/"):
        volume["path"].invalid("must be an absolute path.")


def _claim_template(template: Field) -> None:
    check_template_metadata(template["metadata"])
    for field in template["metadata"]:
        if field and field.key not in ("labels", "annotations"):
            field.forbid("on the claim of an ephemeral volume")
    check_claim_spec(template["spec"])


CHECKS = {
    "core.v1.Volume": _volume,
    "core.v1.KeyToPath": _file,
    "core.v1.DownwardAPIVolumeFile": _downward_file,
    "core.v1.ResourceFieldSelector": _resource_reference,
    "core.v1.ProjectedVolumeSource": _projected,
    "core.v1.HostPathVolumeSource": lambda volume: _check_no_parent(volume["path"]),
    "core.v1.NFSVolumeSource": _nfs,
    "core.v1.CSIVolumeSource": lambda volume: volume["driver"].named(names.driver_name),
    "core.v1.PersistentVolumeClaimTemplate": _claim_template,
}
