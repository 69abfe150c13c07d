"""Why a pod that exists doesn't run: what it lacks, and what ails its node."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from trainstack.cluster.live import condition, container_of, holds, name_of
from trainstack.cluster.needs import CLAIM, PodNeed, find, needs_of
from trainstack.cluster.node_health import faults
from trainstack.cluster.nodes import describe
from trainstack.cluster.why.model import Cause, State, sentence
from trainstack.cluster.why.scheduling import why_unscheduled
from trainstack.cluster.why.trail import Trail, group_of, job_name_of, phase_of, seconds_since
from trainstack.documents import dig
from trainstack.kube.manifest import Object, as_map, maps_in
from trainstack.trainer.constants import FLUX_SCRIPTS

IN_PLACE = "RestartingAllContainers"
_NO_IMAGE = ("ErrImagePull", "ImagePullBackOff", "ErrImageNeverPull", "InvalidImageName", "ImageInspectError")
_ON_ITS_WAY = ("ContainerCreating", "PodInitializing", "CrashLoopBackOff", "RunContainerError", IN_PLACE)
"""A container waits for these reasons before it starts, or after a crash."""
_KUBELET_TROUBLES = ("FailedMount", "FailedAttachVolume", "FailedCreatePodSandBox")
_PROGRESS = ("Pulling", "Pulled", "Started")
_OVERDUE_SECONDS = 30


def obstacles(trail: Trail) -> Iterator[Cause]:
    """One of each sort for each replicated job, as its pods are alike."""
    first: dict[tuple[str, str], Cause] = {}
    counts: Counter[tuple[str, str]] = Counter()
    for pod in trail.pods or ():
        key = (group_of(pod) or job_name_of(pod), _stage(trail, pod))
        if key[1]:
            counts[key] += 1
            first[key] = first.get(key) or _obstacle(trail, pod)
    seen = set()
    for key, cause in first.items():
        if (cause.id, cause.remedy) not in seen:
            seen.add((cause.id, cause.remedy))
            alike = (f"So it is with {counts[key]} of its {len(trail.pods or ())} pods.",) * (counts[key] > 1)
            yield replace(cause, details=(*cause.details, *alike))


def _stage(trail: Trail, pod: Object) -> str:
    """How far a pod has got. Empty if its containers have started, or it is ending."""
    if phase_of(pod) not in ("Pending", "Running") or pod["metadata"].get("deletionTimestamp"):
        return ""
    if blocked := _blocked(pod):
        return str(dig(blocked, "state", "waiting", "reason"))
    if phase_of(pod) == "Running":
        return ""
    if not pod["spec"].get("nodeName"):
        return "unscheduled"
    return "troubled" if _trouble(trail, pod) else "scheduled"


def _trouble(trail: Trail, pod: Object) -> str:
    """What keeps the kubelet from setting the pod up, unless it has got further since."""
    said = trail.said(pod, *_KUBELET_TROUBLES)
    return said if said == trail.said(pod, *_KUBELET_TROUBLES, *_PROGRESS) else ""


def statuses_of(pod: Object) -> list[Object]:
    status = as_map(pod.get("status"))
    return [*maps_in(status.get("initContainerStatuses")), *maps_in(status.get("containerStatuses"))]


def _blocked(pod: Object) -> Object | None:
    """The status of a container that the kubelet can't make."""
    reasons = ((each, dig(each, "state", "waiting", "reason")) for each in statuses_of(pod))
    return next((each for each, reason in reasons if reason and reason not in _ON_ITS_WAY), None)


def _obstacle(trail: Trail, pod: Object) -> Cause:
    blocked = _blocked(pod)
    waiting = as_map(dig(blocked, "state", "waiting"))
    if blocked and waiting["reason"] in _NO_IMAGE:
        return _no_image(trail, pod, blocked)
    said = waiting.get("message") or condition(pod, "PodScheduled").get("message")
    said = said or _trouble(trail, pod)
    if lacking := _lacking(trail, pod, said):
        return lacking
    if not (node := pod["spec"].get("nodeName")):
        return why_unscheduled(trail, pod)
    if blocked or (said and not holds(pod, "PodReadyToStartContainers")):
        message = f"the pod {name_of(pod)} can't start on {node}: {sentence(said or waiting['reason'])}"
        remedy = f"Correct that. {trail.kubectl(f'describe pod {name_of(pod)}')} has more."
        return Cause("cant-start", State.STUCK, message, remedy)
    step = trail.said(pod, *_PROGRESS)
    message = f"the pod {name_of(pod)} is starting on {node}."
    return Cause("starting", State.WAITING, message, "Wait.", (sentence(step),) if step else ())


