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


ADMISSION = {each.__name__: each for each in (named, policy, unbound, deny_and_warn)}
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
