"""TrainJob."""

from __future__ import annotations

import re

from trainstack.kube.openapi.node import Condition, Schema
from trainstack.kube.violations import SchemaRule
from trainstack.trainer.schemas.dsl import (
    BOOL,
    COUNT,
    INT32,
    INT64,
    INT_OR_TEXT,
    METADATA,
    TEXT_MAP,
    TIME,
    at_least_one,
    keyed,
    list_of,
    record,
    ref,
    text,
    where,
)
from trainstack.trainer.schemas.jobset import JOB_COUNTS
from trainstack.trainer.versions import Behaviour, TrainerVersion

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


def schema(version: TrainerVersion) -> Schema:
    job = _TrainJob(version)
    return where(record(spec=job.spec(), status=job.status()), *_NAME_CONDITIONS)


class _TrainJob:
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
        job = record(" ".join(("name", *JOB_COUNTS)), name=self.name, **dict.fromkeys(JOB_COUNTS, COUNT))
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
