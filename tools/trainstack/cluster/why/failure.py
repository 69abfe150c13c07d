"""Which pod of a job failed first, and what its status and its log say of the failure."""

import json
import signal
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from trainstack.cluster.checks import some
from trainstack.cluster.live import condition, container_of, holds, name_of
from trainstack.cluster.nodes import faults
from trainstack.cluster.why.crashes import AGAIN, crash, with_log
from trainstack.cluster.why.model import MORE_TIME, Cause, State, sentence, stuck, waiting
from trainstack.cluster.why.starting import IN_PLACE, statuses_of
from trainstack.cluster.why.trail import Trail, job_name_of, moment, phase_of, pods_wanted
from trainstack.documents import TrainstackError, dig
from trainstack.kube.manifest import Object, as_map, maps_in
from trainstack.resident.facts import Exit, seconds
from trainstack.resident.recorder.tracebacks import OVERTAKING_SECONDS, lost_a_peer, programs_lines
from trainstack.trainer.constants import AGENT, GATE, LOST, NODE, VERDICT

_KILLED, _STOPPED = 128 + signal.SIGKILL, 128 + signal.SIGTERM
_UNKNOWN = ("ContainerStatusUnknown", IN_PLACE)
"""The kubelet makes up the exit code 137 for a container that it has removed, or never started."""
_OVERTAKING = timedelta(seconds=OVERTAKING_SECONDS)
_MOST_LOGS = 32

_FETCHED = 300


@dataclass(frozen=True)
class Ending:
    """`end` is a container's `terminated` state. A pod that the cluster took has no `container`."""

    at: datetime
    pod: Object
    container: str
    end: Object
    is_earlier_run: bool = False

    @property
    def code(self) -> int:
        return int(self.end.get("exitCode", _KILLED))

    @property
    def turn(self) -> int:
        """How many of the job's programs ended before it, as far as the agents know."""
        return _agents_report(self.pod).get("order") or 0

    @property
    def was_stopped(self) -> bool:
        """Whether it was told to end, as the peers of a failed pod are."""
        if not self.container or self.end.get("reason") == "OOMKilled":
            return False
        if self.container == NODE and (report := _agents_report(self.pod)):
            return bool(report["stopped"])
        metadata = self.pod["metadata"]
        if not metadata.get("deletionTimestamp"):
            return self.code == _STOPPED
        grace = timedelta(seconds=metadata.get("deletionGracePeriodSeconds", 0))
        return self.at > moment(metadata["deletionTimestamp"]) - grace


def first_failure(trail: Trail) -> Cause | None:
    """Its state is RUNNING if the job has got over it."""
    if not (endings := [each for pod in trail.pods or () for each in _endings(pod)]):
        return None
    # Times are whole seconds. Of pods that ended together, one that was killed didn't follow another.
    endings.sort(key=lambda each: (each.was_stopped, each.turn, each.at, each.code != _KILLED))
    refilled = {name_of(job) for job in trail.jobs or () if _is_refilled(trail, job)}
    lasting = [each for each in endings if not _has_recovered(each, refilled)]
    if lasting:  # What the job got over well before is no cause of this failure.
        since = min(each.at for each in lasting)
        endings = [each for each in endings if since - each.at <= _OVERTAKING]
    first, lines = _culprit(trail, endings)
    cause = _described(trail, first, lines)
    peers = list({name_of(each.pod): None for each in endings if each.pod is not first.pod})
    details = [*cause.details, f"Its peers followed: {some(peers)}."] if peers else list(cause.details)
    if (node := first.pod["spec"].get("nodeName")) and (bad := faults(trail.get("v1", "Node", node) or {})):
        details.append(f"Its node reports {', '.join(bad)}.")
    if not lasting:
        cause = replace(cause, state=State.RUNNING, message=f"earlier, {cause.message}")
    return with_log(replace(cause, details=tuple(details)), lines, trail.quote)


def _endings(pod: Object) -> Iterator[Ending]:
    if holds(pod, "DisruptionTarget") and phase_of(pod) != "Succeeded":
        taken = condition(pod, "DisruptionTarget")
        yield Ending(moment(taken.get("lastTransitionTime")), pod, "", taken)
        return
    if phase_of(pod) == "Failed" and dig(pod, "status", "reason"):  # The kubelet has turned it out.
        yield Ending(moment(dig(pod, "status", "startTime")), pod, "", pod["status"])
        return
    starters = maps_in(pod["spec"].get("initContainers"))
    sidecars = {each["name"] for each in starters if each.get("restartPolicy")}
    for status in statuses_of(pod):
        now, before = dig(status, "state", "terminated"), dig(status, "lastState", "terminated")
        end = now or before or {}
        is_routine = now and status["name"] in sidecars  # A sidecar is stopped at the end of its pod.
        is_routine = is_routine or (status["name"] in (GATE, VERDICT) and end.get("exitCode") == LOST)
        if end.get("exitCode") and end.get("reason") not in _UNKNOWN and not is_routine:
            yield Ending(moment(end.get("finishedAt")), pod, status["name"], end, is_earlier_run=not now)


