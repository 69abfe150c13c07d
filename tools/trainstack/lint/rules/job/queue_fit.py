"""Whether the ClusterQueue behind a job's LocalQueue will ever admit it, and what it charges."""

from collections.abc import Hashable, Iterator
from dataclasses import replace

from trainstack.documents import did_you_mean, dig
from trainstack.kube.manifest import Object, as_map, maps_in
from trainstack.kube.quantity import Quantity
from trainstack.kube.violations import Severity, Violation
from trainstack.kueue import assignment
from trainstack.kueue.constants import GROUP, MIN_PARALLELISM, QUEUE_LABEL
from trainstack.kueue.flavors import Cause, Misfit, PodSet, requirement_text
from trainstack.kueue.setup import Queue, Route
from trainstack.lint.model import Unchecked
from trainstack.lint.rules.checks import Result, check, whole_run
from trainstack.lint.rules.job.queues import Applicant, applicants, applicants_of, knows_all_queues, setup_of
from trainstack.lint.run import Run
from trainstack.trainer.agent import users_requests
from trainstack.trainer.constants import NODES_PATH, REF_PATH, RESOURCES_PATH
from trainstack.trainer.resources import Amounts, scheduled_requests
from trainstack.workloads.kubeflow import WORKER
from trainstack.workloads.model import Job, Place, Pods, whole_number
from trainstack.workloads.scope import Scope
from trainstack.workloads.trainjob import TrainerJob

_RULES = {
    Cause.UNCOVERED: "job/uncovered-resource",
    Cause.NODES: "job/no-flavor",
    Cause.LEVEL: "job/unknown-topology-level",
    Cause.QUOTA: "job/exceeds-quota",
}
_INACTIVE = "job/inactive-queue"
_NOTHING = Quantity()
_TOLD = 3
_UNLESS_IGNORED = "If Kueue is set to ignore such resources, add its configuration to the inputs."


def _as_queued(applicant: Applicant) -> Hashable:
    """All that these checks read."""
    job = applicant.job
    counts = tuple(pods.count for pods in job.sized_pods)
    return job.shape or job, counts, applicant.routes, applicant.is_queued


@check(applicants, alike=_as_queued)
def admission(applicant: Applicant) -> Iterator[Result]:
    """A job that may take several routes is reported only if every one is closed to it."""
    outcomes = []
    for route in applicant.routes:
        outcomes.append(list(_on_route(applicant, route)))
        if not any(isinstance(each, Violation) for each in outcomes[-1]):
            yield from outcomes[-1]
            return
    if len(outcomes) == 1:
        yield from outcomes[0]
    elif outcomes:
        yield _of_several([next(x for x in each if isinstance(x, Violation)) for each in outcomes])


def _of_several(reasons: list[Violation]) -> Violation:
    """`reasons` has one for each route."""
    facts = list(dict.fromkeys(each.message.partition(". ")[0].rstrip(".") for each in reasons))
    told = [*facts[:_TOLD], *([f"There are {len(facts) - _TOLD} more reasons"] if facts[_TOLD:] else [])]
    remedy = reasons[0].message.partition(". ")[2]
    message = f"The job may go to several queues, and none admits it. {'. '.join(told)}. {remedy}".strip()
    is_sure = all(each.severity != "warning" for each in reasons)
    return replace(reasons[0], message=message, severity=None if is_sure else "warning")


def _on_route(applicant: Applicant, route: Route) -> Iterator[Result]:
    job = applicant.job
    path = ("metadata", "labels", QUEUE_LABEL) if applicant.label(QUEUE_LABEL) else ("metadata", "namespace")
    place = Place(job.manifest, path)
    yield from _inactivity(job.scope, route.queue, place)
    for stopped in (route.local_queue, route.queue.manifest):
        if (policy := dig(stopped.data, "spec", "stopPolicy")) in ("Hold", "HoldAndDrain"):
            message = (
                f"The {stopped.kind} '{stopped.name}' has stopPolicy: {policy}, so the job waits until that "
                "is removed."
            )
            yield place.violation(_INACTIVE, message, "warning")
    yield from _by_namespace(applicant, route)
    yield from _by_pods(applicant, route)


