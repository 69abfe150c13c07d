"""The `scheduling` fields that Trainer 2.4 has on a runtime, on its JobSet and on each Job."""

from __future__ import annotations

from typing import Any

from trainstack.documents import dig
from trainstack.kube.builtin.dsl import (
    INT32,
    TEXT,
    exactly_one_of,
    keyed,
    list_of,
    record,
    set_of,
    text,
    where,
)
from trainstack.kube.openapi.node import Condition, Schema

_SETTINGS = ("schedulingPolicy", "schedulingConstraints", "disruptionMode")
_NO_SETTINGS = "schedulingPolicy, schedulingConstraints and disruptionMode can't be set"
_DISRUPTION = record(all=record(), single=record())
_CLAIM = record("name", name=text(1), resourceClaimName=TEXT, resourceClaimTemplateName=TEXT)


def of_job() -> Schema:
    return record(**_settings(_policy("minCount"), _DISRUPTION), resourceClaims=keyed(_CLAIM, 4))


def of_jobset() -> Schema:
    # The CRD repeats the minimum of `minCount` as a rule, which can never be the only failure.
    job = record(**_settings(_chosen(_policy("minCount")), _DISRUPTION), resourceClaims=list_of(_CLAIM, 4))
    return _groups(job, _DISRUPTION, most_groups=50, longest_name=256)


def of_runtime() -> Schema:
    disruption = where(_DISRUPTION, exactly_one_of("single", "all"))
    source = exactly_one_of("resourceClaimName", "resourceClaimTemplateName")
    claims = where(keyed(_CLAIM, 4), Condition(lambda each: all(map(source.holds, each)), source.message))
    policy = where(_chosen(_policy("minCount")), _unset("minCount", "Trainer takes it from numNodes"))
    job = record(**_settings(policy, disruption), resourceClaims=claims)
    once = Condition(_targets_differ, "Two entries of 'replicatedJobs' target the same job. Keep it in one.")
    return where(_groups(job, disruption, most_groups=8, longest_name=253), once)


def starts_in_order(jobset: Any) -> bool:
    """Whether a JobSet's spec makes some job wait for another."""
    ordered = dig(jobset, "startupPolicy", "startupPolicyOrder") == "InOrder"
    return ordered or any(job.get("dependsOn") for job in dig(jobset, "replicatedJobs", default=()))


JOBSET_CONDITION = Condition(
    lambda spec: (
        "scheduling" not in spec or spec["scheduling"].get("replicatedJobs") or not starts_in_order(spec)
    ),
    "Jobs that start in order can't be one gang. List them apart under 'scheduling.replicatedJobs'.",
    ("scheduling",),
)


def runtime_conditions() -> list[Condition]:
    """What a runtime's spec may not hold beside `scheduling`."""
    owned = "beside 'spec.scheduling', as Trainer sets it. Remove it."
    forbidden = {
        "'podGroupPolicy' can't be set beside 'scheduling'. Keep one.": lambda spec: "podGroupPolicy" in spec,
        f"The JobSet can't have 'scheduling' {owned}": lambda spec: "scheduling" in _jobset(spec),
        f"A Job can't have 'scheduling' {owned}": lambda spec: _a_job_has(spec, "scheduling"),
        f"A pod can't have 'schedulingGroup' {owned}": lambda spec: _a_job_has(
            spec, "template", "spec", "schedulingGroup"
        ),
        JOBSET_CONDITION.message: lambda spec: (
            _is_one_gang(spec["scheduling"]) and starts_in_order(_jobset(spec))
        ),
    }
    return [_with_scheduling(found, message) for message, found in forbidden.items()]


def _with_scheduling(found: Any, message: str) -> Condition:
    return Condition(lambda spec: "scheduling" not in spec or not found(spec), message)


def _jobset(spec: Any) -> Any:
    return dig(spec, "template", "spec", default={})


def _a_job_has(spec: Any, *path: str) -> bool:
    return any(
        dig(job, "template", "spec", *path) is not None for job in _jobset(spec).get("replicatedJobs", ())
    )


def _is_one_gang(scheduling: Any) -> bool:
    if "schedulingPolicy" in scheduling:
        return "gang" in scheduling["schedulingPolicy"]
    return not scheduling.get("replicatedJobs")


def _targets_differ(scheduling: Any) -> bool:
    targets = [
        name for entry in scheduling.get("replicatedJobs", ()) for name in set(entry["targetReplicatedJobs"])
    ]
    return len(targets) == len(set(targets))


def _groups(job: Schema, disruption: Schema, *, most_groups: int, longest_name: int) -> Schema:
    """Settings for the whole JobSet, or else for groups of its replicated jobs."""
    policy = where(_chosen(_policy("minGroupCount")), _unset("minGroupCount", "it is not supported yet"))
    settings = _settings(policy, disruption)
    targets = where(set_of(text(most=longest_name), 50), minItems=1)
    group = where(
        record("targetReplicatedJobs", targetReplicatedJobs=targets, job=job, **settings),
        Condition(
            lambda entry: "job" not in entry or (len(entry["targetReplicatedJobs"]) == 1 and _is_bare(entry)),
            f"With 'job', there must be exactly one target, and {_NO_SETTINGS}.",
        ),
    )
    return where(
        record(replicatedJobs=list_of(group, most_groups), **settings),
        Condition(
            lambda top: not top.get("replicatedJobs") or _is_bare(top),
            f"With 'replicatedJobs', {_NO_SETTINGS}.",
        ),
    )


def _is_bare(entry: Any) -> bool:
    return not any(name in entry for name in _SETTINGS)


def _settings(policy: Schema, disruption: Schema) -> dict[str, Schema]:
    constraints = record(topology=list_of(record("key", key=text(1)), 1))
    return dict(zip(_SETTINGS, (policy, constraints, disruption), strict=True))


def _policy(count: str) -> Schema:
    return record(basic=record(), gang=record(**{count: where(INT32, minimum=1)}))


def _chosen(policy: Schema) -> Schema:
    return where(policy, exactly_one_of("basic", "gang"))


def _unset(count: str, reason: str) -> Condition:
    return Condition(lambda policy: count not in policy.get("gang", ()), f"Remove 'gang.{count}': {reason}.")
