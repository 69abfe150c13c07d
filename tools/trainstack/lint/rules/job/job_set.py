"""The JobSet that a TrainJob becomes, as JobSet's webhook and the API server judge it and its Jobs.

It goes through the same checks as a JobSet that a user writes. A runtime's own faults are reported once,
for the runtime. A job is told of all others, at the field that leads to them.
"""

from collections.abc import Callable, Hashable, Iterable, Iterator

from trainstack.documents import FieldPath
from trainstack.kube.manifest import Object
from trainstack.kube.native.batch import check_job_size
from trainstack.kube.native.field import Field
from trainstack.kube.native.metadata import check_template_metadata
from trainstack.kube.native.objects import check_part
from trainstack.kube.native.resources import MAX_INDEXED_PODS
from trainstack.kube.violations import Severity, Violation
from trainstack.lint.rules.checks import by_shape, check, runtime_check, train_jobs
from trainstack.trainer.constants import NODES_PATH, REF_PATH
from trainstack.trainer.jobset import admission
from trainstack.trainer.jobset.children import with_defaults
from trainstack.trainer.patches import job_patches, metadata_patches
from trainstack.trainer.pods import find
from trainstack.workloads import refusals
from trainstack.workloads.model import Place
from trainstack.workloads.refusals import INVALID_JOBSET, JOB_REFUSED
from trainstack.workloads.trainjob import JoinedPods, KnownRuntime, TrainerJob

_JOBSET_REFUSED = "The API server refuses the JobSet, so no pod starts: "
_TEMPLATE = ("spec", "template")
"""Where a runtime has its JobSet."""
_WHOLE_IN_A_PATCH = ("nodeSelector", "tolerations", "serviceAccountName")
"""The fields that mean the same on any runtime."""


@runtime_check
def of_runtime(runtime: KnownRuntime) -> Iterator[Violation]:
    template = runtime.bare.runtime.template
    spec = _at_any_size(template["spec"], runtime.bare.runtime.jobs)
    for each in admission.refusals_of_layout(spec):
        message = f"No job on this runtime can start: {each.message}"
        # Whoever writes such a runtime may well have turned the gate on.
        severity: Severity | None = "warning" if each.rule == admission.FEATURE_GATE else None
        yield Violation(INVALID_JOBSET, (*_TEMPLATE, *each.path), message, severity=severity)
    for each in refusals.of_children(spec):
        if each.path[-2:] != ("spec", "containers"):  # See job/not-renderable.
            yield Violation(INVALID_JOBSET, (*_TEMPLATE, *each.path), each.message)
    for each in _refusals(check_template_metadata, template["metadata"], (*_TEMPLATE, "metadata")):
        yield Violation(INVALID_JOBSET, each.path, _JOBSET_REFUSED + each.message)


def _by_shape_and_size(job: TrainerJob) -> Hashable:
    return job.shape, len(job.given.name), *[pods.count for pods in job.sized_pods]


@check(train_jobs, alike=_by_shape_and_size)
def of_instance(job: TrainerJob) -> Iterator[Violation]:
    """What depends on the job's name and size. Its missing half could still put that right."""
    if any(pods.pod_set.count < 1 for pods in job.sized_pods):
        return  # See job/invalid-count.
    entries = [_sized(pods.pod_set.template, pods.pod_set.count) for pods in job.sized_pods]
    spec = _job_set_spec(job.joined.spec, entries)
    severity: Severity | None = "warning" if job.is_runtime or job.lacks_runtime else None
    for each in admission.refusals_of_instance(job.given.name, spec, job.scope.trainer):
        if each.rule != admission.NAME_TOO_LONG:  # See job/name-too-long.
            message = f"JobSet's webhook refuses the job: {each.message}"
            yield _place(job, each.path).violation(INVALID_JOBSET, message, severity)
    for pods, entry in zip(job.sized_pods, spec["replicatedJobs"], strict=True):
        for each in _refusals(check_job_size, entry["template"]["spec"], ()):
            place = _place_of_size(job, pods, each.path)
            yield place.violation(INVALID_JOBSET, JOB_REFUSED + each.message, severity)