@check(whole_run)
def unused_queues(run: Run) -> Iterator[Result]:
    """What makes a ClusterQueue inactive is told to its jobs. If it has none here, it is told itself."""
    scope = run.scope
    if queues := [each for each in run.objects if each.kind == "ClusterQueue" and each.group == GROUP]:
        routes = {route for each in scope.shared(applicants_of).values() for route in each.routes}
        used = {route.queue.name for route in routes}
        for manifest in (each for each in queues if each.name not in used and not scope.is_bundle):
            yield from _inactivity(scope, scope.shared(setup_of).queue(manifest), None)


def _inactivity(scope: Scope, queue: Queue, job: Place | None) -> Iterator[Result]:
    subject = job.subject if job else queue.manifest
    result = f"the ClusterQueue '{queue.name}' is inactive and admits no job"
    for need in queue.absent:
        # No bundle makes an AdmissionCheck.
        if scope.complete if need.kind == "AdmissionCheck" else knows_all_queues(scope):
            remedy = did_you_mean(need.name, scope.shared(setup_of).names(need.kind)) or "Add it."
            message = f"There is no {need.kind} '{need.name}', so {result}. {remedy}"
            yield (job or Place(subject, need.path)).violation(_INACTIVE, message)
        else:
            yield Unchecked(subject, f"whether the {need.kind} '{need.name}' exists; add it to the inputs")
    if queue.cycle:
        message = f"The cohorts {', '.join(queue.cycle)} form a cycle, so {result}. Remove one parentName."
        yield (job or Place(subject, ("spec",))).violation(_INACTIVE, message)


def _by_namespace(applicant: Applicant, route: Route) -> Iterator[Result]:
    job, name, namespace = applicant.job, route.queue.name, route.namespace
    selector = dig(route.queue.manifest.data, "spec", "namespaceSelector")
    if selector is None:
        message = (
            f"The ClusterQueue '{name}' has no namespaceSelector, so it admits no job of any namespace. "
            "For all of them, write `namespaceSelector: {}`."
        )
    elif (is_in := applicant.setup.takes_in(as_map(selector), namespace)) is False:
        own = ", ".join(text for each in applicant.setup.labels_of(namespace) for text in _label_texts(each))
        message = (
            f"The namespace '{namespace}'{f' ({own})' if own else ''} doesn't match the namespaceSelector of "
            f"the ClusterQueue '{name}', which asks for {_selector_text(as_map(selector))}. "
            "So the job waits for ever. "
            "Change the selector or the namespace's labels, or use another queue."
        )
    else:
        if is_in is None:
            lack = f"add the Namespace '{namespace}' to the inputs" if namespace else "the job names none"
            yield Unchecked(job.manifest, f"whether the ClusterQueue '{name}' selects its namespace; {lack}")
        return
    yield job.at("job/queue-namespace", ("metadata", "namespace"), message)


def _selector_text(selector: Object) -> str:
    exact = _label_texts(as_map(selector.get("matchLabels")))
    return ", ".join([*exact, *map(requirement_text, maps_in(selector.get("matchExpressions")))])


def _label_texts(labels: Object) -> list[str]:
    return [f"{key}={value}" for key, value in labels.items()]


def _by_pods(applicant: Applicant, route: Route) -> Iterator[Result]:
    job, queue, settings = applicant.job, route.queue, applicant.setup.settings
    sets = _pod_sets(applicant, route)
    found = assignment.fit(queue, list(sets))
    misfits, uncovered = found.misfits, list(assignment.uncovered(queue, list(sets)))
    if len(settings) == 1:
        blocking = [] if settings[0].ignores_undeclared else uncovered
        misfits = [*misfits, *(blocking or assignment.stalled(queue, list(sets)))]
    # The queues of a bundle or of a live cluster were made for a configuration that we don't see.
    elif not settings and queue.manifest not in job.scope.installed:
        for each in uncovered:
            each = replace(each, remedy=f"{each.remedy} {_UNLESS_IGNORED}")
            yield _violation(job, queue, each, sets[each.pods], None if job.scope.complete else "warning")
    yield from (_violation(job, queue, each, sets[each.pods]) for each in misfits)
    if not (misfits or found.is_sure):
        yield Unchecked(job.manifest, f"whether it fits the quota of the ClusterQueue '{queue.name}'")


