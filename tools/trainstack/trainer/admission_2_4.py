"""The refusals that Trainer 2.4 adds, with its default feature gates."""

from collections.abc import Iterator

from trainstack.documents import FieldPath, dig
from trainstack.trainer.constants import LAUNCHER, NODE, REF_PATH, TRAINER, TRAINER_PATH
from trainstack.trainer.draft import Draft
from trainstack.trainer.model import Runtime
from trainstack.trainer.patches import job_patches
from trainstack.trainer.problems import Problem


def runtime_refusals(runtime: Runtime) -> Iterator[Problem]:
    if "scheduling" in runtime.spec:
        yield _gated(("spec", "scheduling"), "TrainJobWorkloadAwareScheduling")


def job_refusals(draft: Draft) -> Iterator[Problem]:
    yield from (_gated(path, "TrainJobDynamicResourceAllocation") for path in _claims(draft))
    yield from _replicas(draft)
    yield from _name_length(draft)


def _gated(path: FieldPath, gate: str) -> Problem:
    message = (
        f"This needs the feature gate {gate}, which is off by default. If yours is on, disable this rule."
    )
    return Problem("admission/feature-gate", path, message)


def _claims(draft: Draft) -> Iterator[FieldPath]:
    if draft.job.trainer.get("resourceClaimsPerNode"):
        yield (*TRAINER_PATH, "resourceClaimsPerNode")
    for patch in job_patches(draft.job):
        if patch.pod.get("resourceClaims"):
            yield (*patch.pod_path, "resourceClaims")
        for kind in ("containers", "initContainers"):
            for index, container in enumerate(patch.pod.get(kind, ())):
                if dig(container, "resources", "claims"):
                    yield (*patch.pod_path, kind, index, "resources", "claims")


def _replicas(draft: Draft) -> Iterator[Problem]:
    """The trainer job may have replicas, under JAX or without a policy."""
    policy, trainer = draft.runtime.policy, draft.trainer
    for pod_set in draft.pod_sets:
        single = pod_set.name in (LAUNCHER, NODE) if policy == "mpi" else pod_set is trainer
        if pod_set.replicas > 1 and single and policy in ("torch", "mpi", "xgboost", "flux"):
            message = f"Under the {policy} policy the runtime's job '{pod_set.name}' must have 1 replica."
            yield Problem("admission/replicas", REF_PATH, message)
    if trainer and trainer.replicas > 1:
        nodes = draft.job.trainer.get("numNodes", dig(draft.runtime.spec, "mlPolicy", "numNodes", default=0))
        if nodes % trainer.replicas:
            message = f"{nodes} nodes don't divide among {trainer.replicas} replicas. Set a multiple."
            yield Problem("admission/replicas", (*TRAINER_PATH, "numNodes"), message)


def _name_length(draft: Draft) -> Iterator[Problem]:
    nodes = draft.job.trainer.get("numNodes")
    rooms = []
    for pod_set in draft.pod_sets:
        sized = pod_set.name == NODE or (pod_set.ancestor == TRAINER and pod_set.name != LAUNCHER)
        rooms.append(draft.name_room(pod_set, nodes // pod_set.replicas if sized and nodes else None))
    if rooms and len(draft.job.name) > min(rooms):
        message = f"Its pods' names would exceed 63 characters. Shorten the name to {min(rooms)} or fewer."
        yield Problem("admission/name-too-long", ("metadata", "name"), message)
