"""What JobSet makes of a JobSet: its defaults, and what may be refused in its Jobs and claims."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from trainstack.documents import FieldPath, dig
from trainstack.kube.manifest import Object
from trainstack.kube.names import dns_label


def job_of(replicated_job: Object, spec: Object) -> Object:
    """A Job of a JobSet that has its defaults. Its paths are those of `replicated_job["template"]`.

    It has a short name, as the webhook judges the real one. Each volume that is mounted and absent
    has a stand-in, as a claim or a policy may add it. job/invalid-volume knows which they do.
    """
    template = replicated_job["template"]
    job = {**template["spec"], "template": _pod_template_of(replicated_job, spec)}
    metadata = {"name": "x", **_marks(template)}
    return {"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata, "spec": job}


def _pod_template_of(replicated_job: Object, spec: Object) -> Object:
    """JobSet replaces the pods' subdomain with its own."""
    template = replicated_job["template"]["spec"]["template"]
    pod = dict(template["spec"])
    if spec["network"]["enableDNSHostnames"]:
        pod.pop("subdomain", None)
    volumes = pod.get("volumes", [])
    absent = mounted_volumes(pod).difference(each["name"] for each in volumes)
    pod["volumes"] = [*volumes, *({"name": name} for name in sorted(absent) if not dns_label(name))]
    return {**template, "spec": pod}


def claim_of(template: Object) -> Object:
    """The PersistentVolumeClaim that is made from a template, with a short name."""
    metadata = {"name": "x", **_marks(template)}
    spec = template.get("spec", {})
    return {"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": metadata, "spec": spec}


def claim_templates(spec: Object) -> Iterator[tuple[FieldPath, str, Object]]:
    """Each template of `volumeClaimPolicies`, after its path in the JobSet and its name."""
    for index, policy in enumerate(spec.get("volumeClaimPolicies", ())):
        for at, template in enumerate(policy.get("templates", ())):
            path = ("spec", "volumeClaimPolicies", index, "templates", at)
            yield path, dig(template, "metadata", "name", default=""), template


def mounted_volumes(pod: Object) -> set[str]:
    containers = (*pod.get("containers", ()), *pod.get("initContainers", ()))
    return {mount["name"] for container in containers for mount in container.get("volumeMounts", ())}


def self_dependencies(spec: Object) -> Iterator[tuple[FieldPath, str]]:
    """Where a job waits for itself, and so is never made. The webhook refuses that only in the first."""
    for index, job in enumerate(spec.get("replicatedJobs", ())):
        for at, needed in enumerate(job.get("dependsOn", ()) if index else ()):
            if needed["name"] == job["name"]:
                yield ("spec", "replicatedJobs", index, "dependsOn", at, "name"), job["name"]


def _marks(template: Object) -> Object:
    metadata = template.get("metadata", {})
    return {key: metadata[key] for key in ("labels", "annotations") if key in metadata}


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
