"""A job of any kind as sets of pods, each with the way back to where its fields are written."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import cached_property

from trainstack.documents import FieldPath, Location, dig
from trainstack.kube.manifest import Manifest, Object, as_map
from trainstack.kube.violations import Severity, Violation
from trainstack.trainer.agent import without_agents
from trainstack.trainer.commands import Command
from trainstack.trainer.constants import JOBSET_GROUP
from trainstack.trainer.pods import position
from trainstack.trainer.resources import devices
from trainstack.workloads.scope import Scope

SHARED_MEMORY = "/dev/shm"
INVALID_POD = "job/invalid-pod"
Stands = Callable[[Violation], bool]
"""Whether a violation is reported as an error."""
NOBODY = Manifest({}, "", lambda path: Location(""))
"""The object of a stand-in."""


@dataclass(frozen=True, eq=False, repr=False)
class Place:
    """The field of an input at which something is reported."""

    subject: Manifest
    path: FieldPath
    preface: str = ""
    """What a message starts with, if the field only refers to the object at fault."""

    def violation(self, rule: str, message: str, severity: Severity | None = None) -> Violation:
        return Violation(rule, self.path, self.preface + message, severity=severity, subject=self.subject)


@dataclass(frozen=True, eq=False, repr=False)
class Premise:
    """The refusals that decide whether something is worth reporting.

    A job that sets `PET_NNODES` is refused, so the faults of its pods are beside the point. But a user who
    silences that refusal says that their cluster admits the job. Only the report's filter knows which it is.
    """

    admitted: tuple[Violation, ...] = ()
    """None of these stands."""
    refused: tuple[tuple[Violation, ...], ...] = ()
    """In each of these groups, one does."""

    def holds(self, stands: Stands) -> bool:
        return not any(map(stands, self.admitted)) and all(any(map(stands, each)) for each in self.refused)


@dataclass(frozen=True, eq=False, repr=False)
class Pods:
    """Pods that are made from one template. A `path` that a method takes leads into `template`."""

    name: str
    template: Object
    """The `metadata` and `spec` that the pods get."""
    count: int
    source: Manifest
    path: FieldPath
    """Where `source` has the template."""
    scope: Scope
    added_volumes: frozenset[str] = frozenset()
    """Volumes that a controller adds, and that `template` lacks."""
    added_mounts: frozenset[str] = frozenset()
    """Likewise, the paths at which it mounts something."""
    provisional: bool = False
    """Whether the template waits for a job, which may still put a fault right."""
    lacks_runtime: bool = False
    """Whether it holds only what a TrainJob says, to which a runtime will add."""
    holder: str = "Job"
    """What the controller makes of the template, for messages."""
    premise: Premise = Premise()
    """That of their job."""
    settings: Hashable = None
    shape: Hashable = None
    """Those of their job, each with their name."""

    @property
    def spec(self) -> Object:
        spec: Object = self.template.get("spec", {})
        return spec

    @property
    def annotations(self) -> Object:
        return as_map(dig(self.template, "metadata", "annotations"))

    @property
    def containers(self) -> list[Object]:
        """The containers, then the init containers."""
        spec = self.spec
        return [*spec.get("containers", ()), *spec.get("initContainers", ())]

    @property
    def workers(self) -> list[Object]:
        """The containers that do the job's work."""
        return without_agents(self.spec.get("containers", ()))

    @property
    def gpu_workers(self) -> list[Object]:
        return list(filter(self.gpus, self.workers))

    def gpus(self, container: Object) -> int:
        return devices(container.get("resources", {}), self.scope.machine.gpu_resource)

    def path_of(self, container: Object, *rest: str | int) -> FieldPath:
        """A field of one of `containers`."""
        at, others = self.containers.index(container), len(self.spec.get("containers", ()))
        kind, index = ("containers", at) if at < others else ("initContainers", at - others)
        return ("spec", kind, index, *rest)

    def original(self, container: Object) -> Object:
        """The container as `source` has it. Empty for one that a patch has added."""
        return container

    def in_source(self, *path: str | int) -> Place:
        """The field in `source`, which may lack it."""
        return Place(self.source, (*self.path, *path))

    def in_job(self, *path: str | int) -> Place | None:
        """Where a TrainJob sets the field, over what its runtime says."""
        return None

    def place(self, *path: str | int) -> Place:
        """Where the field gets its value."""
        return self.in_job(*path) or self.in_source(*path)

    def place_in(self, container: Object, *rest: str | int) -> Place:
        return self.place(*self.path_of(container, *rest))

    def place_of_amount(self, container: Object, resource: str) -> Place:
        """Where the request or the limit of one resource is set."""
        path = self.path_of(container, "resources")
        own = self.in_job(*path, "requests", resource) or self.in_job(*path, "limits", resource)
        return own or self.in_source(*path)

    def place_of_volume(self, index: int) -> Place:
        return self.in_job("spec", "volumes", index) or self.in_source("spec", "volumes")


