"""The little that is kept of a pod, and the reading and writing of conditions."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime

from .client import Object

JOBSET_LABEL = "jobset.sigs.k8s.io/"
PROGRAM, AGENT, GATE, VERDICT = "node", "trainstack-agent", "trainstack-gate", "trainstack-verdict"
_LONGEST = 1000
_LOST, _KILLED, _STOPPED = 75, 137, 143
# The kubelet makes up an exit code for a container that it has removed, or never started.
_UNKNOWN = "ContainerStatusUnknown"
_OF_LAUNCHERS = ("mpi-hostfile", "flux-install")


@dataclass(frozen=True)
class Exit:
    """How a container failed."""

    container: str
    code: int
    at: float = 0
    reason: str = ""
    memory: str = ""
    """The container's limit."""
    was_stopped: bool = False
    order: int = 0
    """How many of the job's programs ended before it, as far as the agents know."""


@dataclass(frozen=True)
class Pod:
    """Times are seconds since 1970, and 0 for what has not happened."""

    name: str
    slot: str = ""
    """The pod that replaces it after a suspension has the same."""
    attempt: int = 0
    """Its JobSet's count of restarts."""
    node: str = ""
    created: float = 0
    placed: float = 0
    """When the scheduler gave it its node, or first found none."""
    started: float = 0
    finished: float = 0
    """When its program ended."""
    lost: float = 0
    """When it was told to go, or failed."""
    ended: float = 0
    """When it gave its node back. While it is being deleted, `deadline` is the latest that this can be."""
    deadline: float = 0
    gpus: int = 0
    no_room: str = ""
    disruption: str = ""
    taken: str = ""
    """The reason of that disruption."""
    stopped: str = ""
    is_cut: bool = False
    has_launcher: bool = False
    """Whether one pod of its job fails for the ranks of all."""
    exit: Exit | None = None


def pod_of(pod: Object, now: float, *, is_gone: bool = False, gpu_resource: str = "") -> Pod:
    metadata, status = pod["metadata"], pod.get("status", {})
    scheduled = condition(pod, "PodScheduled")
    disruption = holding(pod, "DisruptionTarget") or holding(pod, "TerminatedByKueue")
    state = _state(status.get("containerStatuses"), program_of(pod["spec"]))
    run = state.get("running") or state.get("terminated") or {}
    report = _report(_state(status.get("initContainerStatuses"), AGENT))
    finished = seconds(run.get("finishedAt"))
    deadline = seconds(metadata.get("deletionTimestamp"))
    told = deadline and deadline - metadata.get("deletionGracePeriodSeconds", 0)
    has_failed = status.get("phase") == "Failed" or (is_gone and status.get("phase") != "Succeeded")
    losses = (told, seconds(disruption.get("lastTransitionTime")), (finished or now) if has_failed else 0)
    has_no_room = scheduled.get("reason") == "Unschedulable" and not pod["spec"].get("schedulingGates")
    was_killed = run.get("exitCode") == _KILLED and run.get("reason") not in ("OOMKilled", _UNKNOWN)
    is_over = is_gone or status.get("phase") in ("Failed", "Succeeded")
    return Pod(
        name=metadata["name"],
        slot=metadata.get("generateName") or metadata["name"],
        attempt=int(metadata["labels"].get(f"{JOBSET_LABEL}restart-attempt", 0)),
        node=pod["spec"].get("nodeName", ""),
        created=seconds(metadata["creationTimestamp"]),
        placed=seconds(scheduled.get("lastTransitionTime")),
        started=seconds(run.get("startedAt")),
        finished=finished,
        lost=min(filter(None, losses), default=0),
        ended=_last_end(status) or min(int(now), deadline or now) if is_over else 0,
        deadline=deadline,
        gpus=gpus_of(pod["spec"], gpu_resource),
        no_room=short(scheduled.get("message") or "Unschedulable") if has_no_room else "",
        disruption=short(disruption.get("message") or status.get("message")),
        taken=disruption.get("reason") or status.get("reason", ""),
        stopped=short(report.get("stopped")),
        is_cut=bool(report.get("cutShort") or (report.get("stopped") and was_killed)),
        has_launcher=any(each["name"] in _OF_LAUNCHERS for each in pod["spec"].get("volumes", ())),
        exit=min(_exits(pod, report, told), key=lambda each: each.at, default=None),
    )


