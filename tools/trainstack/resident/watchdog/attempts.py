"""Decides, attempt by attempt, what a JobSet's status should say."""

import re
from collections.abc import Collection
from dataclasses import dataclass, field, replace

from ..client import Object
from ..facts import Pod, condition, conditions_with, holding, seconds

PROGRESS_SECONDS = 600
MOST_FRUITLESS = 20

_PRESSURE = re.compile(r"The node was low on resource: ([-\w]+)\.(?: Threshold quantity: (\S+),)?")
_USE = re.compile(r"was using (\S+), request is (\S+),")
_MUCH = {"ephemeral-storage": 2**30, "memory": 8 * 2**30}


@dataclass(frozen=True)
class Job:
    namespace: str
    name: str
    uid: str
    attempt: int = -1
    pods: dict[str, Pod] = field(default_factory=dict)
    """Those of this attempt, by slot."""
    counted: int | None = None
    """The restarts that had counted when this attempt began, if that is known."""
    fruitless: int = 0
    was_evicted: bool = False
    """Whether a node that ran low ended the attempt before."""
    unwritten: dict[str, tuple[str, str]] = field(default_factory=dict)
    checked: float = 0


def begin(job: Job, attempt: int, jobset: Object) -> Job:
    """Judges the attempt that is over. `jobset` is empty if it could not be read."""
    counted = jobset.get("status", {}).get("restartsCountTowardsMax", 0) if jobset else None
    pods, new = job.pods.values(), replace(job, attempt=attempt, pods={}, counted=counted)
    if attempt != job.attempt + 1:
        return replace(new, fruitless=0, was_evicted=False)
    was_evicted = any(_PRESSURE.match(pod.disruption) for pod in pods)
    if not (pods and all(pod.started for pod in pods)):
        return replace(new, was_evicted=was_evicted or job.was_evicted)
    new = replace(new, was_evicted=was_evicted)
    if counted is None or counted != job.counted or not _end(pods) or _made_progress(pods):
        return replace(new, fruitless=0)
    if seconds(condition(jobset, "Suspended").get("lastTransitionTime")) >= int(_end(pods)):
        return new
    new = replace(new, fruitless=job.fruitless + 1)
    if new.fruitless < MOST_FRUITLESS:
        return new
    last = min(pods, key=lambda pod: (not pod.disruption, not pod.stopped, not pod.lost, pod.lost))
    cause = last.disruption or last.stopped or "It was deleted, or it failed."
    message = (
        f"{new.fruitless} attempts in a row ended within {PROGRESS_SECONDS // 60} minutes of their start."
        f" The last lost the pod {_place(last)}: {cause}"
    )
    return _noted(new, "Failed", "NoProgress", message)


def observe(job: Job, pod: Pod) -> Job:
    """Takes in a pod's new state. It may be a pod of an earlier attempt, or from before a suspension."""
    known = job.pods.get(pod.slot)
    is_present = pod.attempt == job.attempt and not (known and known.created > pod.created)
    if is_present:
        if known and known.name == pod.name:  # A pod's last states may lack its earlier times.
            lost = min(pod.lost, known.lost or pod.lost)
            pod = replace(pod, started=pod.started or known.started, lost=lost)
        job = replace(job, pods={**job.pods, pod.slot: pod})
        if pod.lost and _made_progress(job.pods.values()):
            job = replace(job, fruitless=0)
    if _used_much(pod.disruption):
        job = _noted(job, "Failed", "EvictedItself", f"The pod {_place(pod)} was evicted: {pod.disruption}")
    elif is_present and job.was_evicted and _PRESSURE.match(pod.disruption):
        message = f"The pod {_place(pod)} was evicted, as was one of the attempt before: {pod.disruption}"
        job = _noted(job, "Failed", "EvictedItself", message)
    if pod.is_cut:
        told = _end(job.pods.values()) if is_present else pod.lost
        after = f", {pod.finished - told:.0f} s after it was told to stop" if 0 < told < pod.finished else ""
        message = f"The program in the pod {pod.name} was killed{after}."
        job = _noted(job, "SaveCutShort", "Killed", message)
    return job


def new_status(job: Job, jobset: Object, now: float) -> Object:
    """The fields to change. An outcome that the JobSet has already stays."""
    new = {
        kind: said for kind, said in job.unwritten.items() if holding(jobset, kind).get("message") != said[1]
    }
    if is_finished(jobset):
        new.pop("Failed", None)
    end = {"terminalState": "Failed"} if "Failed" in new else {}
    return {"conditions": conditions_with(jobset, new, now), **end} if new else {}


def is_finished(jobset: Object) -> bool:
    return bool(holding(jobset, "Failed") or holding(jobset, "Completed"))


def _noted(job: Job, kind: str, reason: str, message: str) -> Job:
    return replace(job, unwritten={**job.unwritten, kind: (reason, message)})


def _place(pod: Pod) -> str:
    return f"{pod.name} on {pod.node}"


def _end(pods: Collection[Pod]) -> float:
    return min((pod.lost for pod in pods if pod.lost), default=0)


def _made_progress(pods: Collection[Pod]) -> bool:
    latest_start = _end(pods) - PROGRESS_SECONDS
    return all(0 < pod.started < latest_start for pod in pods)


def _used_much(message: str) -> bool:
    """The kubelet names each container that is above its request, even by a few bytes of log."""
    if not (low := _PRESSURE.match(message)) or low[1] not in _MUCH:
        return False
    much = max(_MUCH[low[1]], _amount(low[2] or "0"))
    return any(_amount(used) - _amount(asked) >= much for used, asked in _USE.findall(message))


def _amount(quantity: str) -> float:
    number = quantity.rstrip("mkKMGTPEi")
    unit = quantity[len(number) :].replace("K", "k")
    power = ["m", "", *"kMGTPE"].index(unit[:1]) - 1
    return float(number) * (1024.0 if "i" in unit else 1000.0) ** power
