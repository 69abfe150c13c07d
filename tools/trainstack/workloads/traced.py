"""A workload with the way back to any field of its pods, which for a TrainJob has several sources."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from trainstack.documents import FieldPath, dig
from trainstack.kube.manifest import Manifest, Object, as_map
from trainstack.trainer.commands import Command
from trainstack.trainer.constants import INITIALIZERS, JOBSET_GROUP, NODE, TRAINER, TRAINER_PATH
from trainstack.trainer.patches import job_patches
from trainstack.trainer.pods import find
from trainstack.workloads.cases import Case, cases
from trainstack.workloads.kinds import read_workloads
from trainstack.workloads.model import CONTAINER_LISTS, Place, Pods
from trainstack.workloads.scope import Scope


class Step(NamedTuple):
    """A container, with its pods and what it runs."""

    pods: Pods
    container: Object
    command: Command


@dataclass(eq=False, repr=False)
class Traced:
    """One job, of any kind."""

    manifest: Manifest
    pod_sets: tuple[Pods, ...]
    has_peers: bool
    """Whether its pods talk to each other."""
    case: Case | None
    """For a TrainJob or a runtime."""
    scope: Scope

    @classmethod
    def without_pods(cls, manifest: Manifest, scope: Scope) -> "Traced":
        """A TrainJob whose runtime is not at hand."""
        return cls(manifest, (), has_peers=True, case=None, scope=scope)

    @property
    def is_job_set(self) -> bool:
        """Whether `spec` is a JobSet's."""
        return bool(self.pod_sets) and (self.case is not None or self.manifest.group == JOBSET_GROUP)

    @property
    def is_runtime(self) -> bool:
        """Whether it is a runtime by itself, which waits for a job."""
        return self.case is not None and self.case.is_probe

    @cached_property
    def spec(self) -> Object:
        """The object's own, with its defaults if we have its schema. For a TrainJob, that of its JobSet."""
        if not self.case:
            return as_map((self.scope.stored(self.manifest) or self.manifest.data).get("spec"))
        return {
            **self.case.draft.spec,
            "replicatedJobs": [each.template for each in self.case.draft.pod_sets],
        }

    @cached_property
    def steps(self) -> list[Step]:
        """Every container but the init containers."""
        return [Step(pods, x, Command(x)) for pods in self.pod_sets for x in pods.spec.get("containers", ())]

    def place_in_spec(self, *path: str | int) -> Place:
        """A field of `spec`."""
        if self.case:
            return self.case.runtime_place(("spec", "template", "spec", *path))
        return Place(self.manifest, ("spec", *path))

    def place_in_pod(self, pods: Pods, *path: str) -> Place:
        """A field of the template, such as `"spec", "nodeSelector"`."""
        if patched := self.patched(pods, *path):
            return Place(self.manifest, patched)
        return pods.place((*pods.path, *path))

    def patched(self, pods: Pods, *path: str) -> FieldPath | None:
        """Where a TrainJob's patches last set that field of the template."""
        for patch in reversed(job_patches(self.case.draft.job)) if self.case else ():
            if (
                patch.name == pods.name
                and dig(patch.patch, "template", "spec", "template", *path) is not None
            ):
                return (*patch.pod_path[:-1], *path)
        return None

    def place_of_command(self, step: Step, word: str = "") -> Place:
        """The container's `command`, or its `args` if only they hold the word."""
        pods, container, _ = step
        in_command = any(word in each for each in container.get("command", ()))
        field = "command" if in_command or "args" not in container else "args"
        if self.case and self._is_trainer(step) and field in self.case.draft.job.trainer:
            return Place(self.manifest, (*TRAINER_PATH, field))
        return pods.place(pods.container_path(container, field))

    def place_of_variable(self, step: Step, name: str) -> Place:
        """The entry of `env`, or the command if that sets the variable."""
        pods, container, _ = step
        if not find(container.get("env", ()), name):
            return self.place_of_command(step, name)
        for path in self._job_environments(step):
            if (at := _position(dig(self.manifest.data, *path), name)) is not None:
                return Place(self.manifest, (*path, at))
        path = pods.container_path(container, "env")
        at = _position(dig(pods.source.data, *path), name)
        return pods.place(path if at is None else (*path, at))

    def _is_trainer(self, step: Step) -> bool:
        pod_set = self.case.draft.named(step.pods.name) if self.case else None
        return pod_set is not None and pod_set.ancestor == TRAINER and step.container["name"] == NODE

    def _job_environments(self, step: Step) -> list[FieldPath]:
        """The lists of a TrainJob that set the container's variables, the strongest first."""
        name = step.container["name"]
        paths: list[FieldPath] = [(*TRAINER_PATH, "env")] if self.case and name == NODE else []
        paths += [
            ("spec", "initializer", field, "env") for field, each in INITIALIZERS.items() if each == name
        ]
        for patch in reversed(job_patches(self.case.draft.job)) if self.case else ():
            for kind in CONTAINER_LISTS if patch.name == step.pods.name else ():
                if (at := _position(patch.pod.get(kind), name)) is not None:
                    paths.append((*patch.pod_path, kind, at, "env"))
        return paths


def _position(items: list[Object] | None, name: str) -> int | None:
    return next((at for at, item in enumerate(items or ()) if dig(item, "name") == name), None)


def traced_workloads(scope: Scope) -> list[Traced]:
    """Get them as `scope.shared(traced_workloads)`."""
    known = scope.shared(cases)
    return [
        Traced(each.manifest, each.pod_sets, each.size is not None, known.get(each.manifest), scope)
        for each in scope.shared(read_workloads)
    ]
