"""CPUs and memory: amounts in the wrong unit, and more than the machine has."""

from collections.abc import Iterator
from dataclasses import replace

from trainstack.documents import dig
from trainstack.kube.manifest import Object
from trainstack.kube.quantity import Quantity, parse, try_parse
from trainstack.kube.violations import Severity, Violation
from trainstack.lint.registry import Rule
from trainstack.lint.rules.checks import check, jobs, sized_pods
from trainstack.lint.rules.job.machine import EXCEEDS_MACHINE
from trainstack.lint.rules.job.queues import applicants_of
from trainstack.trainer.constants import SIDES
from trainstack.trainer.resources import Amounts, scheduled_requests
from trainstack.workloads.model import Job, Place, Pods
from trainstack.workloads.scope import Scope
from trainstack.workloads.trainjob import TrainerJob

TINY_MEMORY = Rule("job/tiny-memory")

_IN_BYTES = ("memory", "ephemeral-storage")
_MEBIBYTE = 2**20


@check(sized_pods)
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


def _offers(scope: Scope) -> Amounts:
    return scope.machine.amounts


@check(jobs)
def size(job: Job) -> Iterator[Violation]:
    machine = job.scope.machine
    for pods in job.pod_sets if (offers := job.scope.shared(_offers)) else ():
        # Only a runtime's pods, and those with GPUs, are known to be meant for the machine.
        is_meant = isinstance(job, TrainerJob) or pods.gpu_workers or machine.gpus == 0
        if is_meant and _may_exceed(pods, offers):
            applicant = job.scope.shared(applicants_of).get(job)
            as_sized = (
                applicant.as_sized if applicant and applicant.queue and applicant.queue.places_pods else {}
            )
            yield from _excesses(pods, as_sized.get(pods.name), offers, machine.name or "a node")


def _may_exceed(pods: Pods, offers: Amounts) -> bool:
    """A quick test that most pods fail: whether all that they mention adds up to a node."""
    owners = (pods.spec, *pods.containers)
    given = [side for each in owners for key, side in each.get("resources", {}).items() if key in SIDES]
    given.append(pods.spec.get("overhead", {}))
    return any(
        sum(parse(side[name]).nanos for side in given if name in side) >= has.nanos
        for name, has in offers.items()
    )


def _excesses(pods: Pods, as_sized: Object | None, offers: Amounts, node: str) -> Iterator[Violation]:
    """`as_sized` is the pod for which Kueue must find a node, if it does so and sees another pod."""
    requests, placed = scheduled_requests(pods.spec), scheduled_requests(as_sized) if as_sized else {}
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
        yield _place(pods, name).violation(EXCEEDS_MACHINE, message, severity)


def _place(pods: Pods, name: str) -> Place:
    """In the container that asks for most."""
    asker = max(pods.containers, key=lambda each: max(_amount(each, side, name) for side in SIDES))
    return pods.place_of_amount(asker, name)


def _amount(container: Object, side: str, name: str) -> Quantity:
    return parse(container.get("resources", {}).get(side, {}).get(name, 0))
