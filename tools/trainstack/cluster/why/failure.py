"""Which pod of a job failed first, and of what."""

import signal
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from trainstack.cluster.checks import some
from trainstack.cluster.live import condition, container_of, holds, name_of
from trainstack.cluster.node_health import faults
from trainstack.cluster.why import logs
from trainstack.cluster.why.model import Cause, State, sentence
from trainstack.cluster.why.starting import IN_PLACE, statuses_of
from trainstack.cluster.why.trail import Trail, job_name_of, moment, phase_of, pods_wanted
from trainstack.documents import dig
from trainstack.kube.manifest import Object, maps_in

_KILLED, _STOPPED = 128 + signal.SIGKILL, 128 + signal.SIGTERM
_NO_COMMAND = (126, 127)
_NOT_STARTED = ("StartError", "ContainerCannotRun")
_UNKNOWN = ("ContainerStatusUnknown", IN_PLACE)
"""The kubelet makes up the exit code 137 for a container that it has removed, or never started."""
_OVERTAKING = timedelta(seconds=60)
"""A peer's pod can end this long before that of the rank which it lost."""
_MOST_LOGS = 32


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
    def was_stopped(self) -> bool:
        """Whether it was told to end, as the peers of a failed pod are."""
        if not self.container or self.end.get("reason") == "OOMKilled":
            return False
        metadata = self.pod["metadata"]
        if not metadata.get("deletionTimestamp"):
            return self.code == _STOPPED
        grace = timedelta(seconds=metadata.get("deletionGracePeriodSeconds", 0))
        return self.at > moment(metadata["deletionTimestamp"]) - grace


def first_failure(trail: Trail) -> Cause | None:
    """Its state is RUNNING if the job has got over it."""
    endings = sorted((each for pod in trail.pods or () for each in _endings(pod)), key=_order)
    if not endings:
        return None
    refilled = _refilled_jobs(trail)
    lasting = [each for each in endings if not _has_recovered(each, refilled)]
    if lasting:  # What the job got over well before is no cause of this failure.
        since = min(each.at for each in lasting)
        endings = [each for each in endings if since - each.at <= _OVERTAKING]
    first, lines = _culprit(trail, endings)
    cause = _described(trail, first, lines)
    peers = list({name_of(each.pod): None for each in endings if each.pod is not first.pod})
    details = [*cause.details, f"Its peers followed: {some(peers)}."] if peers else list(cause.details)
    if (node := first.pod["spec"].get("nodeName")) and (bad := faults(trail.get("v1", "Node", node) or {})):
        details.append(f"Its node reports {', '.join(each.text for each in bad)}.")
    if (error := logs.own_error(lines)) and error not in lines[-logs.SHOWN :]:
        details.append(f"Further up, its log says: {logs.shown(trail, error)}")
    if not lasting:
        cause = replace(cause, state=State.RUNNING, message=f"earlier, {cause.message}")
    log = tuple(logs.shown(trail, line) for line in lines[-logs.SHOWN :])
    return replace(cause, details=tuple(details), log=log)


def _endings(pod: Object) -> Iterator[Ending]:
    taken = condition(pod, "DisruptionTarget")
    if taken.get("status") == "True" and phase_of(pod) != "Succeeded":
        yield Ending(moment(taken.get("lastTransitionTime")), pod, "", taken)
        return
    if phase_of(pod) == "Failed" and dig(pod, "status", "reason"):  # The kubelet has turned it out.
        yield Ending(moment(dig(pod, "status", "startTime")), pod, "", pod["status"])
        return
    sidecars = {
        each["name"] for each in maps_in(pod["spec"].get("initContainers")) if each.get("restartPolicy")
    }
    for status in statuses_of(pod):
        now, before = dig(status, "state", "terminated"), dig(status, "lastState", "terminated")
        end = now or before or {}
        is_routine = now and status["name"] in sidecars  # A sidecar is stopped at the end of its pod.
        if end.get("exitCode") and end.get("reason") not in _UNKNOWN and not is_routine:
            yield Ending(moment(end.get("finishedAt")), pod, status["name"], end, is_earlier_run=not now)


def _order(ending: Ending) -> tuple[bool, datetime, bool]:
    """Times are whole seconds. Of pods that ended together, one that was killed didn't follow another."""
    return ending.was_stopped, ending.at, ending.code != _KILLED


def _culprit(trail: Trail, endings: list[Ending]) -> tuple[Ending, list[str]]:
    """The first to end, unless its log says that it lost a peer, and that of one soon after it doesn't."""
    first = endings[0]
    rivals = [each for each in endings[1:] if not each.was_stopped and each.at - first.at <= _OVERTAKING]
    # The status has the end of each log, which saves reading those of a thousand peers.
    rivals.sort(key=lambda each: logs.lost_a_peer(str(each.end.get("message", "")).splitlines(), each.code))
    for ending in (first, *rivals[:_MOST_LOGS]):
        lines = _log(trail, ending)
        if not logs.lost_a_peer(lines, ending.code) or ending.end.get("reason") == "OOMKilled":
            return ending, lines
    return first, _log(trail, first)


def _log(trail: Trail, ending: Ending) -> list[str]:
    if not ending.container:
        return []
    return logs.last_lines(trail, ending.pod, ending.container, ending.end, previous=ending.is_earlier_run)


