"""TrainingRuntime and ClusterTrainingRuntime, which share one schema."""

from __future__ import annotations

from typing import Any

from trainstack.documents import dig
from trainstack.kube.builtin import jobset, scheduling
from trainstack.kube.builtin.dsl import (
    BOOL,
    COUNT,
    INT,
    INT32,
    INT_OR_TEXT,
    METADATA,
    Release,
    at_least_one,
    at_most_one_of,
    choice,
    keyed,
    list_of,
    record,
    ref,
    set_of,
    text,
    where,
)
from trainstack.kube.openapi.node import Condition, Schema

_SHORT_JOB_NAMES = Condition(
    lambda template: all(
        len(job["name"]) <= 20 for job in dig(template, "spec", "replicatedJobs", default=())
    ),
    "The name of a replicated job may have at most 20 characters. Shorten it.",
)


def schema(release: Release) -> Schema:
    latest = release >= (2, 4)
    template = record(metadata=METADATA, spec=jobset.spec(release))
    spec = record(
        mlPolicy=_ml_policy(release) if release >= (2, 2) else _ml_policy_of_2_1(),
        podGroupPolicy=_pod_group_policy(release),
        template=where(template, _SHORT_JOB_NAMES if latest else None, minProperties=1),
        scheduling=scheduling.of_runtime() if latest else None,
    )
    return record(spec=where(spec, *(scheduling.runtime_conditions() if latest else ()), minProperties=1))


def _ml_policy(release: Release) -> Schema:
    policies = {
        "torch": record(envInjection=_env_injection() if release >= (2, 3) else None),
        "mpi": _mpi(release),
        "jax": record(),
        "xgboost": record(),
        "flux": record(numProcPerNode=where(INT32, at_least_one("numProcPerNode"), default=1)),
    }
    return where(record(numNodes=INT32, **policies), at_most_one_of(*policies))


def _ml_policy_of_2_1() -> Schema:
    metrics = list_of(ref("autoscaling.v2.MetricSpec"))
    processes = Condition(_is_process_count, "'numProcPerNode' must be auto, cpu, gpu or a positive integer.")
    torch = record(
        numProcPerNode=where(INT_OR_TEXT, processes, default="auto"),
        elasticPolicy=record(minNodes=INT32, maxNodes=INT32, maxRestarts=INT32, metrics=metrics),
    )
    fixed_or_elastic = Condition(
        lambda policy: "numNodes" not in policy or "elasticPolicy" not in policy.get("torch", ()),
        "'numNodes' can't be set beside 'torch.elasticPolicy'. Keep one.",
    )
    return where(
        record(numNodes=INT32, torch=torch, mpi=_mpi((2, 1))),
        fixed_or_elastic,
        at_most_one_of("torch", "mpi"),
    )


def _is_process_count(value: Any) -> bool:
    return value in ("auto", "cpu", "gpu") if isinstance(value, str) else value > 0


def _env_injection() -> Schema:
    not_node = Condition(
        lambda names: "node" not in names, "Remove 'node': it always gets the PET_* variables."
    )
    target = record(
        "jobName containerNames",
        jobName=text(1, 253),
        containerNames=where(set_of(text(most=63), 8), not_node, minItems=1),
    )
    return record(targets=keyed(target, 16, by="jobName"))


def _mpi(release: Release) -> Schema:
    return record(
        mpiImplementation=choice("OpenMPI", "", default="OpenMPI"),
        numProcPerNode=where(INT32, at_least_one("numProcPerNode") if release >= (2, 4) else None, default=1),
        runLauncherAsNode=where(BOOL, default=False),
        sshAuthMountPath=text(most=4096 if release >= (2, 2) else None, default="/root/.ssh"),
    )


def _pod_group_policy(release: Release) -> Schema:
    topology = record(mode=choice("hard", "soft", default="hard"), highestTierAllowed=where(INT, default=1))
    schedulers = {
        "coscheduling": record(
            scheduleTimeoutSeconds=where(COUNT if release >= (2, 4) else INT32, default=60)
        ),
        "volcano": record(networkTopology=topology),
    }
    return where(record(**schedulers), at_most_one_of(*schedulers) if release >= (2, 4) else None)
