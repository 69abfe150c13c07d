"""The Flux settings in a job's env, checked here before a pod does (manifests/flux/settings.sh)."""

import re
from dataclasses import dataclass

from trainstack.documents import FieldPath, did_you_mean
from trainstack.kube.manifest import Object
from trainstack.trainer.constants import REF_PATH, TRAINER_PATH
from trainstack.trainer.join import Joined, RenderError
from trainstack.trainer.pods import find, position

VIEW_IMAGE = "FLUX_VIEW_IMAGE"
TASK_VARIABLES = ("RANK", "LOCAL_RANK", "WORLD_SIZE", "LOCAL_WORLD_SIZE", "MASTER_ADDR")
_VIEWS = "ghcr.io/converged-computing/flux-view-ubuntu"
_ARCH_LABEL = "kubernetes.io/arch"
_CHOICES = {
    "FLUX_QUEUE_POLICY": ("fcfs", "easy", "hybrid", "conservative"),
    "FLUX_GPU_BINDING": ("none", "per-task"),
    "FLUX_CPU_BINDING": ("none", "per-task"),
    "FLUX_RUN_ONCE": ("false", "true"),
}
_LEAST_SECONDS = {"FLUX_START_TIMEOUT": 1, "FLUX_STALL_TIMEOUT": 1, "FLUX_STOP_TIMEOUT": 0}


@dataclass(frozen=True, eq=False, repr=False)
class FluxSettings:
    """The env of the trainer container, with the job's laid over the runtime's."""

    joined: Joined
    container: Object

    def variable(self, name: str) -> Object | None:
        """That variable, if it is set in any way."""
        return find(self.container.get("env", ()), name)

    def value(self, name: str) -> str:
        """Its value; empty if it is unset, or known only in the pod."""
        return _literal(self.variable(name))

    def path(self, name: str) -> FieldPath:
        """The TrainJob's field that sets it, or else the reference to the runtime that does."""
        at = position(self.joined.job.env, name)
        return REF_PATH if at is None else (*TRAINER_PATH, "env", at)

    def check(self, processes: int, gpus: int | None) -> None:
        """Raise `RenderError` for what every pod would refuse."""
        for name, choices in _CHOICES.items():
            if (value := self.value(name)) and value not in choices:
                self._refuse(name, f"must be one of {', '.join(choices)}", did_you_mean(value, choices))
        for name, least in _LEAST_SECONDS.items():
            value = self.value(name)
            if value and not (re.fullmatch("[0-9]{1,9}", value) and int(value) >= least):
                self._refuse(name, f"must be a whole number of seconds, at least {least}")
        if (options := self.value("FLUX_RUN_OPTIONS").strip()) and not options.startswith("-"):
            self._refuse("FLUX_RUN_OPTIONS", "must hold options of `flux run`, such as `-o pmi=pmix`")
        is_bound = self.value("FLUX_GPU_BINDING") == "per-task"
        if is_bound and gpus is not None and (not gpus or gpus % processes):
            cause = f"{gpus} GPUs don't divide among {processes} processes"
            self._refuse("FLUX_GPU_BINDING", cause, "Change numProcPerNode or the GPU limit.")

    def report_override(self, name: str, reason: str) -> None:
        """Say that the variable has no effect, if it is set."""
        if self.variable(name):
            self.joined.report(self.path(name), f"{name} has no effect: {reason}. Remove it.")

    def view_image(self, pod: Object, runtime_container: Object) -> str:
        """The image that Flux is copied from: the job's, else the runtime's, else one for the pod's CPU."""
        default = f"{_VIEWS}:{'arm' if _architectures(pod) == {'arm64'} else 'tag'}-jammy"
        of_runtime = _literal(find(runtime_container.get("env", ()), VIEW_IMAGE))
        image = self.value(VIEW_IMAGE) or of_runtime or default
        variable = self.variable(VIEW_IMAGE) or {}
        if "valueFrom" in variable or "$(" in variable.get("value", ""):
            cause = f"{VIEW_IMAGE} has no effect: an image is chosen before the pod's variables exist"
            message = f"{cause}, so {image} is used. Give it a plain `value`."
            self.joined.report(self.path(VIEW_IMAGE), message)
        return image

    def _refuse(self, name: str, cause: str, remedy: str | None = None) -> None:
        message = f'{name} is "{self.value(name)}", but {cause}.'
        raise RenderError(self.path(name), f"{message} {remedy}" if remedy else message)


def _literal(variable: Object | None) -> str:
    value = str((variable or {}).get("value", ""))
    return "" if "$(" in value else value


def _architectures(pod: Object) -> set[str]:
    """The CPU architectures that the pod's selector or required affinity names."""
    if architecture := pod.get("nodeSelector", {}).get(_ARCH_LABEL):
        return {architecture}
    affinity = pod.get("affinity", {}).get("nodeAffinity", {})
    terms = affinity.get("requiredDuringSchedulingIgnoredDuringExecution", {}).get("nodeSelectorTerms", ())
    return {
        value
        for term in terms
        for rule in term.get("matchExpressions", ())
        if (rule.get("key"), rule.get("operator")) == (_ARCH_LABEL, "In")
        for value in rule.get("values", ())
    }
