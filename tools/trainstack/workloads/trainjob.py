"""A TrainJob on its runtime, and where each field of its pods comes from.

A fault of a runtime is reported once, in the runtime. If that is only in the bundle that the
inputs are checked against, it is reported in each job that uses it.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import takewhile

from trainstack.documents import FieldPath, dig
from trainstack.kube.manifest import Manifest, Object
from trainstack.kube.merge import traced
from trainstack.kube.violations import Severity, Violation
from trainstack.trainer.constants import (
    INITIALIZERS,
    JOBS_PATH,
    NODE,
    POD_PATH,
    REF_PATH,
    RESOURCES_PATH,
    TRAINER,
    TRAINER_PATH,
)
from trainstack.trainer.join import Joined, PodSet, takes_job_resources
from trainstack.trainer.model import TrainJob
from trainstack.trainer.patches import job_patches
from trainstack.trainer.pods import find, position
from trainstack.trainer.policies.mpi import hosts
from trainstack.trainer.render import replicated_job
from trainstack.workloads.model import Job, Place, Pods

TEMPLATE_PATH = POD_PATH[:-1]
"""Where a replicated job keeps its pod template."""

_Layer = tuple[FieldPath, FieldPath, Object]
"""A part of a TrainJob: its path there, the path at which it lands in a replicated job, and its data."""


@dataclass(frozen=True, eq=False, repr=False)
class KnownRuntime:
    """A runtime among the inputs or, unless `is_input`, in the bundle that they are checked against."""

    manifest: Manifest
    is_input: bool
    bare: Joined
    """Its join with an empty job, before any policy is applied."""
    refusals: tuple[Violation, ...] = ()

    def place(self, path: FieldPath, user: Manifest) -> Place:
        """One of its fields, as the author of the job `user` is told of it."""
        if self.is_input:
            return Place(self.manifest, path)
        return Place(user, REF_PATH, preface=f"In the runtime '{self.manifest.name}': ")

    def job_path(self, pod_set: PodSet, *rest: str | int) -> FieldPath:
        """A field of a replicated job. For a job that a patch added, the list of jobs."""
        names = self.bare.runtime.job_names
        return (*JOBS_PATH, names.index(pod_set.name), *rest) if pod_set.name in names else JOBS_PATH

    def node_path(self, pod_set: PodSet, *rest: str | int) -> FieldPath:
        """A field of a replicated job's `node` container. If it has none, its pod."""
        pod = self.job_path(pod_set, *POD_PATH)
        at = position(dig(self.bare.runtime.data, *pod, "containers", default=()), NODE)
        return pod if at is None else (*pod, "containers", at, *rest)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class JoinedPods(Pods):
    """A TrainJob's pods. Their fields come from `spec.trainer`, from its patches and from its runtime."""

    user: Manifest
    runtime: KnownRuntime
    joined: Joined
    pod_set: PodSet

    @property
    def workers(self) -> list[Object]:
        is_mpi, node = self.joined.runtime.policy == "mpi", self.pod_set.container()
        trains = self.pod_set in hosts(self.joined) if is_mpi else self.pod_set.ancestor == TRAINER
        return [node] if node and trains else []

    @cached_property
    def entry(self) -> Object:
        """Their replicated job, as it is rendered."""
        return replicated_job(self.joined, self.pod_set)

    def original(self, container: Object) -> Object:
        pods, kind = self.runtime.bare.named(self.name), str(self.path_of(container)[1])
        return (find(pods.pod.get(kind, ()), container["name"]) if pods else None) or {}

    def in_source(self, *path: str | int) -> Place:
        return self.in_runtime((*TEMPLATE_PATH, *path))

    def in_job(self, *path: str | int) -> Place | None:
        depth, place = self._nearest_in_job((*TEMPLATE_PATH, *path))
        return place if depth == len(TEMPLATE_PATH) + len(path) else None

    def in_runtime(self, path: FieldPath) -> Place:
        """A field of `entry`. The runtime has other indexes, and may lack the item."""
        base = self.runtime.job_path(self.pod_set)
        if base == JOBS_PATH:
            return self.runtime.place(base, self.user)
        shared = _shared(self.entry, dig(self.joined.runtime.data, *base), path)
        absent = takewhile(lambda step: isinstance(step, str), path[len(shared) :])
        return self.runtime.place((*base, *shared, *absent), self.user)

    def is_jobs_own(self, path: FieldPath) -> bool:
        """Whether the TrainJob writes a field of `entry` or, if that is absent, the one that lacks it."""
        return self._nearest_in_job(path)[0] == len(_present(self.entry, path))

    def cause_in_job(self, path: FieldPath) -> Place | None:
        """The part of the TrainJob that bears on a field of `entry`, if any does."""
        depth, place = self._nearest_in_job(path)
        if depth > len(POD_PATH) or "metadata" in path[:depth]:
            return place
        # A whole pod's resources must cover its containers'.
        is_of_pod = path[: len(POD_PATH) + 1] == (*POD_PATH, "resources")
        return Place(self.user, RESOURCES_PATH) if is_of_pod and self.joined.job.resources else None

    def _nearest_in_job(self, path: FieldPath) -> tuple[int, Place | None]:
        """Where the TrainJob sets a field of `entry` or the nearest one above, after that one's depth."""
        depth, place = 0, None
        for written_at, lands_at, data in self._layers():
            if path[: len(lands_at)] == lands_at:
                shared = _shared(dig(self.entry, *lands_at), data, path[len(lands_at) :])
                is_set = shared or written_at == RESOURCES_PATH
                if is_set and len(lands_at) + len(shared) >= depth:
                    depth, place = len(lands_at) + len(shared), Place(self.user, (*written_at, *shared))
        return depth, place

    def _layers(self) -> Iterator[_Layer]:
        """Each overrides those before it."""
        job = self.joined.job
        for patch in (each for each in job_patches(job) if each.name == self.name):
            metadata = dig(patch.patch, "template", "metadata", default={})
            yield (*patch.name_path[:-1], "template"), ("template",), {"metadata": metadata}
            yield patch.pod_path[:-1], TEMPLATE_PATH, dig(patch.patch, *TEMPLATE_PATH, default={})
        for at, container in enumerate(self.spec.get("containers", ())):
            path = (*POD_PATH, "containers", at)
            if container["name"] == NODE:
                yield from self._trainer_layers(path, container)
            for part, settings in job.spec.get("initializer", {}).items():
                if container["name"] == self.pod_set.ancestor == INITIALIZERS[part]:
                    yield ("spec", "initializer", part), path, settings
                    if "secretRef" in settings:
                        last = (*path, "envFrom", len(container["envFrom"]) - 1)
                        yield ("spec", "initializer", part), last, settings

    def _trainer_layers(self, path: FieldPath, container: Object) -> Iterator[_Layer]:
        joined, trainer = self.joined, self.joined.job.trainer
        is_trainer = self.pod_set.ancestor == TRAINER
        reaches = {
            "image": trainer.get("image") == container.get("image"),
            "command": is_trainer,
            "args": is_trainer,
            "env": joined.takes_job_env(self.pod_set),
        }
        yield TRAINER_PATH, path, {key: value for key, value in trainer.items() if reaches.get(key)}
        if joined.job.resources and takes_job_resources(joined, self.pod_set):
            yield RESOURCES_PATH, (*path, "resources"), joined.job.resources