def program_of(spec: Object) -> str:
    """The name of the container that does a pod's work."""
    names = [each["name"] for each in spec["containers"]]
    return PROGRAM if PROGRAM in names else str(names[0])


def gpus_of(spec: Object, resource: str) -> int:
    """Of `resource`, and of any that is called VENDOR/gpu."""
    limits = (each.get("resources", {}).get("limits", {}) for each in spec.get("containers", ()))
    amounts = (str(count) for each in limits for name, count in each.items() if is_gpu(name, resource))
    return int(sum(map(amount, amounts)))


def is_gpu(name: str, resource: str) -> bool:
    return name == resource or name.endswith("/gpu")


def amount(quantity: str) -> float:
    """As in 8, 500m or 2Gi."""
    number = quantity.rstrip("mkKMGTPEi")
    unit = quantity[len(number) :].replace("K", "k")
    power = ["m", "", *"kMGTPE"].index(unit[:1]) - 1
    return float(number) * (1024.0 if "i" in unit else 1000.0) ** power


def _last_end(status: Object) -> float:
    """0 if a container's end is not known."""
    states = [each.get("state", {}) for each in statuses_of(status)]
    ends = [seconds(each["terminated"].get("finishedAt")) for each in states if "terminated" in each]
    return 0 if any("running" in each for each in states) else max(ends, default=0)


def statuses_of(status: Object) -> list[Object]:
    return [*(status.get("initContainerStatuses") or ()), *(status.get("containerStatuses") or ())]


def _exits(pod: Object, report: Object, told: float) -> Iterator[Exit]:
    """Sidecars are left out, as each is stopped at the end of its pod."""
    starters = (each for each in pod["spec"].get("initContainers", ()) if not each.get("restartPolicy"))
    specs = {each["name"]: each for each in (*starters, *pod["spec"]["containers"])}
    for each in statuses_of(pod.get("status", {})):
        name, end = each["name"], each.get("state", {}).get("terminated") or {}
        code, reason, at = end.get("exitCode"), end.get("reason", ""), seconds(end.get("finishedAt"))
        is_a_verdict = name in (AGENT, VERDICT) or (name == GATE and code == _LOST)
        if code and name in specs and reason != _UNKNOWN and not is_a_verdict:
            by_times = at > told if told else code == _STOPPED
            was_stopped = bool(report.get("stopped")) if report else by_times
            memory = specs[name].get("resources", {}).get("limits", {}).get("memory", "")
            order = report["order"] if isinstance(report.get("order"), int) else 0
            yield Exit(name, code, at, reason, memory, was_stopped and reason != "OOMKilled", order)


def _state(statuses: list[Object] | None, name: str) -> Object:
    return next((each.get("state", {}) for each in statuses or () if each["name"] == name), {})


def _report(state: Object) -> Object:
    try:
        return dict(json.loads(state["terminated"]["message"]))
    except (KeyError, TypeError, ValueError):
        return {}


def short(text: object) -> str:
    return str(text or "").strip()[:_LONGEST]


def seconds(time: str | None) -> float:
    return max(datetime.fromisoformat(time).timestamp(), 0) if time else 0


def stamp(time: float) -> str:
    return datetime.fromtimestamp(time, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def condition(item: Object, kind: str) -> Object:
    return next((each for each in item.get("status", {}).get("conditions", ()) if each["type"] == kind), {})


def holding(item: Object, kind: str) -> Object:
    """The condition, if it is true."""
    return found if (found := condition(item, kind)).get("status") == "True" else {}


def conditions_with(item: Object, new: dict[str, tuple[str, str]], now: float) -> list[Object]:
    """`new` has the reason and the message of each type that becomes true."""
    kept = [each for each in item.get("status", {}).get("conditions", ()) if each["type"] not in new]
    true = {"status": "True", "lastTransitionTime": stamp(now)}
    return kept + [
        {"type": kind, **true, "reason": why, "message": said} for kind, (why, said) in new.items()
    ]