@check(train_jobs, alike=by_shape)
def of_pods(job: TrainerJob) -> Iterator[Violation]:
    """What the API server refuses in the Jobs as they are rendered, and not in the runtime's own."""
    runtime = job.joined.runtime
    for pods in () if job.is_runtime else job.sized_pods:
        if (original := find(runtime.jobs, pods.name)) is None:
            continue  # See job/patch-target.
        found = list(refusals.of_children(_at_any_size(job.joined.spec, [pods.entry])))
        own = refusals.of_children(_at_any_size(job.joined.spec, [original])) if found else ()
        inherited = {each.message for each in own}
        for each in found:
            path = each.path[len(admission.JOBS) + 1 :]
            if job.lacks_runtime and path[-1] == "resources":
                continue  # A runtime may add what they lack, as memory beside huge pages.
            if each.message not in inherited or pods.is_jobs_own(path):
                place = pods.cause_in_job(path) or pods.in_runtime(path)
                yield place.violation(INVALID_JOBSET, each.message)


@check(train_jobs, alike=by_shape)
def of_patches(job: TrainerJob) -> Iterator[Violation]:
    """What they give the JobSet itself and, where the runtime is not at hand, any pod."""
    for path, metadata in metadata_patches(job.given):
        for each in _refusals(check_template_metadata, metadata, path):
            yield job.at(INVALID_JOBSET, each.path, _JOBSET_REFUSED + each.message)
    for patch in job_patches(job.given) if job.lacks_runtime else ():
        found = [
            x for path, marks in patch.metadata() for x in _refusals(check_template_metadata, marks, path)
        ]
        pod = {key: value for key, value in patch.pod.items() if key in _WHOLE_IN_A_PATCH}
        in_pod = check_part("core.v1.PodSpec", pod, patch.pod_path)
        found += (each for each in in_pod if each.path[len(patch.pod_path)] in pod)
        yield from (job.at(INVALID_JOBSET, each.path, JOB_REFUSED + each.message) for each in found)


def _refusals(validate: Callable[[Field], None], value: Object, path: FieldPath) -> list[Violation]:
    found: list[Violation] = []
    validate(Field(value, path, found))
    return found


def _at_any_size(spec: Object, jobs: Iterable[Object]) -> Object:
    """With the most pods that a Job can have, no refusal is one that more nodes would end."""
    return _job_set_spec(spec, [_sized(job, MAX_INDEXED_PODS) for job in jobs])


def _job_set_spec(spec: Object, jobs: list[Object]) -> Object:
    return dict(with_defaults({"spec": {**spec, "replicatedJobs": jobs}})["spec"])


def _sized(job: Object, count: int) -> Object:
    template = job["template"]
    spec = {**template["spec"], "parallelism": count, "completions": count}
    return {**job, "template": {**template, "spec": spec}}


def _place(job: TrainerJob, path: FieldPath) -> Place:
    """The field of the TrainJob that leads to a field of its JobSet, or else the runtime's field."""
    if job.is_runtime:
        return job.place_in_spec(*path[1:])
    if path[-1] in ("podIndex", "parallelism") and "numNodes" in job.given.trainer:
        return Place(job.manifest, NODES_PATH)
    if path[:2] == admission.JOBS and (patched := job.sized_pods[int(path[2])].cause_in_job(path[3:])):
        return patched
    return Place(job.manifest, path if path == admission.NAME_PATH else REF_PATH)


def _place_of_size(job: TrainerJob, pods: JoinedPods, path: FieldPath) -> Place:
    if "numNodes" in job.given.trainer:
        return Place(job.manifest, NODES_PATH)
    if (
        path == ("parallelism",)
        and pods.pod_set is job.joined.trainer
        and "mlPolicy" in job.joined.runtime.spec
    ):
        return job.runtime.place(("spec", "mlPolicy", "numNodes"), job.user)
    return pods.in_runtime(("template", "spec", *path))
