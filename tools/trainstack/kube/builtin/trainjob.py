"""TrainJob."""

from __future__ import annotations

import re

from trainstack.kube.builtin.dsl import (
    BOOL,
    COUNT,
    DNS_LABEL,
    DNS_SUBDOMAIN,
    INT32,
    INT64,
    INT_OR_TEXT,
    METADATA,
    TEXT_MAP,
    TIME,
    Release,
    at_least_one,
    keyed,
    list_of,
    record,
    ref,
    text,
    where,
)
from trainstack.kube.builtin.jobset import JOB_COUNTS
from trainstack.kube.openapi.node import Condition, Schema
from trainstack.kube.violations import Problem

_MANAGERS = ("trainer.kubeflow.org/trainjob-controller", "kueue.x-k8s.io/multikueue")
_NAME = re.compile("[a-z]([-a-z0-9]*[a-z0-9])?")
_NAME_CONDITIONS = (
    Condition(
        lambda job: _NAME.fullmatch(job["metadata"].get("name", "a")),
        "A TrainJob's name must consist of lower-case letters, digits and '-', "
        "start with a letter, and not end with '-'.",
        ("metadata", "name"),
        Problem.INVALID_NAME,
    ),
    Condition(
        lambda job: len(job["metadata"].get("name", "")) <= 63,
        "A TrainJob's name may have at most 63 characters. Shorten it.",
        ("metadata", "name"),
        Problem.INVALID_NAME,
    ),
)
_STORAGE_URI = Condition(
    lambda uri: not uri or re.fullmatch("[A-Za-z][A-Za-z0-9+.-]*://.+", uri),
    "'storageUri' must be empty or start with a scheme, as hf://owner/name and s3://bucket/path do.",
)
_NO_CLAIMS = Condition(
    lambda resources: not resources.get("claims"), "Move 'claims' to 'spec.trainer.resourceClaimsPerNode'."
)


def schema(release: Release) -> Schema:
    job = _TrainJob(release)
    return where(record(spec=job.spec(), status=job.status()), *_NAME_CONDITIONS)


class _TrainJob:
    def __init__(self, release: Release) -> None:
        self.release = release
        self.name = text(1, self.most(253))
        self.env = keyed(ref("EnvVar"), self.most(128))

    def most(self, limit: int) -> int | None:
        """Limits on sizes came with 2.2."""
        return limit if self.release >= (2, 2) else None

    def since(self, minor: int, field: Schema) -> Schema | None:
        return field if self.release >= (2, minor) else None

    def spec(self) -> Schema:
        source = record(
            storageUri=where(text(most=self.most(2048)), _STORAGE_URI if self.release >= (2, 3) else None),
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
            activeDeadlineSeconds=self.since(2, where(INT64, minimum=1)),
            **(self.patches() if self.release >= (2, 2) else self.overrides()),
        )

    def trainer(self) -> Schema:
        latest = self.release >= (2, 4)
        words = list_of(text(most=self.most(2**20 if self.release >= (2, 3) else 2**16)), self.most(128))
        processes = where(INT32, at_least_one("numProcPerNode") if latest else None)
        claim = record(
            "name resourceClaimTemplateName",
            name=text(1, 63, pattern=f"^{DNS_LABEL}$"),
            resourceClaimTemplateName=self.name,
        )
        return record(
            image=text(most=self.most(500)),
            command=words,
            args=words,
            env=self.env,
            # 2.4's changelog rules out zero nodes, although its CRD refuses only a negative count.
            numNodes=where(COUNT, at_least_one("numNodes")) if latest else INT32,
            numProcPerNode=self.since(2, processes) or INT_OR_TEXT,
            resourcesPerNode=where(ref("ResourceRequirements"), _NO_CLAIMS if latest else None),
            resourceClaimsPerNode=self.since(4, keyed(claim, 32)),
        )

    def patches(self) -> dict[str, Schema]:
        job = _template(record(template=_template(self.pod_patch())))
        jobset = _template(record(replicatedJobs=keyed(record("name", name=self.name, template=job), 100)))
        patch = record("manager", manager=self.name, time=TIME, trainingRuntimeSpec=record(template=jobset))
        return {"runtimePatches": keyed(patch, 16, by="manager")}

    def overrides(self) -> dict[str, Schema]:
        """What 2.1 has in place of patches."""
        targets = list_of(record("name", name=self.name))
        override = record("targetJobs", targetJobs=targets, metadata=METADATA, spec=self.pod_patch())
        return {"podTemplateOverrides": list_of(override), "labels": TEXT_MAP, "annotations": TEXT_MAP}

    def pod_patch(self) -> Schema:
        container = record(
            "name",
            name=self.name,
            env=self.env,
            volumeMounts=keyed(ref("VolumeMount"), self.most(128)),
            securityContext=self.since(2, ref("SecurityContext")),
            resources=self.since(4, ref("ResourceRequirements")),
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
            securityContext=self.since(2, ref("PodSecurityContext")),
            terminationGracePeriodSeconds=self.since(3, where(INT64, minimum=0)),
            resourceClaims=self.since(4, keyed(ref("PodResourceClaim"), 32)),
            schedulerName=self.since(4, where(self.name, pattern=f"^{DNS_SUBDOMAIN}$")),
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
            trainerStatus=self.since(2, progress),
        )
        return where(status, minProperties=1)


def _template(spec: Schema) -> Schema:
    return record(metadata=METADATA, spec=spec)
