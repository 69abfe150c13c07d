"""The cluster that a converted job goes to, and the parts of a runtime of the job's own."""

from dataclasses import dataclass

from trainstack.bundlefile.teams import QUEUE_LABEL, Team
from trainstack.documents import FieldPath, dig
from trainstack.kube.manifest import Object
from trainstack.trainer.constants import ANCESTOR_LABEL, NODE, POD_PATH, TRAINER
from trainstack.trainer.model import Runtime
from trainstack.trainer.pods import find
from trainstack.trainer.versions import TrainerVersion
from trainstack.workloads.convert.roles import ReplicaRole
from trainstack.workloads.convert.source import Count, OldJob, has_placeholder

BACKOFF_PATH: FieldPath = ("spec", "runPolicy", "backoffLimit")
_NO_LIMIT = 2**31 - 1
_MOST_ITEMS = 128
"""Of a list in `spec.trainer`."""
_OF_SCHEDULER = ("schedulerName", "priorityClassName", "tolerations", "imagePullSecrets")
_OF_GPU_NODES = ("runtimeClassName", "affinity", "nodeSelector")


@dataclass(frozen=True)
class Destination:
    """The cluster that the jobs move to."""

    version: TrainerVersion
    runtimes: tuple[Runtime, ...] = ()
    """The bundle's ClusterTrainingRuntimes."""
    namespaced: tuple[Runtime, ...] = ()
    """Its TrainingRuntimes."""
    teams: tuple[Team, ...] = ()
    queued: frozenset[str] = frozenset()
    """The namespaces in which it has a queue."""
    kueue_version: str | None = None
    own_runtimes: bool = False
    """Whether each job gets a runtime of its own, even if one of the bundle's would do."""
    refused: tuple[str, ...] = ()
    """What lint has refused of the job at hand on a runtime of the bundle."""

    def team(self, namespace: str) -> Team | None:
        return next((each for each in self.teams if each.name == namespace), None)

    def has_queue(self, namespace: str) -> bool:
        """One that is not known may be any."""
        return namespace in self.queued if is_known(namespace) else bool(self.queued)

    def may_queue(self, source: OldJob) -> bool:
        """Whether Kueue may take the job, be it the bundle's or another."""
        is_labelled = source.peek("metadata", "labels", QUEUE_LABEL)
        return bool(
            is_labelled or source.neighbours("LocalQueue") or self.has_queue(source.manifest.namespace)
        )

    def shared(self, policy: str, namespace: str = "") -> list[Runtime]:
        """The runtimes that leave the command and the resources to the job. The usual one is the first."""
        runtimes = list(self.runtimes)
        if (team := self.team(namespace)) and team.has_own_runtimes:
            names = {each.name for each in runtimes}
            copies = (each for each in self.namespaced if each.name in names)
            runtimes = [each for each in copies if each.data["metadata"].get("namespace") == namespace]
        fitting = (each for each in runtimes if each.policy == policy and _is_general(each))
        return sorted(fitting, key=lambda each: each.name != f"{policy}-distributed")

    def model(self, *policies: str) -> Runtime | None:
        """The runtime whose placement a job's own takes."""
        return next((each for policy in policies for each in self.shared(policy)), None)


@dataclass(frozen=True)
class Shortfall:
    """Something of a job's that neither a runtime nor a patch of it says."""

    what: str
    setting: Object | None = None
    """What says it under a recipe's `runtimes.NAME`, if anything does."""


@dataclass(frozen=True)
class Plan:
    """A converted job. It has either a runtime of the bundle or the spec of its own."""

    trainer: Object
    runtime: Runtime | Object
    patches: tuple[Object, ...] = ()
    gaps: tuple[Shortfall, ...] = ()
    """Why it has its own."""


def is_known(namespace: str) -> bool:
    return bool(namespace) and not has_placeholder(namespace)


def pod_of(runtime: Runtime, job: str = NODE) -> Object:
    return dict(dig(find(runtime.jobs, job), *POD_PATH, default={}))


def take_trainer_fields(container: Object, *fields: str) -> Object:
    """Move those of the container's fields that `spec.trainer` can hold out of it."""
    trainer = {}
    for field in fields:
        value = container.get(field)
        is_too_long = isinstance(value, list) and len(value) > _MOST_ITEMS
        if value and not is_too_long and not dig(value, "claims"):  # Trainer drops a job's claims.
            trainer["resourcesPerNode" if field == "resources" else field] = container.pop(field)
    return trainer


def replicated_job(
    source: OldJob,
    name: str,
    role: ReplicaRole,
    base: Runtime | None,
    *,
    backoff: Count | None,
    is_trainer: bool,
    trains: bool = True,
) -> Object:
    """A role as a job of its own runtime, placed as the bundle's runtime `base` places its pods.

    A pod that doesn't train may run on any node.
    """
    if role.restart_policy in ("Always", "ExitCode"):
        message = (
            f"A Job's pods have no {role.restart_policy}, so they restart after any failure, and only then."
        )
        source.lose((*role.path, "restartPolicy"), message)
    restarts = role.restart_policy != "Never"
    fields = (*_OF_SCHEDULER, *_OF_GPU_NODES) if trains else _OF_SCHEDULER
    placed = _placement(pod_of(base), role.pod, fields) if base else {}
    pod = {"restartPolicy": "OnFailure" if restarts else "Never", **role.pod, **placed}
    metadata = dict(role.metadata)
    if labels := base and dig(find(base.jobs, NODE), *POD_PATH[:-1], "metadata", "labels"):
        metadata["labels"] = {**labels, **metadata.get("labels", {})}
    template = {"metadata": metadata, "spec": pod} if metadata else {"spec": pod}
    limit = (_NO_LIMIT if restarts else 0) if backoff is None else backoff
    marks = {"metadata": {"labels": {ANCESTOR_LABEL: TRAINER}}} if is_trainer else {}
    return {"name": name, "template": {**marks, "spec": {"backoffLimit": limit, "template": template}}}


def _is_general(runtime: Runtime) -> bool:
    jobs = [job for job in runtime.jobs if dig(job, "template", "metadata", "labels", ANCESTOR_LABEL)]
    if len(jobs) != 1 or runtime.is_flux_launch or not pod_of(runtime):
        return False
    main = find(dig(jobs[0], *POD_PATH, "containers", default=()), NODE) or {"command": "none"}
    return not (main.get("command") or main.get("args") or dig(main, "resources", "limits"))


def _placement(base: Object, pod: Object, fields: tuple[str, ...]) -> Object:
    placed = {field: base[field] for field in fields if base.get(field)}
    for field in placed.keys() & pod.keys():
        if isinstance(pod[field], list):
            placed[field] = union(base[field], pod[field])
        else:
            placed[field] = {**base[field], **pod[field]} if field == "nodeSelector" else pod[field]
    return placed


def union(first: list[Object], second: list[Object]) -> list[Object]:
    return [*first, *(each for each in second if each not in first)]
