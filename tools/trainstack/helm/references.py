"""The other objects that an object names."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from trainstack.documents import FieldPath, dig
from trainstack.helm.kinds import WORKLOADS
from trainstack.kube.kinds import CRD, group_kind
from trainstack.kube.manifest import Manifest, as_list, as_map, maps_in

BINDINGS = ("RoleBinding", "ClusterRoleBinding")
ROLES = ("Role", "ClusterRole")

_NAME_FIELDS = {
    "serviceAccountName": "ServiceAccount",
    "serviceAccount": "ServiceAccount",
    "secretName": "Secret",
    "claimName": "PersistentVolumeClaim",
    "priorityClassName": "PriorityClass",
    "runtimeClassName": "RuntimeClass",
}
_REFERENCE_FIELDS = {
    **dict.fromkeys(("configMap", "configMapRef", "configMapKeyRef"), "ConfigMap"),
    **dict.fromkeys(("secret", "secretRef", "secretKeyRef"), "Secret"),
}
_NESTED = (dict, list)
_GRANTED = {
    "configmaps": "ConfigMap",
    "secrets": "Secret",
    "podsecuritypolicies": "PodSecurityPolicy",
    "securitycontextconstraints": "SecurityContextConstraints",
}


@dataclass(frozen=True)
class NamedObject:
    """The name of another object. A pod can't start while one that is `required` is missing."""

    kind: str
    name: str
    path: FieldPath = ()
    required: bool = False


def references(manifest: Manifest) -> Iterator[NamedObject]:
    """What the object names in its own namespace, or in none."""
    if manifest.kind in BINDINGS:
        role = as_map(manifest.data.get("roleRef"))
        yield NamedObject(str(role.get("kind")), str(role.get("name")), ("roleRef",))
    elif manifest.kind in ROLES:
        for rule in maps_in(manifest.data.get("rules")):
            for kind in filter(None, (_GRANTED.get(str(each)) for each in as_list(rule.get("resources")))):
                yield from (NamedObject(kind, str(name)) for name in as_list(rule.get("resourceNames")))
    elif manifest.kind != CRD:
        yield from names_in(manifest.data, ())
    if group_kind(manifest) in WORKLOADS:
        pod = as_map(pod_template(manifest).get("spec"))
        if not (pod.get("serviceAccountName") or pod.get("serviceAccount")):
            yield NamedObject("ServiceAccount", "default")


def bound_accounts(binding: Manifest) -> Iterator[tuple[str, str]]:
    """The name and namespace of each ServiceAccount that a binding gives its role to."""
    for subject in maps_in(binding.data.get("subjects")):
        if subject.get("kind") == "ServiceAccount":
            yield str(subject.get("name")), str(subject.get("namespace") or binding.namespace)


def pod_template(workload: Manifest) -> dict[str, Any]:
    return workload.data if workload.kind == "Pod" else as_map(dig(workload.data, "spec", "template"))


def mentioned_words(workload: Manifest) -> set[str]:
    """The words of the commands and variables, which may name what a pod reads through the API."""
    spec = as_map(pod_template(workload).get("spec"))
    texts = []
    for container in maps_in(spec.get("containers")) + maps_in(spec.get("initContainers")):
        texts += as_list(container.get("command")) + as_list(container.get("args"))
        texts += (variable.get("value") for variable in maps_in(container.get("env")))
    return set(re.findall(r"[a-z0-9][a-z0-9.-]*", " ".join(map(str, texts))))


def selects(manifest: Manifest, workload: Manifest) -> bool:
    """Whether a Service or a network policy applies to the workload's pods by their labels."""
    spec = as_map(manifest.data.get("spec"))
    selector = as_map(spec.get("podSelector") or spec.get("endpointSelector") or spec.get("selector"))
    wanted = as_map(selector.get("matchLabels", selector))
    labels = as_map(dig(pod_template(workload), "metadata", "labels"))
    return bool(wanted) and all(labels.get(key) == value for key, value in wanted.items())


def names_in(value: Any, path: FieldPath) -> list[NamedObject]:
    """What a part of an object names. `path` leads to that part."""
    found: list[NamedObject] = []
    fields: Iterable[tuple[Any, Any]] = enumerate(value) if isinstance(value, list) else as_map(value).items()
    for key, child in fields:
        if not isinstance(child, _NESTED):
            if key in _NAME_FIELDS and isinstance(child, str):
                found.append(NamedObject(_NAME_FIELDS[key], child, (*path, key), _is_required(value)))
        elif key in _REFERENCE_FIELDS and isinstance(name := dig(child, "name"), str):
            found.append(NamedObject(_REFERENCE_FIELDS[key], name, (*path, key, "name"), _is_required(child)))
        elif key == "imagePullSecrets":
            found += (NamedObject("Secret", str(entry.get("name")), (*path, key)) for entry in maps_in(child))
        else:
            found += names_in(child, (*path, key))
    return found


def _is_required(reference: Any) -> bool:
    return reference.get("optional") is not True
