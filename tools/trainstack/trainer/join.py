"""The join of a TrainJob with its runtime: everything that doesn't depend on the ML policy."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from trainstack.documents import FieldPath
from trainstack.kube.manifest import Object
from trainstack.kube.violations import Violation
from trainstack.trainer import constants
from trainstack.trainer.constants import CONTAINER_LISTS, LAUNCHER, MAX_NAME, NODE, SIDES, TRAINER
from trainstack.trainer.gotypes import job_env
from trainstack.trainer.model import Runtime, TrainJob
from trainstack.trainer.patches import patched_jobs, patched_metadata
from trainstack.trainer.pods import env, find, set_env
from trainstack.trainer.versions import Behaviour, TrainerVersion


class RenderError(Exception):
    """The TrainJob is admitted, but no objects can be made from it."""

    def __init__(self, path: FieldPath, message: str, rule: str = "job/not-renderable") -> None:
        super().__init__(message)
        self.violation = Violation(rule, path, message)


@dataclass(frozen=True, eq=False, repr=False)
class PodSet:
    """The pods of one replicated job."""

    name: str
    ancestor: str | None
    template: Object
    """The replicated job as the runtime and the patches left it."""
    pod: Object
    count: int
    """Pods in each replica."""
    replicas: int
    """How many Jobs the replicated job makes."""
    job_fields: Object = field(default_factory=dict)
    """Fields to lay over the Job's spec, such as `backoffLimit`."""

    def working_copy(self, count: int) -> "PodSet":
        """One whose `pod` and containers may be changed. What lies deeper is shared: see `trainer.pods`."""
        return PodSet(self.name, self.ancestor, self.template, _own_copy(self.pod), count, self.replicas)

    @property
    def all_containers(self) -> list[Object]:
        """The containers, then the init containers."""
        return [*self.pod.get("containers", ()), *self.pod.get("initContainers", ())]

    def container(self, name: str = NODE) -> Object | None:
        """The container of that name, as it stands now. Init containers don't count."""
        return find(self.pod.get("containers", ()), name)

    def original(self, name: str = NODE) -> Object:
        """That container before `spec.trainer` was applied, or an empty one."""
        pod = self.template["template"]["spec"]["template"]["spec"]
        return find(pod.get("containers", ()), name) or {}


@dataclass(frozen=True, eq=False, repr=False)
class Launch:
    """What a policy starts, for the summary and the lint rules."""

    processes: int
    """Processes in each training pod."""
    command: Sequence[str] | None = None
    """What to show in place of the trainer container's command, if that is only a wrapper."""
    nodes: int | None = None
    """How many pods train, if that is not the trainer job's count."""


@dataclass(frozen=True, eq=False, repr=False)
class Attachment:
    """A ConfigMap or Secret of the job's."""

    kind: str
    name: str
    data: Callable[[], Mapping[str, str]]
    """Gives plain text. It is called only for an object that is printed: see `--no-secrets`."""
    fields: Object = field(default_factory=dict)


@dataclass(frozen=True, eq=False, repr=False)
class Joined:
    """A TrainJob joined with its runtime.

    From `join`, it has the patches, `resourcesPerNode`, and the job's image, command and arguments.
    `render.complete` gives another, which also has the job's size and env, and what its ML policy adds.
    Only a policy changes one, and only the working copy that it is given.
    """

    job: TrainJob
    runtime: Runtime
    version: TrainerVersion
    metadata: Object
    """The JobSet's labels and annotations."""
    spec: Object
    """The JobSet's spec, less its replicated jobs. Only the top level is this job's own."""
    pod_sets: tuple[PodSet, ...]
    launch: Launch = Launch(1)
    attachments: list[Attachment] = field(default_factory=list)
    violations: list[Violation] = field(default_factory=list)

    @cached_property
    def trainer(self) -> PodSet | None:
        """The first replicated job with the `trainer` ancestor label."""
        return next(self.with_ancestor(TRAINER), None)

    @property
    def nodes(self) -> int:
        """How many pods that job has."""
        return trainer.count * trainer.replicas if (trainer := self.trainer) else 1

    @property
    def trainer_container(self) -> Object | None:
        """That job's `node` container."""
        return self.trainer.container() if self.trainer else None

    @property
    def subdomain(self) -> str:
        """The name of the JobSet's headless Service."""
        return str(self.spec.get("network", {}).get("subdomain", self.job.name))

    def with_ancestor(self, ancestor: str) -> Iterator[PodSet]:
        """The replicated jobs with that ancestor label."""
        return (pod_set for pod_set in self.pod_sets if pod_set.ancestor == ancestor)

    def named(self, name: str) -> PodSet | None:
        """The replicated job of that name."""
        for pod_set in self.pod_sets:
            if pod_set.name == name:
                return pod_set
        return None

    def host(self, pod_set: PodSet, pod: int = 0, replica: int = 0) -> str:
        """A pod's DNS name within its namespace."""
        return f"{self.job.name}-{pod_set.name}-{replica}-{pod}.{self.subdomain}"

    def name_room(self, pod_set: PodSet, count: int | None = None) -> int:
        """The longest TrainJob name with which JobSet accepts the names of these pods."""
        last = max(pod_set.count if count is None else count, 1) - 1
        return max(MAX_NAME - len(f"-{pod_set.name}-{pod_set.replicas - 1}-{last}-xxxxx"), 0)

    def takes_job_env(self, pod_set: PodSet) -> bool:
        """Whether the TrainJob's env reaches the pod set's `node` container."""
        is_mpi_node = pod_set.name == NODE and bool(self.runtime.settings.get("runLauncherAsNode"))
        return pod_set.ancestor == TRAINER or is_mpi_node

    def apply_job_env(self) -> None:
        """Lay the TrainJob's env over that of the containers that it reaches."""
        for pod_set in self.pod_sets if self.job.env else ():
            if self.takes_job_env(pod_set) and (container := pod_set.container()):
                set_env(container, *job_env(self.job.env, self.version))

    def report(self, path: FieldPath, message: str) -> None:
        """Say that a setting can't take effect. `path` is a field of the TrainJob."""
        self.violations.append(Violation("job/ineffective-setting", path, message))


