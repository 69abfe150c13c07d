"""Resources: amounts that can't be meant, what Trainer drops of a job's, and what it counts from them."""

from collections.abc import Iterator
from dataclasses import replace

from trainstack.documents import dig
from trainstack.kube.manifest import Object
from trainstack.kube.native.resources import is_extended, is_part_of_a_device
from trainstack.kube.quantity import parse, try_parse
from trainstack.kube.violations import Severity, Violation
from trainstack.lint.rules.checks import by_shape, check, joined_jobs, sized_pods
from trainstack.lint.rules.job import count_of
from trainstack.trainer import gang
from trainstack.trainer.constants import PROCESSES_PATH, RESOURCES_PATH, SIDES
from trainstack.trainer.pods import find
from trainstack.trainer.rendezvous import is_configured
from trainstack.trainer.resources import counted_resources, gpu_count, gpu_name, is_mig_slice
from trainstack.trainer.versions import Behaviour, first_with
from trainstack.workloads.model import Place, Pods
from trainstack.workloads.trainjob import TrainerJob, Worker

TINY_MEMORY = "job/tiny-memory"

_IN_BYTES = ("memory", "ephemeral-storage")
_GPU_BINDING = "FLUX_GPU_BINDING"
_MEBIBYTE = 2**20


@check(sized_pods, alike=by_shape)
def limits(pods: Pods) -> Iterator[Violation]:
    """Where the missing half of a TrainJob could put it right, it is only a warning."""
    may_inherit = pods.lacks_runtime and pods.scope.trainer.has(Behaviour.MERGES_RESOURCES)
    for container in pods.containers:
        for name, reason in _refused_amounts(container.get("resources", {})):
            is_open = may_inherit and name not in container["resources"].get("limits", ())
            outcome = ", so no pod starts"
            if pods.lacks_runtime:
                outcome = ", unless the runtime has that limit" if is_open else ""
            message = f"The API server refuses the {pods.holder}{outcome}: {reason}"
            severity: Severity | None = "warning" if pods.provisional or is_open else None
            yield pods.place_of_amount(container, name).violation("job/resource-limit", message, severity)


def _refused_amounts(resources: Object) -> Iterator[tuple[str, str]]:
    """Each resource for which the API server refuses a container's Job, and the reason."""
    limits, requests = resources.get("limits", {}), resources.get("requests", {})
    for name, request in requests.items():
        limit = limits.get(name)
        if limit == request:
            continue
        if is_extended(name) or name.startswith("hugepages-"):
            if limit is None or parse(limit) != parse(request):
                has = "no limit" if limit is None else f"a limit of {limit}"
                yield name, f"{name} has a request of {request} and {has}. Set the limit to {request}."
        elif limit is not None and parse(request) > parse(limit):
            yield name, f"{name} has a request of {request}, above its limit of {limit}. Raise the limit."
    for name, limit in limits.items():
        if is_part_of_a_device(name, limit):
            yield name, f"{name} is {limit}, but devices come whole. Ask for a whole number."


@check(sized_pods, alike=by_shape)
def units(pods: Pods) -> Iterator[Violation]:
    for container in pods.containers:
        for name, side, amount in _tiny(container["resources"]) if container.get("resources") else ():
            yield from _wrong_unit(pods.place_of_amount(container, name), name, side, amount)
    for name, side, amount in _tiny(pods.spec["resources"]) if "resources" in pods.spec else ():
        yield from _wrong_unit(pods.place("spec", "resources"), name, side, amount)
    for at, volume in enumerate(pods.spec.get("volumes", ())):
        if "sizeLimit" in volume.get("emptyDir", ()) and _is_tiny(size := volume["emptyDir"]["sizeLimit"]):
            message = f"The volume '{volume['name']}' has a sizeLimit of {_misread(size)}"
            yield pods.place_of_volume(at).violation(TINY_MEMORY, message)


def _tiny(resources: Object) -> Iterator[tuple[str, str, object]]:
    """Each resource of less than a mebibyte, with its limit or else its request."""
    for name in _IN_BYTES:
        for side in SIDES:
            if name in resources.get(side, ()) and _is_tiny(amount := resources[side][name]):
                yield name, side, amount
                break


def _is_tiny(written: object) -> bool:
    amount = None if written is None else try_parse(written)
    return amount is not None and 0 < amount.value < _MEBIBYTE


def _wrong_unit(place: Place, name: str, side: str, amount: object) -> Iterator[Violation]:
    """`place` is that of the container's resources, or of one amount in them."""
    path = (*(place.path[:-2] if place.path[-1] == name else place.path), side, name)
    if (written := dig(place.subject.data, *path)) is not None:
        # Trainer gives the pods the shortest form, in which 4000m is 4.
        place, amount = replace(place, path=path), written
    if side == "limits":
        yield place.violation(TINY_MEMORY, f"No container runs within a {name} limit of {_misread(amount)}")
    elif str(amount).endswith("m"):
        message = f"The scheduler sets no {name} aside for a request of {_misread(amount)}"
        yield place.violation(TINY_MEMORY, message, "warning")


def _misread(amount: object) -> str:
    text = str(amount)
    if text.endswith("m"):
        return f"{text}: m is a thousandth of a byte. Did you mean {text[:-1]}Mi?"
    return f"{text} bytes. Add a unit, such as Mi or Gi." if text[-1].isdigit() else f"{text}. Use Mi or Gi."


@check(joined_jobs, alike=by_shape)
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
        yield job.at("job/dropped-resources", RESOURCES_PATH, message)
    if claims and not joined.version.has(Behaviour.SUPPORTS_RESOURCE_CLAIMS):
        message = (
            f"With resourcesPerNode, Trainer {joined.version} drops the container's claims "
            f"({', '.join(sorted(claims))}), so it gets no such device. Put all resources in the runtime."
        )
        yield job.at("job/dropped-resources", RESOURCES_PATH, message)


@check(joined_jobs, alike=lambda job: (job.shape, repr(find(job.given.env, _GPU_BINDING))))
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
            "job/processes-and-gpus",
            PROCESSES_PATH,
            f"{fact}. Make the two equal, or leave numProcPerNode out.",
        )
    elif not job.is_runtime:
        path = RESOURCES_PATH if joined.job.resources is not None else ("spec", "trainer")
        yield job.at("job/processes-and-gpus", path, f"{fact}, {_miscount(job, worker)}")


def _shares_gpus(job: TrainerJob, worker: Worker) -> bool:
    """Under flux-launch, a job can ask for several GPUs in each process."""
    binding = find(worker.container.get("env", ()), _GPU_BINDING) or {}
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


@check(joined_jobs, alike=by_shape)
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
                yield job.at("job/gang-without-gpus", RESOURCES_PATH, message)
            else:
                path = job.runtime.node_path(worker.pod_set, "resources")
                yield job.at_runtime("job/gang-without-gpus", path, message)


def _names(resources: Object) -> set[str]:
    return {name for side in SIDES for name in resources.get(side, ())}
