"""The order in which a job is followed: its end, its queue, the objects that it needs, and its pods."""

from collections.abc import Iterator
from dataclasses import replace

from trainstack.cluster.checks import some
from trainstack.cluster.live import Live, condition, holds, name_of
from trainstack.cluster.why import creation, failure, queue, starting
from trainstack.cluster.why.model import Cause, Diagnosis, State, sentence
from trainstack.cluster.why.trail import Trail, phase_of
from trainstack.documents import dig
from trainstack.kube.manifest import Object, maps_in
from trainstack.trainer.constants import CONTROLLER

_OWN_CONTROLLERS = (None, CONTROLLER, "jobset.sigs.k8s.io/jobset-controller")
_MOST_CAUSES = 5
_QUOTING_NOTHING = ("complete", "running")
"""For these causes, no Secret has to be read."""


def diagnose(live: Live, namespace: str, name: str, *, show_secrets: bool = False) -> Diagnosis:
    trail = Trail(live, namespace, name, show_secrets=show_secrets)
    found = tuple(_causes(trail))[:_MOST_CAUSES]
    unseen = tuple(trail.unseen)
    causes = tuple(each if each.id in _QUOTING_NOTHING else _told(trail, each) for each in found)
    return Diagnosis(f"{namespace}/{name}", trail.kind, causes[0].state, causes, unseen)


def _told(trail: Trail, cause: Cause) -> Cause:
    return replace(cause, message=trail.tell(cause.message), details=tuple(map(trail.tell, cause.details)))


def _causes(trail: Trail) -> Iterator[Cause]:
    """At least one. The first gives the job its state."""
    top = trail.top
    if _ended(trail, "Complete", "Completed"):
        yield Cause("complete", State.SUCCEEDED, f"it completed{_after_restarts(trail)}.")
    elif end := _ended(trail, "Failed"):
        yield from _failed(trail, end)
    elif top["metadata"].get("deletionTimestamp"):
        yield Cause("deleted", State.WAITING, "it is being deleted.")
        yield from starting.on_lost_nodes(trail)
    elif trail.namesake:
        yield creation.name_taken(trail, trail.namesake)
    elif not trail.jobset and (missing := creation.missing_runtime(trail)):
        yield missing
    elif dig(top, "spec", "suspend"):
        yield queue.suspension(trail)
    elif (manager := dig(top, "spec", "managedBy")) not in _OWN_CONTROLLERS:
        yield _by_counts(trail, f"It is managed by {manager}: ask the cluster that runs it.")
    else:
        yield from _started(trail)


def _ended(trail: Trail, *kinds: str) -> Object | None:
    """The condition. A TrainJob gets it a little after its JobSet."""
    for item in (trail.top, trail.jobset or {}):
        if kind := next((each for each in kinds if holds(item, each)), None):
            return condition(item, kind)
    return None


def _failed(trail: Trail, end: Object) -> Iterator[Cause]:
    reason = end.get("reason")
    if reason == "TrainingRuntimeNotSupported":
        remedy = "Correct the kind and apiGroup in spec.runtimeRef."
        yield Cause("missing-runtime", State.FAILED, sentence(end.get("message")), remedy)
    elif limit := failure.passed_deadline(trail, end):
        yield limit
    else:
        cause = failure.first_failure(trail) or failure.without_a_pod(trail, end)
        if cause.state is State.WAITING:
            cause = replace(cause, remedy="Submit it again. Its failure policy didn't restart it.")
        yield replace(cause, state=State.FAILED, details=(*cause.details, *_restart_notes(trail)))


def _started(trail: Trail) -> Iterator[Cause]:
    if trail.pods is None:
        yield from creation.obstacles(trail)
        yield _by_counts(trail, "Ask for the permission to read its pods.")
        return
    crash = failure.first_failure(trail)
    obstacles = [*starting.on_lost_nodes(trail), *creation.obstacles(trail), *starting.obstacles(trail)]
    obstacles.sort(key=lambda each: each.state is not State.STUCK)
    if crash and crash.state is not State.RUNNING:
        yield crash
    yield from obstacles
    if not obstacles and (not crash or crash.state is State.RUNNING):
        yield _running(trail, trail.pods)
    if crash and crash.state is State.RUNNING:
        yield crash
    yield from starting.on_sick_nodes(trail)


def _running(trail: Trail, pods: tuple[Object, ...]) -> Cause:
    running = [pod for pod in pods if phase_of(pod) == "Running"]
    if not running:
        if pods and all(phase_of(pod) == "Succeeded" for pod in pods):
            return Cause("running", State.RUNNING, "its pods so far have succeeded.")
        return Cause("starting", State.WAITING, "it has no pod yet.", "Ask again in a minute.")
    nodes = some(sorted({pod["spec"].get("nodeName", "?") for pod in running}))
    who = f"its pod {name_of(running[0])} runs" if len(running) == 1 else f"its {len(running)} pods run"
    return Cause("running", State.RUNNING, f"{who} on {nodes}.", details=_restart_notes(trail))


def _by_counts(trail: Trail, remedy: str) -> Cause:
    """The state of a job whose pods can't be seen."""
    status = trail.top.get("status", {})
    jobs = maps_in(status.get("jobsStatus") or status.get("replicatedJobsStatus"))
    active, ready = (sum(each.get(count, 0) for each in jobs) for count in ("active", "ready"))
    if ready and ready >= active:
        return Cause("running", State.RUNNING, "its status says that its Jobs are ready.")
    return Cause("unseen", State.WAITING, "its Jobs aren't ready, and its pods can't be seen.", remedy)


def _after_restarts(trail: Trail) -> str:
    return f", after {trail.restarts} restart{'s' * (trail.restarts > 1)}" if trail.restarts else ""


def _restart_notes(trail: Trail) -> tuple[str, ...]:
    if not trail.restarts:
        return ()
    counted = dig(trail.jobset, "status", "restartsCountTowardsMax", default=0)
    most = dig(trail.jobset, "spec", "failurePolicy", "maxRestarts", default=0)
    return (f"This is attempt {trail.restarts + 1}. Restarts that counted: {counted} of {most}.",)
