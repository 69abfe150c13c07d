"""Pods against the bundle's machine: its GPUs, its fabric, its CPUs and its memory."""

from collections.abc import Iterable, Iterator
from pathlib import PurePosixPath

from trainstack.bundlefile.machine import Machine
from trainstack.documents import dig
from trainstack.kube.manifest import Object
from trainstack.kube.native.resources import is_extended
from trainstack.kube.quantity import Quantity, parse
from trainstack.kube.violations import Severity, Violation
from trainstack.lint.rules.checks import by_settings, by_shape, check, jobs, joined_jobs, sized_pods
from trainstack.lint.rules.job import count_of
from trainstack.lint.rules.job.queues import applicants_of
from trainstack.trainer.agent import gets_fabric_settings, users_requests
from trainstack.trainer.constants import FABRIC_SCRIPT, GROUP, LAUNCHER_LABEL, SIDES, TRAINER_PATH
from trainstack.trainer.pods import command_line
from trainstack.trainer.resources import Amounts, is_mig_slice
from trainstack.workloads.model import Job, Place, Pods
from trainstack.workloads.trainjob import TrainerJob

_GKE_INTERFACES = "networking.gke.io/interfaces"


@check(sized_pods, alike=by_shape)
def devices(pods: Pods) -> Iterator[Violation]:
    machine, containers = pods.scope.machine, pods.spec.get("containers", ())
    for name, message in _excessive_devices(_devices(containers), machine) if machine else ():
        asker = next(each for each in containers if name in _devices([each]))
        # A job's own resources can lower an amount, but can't take another vendor's resource away.
        is_known = name in (machine.gpu_resource, machine.fabric.resource) or pods.lacks_runtime
        place = pods.place_in(asker, "resources") if is_known else pods.place_of_amount(asker, name)
        yield place.violation("job/exceeds-machine", message)


def _excessive_devices(asked: dict[str, int], machine: Machine) -> Iterator[tuple[str, str]]:
    """Each resource of which no node has enough, and the message."""
    node, fabric = machine.name or "a node", machine.fabric
    offers = {machine.gpu_resource: ("GPU", machine.gpus)}
    # But for EFA, a count of 1 stands for a device that pods share.
    if fabric.count and (fabric.count > 1 or fabric.kind == "EFA"):
        offers[fabric.resource] = (f"{fabric.resource} device", fabric.count)
    for name, count in asked.items():
        noun, has = offers.get(name, ("", None))
        if has is not None and count > has:
            message = (
                f"Each pod asks for {count_of(count, noun)}, and {node} has {has}, "
                f"so none is ever scheduled. Ask for at most {has}, on more nodes."
            )
            yield name, message
        elif count and machine.gpus and _is_gpu(name) and not name.startswith(f"{machine.gpu_vendor}/"):
            message = (
                f"Each pod asks for {name}, and the GPUs of {node} are {machine.gpu_resource}, "
                "so none is ever scheduled. Ask for that resource instead."
            )
            yield name, message


@check(jobs, alike=by_settings)
def fabric(job: Job) -> Iterator[Violation]:
    fabric = job.scope.machine.fabric
    with_gpus = [pods for pods in job.pod_sets if pods.gpu_workers] if fabric.count or fabric.networks else []
    if job.size is None or sum(pods.count for pods in with_gpus) < 2:
        return
    if fabric.count and fabric.resource:
        attached = all(_devices([x]).get(fabric.resource) for pods in with_gpus for x in pods.gpu_workers)
        addition = f"the limit {fabric.resource}: {fabric.count}"
    else:
        attached = all(dig(pods.template, "metadata", "annotations", _GKE_INTERFACES) for pods in with_gpus)
        addition = f"the annotation {_GKE_INTERFACES}"
    if not attached:
        lead = "Use a -fullnode runtime, or add" if job.manifest.group == GROUP else "Add"
        message = (
            f"The job has GPUs on several nodes but no {fabric.kind or 'fabric'}, so they talk over TCP. "
            f"{lead} {addition}."
        )
        yield job.size.violation("job/no-fabric", message)


