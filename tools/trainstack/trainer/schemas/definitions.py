"""The schemas of a TrainJob, of the two kinds of runtime, and of the JobSet that comes with Trainer."""

import re
from typing import Any

from trainstack.documents import dig
from trainstack.kube.openapi.node import Condition, Schema
from trainstack.kube.violations import SchemaRule
from trainstack.trainer.schemas.dsl import (
    BOOL,
    COUNT,
    INT,
    INT32,
    INT64,
    INT_OR_TEXT,
    METADATA,
    TEXT,
    TEXT_MAP,
    TIME,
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
from trainstack.trainer.versions import Behaviour, TrainerVersion

_JOB_COUNTS = ("active", "failed", "ready", "succeeded", "suspended")
_MANAGERS = ("trainer.kubeflow.org/trainjob-controller", "kueue.x-k8s.io/multikueue")
_NAME = re.compile("[a-z]([-a-z0-9]*[a-z0-9])?")
_NAME_CONDITIONS = (
    Condition(
        lambda job: _NAME.fullmatch(job["metadata"].get("name", "a")),
        "A TrainJob's name must consist of lower-case letters, digits and '-', "
        "start with a letter, and not end with '-'.",
        ("metadata", "name"),
        SchemaRule.INVALID_NAME,
    ),
    Condition(
        lambda job: len(job["metadata"].get("name", "")) <= 63,
        "A TrainJob's name may have at most 63 characters. Shorten it.",
        ("metadata", "name"),
        SchemaRule.INVALID_NAME,
    ),
)
_STORAGE_URI = Condition(
    lambda uri: not uri or re.fullmatch("[A-Za-z][A-Za-z0-9+.-]*://.+", uri),
    "'storageUri' must be empty or start with a scheme, as hf://owner/name and s3://bucket/path do.",
)
_SHORT_JOB_NAMES = Condition(
    lambda jobset: all(len(job["name"]) <= 20 for job in dig(jobset, "spec", "replicatedJobs", default=())),
    "The name of a replicated job may have at most 20 characters. Shorten it.",
)
_FIXED_OR_ELASTIC = Condition(
    lambda policy: "numNodes" not in policy or "elasticPolicy" not in policy.get("torch", ()),
    "'numNodes' can't be set beside 'torch.elasticPolicy'. Keep one.",
)


def train_job(version: TrainerVersion) -> Schema:
    job = _TrainJobSchema(version)
    return where(record(spec=job.spec(), status=job.status()), *_NAME_CONDITIONS)


class _TrainJobSchema:
    def __init__(self, version: TrainerVersion) -> None:
        self.has = version.has
        self.name = text(1, self.most(253))
        self.env = keyed(ref("EnvVar"), self.most(128))

    def most(self, limit: int) -> int | None:
        return limit if self.has(Behaviour.LIMITS_SIZES) else None

    def given(self, behaviour: Behaviour, field: Schema) -> Schema | None:
        return field if self.has(behaviour) else None

    def spec(self) -> Schema:
        scheme = _STORAGE_URI if self.has(Behaviour.REFUSES_BARE_STORAGE_URI) else None
        source = record(
            storageUri=where(text(most=self.most(2048)), scheme),
            env=self.env,
            secretRef=ref("LocalObjectReference"),
        )
        runtime = record(
            "name",
            name=self.name,
            apiGroup=text(most=self.most(253), default="trainer.kubeflow.org"),
            kind=text(most=self.most(253), default="ClusterTrainingRuntime"),
        )
        manager = Condition(_MANAGERS.__contains__, f"'managedBy' must be {' or '.join(_MANAGERS)}.")
        return record(
            "runtimeRef",
            runtimeRef=runtime,
            trainer=self.trainer(),
            initializer=record(dataset=source, model=source),
            suspend=where(BOOL, default=False),
            managedBy=where(text(most=self.most(253), default=_MANAGERS[0]), manager),
            activeDeadlineSeconds=self.given(Behaviour.HAS_DEADLINE, where(INT64, minimum=1)),
            **(self.patches() if self.has(Behaviour.HAS_RUNTIME_PATCHES) else {}),
            **(self.overrides() if self.has(Behaviour.HAS_POD_TEMPLATE_OVERRIDES) else {}),
        )

    def trainer(self) -> Schema:
        longest = 2**20 if self.has(Behaviour.TAKES_LONG_WORDS) else 2**16
        words = list_of(text(most=self.most(longest)), self.most(128))
        nodes, processes = INT32, INT32
        if self.has(Behaviour.REFUSES_LOW_COUNTS):
            nodes, processes = COUNT, where(INT32, at_least_one("numProcPerNode"))
        return record(
            image=text(most=self.most(500)),
            command=words,
            args=words,
            env=self.env,
            numNodes=nodes,
            numProcPerNode=INT_OR_TEXT if self.has(Behaviour.HAS_PROCESS_WORDS) else processes,
            resourcesPerNode=ref("ResourceRequirements"),
        )

    def patches(self) -> dict[str, Schema]:
        job = _template(record(template=_template(self.pod_patch())))
        jobset = _template(record(replicatedJobs=keyed(record("name", name=self.name, template=job), 100)))
        patch = record("manager", manager=self.name, time=TIME, trainingRuntimeSpec=record(template=jobset))
        return {"runtimePatches": keyed(patch, 16, by="manager")}

    def overrides(self) -> dict[str, Schema]:
        targets = list_of(record("name", name=self.name))
        override = record("targetJobs", targetJobs=targets, metadata=METADATA, spec=self.pod_patch())
        return {"podTemplateOverrides": list_of(override), "labels": TEXT_MAP, "annotations": TEXT_MAP}

    def pod_patch(self) -> Schema:
        container = record(
            "name",
            name=self.name,
            env=self.env,
            volumeMounts=keyed(ref("VolumeMount"), self.most(128)),
            securityContext=self.given(Behaviour.HAS_RUNTIME_PATCHES, ref("SecurityContext")),
        )
        return record(
            containers=keyed(container, self.most(64)),
            initContainers=keyed(container, self.most(64)),
            volumes=keyed(ref("Volume"), self.most(128)),
            affinity=ref("Affinity"),
            nodeSelector=TEXT_MAP,
            tolerations=list_of(ref("Toleration"), self.most(128)),
            schedulingGates=keyed(ref("PodSchedulingGate"), self.most(16)),
            imagePullSecrets=keyed(ref("LocalObjectReference"), self.most(64)),
            serviceAccountName=text(most=self.most(253)),
            securityContext=self.given(Behaviour.HAS_RUNTIME_PATCHES, ref("PodSecurityContext")),
            terminationGracePeriodSeconds=self.given(Behaviour.PATCHES_GRACE_PERIOD, where(INT64, minimum=0)),
        )

    def status(self) -> Schema:
        job = record(" ".join(("name", *_JOB_COUNTS)), name=self.name, **dict.fromkeys(_JOB_COUNTS, COUNT))
        progress = record(
            lastUpdatedTime=TIME,
            progressPercentage=where(COUNT, maximum=100),
            estimatedRemainingSeconds=COUNT,
            metrics=list_of(record("name value", name=text(1, 64), value=text(1, 64)), 256),
        )
        status = record(
            conditions=keyed(ref("meta.v1.Condition"), self.most(8), by="type"),
            jobsStatus=keyed(job, self.most(100)),
            trainerStatus=self.given(Behaviour.HAS_TRAINER_STATUS, progress),
        )
        return where(status, minProperties=1)


def _template(spec: Schema) -> Schema:
    return record(metadata=METADATA, spec=spec)


def runtime(version: TrainerVersion) -> Schema:
    short_names = _SHORT_JOB_NAMES if version.has(Behaviour.LIMITS_JOB_NAMES) else None
    spec = record(
        mlPolicy=_ml_policy(version),
        podGroupPolicy=_pod_group_policy(version),
        template=where(_template(_job_set_spec(version)), short_names, minProperties=1),
    )
    return record(spec=where(spec, minProperties=1))


def _ml_policy(version: TrainerVersion) -> Schema:
    policies = {"torch": _torch(version), "mpi": _mpi(version)}
    if version.has(Behaviour.HAS_JAX_XGBOOST_AND_FLUX):
        flux = record(numProcPerNode=where(INT32, at_least_one("numProcPerNode"), default=1))
        policies |= {"jax": record(), "xgboost": record(), "flux": flux}
    elastic = _FIXED_OR_ELASTIC if version.has(Behaviour.HAS_PROCESS_WORDS) else None
    return where(record(numNodes=INT32, **policies), elastic, at_most_one_of(*policies))


def _torch(version: TrainerVersion) -> Schema:
    if not version.has(Behaviour.HAS_PROCESS_WORDS):
        return record(envInjection=_env_injection() if version.has(Behaviour.HAS_ENV_INJECTION) else None)
    metrics = list_of(ref("autoscaling.v2.MetricSpec"))
    processes = Condition(_is_process_count, "'numProcPerNode' must be auto, cpu, gpu or a positive integer.")
    return record(
        numProcPerNode=where(INT_OR_TEXT, processes, default="auto"),
        elasticPolicy=record(minNodes=INT32, maxNodes=INT32, maxRestarts=INT32, metrics=metrics),
    )


def _is_process_count(value: Any) -> bool:
    return value in ("auto", "cpu", "gpu") if isinstance(value, str) else value > 0


def _env_injection() -> Schema:
    not_node = Condition(lambda it: "node" not in it, "Remove 'node': it always gets the PET_* variables.")
    target = record(
        "jobName containerNames",
        jobName=text(1, 253),
        containerNames=where(set_of(text(most=63), 8), not_node, minItems=1),
    )
    return record(targets=keyed(target, 16, by="jobName"))


def _mpi(version: TrainerVersion) -> Schema:
    positive = at_least_one("numProcPerNode") if version.has(Behaviour.REFUSES_LOW_COUNTS) else None
    longest = 4096 if version.has(Behaviour.LIMITS_SIZES) else None
    return record(
        mpiImplementation=choice("OpenMPI", "", default="OpenMPI"),
        numProcPerNode=where(INT32, positive, default=1),
        runLauncherAsNode=where(BOOL, default=False),
        sshAuthMountPath=text(most=longest, default="/root/.ssh"),
    )


def _pod_group_policy(version: TrainerVersion) -> Schema:
    topology = record(mode=choice("hard", "soft", default="hard"), highestTierAllowed=where(INT, default=1))
    timeout = COUNT if version.has(Behaviour.REFUSES_NEGATIVE_TIMEOUT) else INT32
    schedulers = {
        "coscheduling": record(scheduleTimeoutSeconds=where(timeout, default=60)),
        "volcano": record(networkTopology=topology),
    }
    only_one = at_most_one_of(*schedulers) if version.has(Behaviour.REFUSES_TWO_SCHEDULERS) else None
    return where(record(**schedulers), only_one)


def job_set(version: TrainerVersion) -> Schema:
    return record(spec=_job_set_spec(version), status=_job_set_status())


def _job_set_spec(version: TrainerVersion) -> Schema:
    claims = list_of(_claim_policy(), 50) if version.has(Behaviour.JOBSET_CLAIMS_VOLUMES) else None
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
        volumeClaimPolicies=claims,
    )
    message = "With startupPolicyOrder InOrder there must be replicatedJobs, and none may have 'dependsOn'."
    return where(fields, Condition(_has_one_way_to_order, message))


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
    strategy = choice(*strategies, default="Recreate")
    return record(maxRestarts=INT32, restartStrategy=strategy, rules=list_of(rule))


def _claim_policy() -> Schema:
    fields = record(
        templates=list_of(ref("PersistentVolumeClaim"), 50),
        retentionPolicy=record(whenDeleted=choice("Delete", "Retain", default="Delete")),
    )
    message = "A policy needs 'templates', each with 'metadata' that has no namespace."
    return where(fields, Condition(_claims_are_local, message))


def _claims_are_local(policy: Any) -> bool:
    claims = policy.get("templates", [{}])
    return all("metadata" in claim and not claim["metadata"].get("namespace") for claim in claims)


def _job_set_status() -> Schema:
    job = record(
        " ".join(("name", *_JOB_COUNTS)),
        name=TEXT,
        jobRestarts=list_of(INT32, 1024),
        jobRestartsCountTowardsMax=list_of(INT32, 1024),
        **dict.fromkeys(_JOB_COUNTS, INT32),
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