def _shared(merged: Object, written: Object, path: FieldPath) -> FieldPath:
    """The path in `written` of a field of `merged`, as far as both have it."""
    return traced(merged, written, _present(merged, path))


def _present(data: Object, path: FieldPath) -> FieldPath:
    while path and dig(data, *path) is None:
        path = path[:-1]
    return path


@dataclass(frozen=True, eq=False, repr=False)
class Worker:
    """A replicated job whose pods train, with its `node` container and that container's GPUs."""

    pod_set: PodSet
    container: Object
    gpus: int


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class TrainerJob(Job):
    """A TrainJob that has passed its schema, joined with its runtime, whether Trainer refuses it or not.

    A stand-in takes the place of a half that is missing. An unused runtime has an empty job (`is_runtime`).
    A job whose runtime is not at hand (`lacks_runtime`) has the barest one, and no `pod_sets`.
    """

    pod_sets: tuple[JoinedPods, ...]
    given: TrainJob
    runtime: KnownRuntime
    refusals: tuple[Violation, ...]
    """Why Trainer's webhook refuses it."""
    joined: Joined
    """Completed, unless there are `obstacles`. Under `mlPolicy.flux`, Flux is not yet added."""
    lacks_runtime: bool = False
    assumed_pods: tuple[JoinedPods, ...] = ()
    """Those that it has on the stand-in for its runtime."""

    @property
    def is_job_set(self) -> bool:
        return bool(self.pod_sets)

    @cached_property
    def spec(self) -> Object:
        return {**self.joined.spec, "replicatedJobs": [each.template for each in self.joined.pod_sets]}

    @property
    def sized_pods(self) -> tuple[JoinedPods, ...]:
        return self.pod_sets or self.assumed_pods

    @cached_property
    def workers(self) -> list[Worker]:
        return [
            Worker(pods.pod_set, node, pods.gpus(node)) for pods in self.pod_sets for node in pods.workers
        ]

    def place_in_spec(self, *path: str | int) -> Place:
        return self.runtime.place(("spec", "template", "spec", *path), self.user)

    def at_runtime(
        self, rule: str, path: FieldPath, message: str, severity: Severity | None = None
    ) -> Violation:
        return self.runtime.place(path, self.user).violation(rule, message, severity)
