"""What Trainer's validating webhooks refuse under every policy, of objects that have passed their schemas.

A violation's path is the field that the webhook's own message names. Each policy adds its own refusals.
"""

import re
from collections.abc import Iterator

from trainstack.documents import FieldPath, did_you_mean, dig
from trainstack.kube.names import dns_subdomain
from trainstack.kube.native.objects import check_part
from trainstack.kube.violations import SchemaRule, Violation
from trainstack.trainer import constants
from trainstack.trainer.constants import ANCESTOR_LABEL, JOBS_PATH, NODE, POD_PATH, REF_PATH, TRAINER
from trainstack.trainer.gang import VOLCANO_QUEUE
from trainstack.trainer.join import Joined
from trainstack.trainer.model import Runtime, TrainJob
from trainstack.trainer.patches import JobPatch, job_patches
from trainstack.trainer.pods import find
from trainstack.trainer.policies import POLICIES
from trainstack.trainer.schemas import skips_webhook
from trainstack.trainer.versions import Behaviour, TrainerVersion

SUPPORT_LABEL = f"{constants.GROUP}/support"
_SYSTEM_PRIORITIES = ("system-cluster-critical", "system-node-critical")
_URL_PATH = re.compile(r"[A-Za-z0-9/\-._~%!$&'()*+,;=:]+")


def runtime_refusals(runtime: Runtime, version: TrainerVersion) -> Iterator[Violation]:
    """Why a runtime can't be created."""
    if skips_webhook(runtime.data, version):
        return
    for index, job in enumerate(dig(runtime.data, *JOBS_PATH, default=())):
        path = (*JOBS_PATH, index)
        ancestor = dig(job, "template", "metadata", "labels", ANCESTOR_LABEL)
        container, replicas = constants.ANCESTOR_CONTAINERS.get(ancestor), job.get("replicas", 1)
        if container is None:
            continue
        if replicas < 1 or (replicas > 1 and not version.has(Behaviour.REPLICATES_JOBS)):
            message = (
                f"The job '{job['name']}' can't have {replicas} replicas. Set 1; numNodes sets the size."
            )
            yield Violation("admission/replicas", (*path, "replicas"), message)
        if not find(dig(job, *POD_PATH, "containers", default=()), container):
            message = (
                f"A job with the ancestor '{ancestor}' needs a container '{container}'. Rename its main one."
            )
            yield Violation("admission/ancestor-container", (*path, *POD_PATH, "containers"), message)


def is_deprecated(runtime: Runtime, version: TrainerVersion) -> bool:
    """Whether the cluster warns of a runtime, and of each job that uses it."""
    is_any_kind = version.has(Behaviour.DEPRECATES_NAMESPACED_RUNTIMES)
    counts = is_any_kind or runtime.data.get("kind") == constants.CLUSTER_RUNTIME
    return counts and runtime.labels.get(SUPPORT_LABEL) == "deprecated"


def reference_refusal(job: TrainJob) -> Violation | None:
    """Why the job's `runtimeRef` can't name any runtime."""
    ref = job.spec.get("runtimeRef")
    if ref is None:
        return Violation("admission/runtime-ref", ("spec",), "A TrainJob needs spec.runtimeRef.name.")
    if ref["apiGroup"] != constants.GROUP:
        remedy = f"Set {constants.GROUP}, or leave it out."
        message = f"Trainer has no runtimes in the group '{ref['apiGroup']}'. {remedy}"
        return Violation("admission/runtime-ref", (*REF_PATH, "apiGroup"), message)
    if ref["kind"] not in constants.RUNTIME_KINDS:
        hint = did_you_mean(ref["kind"], constants.RUNTIME_KINDS, listing="Kinds")
        message = f"'{ref['kind']}' is no runtime. {hint}"
        return Violation("admission/runtime-ref", (*REF_PATH, "kind"), message)
    return None


def job_refusals(joined: Joined) -> Iterator[Violation]:
    """Why a TrainJob can't be created beside its runtime. It takes the join, not yet completed."""
    yield from _initializers(joined)
    yield from _patches(joined)
    yield from POLICIES[joined.runtime.policy].refusals(joined)
    if "volcano" in joined.runtime.schedulers and dig(joined.metadata, "annotations", VOLCANO_QUEUE) == "":
        message = f"The JobSet's annotation {VOLCANO_QUEUE} is empty. Name a queue, or remove it."
        path = ("spec", f"annotations[{VOLCANO_QUEUE}]")
        yield Violation("admission/volcano-queue", path, message, anchor=REF_PATH)
    yield from _replicas(joined)
    if joined.version.has(Behaviour.CHECKS_NAME_LENGTH):
        yield from _name_length(joined)