@dataclass(frozen=True, eq=False, repr=False)
class Program:
    """A container, with its pods and what it runs."""

    pods: Pods
    container: Object
    command: Command

    @property
    def gpus(self) -> int:
        return self.pods.gpus(self.container)

    def place_of_command(self, word: str = "") -> Place:
        """The container's `command`, or its `args` if only they hold the word."""
        in_command = any(word in each for each in self.container.get("command", ()))
        part = "command" if in_command or "args" not in self.container else "args"
        return self.pods.place_in(self.container, part)

    def place_of_variable(self, name: str) -> Place:
        """The entry of `env`, or the command if that sets the variable."""
        at = position(self.container.get("env", ()), name)
        return self.place_of_command(name) if at is None else self.pods.place_in(self.container, "env", at)


@dataclass(frozen=True, eq=False, repr=False)
class Job:
    """One job, of any kind, as its controller takes it. Rules read it, and never change it."""

    manifest: Manifest
    scope: Scope
    pod_sets: tuple[Pods, ...]
    size: Place | None
    """Where the number of nodes is set. None if the pods don't talk to each other."""
    faults: tuple[Violation, ...] = ()
    """What its webhook refuses, and why its controller or the API server makes no pods of it."""
    obstacles: tuple[Violation, ...] = ()
    """Those of the faults that keep a template out of `pod_sets`."""
    unchecked: str = ""
    """What we can't say of it."""
    premise: Premise = Premise()
    """What must hold for anything that is said of its pods to be reported."""
    is_runtime: bool = False
    """Whether it is a runtime by itself, which waits for a job."""
    settings: Hashable = None
    """The same for TrainJobs that differ only in their metadata and their trainer's variables."""
    shape: Hashable = None
    """The same for those that differ only in metadata, plain variables, image, command and number of pods."""

    @property
    def user(self) -> Manifest:
        """The job's object. A runtime has a stand-in, and what is said of that is never reported."""
        return NOBODY if self.is_runtime else self.manifest

    @property
    def has_peers(self) -> bool:
        return self.size is not None

    @property
    def is_job_set(self) -> bool:
        """Whether `spec` is a JobSet's."""
        return bool(self.pod_sets) and self.manifest.group == JOBSET_GROUP

    @cached_property
    def spec(self) -> Object:
        """The object's own, with its defaults if we have its schema. For a TrainJob, that of its JobSet."""
        return as_map((self.scope.stored(self.manifest) or self.manifest.data).get("spec"))

    @property
    def sized_pods(self) -> tuple[Pods, ...]:
        """The pods of which some resources are known. Those of a TrainJob are, even without its runtime."""
        return self.pod_sets

    @cached_property
    def programs(self) -> list[Program]:
        """Every container but the init containers and the agent's."""
        return [
            Program(pods, each, Command(each))
            for pods in self.pod_sets
            for each in without_agents(pods.spec.get("containers", ()))
        ]

    def at(self, rule: str, path: FieldPath, message: str, severity: Severity | None = None) -> Violation:
        """A violation at a field of the job's own object."""
        return Place(self.user, path).violation(rule, message, severity)

    def place_in_spec(self, *path: str | int) -> Place:
        """A field of `spec`."""
        return Place(self.manifest, ("spec", *path))


def whole_number(value: object, default: int) -> int:
    """A count in an object that no schema has checked."""
    return value if type(value) is int else default