def _agents_report(pod: Object) -> Object:
    """What the pod's agent wrote as it ended. Empty if it has none."""
    status = next((each for each in statuses_of(pod) if each["name"] == AGENT), None)
    try:
        return as_map(json.loads(dig(status, "state", "terminated", "message") or "{}"))
    except ValueError:
        return {}


def _culprit(trail: Trail, endings: list[Ending]) -> tuple[Ending, list[str]]:
    """The first to end, unless its log says that it lost a peer, and that of one soon after it doesn't."""
    first = endings[0]
    rivals = [each for each in endings[1:] if not each.was_stopped and each.at - first.at <= _OVERTAKING]
    # The status has the end of each log, which saves reading those of a thousand peers.
    rivals.sort(key=lambda each: lost_a_peer(str(each.end.get("message", "")).splitlines(), each.code))
    for ending in (first, *rivals[:_MOST_LOGS]):
        lines = _log(trail, ending)
        if not lost_a_peer(lines, ending.code) or ending.end.get("reason") == "OOMKilled":
            return ending, lines
    return first, _log(trail, first)


def _described(trail: Trail, ending: Ending, lines: list[str]) -> Cause:
    pod, end = ending.pod, ending.end
    who = f"the pod {name_of(pod)} on {pod['spec'].get('nodeName', 'no node')}"
    if not ending.container:
        message = f"the cluster took {who}: {sentence(end.get('message') or end.get('reason'))}"
        if not holds(pod, "DisruptionTarget"):  # As for a full emptyDir, which counts as a failure.
            return stuck("evicted", message, f"Correct that.{AGAIN}")
        return waiting("evicted", message, "On the bundle's runtimes, the job restarts by itself.")
    memory = dig(container_of(pod, ending.container), "resources", "limits", "memory", default="")
    at, reason = seconds(end.get("finishedAt")), end.get("reason", "")
    exit = Exit(ending.container, ending.code, at, reason, memory, ending.was_stopped)
    read = trail.kubectl(f"logs {name_of(pod)} -c {ending.container}{' --previous' * ending.is_earlier_run}")
    return crash(who, exit, lines, trail.quote, read)


def _has_recovered(ending: Ending, refilled: set[str]) -> bool:
    """Whether the container runs again, or its Job has replaced the pod."""
    if ending.is_earlier_run:
        own = (each for each in statuses_of(ending.pod) if each["name"] == ending.container)
        return any("running" in each["state"] for each in own)
    return phase_of(ending.pod) == "Failed" and job_name_of(ending.pod) in refilled


def _is_refilled(trail: Trail, job: Object) -> bool:
    """Whether a Job has not failed, and has all its pods without those that have."""
    sound = sum(phase_of(pod) != "Failed" for pod in trail.pods_of[name_of(job)])
    return sound >= pods_wanted(job) and not holds(job, "Failed") and not holds(job, "FailureTarget")


def passed_deadline(trail: Trail, end: Object) -> Cause | None:
    late = [job for job in trail.jobs or () if condition(job, "Failed").get("reason") == "DeadlineExceeded"]
    if not late and end.get("reason") != "DeadlineExceeded":
        return None
    seconds = dig(late[0] if late else trail.top, "spec", "activeDeadlineSeconds")
    message = f"it passed its deadline of {seconds} s."
    return Cause("deadline", State.FAILED, message, MORE_TIME)


def without_a_pod(trail: Trail, end: Object) -> Cause:
    """What the controllers say of a failure whose pod is gone, or can't be seen."""
    failed = {name_of(job): condition(job, "Failed") for job in trail.jobs or () if holds(job, "Failed")}
    first = min(failed, key=lambda name: moment(failed[name].get("lastTransitionTime")), default="")
    said = sentence(failed.get(first, end).get("message") or end.get("reason"))
    message = f"its Job {first} failed: {said}" if first else said
    if trail.pods is None:
        return Cause("unseen", State.FAILED, message, "Ask for the permission to read its pods.")
    remedy = "With restartPolicy: Never, as on the bundle's runtimes, one that crashes stays."
    return Cause("failed", State.FAILED, message, f"The pod is gone. {remedy}")


def _log(trail: Trail, ending: Ending) -> list[str]:
    """Its last lines, up to the program's end. If the log is gone, the pod's status may have a copy."""
    if not ending.container:
        return []
    pod, previous = ending.pod, ending.is_earlier_run
    try:
        text = trail.read(lambda: trail.live.log(pod, ending.container, _FETCHED, previous=previous)) or ""
    except TrainstackError:  # The API server waits for a kubelet that hangs.
        trail.unseen[f"The log of {name_of(pod)}: no answer came."] = None
        text = ""
    if not text.strip() or text.startswith("unable to retrieve container logs"):
        text = str(ending.end.get("message", ""))
    return programs_lines(text.split("\n"))
