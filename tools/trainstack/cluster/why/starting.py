"""Why a pod that exists doesn't run: no node fits it, it lacks something, or its node is ailing."""

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from trainstack.cluster.checks import some
from trainstack.cluster.live import condition, container_of, holds, name_of
from trainstack.cluster.needs import CLAIM, PULLED_WITH, PodNeed, find, needs_of
from trainstack.cluster.nodes import allocatable, describe, faults, is_passing, set_aside, untolerated
from trainstack.cluster.why.model import Cause, State, sentence, stuck, waiting
from trainstack.cluster.why.trail import Trail, group_of, job_name_of, phase_of, seconds_since
from trainstack.documents import dig
from trainstack.documents.trees import grouped
from trainstack.kube.manifest import Object, as_map, maps_in
from trainstack.trainer.agent import users_requests
from trainstack.trainer.constants import AGENT_STATE, FLUX_SCRIPTS
from trainstack.trainer.resources import scheduled_requests

IN_PLACE = "RestartingAllContainers"
_NO_IMAGE = ("ErrImagePull", "ImagePullBackOff", "ErrImageNeverPull", "InvalidImageName", "ImageInspectError")
_ON_ITS_WAY = ("ContainerCreating", "PodInitializing", "CrashLoopBackOff", "RunContainerError", IN_PLACE)
"""A container waits for these reasons before it starts, or after a crash."""
_AT_THE_GATE = f'subPath directory for volumeMount "{AGENT_STATE}"'
"""So the agent holds a JAX job's first pod until the others are there."""
_KUBELET_TROUBLES = ("FailedMount", "FailedAttachVolume", "FailedCreatePodSandBox")
_PROGRESS = ("Pulling", "Pulled", "Started")
_OVERDUE_SECONDS = 30

# The scheduler says, for example:
#   0/3 nodes are available: 1 node(s) had untolerated taint {a: b}, 2 Insufficient cpu. preemption: ...
_SUMMARY = re.compile(r"\d+/\d+ nodes are available: (.*?)\.(?: |$)")
_INSUFFICIENT = re.compile(r"Insufficient (\S+?)(?:,|\.(?: |$)|$)")
_SCALING_UP = ("TriggeredScaleUp", "Nominated")


def obstacles(trail: Trail) -> Iterator[Cause]:
    """One of each sort for each replicated job, as its pods are alike."""
    pods, seen = trail.pods or (), set()
    sorts = grouped(((group_of(pod) or job_name_of(pod), _stage(trail, pod)), pod) for pod in pods)
    # A pod that has its node may only be waiting for one that has none.
    for (_, stage), alike in sorted(sorts.items(), key=lambda each: each[0][1] == "scheduled"):
        if not stage:
            continue
        cause = _obstacle(trail, alike[0])
        if (cause.id, cause.remedy) not in seen:
            seen.add((cause.id, cause.remedy))
            count = f"So it is with {len(alike)} of its {len(pods)} pods."
            yield replace(cause, details=(*cause.details, count)) if len(alike) > 1 else cause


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
    for status in statuses_of(pod):
        wait = as_map(dig(status, "state", "waiting"))
        if wait.get("reason") not in (None, *_ON_ITS_WAY) and _AT_THE_GATE not in wait.get("message", ""):
            return status
    return None


def _obstacle(trail: Trail, pod: Object) -> Cause:
    blocked = _blocked(pod)
    wait = as_map(dig(blocked, "state", "waiting"))
    if blocked and wait["reason"] in _NO_IMAGE:
        return _no_image(trail, pod, blocked)
    said = wait.get("message") or condition(pod, "PodScheduled").get("message")
    said = said or _trouble(trail, pod)
    if lacking := _lacking(trail, pod, said):
        return lacking
    if not (node := pod["spec"].get("nodeName")):
        return _unscheduled(trail, pod)
    if blocked or (said and not holds(pod, "PodReadyToStartContainers")):
        message = f"the pod {name_of(pod)} can't start on {node}: {sentence(said or wait['reason'])}"
        remedy = f"Correct that. {trail.kubectl(f'describe pod {name_of(pod)}')} has more."
        return stuck("cant-start", message, remedy)
    step = trail.said(pod, *_PROGRESS)
    message = f"the pod {name_of(pod)} is starting on {node}."
    return waiting("starting", message, "Wait.", step and sentence(step))


def _no_image(trail: Trail, pod: Object, status: Object) -> Cause:
    image = container_of(pod, status["name"]).get("image", "")
    said = dig(status, "state", "waiting", "message") or trail.said(pod, "Failed")
    message = f"the image {image} can't be pulled for the pod {name_of(pod)}."
    remedy = "Check its name and tag. A private image needs a pull secret: see --pull-secret of `bundle`."
    for need in needs_of(pod["spec"]):
        if need.use == PULLED_WITH and trail.lacks("v1", "Secret", need.name):
            message += f" Its pull secret {need.name} doesn't exist."
            remedy = f"Make it with {trail.kubectl(f'create secret docker-registry {need.name} ...')}."
    return stuck("image", message, remedy, said and sentence(said))


