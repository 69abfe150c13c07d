"""From a join to the objects that the controller would create."""

from base64 import b64encode
from collections.abc import Iterator
from itertools import combinations

from trainstack.kube.manifest import Object
from trainstack.kube.merge import strategic_merge
from trainstack.trainer import gang
from trainstack.trainer.constants import JOBSET_API, NODE, REF_PATH, TRAINER_PATH
from trainstack.trainer.join import Attachment, Joined, PodSet, RenderError
from trainstack.trainer.patches import job_patches
from trainstack.trainer.policies import POLICIES
from trainstack.trainer.rendezvous import same_port
from trainstack.trainer.versions import Behaviour


def complete(joined: Joined, policy: str | None = None) -> Joined:
    """A join as its runtime's ML policy, or the one named, completes it. Raises `RenderError`."""
    pod_sets = tuple(each.working_copy(_count(joined, each)) for each in joined.pod_sets)
    parts = joined.job, joined.runtime, joined.version, joined.metadata, joined.spec, pod_sets
    copy = Joined(*parts)
    launch = POLICIES[policy or joined.runtime.policy].apply(copy)
    for pod_set in pod_sets:
        _require_containers(copy, pod_set)
        _require_distinct_ports(copy, pod_set)
    _report_dropped_values(copy)
    return Joined(*parts, launch, copy.attachments, copy.violations)


def _report_dropped_values(joined: Joined) -> None:
    parts = joined.job.spec.get("initializer", {})
    owners = {("spec", "initializer", part): each for part, each in parts.items()}
    for path, owner in ((TRAINER_PATH, joined.job.trainer), *owners.items()):
        for at, variable in enumerate(owner.get("env", ())):
            if "valueFrom" in variable and variable.get("value"):
                message = "'value' has no effect: Trainer drops it beside 'valueFrom'. Remove one of them."
                joined.report((*path, "env", at, "value"), message)


def _count(joined: Joined, pod_set: PodSet) -> int:
    """The job's `numNodes` sizes the trainer job or, under MPI, the job `node`."""
    nodes: int | None = joined.job.trainer.get("numNodes")
    is_mpi = joined.runtime.policy == "mpi"
    if nodes is None or pod_set is not (joined.named(NODE) if is_mpi else joined.trainer):
        return pod_set.count
    if is_mpi:
        return max(nodes - 1, 1) if joined.runtime.settings.get("runLauncherAsNode") else nodes
    return nodes // pod_set.replicas


def objects(joined: Joined, *, secrets: bool = True) -> Iterator[Object]:
    """A completed join's objects, each before those that use it. They share parts: don't change them."""
    for attachment in joined.attachments:
        if secrets or attachment.kind != "Secret":
            yield _attached(joined, attachment)
    for api_version, spec in gang.pod_groups(joined).items():
        yield {"apiVersion": api_version, "kind": "PodGroup", "metadata": _metadata(joined), "spec": spec}
    yield _job_set(joined)


def _metadata(joined: Joined, name: str | None = None) -> Object:
    namespace = joined.job.namespace
    return {"name": name or joined.job.name, **({"namespace": namespace} if namespace else {})}


def _attached(joined: Joined, attachment: Attachment) -> Object:
    data = dict(attachment.data())
    if attachment.kind == "Secret":
        data = {key: b64encode(text.encode()).decode() for key, text in data.items()}
    head = {"apiVersion": "v1", "kind": attachment.kind, "metadata": _metadata(joined, attachment.name)}
    return {**head, **attachment.fields, "data": data}


def _job_set(joined: Joined) -> Object:
    spec = {**joined.spec, "suspend": joined.job.spec.get("suspend", False)}
    if joined.pod_sets:
        spec["replicatedJobs"] = [replicated_job(joined, pod_set) for pod_set in joined.pod_sets]
    metadata = {**_metadata(joined), **joined.metadata}
    return {"apiVersion": JOBSET_API, "kind": "JobSet", "metadata": metadata, "spec": spec}


def replicated_job(joined: Joined, pod_set: PodSet) -> Object:
    """The entry of the JobSet for one pod set."""
    job = pod_set.template["template"]
    metadata = strategic_merge(job["spec"]["template"]["metadata"], gang.pod_metadata(joined))
    size = {"parallelism": pod_set.count, "completions": pod_set.count}
    others = {key: value for key, value in job["spec"].items() if key != "template"}
    spec = {**others, **size, **pod_set.job_fields, "template": {"metadata": metadata, "spec": pod_set.pod}}
    head = {key: value for key, value in pod_set.template.items() if key != "template"}
    return {**head, "template": {"metadata": job["metadata"], "spec": spec}}


def _require_containers(joined: Joined, pod_set: PodSet) -> None:
    if pod_set.pod.get("containers"):
        return
    known = joined.runtime.job_names
    patch = next((patch for patch in job_patches(joined.job) if patch.name == pod_set.name), None)
    if patch and patch.name not in known:
        message = (
            f"The runtime has no replicated job '{patch.name}'. The patch adds one without containers, "
            f"so Trainer makes no JobSet. Name one of: {', '.join(known)}."
        )
        raise RenderError(patch.name_path, message, "job/patch-target")
    message = f"The runtime's job '{pod_set.name}' has no containers, so Trainer makes no JobSet. Add one."
    raise RenderError(REF_PATH, message)


def _require_distinct_ports(joined: Joined, pod_set: PodSet) -> None:
    """The controller merges each list of ports into itself, which doubles one of two that it confuses."""
    with_init = joined.version.has(Behaviour.MERGES_INIT_CONTAINER_PORTS)
    merged = pod_set.all_containers if with_init else pod_set.pod["containers"]
    for container in merged:
        for first, second in combinations(container["ports"], 2) if "ports" in container else ():
            if same_port(first, second, joined.version):
                raise RenderError(
                    REF_PATH,
                    f"Trainer {joined.version} takes the ports {first['containerPort']} and "
                    f"{second['containerPort']} of the runtime's container '{container['name']}' for one, "
                    "and makes no JobSet. Give each port its own name and number.",
                )
