"""Where data is kept: ConfigMaps, Secrets, claims, volumes and their classes."""

import base64
import json

from trainstack.kube import names, quantity
from trainstack.kube.native.field import Field
from trainstack.kube.violations import SchemaRule

MAX_DATA = 1024 * 1024
_SECRET_KEYS = {
    "kubernetes.io/tls": ("tls.crt", "tls.key"),
    "kubernetes.io/dockercfg": (".dockercfg",),
    "kubernetes.io/dockerconfigjson": (".dockerconfigjson",),
    "kubernetes.io/ssh-auth": ("ssh-privatekey",),
}
_VOLUME_SETTINGS = frozenset(
    {"accessModes", "capacity", "claimRef", "mountOptions", "nodeAffinity", "persistentVolumeReclaimPolicy"}
    | {"storageClassName", "volumeAttributesClassName", "volumeMode"}
)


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
    if (size := sum(map(len, contents.values()))) > MAX_DATA:
        holder["data"].invalid(f"must take at most {MAX_DATA:,} bytes, not {size:,}.")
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
            secret["stringData" if secret["stringData"][key].present else "data"][key].invalid(
                "must hold a JSON object."
            )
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
    "core.v1.ConfigMap": _config_map,
    "core.v1.Secret": _secret,
    "core.v1.PersistentVolumeClaim": _claim,
    "core.v1.PersistentVolume": _persistent_volume,
    "core.v1.CSIPersistentVolumeSource": lambda volume: volume["driver"].named(names.driver_name),
    "storage.v1.StorageClass": _storage_class,
    "storage.v1.CSIDriverSpec": lambda spec: spec["fsGroupPolicy"].one_of(
        "File", "None", "ReadWriteOnceWithFSType"
    ),
}
