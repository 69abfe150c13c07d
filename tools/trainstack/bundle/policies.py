"""The frame of a ValidatingAdmissionPolicy and of its bindings. The `body` of a policy is its CEL:

    policy("no-pods", named(["llm"]), [("", "v1", "pods")], ["CREATE"], body={"validations": [...]})

The server's defaults are spelt out, as maps are compared whole.
"""

from collections.abc import Iterable, Mapping, Sequence

from trainstack.kube.manifest import Object
from trainstack.trainer.constants import TRAINER_API

Kinds = Sequence[tuple[str, str, str]]
"""Each as its group, its version and its plural."""

_API_VERSION = "admissionregistration.k8s.io/v1"

KEPT = {
    "helm.sh/resource-policy": "keep",
    "argocd.argoproj.io/sync-options": "Prune=false,Delete=false",
    "argocd.argoproj.io/compare-options": "IgnoreExtraneous",
}
"""The annotations of an object that no uninstall, upgrade or prune may delete. Flux CD follows Helm's."""
FIRST_WAVE = {"argocd.argoproj.io/sync-wave": "-1"}
"""Argo CD applies an object with this annotation before the rest of its release."""


def named(namespaces: Iterable[str]) -> Object:
    """A selector of these namespaces."""
    term = {"key": "kubernetes.io/metadata.name", "operator": "In", "values": sorted(namespaces)}
    return {"matchExpressions": [term]}


def expressions(by_name: Mapping[str, str]) -> list[Object]:
    """A policy's `variables` or `matchConditions`."""
    return [{"name": name, "expression": expression} for name, expression in by_name.items()]


def policy(
    name: str,
    selector: Object,
    kinds: Kinds,
    operations: Sequence[str],
    action: str = "Deny",
    *,
    params: str | None = None,
    scope: str = "Namespaced",
    metadata: Object | None = None,
    body: Object,
) -> list[Object]:
    """A policy and its binding, for the namespaces of `selector`."""
    binding = _binding(name, name, action, selector, {} if params else None, metadata)
    return [unbound(name, kinds, operations, params, scope, metadata, body=body), binding]


def unbound(
    name: str,
    kinds: Kinds,
    operations: Sequence[str],
    params: str | None = None,
    scope: str = "Namespaced",
    metadata: Object | None = None,
    *,
    on_failure: str = "Fail",
    body: Object,
) -> Object:
    """`params` is one of Trainer's kinds: the policy is asked once for each such object."""
    where = {"operations": operations, "scope": scope}
    rules = [
        {"apiGroups": [group], "apiVersions": [version], "resources": [plural], **where}
        for group, version, plural in kinds
    ]
    everywhere = {"matchPolicy": "Equivalent", "namespaceSelector": {}, "objectSelector": {}}
    spec = {
        "failurePolicy": on_failure,
        **({"paramKind": {"apiVersion": TRAINER_API, "kind": params}} if params else {}),
        "matchConstraints": {**everywhere, "resourceRules": rules},
        **body,
    }
    return policy_object("ValidatingAdmissionPolicy", name, metadata, spec)


def deny_and_warn(name: str, policy: str, metadata: Object, params: Object | None = None) -> list[Object]:
    """A refusal gives one message, which Helm 3 hides on an uninstall. Every warning is printed."""
    deny = _binding(name, policy, "Deny", {}, params, metadata)
    return [deny, _binding(f"{name}.warning", policy, "Warn", {}, params, metadata)]


def _binding(
    name: str, policy: str, action: str, selector: Object, params: Object | None, metadata: Object | None
) -> Object:
    """`params` places the policy's objects, as in {"namespace": "llm"}. With {}, beside the request's."""
    spec: Object = {"policyName": policy, "validationActions": [action]}
    if params is not None:
        spec["paramRef"] = {**params, "selector": {}, "parameterNotFoundAction": "Allow"}
    matching = {"matchPolicy": "Equivalent", "objectSelector": {}, "namespaceSelector": selector}
    return policy_object(
        "ValidatingAdmissionPolicyBinding", name, metadata, {**spec, "matchResources": matching}
    )


def policy_object(kind: str, name: str, metadata: Object | None, spec: Object) -> Object:
    metadata = {"name": name, **(metadata or {})}
    return {"apiVersion": _API_VERSION, "kind": kind, "metadata": metadata, "spec": spec}