def priority_classes(joined: Joined) -> Iterator[str]:
    """The PriorityClasses that must exist when the TrainJob is created."""
    for pod_set in joined.pod_sets if "volcano" in joined.runtime.schedulers else ():
        name = pod_set.pod.get("priorityClassName")
        if name and name not in _SYSTEM_PRIORITIES:
            yield name
        elif name and not joined.version.has(Behaviour.CHECKS_EVERY_PRIORITY_CLASS):
            return  # The webhook looks no further.


def _initializers(joined: Joined) -> Iterator[Violation]:
    for field in joined.job.spec.get("initializer", ()):
        name = constants.INITIALIZERS[field]
        pod_set = joined.named(name)
        mounts = (pod_set.container(name) or {}).get("volumeMounts", ()) if pod_set else ()
        if pod_set is None:
            missing = f"a replicated job '{name}'"
        elif not find(pod_set.all_containers, name):
            missing = f"a container '{name}' in its job of that name"
        elif joined.version.has(Behaviour.CHECKS_INITIALIZER_MOUNT) and not find(mounts, "initializer"):
            missing = f"a mount of the volume 'initializer' in its container '{name}'"
        else:
            continue
        message = (
            f"The runtime '{joined.runtime.name}' lacks {missing}. Add that, or remove initializer.{field}."
        )
        yield Violation("admission/initializer", REF_PATH, message, anchor=("spec", "initializer", field))


def _replicas(joined: Joined) -> Iterator[Violation]:
    trainer = joined.trainer
    if trainer and trainer.replicas > 1:
        default = dig(joined.runtime.spec, "mlPolicy", "numNodes", default=0)
        nodes = joined.job.trainer.get("numNodes", default)
        if nodes % trainer.replicas:
            message = f"{nodes} nodes don't divide among {trainer.replicas} replicas. Set a multiple."
            yield Violation("admission/replicas", constants.NODES_PATH, message)


def _name_length(joined: Joined) -> Iterator[Violation]:
    nodes = joined.job.trainer.get("numNodes")
    rooms = []
    for pod_set in joined.pod_sets:
        sized = pod_set.name == NODE or (pod_set.ancestor == TRAINER and pod_set.name != constants.LAUNCHER)
        count = nodes // max(pod_set.replicas, 1) if sized and nodes else None
        rooms.append(joined.name_room(pod_set, count))
    if rooms and len(joined.job.name) > min(rooms):
        message = f"Its pods' names would exceed 63 characters. Shorten the name to {min(rooms)} or fewer."
        yield Violation("admission/name-too-long", ("metadata", "name"), message)


def _patches(joined: Joined) -> Iterator[Violation]:
    """The webhook names the whole list, so each violation's anchor is the field to change."""
    has_patches = joined.version.has(Behaviour.HAS_RUNTIME_PATCHES)
    field = ("spec", "runtimePatches" if has_patches else "podTemplateOverrides")
    for index, entry in enumerate(joined.job.spec.get("runtimePatches", ())):
        domain, _, rest = entry.get("manager", "").partition("/")
        if dns_subdomain(domain) or not _URL_PATH.fullmatch(rest):
            message = "A patch's manager must be a domain and a path, such as example.com/my-team."
            manager = (*field, index, "manager")
            yield Violation("admission/patch", (*field, "manager"), message, anchor=manager)
    for patch in job_patches(joined.job):
        for anchor, message in _patch_faults(joined, patch):
            yield Violation("admission/patch", field, message, anchor=anchor)


def _patch_faults(joined: Joined, patch: JobPatch) -> Iterator[tuple[FieldPath, str]]:
    pod_set = joined.named(patch.name)
    if pod_set is None:
        hint = did_you_mean(patch.name, joined.runtime.job_names, listing="Its jobs")
        yield patch.name_path, f"The runtime has no replicated job '{patch.name}'. {hint}"
        return
    for index, container in enumerate(patch.pod.get("containers", ())):
        if container.get("env") and container["name"] in constants.ANCESTOR_CONTAINERS.values():
            home = "spec.trainer" if container["name"] == NODE else "spec.initializer"
            message = f"A patch can't set env in the container '{container['name']}'. Set it in {home}."
            yield (*patch.pod_path, "containers", index, "env"), message
    if not joined.version.has(Behaviour.CHECKS_PATCHED_POD_FIELDS):
        return
    for path, mount in patch.mounts():
        name = mount["name"]
        if not (find(pod_set.pod.get("volumes", ()), name) or name in joined.runtime.claimed_volumes):
            yield path, f"The patch mounts the volume '{name}', which the pod lacks. Add it to the patch."
    for index, toleration in enumerate(patch.pod.get("tolerations", ())):
        found = check_part("core.v1.Toleration", toleration, (*patch.pod_path, "tolerations", index))
        yield from ((each.path, each.message) for each in found if each.rule == SchemaRule.INVALID_VALUE)
