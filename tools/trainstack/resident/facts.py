"""The little that is kept of a pod, and the reading and writing of conditions."""

import json
from dataclasses import dataclass
from datetime import UTC, datetime

from .client import Object

JOBSET_LABEL = "jobset.sigs.k8s.io/"
_LONGEST = 1000


@dataclass(frozen=True)
class Pod:
    """Times are seconds since 1970, and 0 for what has not happened."""

    name: str
    slot: str
    """The pod that replaces it after a suspension has the same."""
    attempt: int
    node: str
    created: float
    placed: float
    """When the scheduler gave it its node, or first found none."""
    started: float
    finished: float
    lost: float
    """When it was told to go, or failed."""
    no_room: str
    disruption: str
    stopped: str
    is_cut: bool


def pod_of(pod: Object, now: float, *, is_gone: bool = False) -> Pod:
    metadata, status = pod["metadata"], pod.get("status", {})
    scheduled, disruption = condition(pod, "PodScheduled"), holding(pod, "DisruptionTarget")
    state = _state(status.get("containerStatuses"), "node")
    run = state.get("running") or state.get("terminated") or {}
    report = _report(_state(status.get("initContainerStatuses"), "trainstack-agent"))
    finished = seconds(run.get("finishedAt"))
    deadline = seconds(metadata.get("deletionTimestamp"))
    losses = (
        deadline and deadline - metadata.get("deletionGracePeriodSeconds", 0),
        seconds(disruption.get("lastTransitionTime")),
        (finished or now) if is_gone or status.get("phase") == "Failed" else 0,
    )
    has_no_room = scheduled.get("reason") == "Unschedulable" and not pod["spec"].get("schedulingGates")
    # The kubelet makes up the same code for a container that it never started.
    was_killed = run.get("exitCode") == 137 and run.get("reason") not in (
        "OOMKilled",
        "ContainerStatusUnknown",
    )
    return Pod(
        name=metadata["name"],
        slot=metadata.get("generateName") or metadata["name"],
        attempt=int(metadata["labels"][f"{JOBSET_LABEL}restart-attempt"]),
        node=pod["spec"].get("nodeName", ""),
        created=seconds(metadata["creationTimestamp"]),
        placed=seconds(scheduled.get("lastTransitionTime")),
        started=seconds(run.get("startedAt")),
        finished=finished,
        lost=min(filter(None, losses), default=0),
        no_room=_short(scheduled.get("message") or "Unschedulable") if has_no_room else "",
        disruption=_short(disruption.get("message") or status.get("message")),
        stopped=_short(report.get("stopped")),
        is_cut=bool(report.get("cutShort") or (report.get("stopped") and was_killed)),
    )


def _state(statuses: list[Object] | None, name: str) -> Object:
    return next((each.get("state", {}) for each in statuses or () if each["name"] == name), {})


def _report(state: Object) -> Object:
    try:
        return dict(json.loads(state["terminated"]["message"]))
    except (KeyError, TypeError, ValueError):
        return {}


def _short(text: object) -> str:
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