@check(joined_jobs)
def fabric_settings(job: TrainerJob) -> Iterator[Violation]:
    """Our MPI and Flux runtimes source the vendor's script for each rank, and others have a gate for it."""
    if job.joined.runtime.labels.get(LAUNCHER_LABEL) in ("mpi", "flux"):
        return
    for pods, container in ((x, each) for x in job.pod_sets if x.pod_set.count > 1 for each in x.workers):
        env = {each["name"]: each.get("value", "") for each in container.get("env", ())}
        if not (script := env.get(FABRIC_SCRIPT)) or gets_fabric_settings(pods.spec, container):
            continue
        # The vendor has variants, such as nccl-env-profile-simple.sh.
        names = (PurePosixPath(script).stem, FABRIC_SCRIPT)
        started = " ".join([*command_line(container), env.get("BASH_ENV", "")])
        if not any(name in started for name in names):
            message = (
                f"The command doesn't source {script}, so NCCL lacks its settings for the fabric. "
                f"Start it with [bash, -c, 'source {script}; exec \"$@\"', bash]."
            )
            yield job.at("job/fabric-settings", (*TRAINER_PATH, "command"), message)


def _devices(containers: Iterable[Object]) -> dict[str, int]:
    """How many of each device some containers ask for together."""
    total: dict[str, int] = {}
    for resources in (each.get("resources", {}) for each in containers):
        for name, amount in {**resources.get("limits", {}), **resources.get("requests", {})}.items():
            if is_extended(name):
                total[name] = total.get(name, 0) + parse(amount).value
    return total


def _is_gpu(resource: str) -> bool:
    """Whether it is spelt like `amd.com/gpu`, `nvidia.com/gpu.shared`, a MIG slice or `gpu.intel.com/xe`."""
    vendor, _, name = resource.partition("/")
    return name == "gpu" or name.startswith("gpu.") or vendor.startswith("gpu.") or is_mig_slice(resource)


@check(jobs)
def amounts(job: Job) -> Iterator[Violation]:
    machine = job.scope.machine
    for pods in job.pod_sets if machine and (offers := machine.amounts) else ():
        # Only a runtime's pods, and those with GPUs, are known to be meant for the machine.
        is_meant = isinstance(job, TrainerJob) or pods.gpu_workers or machine.gpus == 0
        if is_meant and _may_exceed(pods, offers):
            applicant = job.scope.shared(applicants_of).get(job)
            as_sized = applicant.as_sized.get(pods.name) if applicant and applicant.is_placed else None
            yield from _excessive_amounts(pods, as_sized, offers, machine.name or "a node")


def _may_exceed(pods: Pods, offers: Amounts) -> bool:
    """A quick test that most pods fail: whether all that they mention adds up to a node."""
    owners = (pods.spec, *pods.containers)
    given = [side for each in owners for key, side in each.get("resources", {}).items() if key in SIDES]
    given.append(pods.spec.get("overhead", {}))
    return any(
        sum(parse(side[name]).nanos for side in given if name in side) >= has.nanos
        for name, has in offers.items()
    )


def _excessive_amounts(
    pods: Pods, as_sized: Object | None, offers: Amounts, node: str
) -> Iterator[Violation]:
    """`as_sized` is the pod for which Kueue must find a node, if it does so and sees another pod."""
    requests, placed = users_requests(pods.spec), users_requests(as_sized) if as_sized else {}
    for name, has in offers.items() if pods.containers else ():
        severity: Severity | None = None
        if (asked := requests.get(name, Quantity())) > has:
            fact, outcome = f"Each pod asks for {name}: {asked}", "none is ever scheduled"
        elif (sized := placed.get(name, Quantity())) > has:
            fact, outcome = f"Kueue looks for nodes with {name}: {sized} free", "it never admits the job"
        elif asked == has:
            fact, outcome = f"Each pod asks for {name}: {asked}", "none fits beside the system's own pods"
            severity = "warning"
        elif (limit := max(_amount(each, "limits", name) for each in pods.containers)) > has:
            fact, outcome = f"The {name} limit is {limit}", "no pod ever gets that much"
            severity = "warning"
        else:
            continue
        message = f"{fact}, and {node} has {has}, so {outcome}. The amount is for one node: lower it."
        yield _place(pods, name).violation("job/exceeds-machine", message, severity)


def _place(pods: Pods, name: str) -> Place:
    """In the container that asks for most."""
    asker = max(pods.containers, key=lambda each: max(_amount(each, side, name) for side in SIDES))
    return pods.place_of_amount(asker, name)


def _amount(container: Object, side: str, name: str) -> Quantity:
    return parse(container.get("resources", {}).get(side, {}).get(name, 0))
