"""What JobSet's mutating webhook fills in."""

from collections.abc import Callable
from functools import partial
from typing import Any

from trainstack.kube.manifest import Object


def with_defaults(jobset: Object) -> Object:
    """A copy that shares the untouched parts.

    The webhook comes before the schema, so any part may be of the wrong type. Such a part is left as it is.
    """
    return dict(_edit(jobset, _spec, "spec"))


def _spec(spec: Object) -> Object:
    spec = _filled(spec, successPolicy={"operator": "All"}, startupPolicy={"startupPolicyOrder": "AnyOrder"})
    spec = _edit(spec, partial(_filled, enableDNSHostnames=True, publishNotReadyAddresses=True), "network")
    spec = _edit_items(spec, "replicatedJobs", lambda job, _: _edit(job, _job, "template", "spec"))
    retention = {"whenDeleted": "Delete"}
    spec = _edit_items(spec, "volumeClaimPolicies", lambda each, _: _filled(each, retentionPolicy=retention))
    if isinstance(policy := spec.get("failurePolicy"), dict):
        spec["failurePolicy"] = _edit_items(policy, "rules", _failure_rule)
    return spec


def _job(spec: Object) -> Object:
    return _edit(_filled(spec, completionMode="Indexed"), _pod, "template", "spec")


def _pod(spec: Object) -> Object:
    return {**spec, "restartPolicy": "OnFailure"} if spec.get("restartPolicy") in (None, "") else spec


def _failure_rule(rule: Object, index: int) -> Object:
    return {**rule, "name": f"failurePolicyRule{index}"} if rule.get("name") in (None, "") else rule


def _filled(value: Object, **defaults: Any) -> Object:
    return {**value, **{key: default for key, default in defaults.items() if value.get(key) is None}}


def _edit(owner: Object, change: Callable[[Object], Object], key: str, *deeper: str) -> Object:
    """`owner` with the map at that path changed. An absent map counts as an empty one."""
    value = {} if owner.get(key) is None else owner[key]
    if not isinstance(value, dict):
        return owner
    return {**owner, key: _edit(value, change, *deeper) if deeper else change(value)}


def _edit_items(owner: Object, key: str, change: Callable[[Object, int], Object]) -> Object:
    if not isinstance(owner.get(key), list):
        return owner
    items: enumerate[Any] = enumerate({} if item is None else item for item in owner[key])
    return {**owner, key: [change(item, at) if isinstance(item, dict) else item for at, item in items]}
