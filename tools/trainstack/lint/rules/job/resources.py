"""What Trainer drops of a job's resources, and what it counts from them."""

from collections.abc import Iterator

from trainstack.kube.manifest import Object
from trainstack.kube.violations import Violation
from trainstack.lint.registry import Rule
from trainstack.lint.rules.checks import check, joined_jobs
from trainstack.lint.rules.job import count_of
from trainstack.trainer import gang
from trainstack.trainer.constants import PROCESSES_PATH, RESOURCES_PATH, SIDES
from trainstack.trainer.pods import find
from trainstack.trainer.rendezvous import is_configured
from trainstack.trainer.resources import counted_resources, gpu_count, gpu_name, is_mig_slice
from trainstack.trainer.versions import Behaviour, first_with
from trainstack.workloads.trainjob import TrainerJob, Worker

DROPPED_RESOURCES = Rule("job/dropped-resources")
PROCESSES_AND_GPUS = Rule("job/processes-and-gpus")
GANG_WITHOUT_GPUS = Rule("job/gang-without-gpus")


@check(joined_jobs)
def dropped(job: TrainerJob) -> Iterator[Violation]:
    joined, given = job.joined, job.given.resources
    if given is None:
        return
    lost, claims = set(), {claim["name"] for claim in given.get("claims", ())}
    for worker in job.workers:
        before, after = worker.pod_set.original()["resources"], worker.container["resources"]
        if "claims" in before and "claims" not in after:
            claims.update(claim["name"] for claim in before["claims"])
        if not joined.version.has(Behaviour.MERGES_RESOURCES):
            lost |= _names(before) - _names(after)
    if lost:
        message = (
            f"Trainer {joined.version} replaces the runtime's resources with these, so the pods lose "
            f"{', '.join(sorted(lost))}. Repeat them here, "
            f"or use Trainer {first_with(Behaviour.MERGES_RESOURCES)}, which merges."
        )
        yield job.at(DROPPED_RESOURCES, RESOURCES_PATH, message)
    if claims and not joined.version.has(Behaviour.SUPPORTS_RESOURCE_CLAIMS):
        message = (
            f"With resourcesPerNode, Trainer {joined.version} drops the container's claims "
            f"({', '.join(sorted(claims))}), so it gets no such device. Put all resources in the runtime."
        )
        yield job.at(DROPPED_RESOURCES, RESOURCES_PATH, message)


@check(joined_jobs)
def processes_and_gpus(job: TrainerJob) -> Iterator[Violation]:
    joined, policy = job.joined, job.joined.runtime.policy
    processes, asked = joined.launch.processes, "numProcPerNode" in joined.job.trainer
    if policy not in ("torch", "mpi", "xgboost") or processes < 1 or not any(w.gpus for w in job.workers):
        return
    if policy != "mpi" and not is_configured(joined):
        return
    worker = next((worker for worker in job.workers if worker.gpus != processes), None)
    if worker is None or (asked and _shares_gpus(job, worker)):
        return
    fact = (
        f"Each pod of '{worker.pod_set.name}' has {count_of(worker.gpus, 'GPU')} "
        f"and gets {count_of(processes, 'process')}"
    )
    if asked and policy != "xgboost":
        yield job.at(
            PROCESSES_AND_GPUS, PROCESSES_PATH, f"{fact}. Make the two equal, or leave numProcPerNode out."
        )
    elif not job.is_runtime:
        path = RESOURCES_PATH if joined.job.resources is not None else ("spec", "trainer")
        yield job.at(PROCESSES_AND_GPUS, path, f"{fact}, {_miscount(job, worker)}")


def _shares_gpus(job: TrainerJob, worker: Worker) -> bool:
    """Under flux-launch, a job can ask for several GPUs in each process."""
    binding = find(worker.container.get("env", ()), "FLUX_GPU_BINDING") or {}
    return job.joined.runtime.is_flux_launch and binding.get("value") == "per-task"


def _miscount(job: TrainerJob, worker: Worker) -> str:
    """Why Trainer's count is off, and the remedy."""
    joined, remedy = job.joined, f"set numProcPerNode: {worker.gpus}"
    if not worker.gpus:
        return "though other pods of the job have GPUs. Give all of them the same."
    if not gpu_count(worker.container["resources"]):
        is_sliced = any(map(is_mig_slice, _names(worker.container["resources"])))
        devices = "MIG slices" if is_sliced else job.scope.machine.gpu_resource
        return f"because Trainer doesn't count {devices} as GPUs. Set numProcPerNode: {worker.gpus}."
    if joined.runtime.settings.get("numProcPerNode", 1) not in (1, "auto"):
        return f"as the runtime's numProcPerNode says. In the TrainJob, {remedy}."
    if joined.job.resources is not None and gpu_count(counted_resources(joined)) != worker.gpus:
        return "because Trainer counts from resourcesPerNode alone. Repeat the GPU limit there."
    return f"because Trainer counts the GPUs of the first replicated job. In the TrainJob, {remedy}."


@check(joined_jobs)
def gang_gpus(job: TrainerJob) -> Iterator[Violation]:
    if not gang.pod_metadata(job.joined):
        return
    for worker in job.workers:
        resources, gpus = worker.container["resources"], worker.gpus
        limits = resources.get("limits", ())
        name = gpu_name(limits) or job.scope.machine.gpu_resource
        if gpus and name in limits and name not in resources.get("requests", ()):
            message = (
                f"{name} is only a limit, and the PodGroup's minResources adds up requests, so the gang is "
                f"admitted without its GPUs. Add a request of {gpus} too."
            )
            if job.given.resources is not None:
                yield job.at(GANG_WITHOUT_GPUS, RESOURCES_PATH, message)
            else:
                path = job.runtime.node_path(worker.pod_set, "resources")
                yield job.at_runtime(GANG_WITHOUT_GPUS, path, message)


def _names(resources: Object) -> set[str]:
    return {name for side in SIDES for name in resources.get(side, ())}