def join(job: TrainJob, runtime: Runtime, version: TrainerVersion) -> Joined:
    """What admission checks, and what the ML policy then completes."""
    spec = dict(runtime.template["spec"])
    entries = patched_jobs(job, spec.pop("replicatedJobs", []), version)
    pod_sets = tuple(_pod_set(entry, runtime, version) for entry in entries)
    joined = Joined(job, runtime, version, patched_metadata(job, runtime.template), spec, pod_sets)
    for pod_set in pod_sets:
        if job.trainer and (container := pod_set.container()):
            _apply_trainer(joined, pod_set, container)
    for part, settings in job.spec.get("initializer", {}).items():
        _apply_initializer(joined, constants.INITIALIZERS[part], settings)
    return joined


def takes_job_resources(joined: Joined, pod_set: PodSet) -> bool:
    """Whether `resourcesPerNode` reaches the pod set's `node` container."""
    runtime = joined.runtime
    is_trainer = pod_set.ancestor == TRAINER
    if runtime.policy != "mpi":
        needs_policy = joined.version.has(Behaviour.MERGES_RESOURCES)
        return is_trainer and ("mlPolicy" in runtime.spec or not needs_policy)
    if runtime.settings.get("runLauncherAsNode"):
        return is_trainer or pod_set.name == NODE
    return pod_set.name == NODE if joined.version.has(Behaviour.MPI_NODES_GET_RESOURCES) else is_trainer


def _pod_set(entry: Object, runtime: Runtime, version: TrainerVersion) -> PodSet:
    job, replicas = entry["template"], int(entry.get("replicas", 1))
    ancestor = job["metadata"].get("labels", {}).get(constants.ANCESTOR_LABEL)
    keeps_replicas = replicas == 1 or (replicas > 1 and version.has(Behaviour.REPLICATES_JOBS))
    if ancestor in constants.ANCESTOR_CONTAINERS and not keeps_replicas:
        entry, replicas = {**entry, "replicas": 1}, 1
    count = max(job["spec"].get("parallelism", 1), 1)
    if ancestor == TRAINER and "mlPolicy" in runtime.spec:
        count = max(runtime.spec["mlPolicy"].get("numNodes", 1), 1) // replicas
    return PodSet(entry["name"], ancestor, entry, _own_copy(job["spec"]["template"]["spec"]), count, replicas)


def _own_copy(pod: Object) -> Object:
    return pod | {kind: list(map(dict, pod[kind])) for kind in CONTAINER_LISTS if kind in pod}


def _apply_trainer(joined: Joined, pod_set: PodSet, container: Object) -> None:
    trainer, is_trainer = joined.job.trainer, pod_set.ancestor == TRAINER
    is_mpi_pod = joined.runtime.policy == "mpi" and pod_set.name in (LAUNCHER, NODE)
    takes_image = is_trainer or (is_mpi_pod and joined.version.has(Behaviour.MPI_NODES_GET_IMAGE))
    if "image" in trainer and takes_image:
        container["image"] = trainer["image"]
    if is_trainer:
        for part in ("command", "args"):
            if trainer.get(part):
                container[part] = trainer[part]
            elif part in trainer:
                container.pop(part, None)
    if joined.job.resources is not None and takes_job_resources(joined, pod_set):
        container["resources"] = _resources(container["resources"], joined.job, joined.version)


def _resources(base: Object, job: TrainJob, version: TrainerVersion) -> Object:
    """The job's resources, merged into the runtime's by key or in place of them. Claims are lost."""
    given = job.resources or {}
    if not version.has(Behaviour.MERGES_RESOURCES):
        written = job.trainer["resourcesPerNode"]
        return {side: given.get(side, {}) for side in SIDES if side in written} or base
    merged = {side: {**base.get(side, {}), **given.get(side, {})} for side in SIDES}
    return {key: value for key, value in merged.items() if value}


def _apply_initializer(joined: Joined, name: str, settings: Object) -> None:
    for pod_set in joined.with_ancestor(name):
        if container := pod_set.container(name):
            if "storageUri" in settings:
                set_env(container, env("STORAGE_URI", settings["storageUri"]))
            set_env(container, *job_env(settings.get("env", ()), joined.version))
            if "secretRef" in settings:
                container["envFrom"] = [*container.get("envFrom", ()), {"secretRef": settings["secretRef"]}]
