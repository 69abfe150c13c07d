"""A job's labels for Kueue: the queue and the priority class that they name."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from trainstack.documents import did_you_mean, spelling
from trainstack.kube.manifest import Object, as_map
from trainstack.kube.violations import Severity, Violation
from trainstack.kueue.constants import DEFAULT_QUEUE, GROUP, PRIORITY_LABEL, QUEUE_LABEL
from trainstack.kueue.runtimes import drops_grace_period, pods_as_sized
from trainstack.kueue.setup import Route, Setup
from trainstack.lint.model import Unchecked
from trainstack.lint.rules.checks import Result, check, jobs
from trainstack.lint.run import Run
from trainstack.trainer.patches import job_patches
from trainstack.workloads.kinds import read_jobs
from trainstack.workloads.model import Job, Premise
from trainstack.workloads.scope import Scope
from trainstack.workloads.trainjob import TrainerJob

_LABELS = ("metadata", "labels")
_GRACE = "terminationGracePeriodSeconds"
_LISTED = 8


def has_own_queues(scope: Scope) -> bool:
    """Whether the cluster's bundle makes queues. We then take those at hand to be all that there are."""
    return any(each.kind == "LocalQueue" and each.group == GROUP for each in scope.installed)


@dataclass(frozen=True, eq=False, repr=False)
class Applicant:
    """A job, and the queues that it meets."""

    job: Job
    setup: Setup
    is_whole: bool
    """Whether a Kueue object that is not at hand doesn't exist."""

    @property
    def premise(self) -> Premise:
        return self.job.premise

    def label(self, key: str) -> str:
        return spelling(as_map(self.job.manifest.metadata.get("labels")).get(key) or "")

    @cached_property
    def left_out(self) -> str:
        """What of the job Kueue's configuration leaves out. Empty if nothing is, or we don't know."""
        manifest, settings = self.job.manifest, self.setup.settings
        if settings and not any(each.manages(manifest) for each in settings):
            return f"the kind {manifest.kind} is not among its integrations.frameworks"
        selected = {self.setup.takes_in(each.namespace_selector, manifest.namespace) for each in settings}
        return "its managedJobsNamespaceSelector leaves the namespace out" if selected == {False} else ""

    @cached_property
    def routes(self) -> tuple[Route, ...]:
        """Where its LocalQueue may lead, if that is at hand."""
        name = self.label(QUEUE_LABEL) or DEFAULT_QUEUE
        return () if self.left_out else self.setup.routes(self.job.manifest.namespace, name)

    @property
    def is_queued(self) -> bool:
        return bool(self.routes or (self.label(QUEUE_LABEL) and not self.left_out))

    @property
    def is_placed(self) -> bool:
        """Whether Kueue admits it only once it has found nodes for it."""
        return bool(self.routes) and all(each.queue.places_pods for each in self.routes)

    @cached_property
    def as_sized(self) -> dict[str, Object]:
        """The pod specs that Kueue takes it to have, by name, where those may not be the real ones."""
        return pods_as_sized(self.job.joined) if isinstance(self.job, TrainerJob) and self.is_queued else {}

    def missing(self, violation: Violation, what: str) -> Result:
        """The violation if we can be sure of it."""
        if self.is_whole:
            return violation
        return Unchecked(self.job.manifest, f"whether {what} exists; add it to the inputs, or use --bundle")


def knows_all_queues(scope: Scope) -> bool:
    return scope.complete or has_own_queues(scope)


def setup_of(scope: Scope) -> Setup:
    """Get it as `scope.shared(setup_of)`."""
    return Setup((*scope.context, *scope.objects), whole=knows_all_queues(scope))


def applicants_of(scope: Scope) -> dict[Job, Applicant]:
    """Each job that Kueue could hold. Get them as `scope.shared(applicants_of)`."""
    if scope.is_bundle:
        return {}  # Its examples are the same whatever its quotas are, and its notices say what can't fit.
    setup, is_whole = scope.shared(setup_of), knows_all_queues(scope)
    held = (job for job in scope.shared(read_jobs) if setup.has_queues or job.manifest.metadata.get("labels"))
    return {job: Applicant(job, setup, is_whole) for job in held if not job.is_runtime}


def applicants(run: Run) -> Iterator[Applicant]:
    return filter(None, map(run.scope.shared(applicants_of).get, jobs(run)))


