"""Where data is kept: a pod's volumes, claims, persistent volumes, ConfigMaps and Secrets."""

import base64
import json
import re

from trainstack.kube import names, quantity
from trainstack.kube.native.field import Field, unique
from trainstack.kube.native.metadata import check_template_metadata
from trainstack.kube.violations import SchemaRule, shown

_SIZE_DIVISORS = ("1", "1k", "1M", "1G", "1T", "1P", "1E", "1Ki", "1Mi", "1Gi", "1Ti", "1Pi", "1Ei")
_RESOURCE_FIELD = r"(limits|requests)\.(cpu|memory|ephemeral-storage|hugepages-.*)"
_MAX_DATA = 1024 * 1024
_SECRET_KEYS = {
    "kubernetes.io/tls": ("tls.crt", "tls.key"),
    "kubernetes.io/dockercfg": (".dockercfg",),
    "kubernetes.io/dockerconfigjson": (".dockerconfigjson",),
    "kubernetes.io/ssh-auth": ("ssh-privatekey",),
}
_FS_GROUP_POLICIES = ("File", "None", "ReadWriteOnceWithFSType")
_VOLUME_SETTINGS = frozenset(
    {"accessModes", "capacity", "claimRef", "mountOptions", "nodeAffinity", "persistentVolumeReclaimPolicy"}
    | {"storageClassName", "volumeAttributesClassName", "volumeMode"}
)


def check_relative_path(path: Field) -> None:
    if path and path.value.startswith("/"):
        path.invalid("must be a relative path.")
    _check_no_parent(path)


def check_field_reference(reference: Field, *others: str) -> None:
    """A `fieldRef`: the pod's name, namespace or uid, one of `others`, or a single label or annotation."""
    reference["apiVersion"].one_of("v1")
    path = reference["fieldPath"]
    entry = re.fullmatch(r"metadata\.(labels|annotations)\['(.*)'\]", path.value or "")
    if not entry:
        path.one_of("metadata.name", "metadata.namespace", "metadata.uid", *others)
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
    check_field_reference(item["fieldRef"], "metadata.labels", "metadata.annotations")
    if item["resourceFieldRef"].present:
        item["resourceFieldRef"]["containerName"].require()


def _resource_reference(reference: Field) -> None:
    resource = reference["resource"]
    if resource and not re.fullmatch(_RESOURCE_FIELD, resource.value):
        known = "cpu, memory, ephemeral-storage or hugepages-SIZE"
        resource.invalid(f"must be 'limits.' or 'requests.', then {known}.")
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
        for kind in source.each("configMap", "secret", "downwardAPI"):
            paths += [item["path"] for item in kind["items"]]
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


def check_claim_spec(spec: Field) -> None:
    _check_access(spec)
    _check_size(spec["resources"]["requests"]["storage"])


def _check_access(spec: Field) -> None:
    modes = spec["accessModes"].require()
    if "ReadWriteOncePod" in (modes.value or ()) and len(set(modes.value)) > 1:
        modes.conflict("can't have another mode beside ReadWriteOncePod.")
    spec["storageClassName"].named(names.dns_subdomain)


def _check_size(size: Field) -> None:
    if size.require().present and quantity.parse(size.value).nanos <= 0:
        size.fail(SchemaRule.INVALID_QUANTITY, f"{size.label} must be more than 0.")


def _claim(claim: Field) -> None:
    if not claim.path:  # A StatefulSet's are checked with it.
        check_claim_spec(claim["spec"])


def _persistent_volume(volume: Field) -> None:
    spec = volume["spec"]
    _check_access(spec)
    _check_size(spec["capacity"]["storage"])
    sources = [field.key for field in spec if field.key not in _VOLUME_SETTINGS]
    spec.exactly_one(*sources or ("csi", "nfs", "hostPath", "local"))
    if spec["local"].present or spec["nodeAffinity"].present:
        spec["nodeAffinity"]["required"].require()


def _contents(holder: Field, encoded: str, plain: str) -> dict[str, bytes]:
    """Check the keys and the total size of a ConfigMap or Secret, and give what it holds."""
    for entry in (*holder[encoded], *holder[plain]):
        entry.key_named(names.config_key)
    contents = {entry.key: base64.b64decode(entry.value) for entry in holder[encoded]}
    contents |= {entry.key: entry.value.encode(errors="replace") for entry in holder[plain]}
    if (size := sum(map(len, contents.values()))) > _MAX_DATA:
        holder["data"].invalid(f"must take at most {_MAX_DATA:,} bytes, not {size:,}.")
    return contents


def _config_map(config_map: Field) -> None:
    _contents(config_map, "binaryData", "data")
    for entry in config_map["binaryData"]:
        if config_map["data"][entry.key].present:
            entry.fail(SchemaRule.DUPLICATE_ITEM, f"The key {entry.label} is in 'data' too. Remove one.")


def _secret(secret: Field) -> None:
    contents, kind = _contents(secret, "data", "stringData"), secret["type"].value
    for key in _SECRET_KEYS.get(kind, ()):
        if key not in contents or (key == "ssh-privatekey" and not contents[key]):
            secret["data"][key].missing(f"A Secret of type {kind} needs the key '{key}'.")
        elif key.startswith(".docker") and not _is_json_object(contents[key]):
            holder = "stringData" if secret["stringData"][key].present else "data"
            secret[holder][key].invalid("must hold a JSON object.")
    if kind == "kubernetes.io/basic-auth" and contents.keys().isdisjoint(("username", "password")):
        secret["data"].missing(f"A Secret of type {kind} needs a username or a password.")
    if kind == "kubernetes.io/service-account-token":
        secret["metadata"]["annotations"]["kubernetes.io/service-account.name"].require()


def _is_json_object(content: bytes) -> bool:
    try:
        return isinstance(json.loads(content), dict | None)
    except (ValueError, RecursionError):
        return False


def _storage_class(storage_class: Field) -> None:
    storage_class["provisioner"].named(names.annotation_key)
    storage_class["reclaimPolicy"].one_of("Delete", "Retain")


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
    "core.v1.ConfigMap": _config_map,
    "core.v1.Secret": _secret,
    "core.v1.PersistentVolumeClaim": _claim,
    "core.v1.PersistentVolume": _persistent_volume,
    "core.v1.CSIPersistentVolumeSource": lambda volume: volume["driver"].named(names.driver_name),
    "storage.v1.StorageClass": _storage_class,
    "storage.v1.CSIDriverSpec": lambda spec: spec["fsGroupPolicy"].one_of(*_FS_GROUP_POLICIES),
}
