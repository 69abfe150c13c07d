"""JobSet, as it comes with each version of Trainer."""

from typing import Any

from trainstack.documents import dig
from trainstack.kube.openapi.node import Condition, Schema
from trainstack.trainer.schemas.dsl import (
    BOOL,
    COUNT,
    INT,
    INT32,
    TEXT,
    choice,
    keyed,
    list_of,
    record,
    ref,
    text,
    where,
)
from trainstack.trainer.versions import Behaviour, TrainerVersion

JOB_COUNTS = ("active", "failed", "ready", "succeeded", "suspended")


def schema(version: TrainerVersion) -> Schema:
    return record(spec=spec(version), status=_status())


def spec(version: TrainerVersion) -> Schema:
    fields = record(
        replicatedJobs=keyed(_replicated_job()),
        network=record(enableDNSHostnames=BOOL, publishNotReadyAddresses=BOOL, subdomain=TEXT),
        successPolicy=record("operator", operator=choice("All", "Any"), targetReplicatedJobs=list_of(TEXT)),
        failurePolicy=_failure_policy(version),
        startupPolicy=record("startupPolicyOrder", startupPolicyOrder=choice("AnyOrder", "InOrder")),
        coordinator=record("replicatedJob", replicatedJob=TEXT, jobIndex=INT, podIndex=INT),
        suspend=BOOL,
        managedBy=TEXT,
        ttlSecondsAfterFinished=COUNT,
        volumeClaimPolicies=list_of(_claim_policy(), 50)
        if version.has(Behaviour.JOBSET_CLAIMS_VOLUMES)
        else None,
    )
    order = Condition(
        _has_one_way_to_order,
        "With startupPolicyOrder InOrder there must be replicatedJobs, and none may have 'dependsOn'.",
    )
    return where(fields, order)


def _has_one_way_to_order(value: Any) -> bool:
    if dig(value, "startupPolicy", "startupPolicyOrder") != "InOrder":
        return True
    return "replicatedJobs" in value and not any("dependsOn" in job for job in value["replicatedJobs"])


def _replicated_job() -> Schema:
    return record(
        "name template",
        name=TEXT,
        groupName=text(default="default"),
        replicas=where(INT32, default=1),
        dependsOn=keyed(record("name status", name=TEXT, status=choice("Ready", "Complete")), 5),
        template=ref("batch.v1.JobTemplateSpec"),
    )


def _failure_policy(version: TrainerVersion) -> Schema:
    actions = ["FailJobSet", "RestartJobSet", "RestartJobSetAndIgnoreMaxRestarts"]
    if version.has(Behaviour.JOBSET_RESTARTS_ONE_JOB):
        actions += ["RestartJob", "RestartJobAndIgnoreMaxRestarts"]
    strategies = ["Recreate", "BlockingRecreate"]
    if version.has(Behaviour.JOBSET_RESTARTS_IN_PLACE):
        strategies.append("InPlaceRestart")
    rule = record(
        "name action",
        name=TEXT,
        action=choice(*actions),
        onJobFailureReasons=list_of(TEXT),
        onJobFailureMessagePatterns=list_of(TEXT),
        targetReplicatedJobs=list_of(TEXT),
    )
    return record(
        maxRestarts=INT32, restartStrategy=choice(*strategies, default="Recreate"), rules=list_of(rule)
    )


def _claim_policy() -> Schema:
    return where(
        record(
            templates=list_of(ref("PersistentVolumeClaim"), 50),
            retentionPolicy=record(whenDeleted=choice("Delete", "Retain", default="Delete")),
        ),
        Condition(
            _claims_are_local, "A policy needs 'templates', each with 'metadata' that has no namespace."
        ),
    )


def _claims_are_local(policy: Any) -> bool:
    claims = policy.get("templates", [{}])
    return all("metadata" in claim and not claim["metadata"].get("namespace") for claim in claims)


def _status() -> Schema:
    job = record(
        " ".join(("name", *JOB_COUNTS)),
        name=TEXT,
        jobRestarts=list_of(INT32, 1024),
        jobRestartsCountTowardsMax=list_of(INT32, 1024),
        **dict.fromkeys(JOB_COUNTS, INT32),
    )
    return record(
        conditions=keyed(ref("meta.v1.Condition"), by="type"),
        replicatedJobsStatus=keyed(job),
        restarts=INT32,
        restartsCountTowardsMax=INT32,
        currentInPlaceRestartAttempt=COUNT,
        previousInPlaceRestartAttempt=COUNT,
        terminalState=TEXT,
    )