def _described(trail: Trail, ending: Ending, lines: list[str]) -> Cause:
    pod, end = ending.pod, ending.end
    who = f"the pod {name_of(pod)} on {pod['spec'].get('nodeName', 'no node')}"
    again = " Then submit the job again."
    if not ending.container:
        message = f"the cluster took {who}: {sentence(end.get('message') or end.get('reason'))}"
        if not holds(pod, "DisruptionTarget"):  # As for a full emptyDir, which counts as a failure.
            return Cause("evicted", State.STUCK, message, f"Correct that.{again}")
        return Cause(
            "evicted", State.WAITING, message, "On the bundle's runtimes, the job restarts by itself."
        )
    code, worker = ending.code, logs.worker_of(lines)
    when = end.get("finishedAt")
    details = (f"Its container {ending.container} ended at {when}.",) if when else ()
    if end.get("reason") == "OOMKilled":
        message = f"{who} ran out of memory (OOMKilled){_memory_limit(ending)}."
        remedy = "Give it more memory in resourcesPerNode, or use less. Files in /dev/shm count too."
        return Cause("out-of-memory", State.STUCK, message, remedy + again, details)
    missing = logs.no_program(lines, is_by_shell=(worker[1] if worker else code) in _NO_COMMAND)
    if end.get("reason") in _NOT_STARTED or code in _NO_COMMAND or missing:
        said = missing or (lines[-1] if lines else f"it exited with the code {code}")
        message = f"the command of {who} can't be run: {sentence(logs.shown(trail, said))}"
        remedy = "Correct the command, or use an image that has it."
        return Cause("bad-command", State.STUCK, message, remedy + again, details)
    if logs.no_gpu_memory(lines):
        remedy = "Use a smaller batch, or shard the model over more GPUs."
        return Cause(
            "out-of-memory", State.STUCK, f"{who} ran out of memory on a GPU.", remedy + again, details
        )
    how = f"its process of local rank {worker[0]} {_exit(worker[1])}" if worker else f"it {_exit(code)}"
    read = trail.kubectl(f"logs {name_of(pod)} -c {ending.container}{' --previous' * ending.is_earlier_run}")
    if logs.lost_a_peer(lines, code) or ending.was_stopped:
        message = f"{who} lost a peer or was stopped, and {how}. No pod that failed before it is left."
        remedy = f"Read {read}, and check the network. `holdFailureSeconds` keeps the pod that crashes first."
        return Cause("crash", State.STUCK, message, remedy, details)
    return Cause(
        "crash", State.STUCK, f"{who} failed first: {how}.", f"Read {read}, and correct it.{again}", details
    )


def _exit(code: int) -> str:
    """A shell gives 128 and the signal's number, and torchrun its negative."""
    number = -code if code < 0 else code - 128
    name = next((each.name for each in signal.Signals if each == number), None)
    return f"ended with exit code {code} ({name})" if name else f"ended with exit code {code}"


def _memory_limit(ending: Ending) -> str:
    limit = dig(container_of(ending.pod, ending.container), "resources", "limits", "memory")
    return f", with a limit of {limit}" if limit else ", with no limit but its node's"


def _has_recovered(ending: Ending, refilled: set[str]) -> bool:
    """Whether the container runs again, or its Job has replaced the pod."""
    if ending.is_earlier_run:
        return any(
            each["name"] == ending.container and "running" in each["state"]
            for each in statuses_of(ending.pod)
        )
    return phase_of(ending.pod) == "Failed" and job_name_of(ending.pod) in refilled


def _refilled_jobs(trail: Trail) -> set[str]:
    """The Jobs that have not failed, and have all their pods without those that have."""

    def is_refilled(job: Object) -> bool:
        sound = sum(phase_of(pod) != "Failed" for pod in trail.pods_of(name_of(job)))
        return sound >= pods_wanted(job) and not holds(job, "Failed") and not holds(job, "FailureTarget")

    return {name_of(job) for job in trail.jobs or () if is_refilled(job)}


def passed_deadline(trail: Trail, end: Object) -> Cause | None:
    late = [job for job in trail.jobs or () if condition(job, "Failed").get("reason") == "DeadlineExceeded"]
    if not late and end.get("reason") != "DeadlineExceeded":
        return None
    seconds = dig(late[0] if late else trail.top, "spec", "activeDeadlineSeconds")
    message = f"it passed its deadline of {seconds} s."
    return Cause("deadline", State.FAILED, message, "Submit it again with a larger activeDeadlineSeconds.")


def without_a_pod(trail: Trail, end: Object) -> Cause:
    """What the controllers say of a failure whose pod is gone, or can't be seen."""
    failed = [job for job in trail.jobs or () if holds(job, "Failed")]
    job = min(
        failed, key=lambda each: moment(condition(each, "Failed").get("lastTransitionTime")), default=None
    )
    said = sentence((condition(job, "Failed") if job else end).get("message") or end.get("reason"))
    message = f"its Job {name_of(job)} failed: {said}" if job else said
    if trail.pods is None:
        return Cause("unseen", State.FAILED, message, "Ask for the permission to read its pods.")
    remedy = (
        "The pod is gone. With restartPolicy: Never, as on the bundle's runtimes, one that crashes stays."
    )
    return Cause("failed", State.FAILED, message, remedy)