def _pod_sets(applicant: Applicant, route: Route) -> dict[PodSet, Pods]:
    """The job's pods as Kueue sees them, and in its order."""
    job, setup, sets = applicant.job, applicant.setup, {}
    for pods in sorted(job.sized_pods, key=lambda pods: pods.name == WORKER):
        spec = setup.with_default_requests(_as_sized(applicant, pods), route.namespace)
        requests = scheduled_requests(spec)
        charged = setup.settings[0].charged(requests) if len(setup.settings) == 1 else requests
        template = pods.template | {"spec": spec} if job.pod_sets else None
        sets[PodSet(pods.name, _admitted_together(job, pods), charged, template)] = pods
    return sets


def _as_sized(applicant: Applicant, pods: Pods) -> Object:
    return applicant.as_sized.get(pods.name, pods.spec)


def _violation(
    job: Job, queue: Queue, misfit: Misfit, pods: Pods, severity: Severity | None = None
) -> Violation:
    fact, place = misfit.fact, pods.place(*misfit.path)
    if misfit.cause == Cause.QUOTA:
        place = _place_of_size(job, pods)
    elif misfit.cause == Cause.UNCOVERED:
        asking = [x for x in pods.containers if misfit.resource in scheduled_requests({"containers": [x]})]
        place = pods.place_of_amount(asking[0], misfit.resource) if asking else place
    else:
        fact = f"The ClusterQueue '{queue.name}' has no flavor for the pods of '{pods.name}': {fact}"
    if place.subject is not job.manifest:  # The runtime may suit other jobs' queues.
        place = Place(job.manifest, REF_PATH)
    return place.violation(
        _RULES[misfit.cause], f"{fact}. So the job waits for ever. {misfit.remedy}", severity
    )


def _admitted_together(job: Job, pods: Pods) -> int:
    """The fewest of these pods that Kueue admits at once."""
    if job.manifest.kind == "LeaderWorkerSet":
        return pods.count // max(whole_number(job.spec.get("replicas"), 1), 1)
    least = str(job.manifest.annotations.get(MIN_PARALLELISM, "")) if job.manifest.kind == "Job" else ""
    return min(pods.count, int(least)) if least.isdecimal() and len(least) < 10 else pods.count


def _place_of_size(job: Job, largest: Pods) -> Place:
    if isinstance(job, TrainerJob):
        return Place(job.manifest, NODES_PATH)
    fields = ((*largest.path[:-1], field) for field in ("parallelism", "replicas", "size"))
    path = next((each for each in fields if dig(job.manifest.data, *each) is not None), largest.path)
    return Place(job.manifest, path)


@check(applicants, alike=_as_queued)
def undercharged(applicant: Applicant) -> Iterator[Violation]:
    """Where the queue is not at hand, it is taken to count GPUs."""
    job, routes = applicant.job, applicant.routes
    if not applicant.as_sized:
        return
    gpus = job.scope.machine.gpu_resource
    counted = set.intersection(*(each.queue.covered for each in routes)) if routes else {gpus}
    real = {pods: scheduled_requests(pods.spec) for pods in job.pod_sets}
    charged = {pods: scheduled_requests(_as_sized(applicant, pods)) for pods in job.pod_sets}
    short = {
        name: users_requests(pods.spec).get(name, amounts[name])
        for pods, amounts in real.items()
        for name in sorted(counted)
        if charged[pods].get(name, _NOTHING) < amounts.get(name, _NOTHING)
    }
    if short:
        name = gpus if gpus in short else min(short)
        used, paid = _total(real, name), _total(charged, name)
        additions = ", ".join(f"{each}: {amount}" for each, amount in short.items())
        message = (
            f"The job would run on {name}: {used} and be charged {paid}, as Kueue sizes it from "
            f"resourcesPerNode alone, and Trainer adds the runtime's resources. State {additions} here too, "
            "or leave resourcesPerNode out."
        )
        yield job.at("job/undercharged", RESOURCES_PATH, message, None if routes else "warning")


def _total(requests: dict[Pods, Amounts], name: str) -> Quantity:
    return sum((amounts.get(name, _NOTHING) * pods.count for pods, amounts in requests.items()), _NOTHING)
