"""The Jobs and claims that JobSet's controller makes, as far as they decide whether they are refused."""

from collections.abc import Iterator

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