@check(applicants)
def queue(applicant: Applicant) -> Iterator[Result]:
    setup, job = applicant.setup, applicant.job
    name, namespace = applicant.label(QUEUE_LABEL), job.manifest.namespace
    path = (*_LABELS, QUEUE_LABEL)
    if applicant.routes or "$" in name + namespace:
        return
    if applicant.left_out:
        if name or (applicant.is_whole and _needs_a_queue(job)):
            message = (
                f"Kueue doesn't manage this job, so no quota covers it: {applicant.left_out}. "
                "Change Kueue's configuration, or the job."
            )
            yield job.at("job/no-queue", path if name else ("kind",), message)
    elif targets := setup.cluster_queues(namespace, name or DEFAULT_QUEUE):
        absent = min(targets - setup.names("ClusterQueue"))
        message = (
            f"The LocalQueue '{name or DEFAULT_QUEUE}' points at the ClusterQueue '{absent}', which doesn't "
            "exist, so the job waits for ever. Correct the LocalQueue."
        )
        yield applicant.missing(job.at("job/unknown-queue", path, message), f"the ClusterQueue '{absent}'")
    elif name:
        place = f" in the namespace '{namespace}'" if namespace else ""
        remedy = _choices(name, setup, namespace) if applicant.is_whole else ""
        message = f"There is no LocalQueue '{name}'{place}, so Kueue holds the job for ever. {remedy}"
        yield applicant.missing(job.at("job/unknown-queue", path, message), f"the LocalQueue '{name}'")
    elif applicant.is_whole and setup.has_queues and _needs_a_queue(job):
        yield _unqueued(job, setup)


def _choices(name: str, setup: Setup, namespace: str) -> str:
    names = sorted(setup.local_queues(namespace))
    if not names:
        return _namespaces(setup) if setup.has_queues else "Add one, or remove the label."
    return f"{did_you_mean(name, names[:100])} Queues: {_some(names)}.".strip()


def _namespaces(setup: Setup) -> str:
    return f"Namespaces with a queue: {_some(setup.namespaces)}."


def _some(names: list[str]) -> str:
    more = f" and {len(names) - _LISTED} more" if len(names) > _LISTED else ""
    return ", ".join(names[:_LISTED]) + more


def _needs_a_queue(job: Job) -> bool:
    """A plain Job without GPUs is more likely a chore, such as a chart's hook."""
    return job.manifest.kind != "Job" or any(pods.gpu_workers for pods in job.pod_sets)


def _unqueued(job: Job, setup: Setup) -> Violation:
    namespace = job.manifest.namespace
    if names := sorted(setup.local_queues(namespace)):
        message = (
            f"The job names no queue, and there is none called '{DEFAULT_QUEUE}', so no quota covers it. "
            f"Add the label {QUEUE_LABEL}. Queues: {_some(names)}."
        )
        return job.at("job/no-queue", _LABELS, message)
    message = f"The namespace '{namespace}' has no queue, so no quota covers the job. {_namespaces(setup)}"
    return job.at("job/no-queue", ("metadata", "namespace"), message)


@check(applicants)
def priority_class(applicant: Applicant) -> Iterator[Result]:
    job, name = applicant.job, applicant.label(PRIORITY_LABEL)
    known = applicant.setup.names("WorkloadPriorityClass")
    if name and name not in known and "$" not in name and not applicant.left_out:
        message = (
            f"There is no WorkloadPriorityClass '{name}', so Kueue never queues the job. "
            f"{did_you_mean(name, known, listing='Classes') or 'Add it, or remove the label.'}"
        )
        # A bundle that makes no class leaves them to its user.
        severity: Severity | None = None if known or job.scope.complete else "warning"
        violation = job.at("job/unknown-priority-class", (*_LABELS, PRIORITY_LABEL), message, severity)
        yield applicant.missing(violation, f"the WorkloadPriorityClass '{name}'")


@check(applicants)
def grace_period(applicant: Applicant) -> Iterator[Violation]:
    job = applicant.job
    if isinstance(job, TrainerJob) and applicant.is_queued and drops_grace_period(job.scope.kueue_version):
        message = (
            "Kueue before 0.20 can't start a job that patches its grace period, and the job holds its quota. "
            f"Remove this line. Set the time in a runtime instead, with pod.{_GRACE} in the recipe."
        )
        for patch in job_patches(job.given):
            if patch.pod.get(_GRACE) is not None:
                yield job.at("job/queued-grace-period", (*patch.pod_path, _GRACE), message)
