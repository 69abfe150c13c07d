"""What Kueue charges a job: more than its queue can ever give, or less than the job runs on."""

from collections.abc import Iterator

from trainstack.documents import dig
from trainstack.kube.quantity import Quantity
from trainstack.kube.violations import Violation
from trainstack.kueue.constants import MIN_PARALLELISM
from trainstack.kueue.setup import Queue
from trainstack.lint.model import Unchecked
from trainstack.lint.registry import Rule
from trainstack.lint.rules.checks import Result, check
from trainstack.lint.rules.job.queues import Applicant, applicants
from trainstack.trainer.constants import NODES_PATH, RESOURCES_PATH
from trainstack.trainer.resources import Amounts, scheduled_requests
from trainstack.workloads.model import Job, Place, Pods, whole_number
from trainstack.workloads.trainjob import TrainerJob

EXCEEDS_QUOTA = Rule("job/exceeds-quota")
UNDERCHARGED = Rule("job/undercharged")

_NOTHING = Quantity()
_ONE_POD = {"pods": Quantity(10**9)}


@check(applicants)
def charges(applicant: Applicant) -> Iterator[Result]:
    job, queue = applicant.job, applicant.queue
    if not applicant.is_queued:
        return
    real = {pods: scheduled_requests(pods.spec) | _ONE_POD for pods in job.pod_sets}
    sized = applicant.as_sized
    charged = real | {
        pods: scheduled_requests(sized[pods.name]) | _ONE_POD for pods in real if pods.name in sized
    }
    if sized:
        yield from _undercharged(job, queue, real, charged)
    if queue:
        yield from _over_quota(job, queue, charged)


def _over_quota(job: Job, queue: Queue, charged: dict[Pods, Amounts]) -> Iterator[Result]:
    owner = f"the ClusterQueue '{queue.name}'" if queue.name else "any queue of its name"
    for name, ceiling in queue.ceilings.items():
        parts = [
            amounts.get(name, _NOTHING) * _admitted_together(job, pods) for pods, amounts in charged.items()
        ]
        total = sum(parts, _NOTHING)
        if total and ceiling is None:
            yield Unchecked(job.manifest, f"whether it fits the quota of {owner}, whose cohort may lend more")
        if ceiling is None or not total:
            continue
        is_total = total.nanos > ceiling.in_all
        asked, most = (total, ceiling.in_all) if is_total else (max(parts), ceiling.in_one_flavor)
        if asked.nanos > most:
            message = (
                f"The job needs {name}: {asked} at once, and {owner} can give at most "
                f"{Quantity(most, asked.notation)}{'' if is_total else ' of one flavor'}"
                f"{', borrowing included' if ceiling.borrows else ''}. So it waits for ever. "
                "Make the job smaller, or raise the quota."
            )
            largest = list(charged)[parts.index(max(parts))]
            yield _place_of_size(job, largest).violation(EXCEEDS_QUOTA, message)


def _admitted_together(job: Job, pods: Pods) -> int:
    """The fewest of these pods that Kueue admits at once."""
    if job.manifest.kind == "LeaderWorkerSet":
        return pods.count // max(whole_number(job.spec.get("replicas"), 1), 1)
    least = str(job.manifest.annotations.get(MIN_PARALLELISM, ""))
    return min(pods.count, int(least)) if least.isdecimal() and len(least) < 10 else pods.count


def _place_of_size(job: Job, largest: Pods) -> Place:
    if isinstance(job, TrainerJob):
        return Place(job.manifest, NODES_PATH)
    fields = ((*largest.path[:-1], field) for field in ("parallelism", "replicas", "size"))
    path = next((each for each in fields if dig(job.manifest.data, *each) is not None), largest.path)
    return Place(job.manifest, path)


def _undercharged(
    job: Job, queue: Queue | None, real: dict[Pods, Amounts], charged: dict[Pods, Amounts]
) -> Iterator[Violation]:
    """Where the queue is not at hand, it is taken to count GPUs."""
    short = {
        name: amounts[name]
        for pods, amounts in real.items()
        for name in sorted(queue.ceilings if queue else {job.scope.machine.gpu_resource})
        if charged[pods].get(name, _NOTHING) < amounts.get(name, _NOTHING)
    }
    if short:
        name = job.scope.machine.gpu_resource if job.scope.machine.gpu_resource in short else min(short)
        used, paid = _total(real, name), _total(charged, name)
        additions = ", ".join(f"{each}: {amount}" for each, amount in short.items())
        message = (
            f"The job would run on {name}: {used} and be charged {paid}, as Kueue sizes it from "
            f"resourcesPerNode alone, and Trainer adds the runtime's resources. State {additions} here too, "
            "or leave resourcesPerNode out."
        )
        yield UNDERCHARGED.at(job.manifest, RESOURCES_PATH, message, severity=None if queue else "warning")


def _total(requests: dict[Pods, Amounts], name: str) -> Quantity:
    return sum((amounts.get(name, _NOTHING) * pods.count for pods, amounts in requests.items()), _NOTHING)