def _lacking(trail: Trail, pod: Object, said: str) -> Cause | None:
    """What the pod names, if that is missing. The kubelet's word counts where the caller can't look."""
    for need in needs_of(pod["spec"]):
        is_for_the_kubelet = need.kind in ("Secret", "ConfigMap")
        if need.use == PULLED_WITH or (is_for_the_kubelet and not pod["spec"].get("nodeName")):
            continue
        found = trail.read(partial(find, trail.live, need, trail.namespace))
        if found is None and f'{need.kind.lower()} "{need.name}" not found' in said:
            found = {}
        if found is not None and (fault := _fault(trail, need, found, said)):
            what = "claim" if need.kind == CLAIM else need.kind
            message = f"the {what} {need.name}, which the pod {name_of(pod)} needs, {fault}"
            return stuck(f"missing-{what.lower()}", message, _remedy(trail, need, found))
    return None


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
            yield stuck("node-lost", message, remedy)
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
    if found := describe(nodes, lambda node: ", ".join(faults(node))):
        remedy = "Drain such a node. The job then restarts on others."
        yield Cause("node-fault", State.RUNNING, f"its nodes report {found}.", remedy)


def _unscheduled(trail: Trail, pod: Object) -> Cause:
    name, spec = name_of(pod), pod["spec"]
    if gates := [each["name"] for each in maps_in(spec.get("schedulingGates"))]:
        message = f"the pod {name} is held by the scheduling gate {some(gates)}."
        return waiting("gated", message, "Check the controller that owns that gate.")
    said = condition(pod, "PodScheduled").get("message") or trail.said(pod, "FailedScheduling")
    if not said:
        message = f"the scheduler {spec.get('schedulerName', '')} has not looked at the pod {name} yet."
        return waiting("starting", message, "If that lasts a minute, check that it runs.")
    state, why, remedy = _from_nodes(trail, spec) or _from_scheduler(spec, said)
    details = [f"The scheduler says: {sentence(match[0] if (match := _SUMMARY.match(said)) else said)}"]
    if coming := trail.said(pod, *_SCALING_UP):
        state, remedy = State.WAITING, "Wait for the new node."
        details.append(f"The autoscaler says: {sentence(coming)}")
    return Cause("no-node", state, f"no node fits the pod {name}: {why}", remedy, tuple(details))


def _from_nodes(trail: Trail, spec: Object) -> tuple[State, str, str] | None:
    """What rules out the last nodes that are large enough. The scheduler counts small nodes too."""
    if trail.nodes is None:
        return None
    nodes = list(trail.nodes.values())
    if not nodes:
        return State.STUCK, "the cluster has no node.", "Start one."
    requests = scheduled_requests(spec)
    for resource in sorted(requests, key=lambda name: "/" not in name):  # Devices first.
        most = max(allocatable(node, resource) for node in nodes)
        if most < requests[resource]:
            why = f"it asks for {_asked(spec, resource)}, and the most that a node has is {most}."
            remedy = "Ask for less in resourcesPerNode, or add such a node."
            return State.STUCK, why, remedy if most else "Add such a node, or check its device plugin."
        nodes = [node for node in nodes if allocatable(node, resource) >= requests[resource]]
    for key, value in as_map(spec.get("nodeSelector")).items():
        if not (nodes := [node for node in nodes if node["metadata"]["labels"].get(key) == value]):
            why = f"none that is large enough matches its node selector {key}={value}."
            return State.STUCK, why, "Correct the selector, or label the nodes."
    tolerations = maps_in(spec.get("tolerations"))
    if not (tolerated := [node for node in nodes if not untolerated(node, tolerations)]):
        taints = describe(nodes, lambda node: untolerated(node, tolerations))
        remedy = "Give the job a toleration, or the bundle --accelerated-node-toleration."
        return State.STUCK, f"it doesn't tolerate the taint {taints}.", remedy
    if all(map(set_aside, tolerated)):
        why = f"those that would are set aside: {describe(tolerated, set_aside)}."
        return State.STUCK, why, "Uncordon or repair them, or add a node."
    return None


def _from_scheduler(spec: Object, said: str) -> tuple[State, str, str]:
    """It names a node's first fault alone, and looks at taints, then the selector, then resources."""
    short = [_asked(spec, name) for name in _INSUFFICIENT.findall(said)]
    reasons = re.split(r", (?=\d+ )", match[1]) if (match := _SUMMARY.match(said)) else [said]
    others = [each.rstrip(".") for each in reasons if "Insufficient" not in each]
    if selector := ", ".join(f"{key}={value}" for key, value in as_map(spec.get("nodeSelector")).items()):
        others = [f"{each} ({selector})" if "affinity/selector" in each else each for each in others]
    # Where the scheduler names no taint, the only hint is what this pod tolerates and others don't.
    own = [each for each in maps_in(spec.get("tolerations")) if each.get("key") and not is_passing(each)]
    if tolerated := ", ".join(each["key"] for each in own):
        others = [f"{each} (it tolerates {tolerated})" if "taint(s)" in each else each for each in others]
    if not short:
        others.sort(key=lambda each: "taint" in each)
        remedy = "Change the job's selector, affinity or tolerations to suit the nodes, or add a node."
        return State.STUCK, sentence("; ".join(others)), remedy
    why = f"none that it may use has {' and '.join(short)} free."
    remedy = "Wait for other pods to end, ask for less in resourcesPerNode, or add a node."
    return State.WAITING, f"{why} Besides, {'; '.join(others)}." if others else why, remedy


def _asked(spec: Object, resource: str) -> str:
    """As in "64 cpu (64020m with its agent)". The first amount is the one that the user wrote."""
    whole = scheduled_requests(spec).get(resource)
    own = users_requests(spec).get(resource) or whole
    return f"{own or 'enough'} {resource}" + (f" ({whole} with its agent)" if own != whole else "")
