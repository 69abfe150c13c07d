"""The frame of a ValidatingAdmissionPolicy and of its bindings. A template gives the rest, which is CEL:

{% call admission.policy("no-pods", admission.named(["llm"]), [("", "v1", "pods")], ["CREATE"]) %}
  validations:
    - expression: "false"
{% endcall %}

The server's defaults are spelt out, as maps are compared whole.
"""

from collections.abc import Callable, Iterable, Sequence

from trainstack.bundle.origins import plain
from trainstack.bundle.printed import Printed, add, concat
from trainstack.documents import parse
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

_KEEP_CRDS = "trainstack-keep-crds"
_CRD_REFUSAL = f"""
matchConditions:
  - name: holds-jobs-or-runtimes
    expression: oldObject.spec.group in ['trainer.kubeflow.org', 'jobset.x-k8s.io']
validations:
  - expression: "false"
    messageExpression: >-
      'deleting this CRD would delete every ' + oldObject.spec.names.kind
      + '. To repair Trainer, install the bundle again.'
      + ' To remove it with its jobs, first run `kubectl delete validatingadmissionpolicy {_KEEP_CRDS}`'
"""


def named(namespaces: Iterable[str]) -> Object:
    """A selector of these namespaces."""
    term = {"key": "kubernetes.io/metadata.name", "operator": "In", "values": sorted(namespaces)}
    return {"matchExpressions": [term]}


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
    caller: Callable[[], str],
) -> Printed:
    """A policy and its binding, for the namespaces of `selector`."""
    defined = unbound(name, kinds, operations, params, scope, metadata, caller=caller)
    return concat([defined, add(_binding(name, name, action, selector, {} if params else None, metadata))])


def unbound(
    name: str,
    kinds: Kinds,
    operations: Sequence[str],
    params: str | None = None,
    scope: str = "Namespaced",
    metadata: Object | None = None,
    *,
    on_failure: str = "Fail",
    caller: Callable[[], str],
) -> Printed:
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
        **parse(plain(caller()), name)[0].data,
    }
    return add(policy_object("ValidatingAdmissionPolicy", name, metadata, spec))


def deny_and_warn(name: str, policy: str, metadata: Object, params: Object | None = None) -> Printed:
    """A refusal gives one message, which Helm 3 hides on an uninstall. Every warning is printed."""
    deny = _binding(name, policy, "Deny", {}, params, metadata)
    return add(deny, _binding(f"{name}.warning", policy, "Warn", {}, params, metadata))


def guard_metadata(guarded: str) -> Object:
    """A guard is a policy under which jobs outlive administration. docs/upgrades.md describes them.

    It stays when its release is removed or rolled back. uninstall.sh finds it by this label.
    """
    return {"labels": {"trainstack.io/guards": guarded}, "annotations": KEPT | FIRST_WAVE}


def crd_guard() -> Printed:
    """From chart 2.3.0 on, Helm deletes Trainer's CRDs on an uninstall, and on a rollback to 2.2."""
    kinds, metadata = [("apiextensions.k8s.io", "v1", "customresourcedefinitions")], guard_metadata("crds")
    guard = unbound(_KEEP_CRDS, kinds, ["DELETE"], None, "Cluster", metadata, caller=lambda: _CRD_REFUSAL)
    return concat([guard, deny_and_warn(_KEEP_CRDS, _KEEP_CRDS, metadata)])


ADMISSION = {
    each.__name__: each for each in (named, policy, unbound, deny_and_warn, guard_metadata, crd_guard)
}
"""A template's `admission`."""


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