def _no_image(trail: Trail, pod: Object, status: Object) -> Cause:
    image = container_of(pod, status["name"]).get("image", "")
    said = dig(status, "state", "waiting", "message") or trail.said(pod, "Failed")
    message = f"the image {image} can't be pulled for the pod {name_of(pod)}."
    remedy = "Check its name and tag. A private image needs a pull secret: see --pull-secret of `bundle`."
    for need in needs_of(pod["spec"]):
        if need.is_pull_secret and trail.lacks("v1", "Secret", need.name):
            message += f" Its pull secret {need.name} doesn't exist."
            remedy = f"Make it with {trail.kubectl(f'create secret docker-registry {need.name} ...')}."
    return Cause("image", State.STUCK, message, remedy, (sentence(said),) if said else ())


def _lacking(trail: Trail, pod: Object, said: str) -> Cause | None:
    """What the pod names, if that is missing. The kubelet's word counts where the caller can't look."""
    for need in needs_of(pod["spec"]):
        is_for_the_kubelet = need.kind in ("Secret", "ConfigMap")
        if need.is_pull_secret or (is_for_the_kubelet and not pod["spec"].get("nodeName")):
            continue
        found = trail.read(partial(_look_up, trail, need))
        if found is None and f'{need.kind.lower()} "{need.name}" not found' in said:
            found = {}
        if found is not None and (fault := _fault(trail, need, found, said)):
            what = "claim" if need.kind == CLAIM else need.kind
            message = f"the {what} {need.name}, which the pod {name_of(pod)} needs, {fault}"
            return Cause(f"missing-{what.lower()}", State.STUCK, message, _remedy(trail, need, found))
    return None


def _look_up(trail: Trail, need: PodNeed) -> Object:
    return find(trail.live, need, trail.namespace) or {}


def _fault(trail: Trail, need: PodNeed, found: Object, said: str) -> str:
    if not found:
        return "doesn't exist."
    if need.key and need.key not in {**as_map(found.get("data")), **as_map(found.get("binaryData"))}:
        return f"has no key {need.key}."
    if need.kind == CLAIM and dig(found, "status", "phase") != "Bound" and "unbound" in said:
        why = trail.said(found, "ProvisioningFailed", "FailedBinding", "ExternalProvisioning")
        return f"has no volume: {sentence(why)}" if why else "has no volume."
    return ""


def _remedy(trail: Trail, need: PodNeed, found: Object) -> str:
    if need.name in (FLUX_SCRIPTS, "flux-seed"):
        return f"Give the bundle --workload-namespace {trail.namespace}, and install it again."
    if not found:
        return f"Make it in the namespace {trail.namespace}. The pod then starts by itself."
    return "Check its storage class." if need.kind == CLAIM else "Add the key. The pod then starts by itself."


def on_lost_nodes(trail: Trail) -> Iterator[Cause]:
    """A pod on a silent node neither runs nor ends, and holds up the job's restart."""
    for pod in trail.all_pods or ():
        node = pod["spec"].get("nodeName")
        if node and phase_of(pod) in ("Pending", "Running") and _is_silent(trail, pod, node):
            remedy = f"If its machine is off, run `kubectl delete node {node}`. The job then restarts."
            message = f"the node {node} doesn't answer, and has the pod {name_of(pod)}."
            yield Cause("node-lost", State.STUCK, message, remedy)
            return


def _is_silent(trail: Trail, pod: Object, node: str) -> bool:
    if trail.nodes is not None:
        return condition(trail.nodes.get(node, {}), "Ready").get("status") in ("False", "Unknown")
    ends_by = pod["metadata"].get("deletionTimestamp")
    is_overdue = bool(ends_by) and seconds_since(ends_by) > _OVERDUE_SECONDS
    return is_overdue or (bool(trail.said(pod, "NodeNotReady")) and not holds(pod, "Ready"))


def on_sick_nodes(trail: Trail) -> Iterator[Cause]:
    names = sorted({pod["spec"].get("nodeName", "") for pod in trail.pods or ()} - {""})
    nodes = [trail.nodes[name] for name in names if trail.nodes and name in trail.nodes]
    if found := describe(nodes, lambda node: ", ".join(each.text for each in faults(node))):
        remedy = "Drain such a node. The job then restarts on others."
        yield Cause("node-fault", State.RUNNING, f"its nodes report {found}.", remedy)
