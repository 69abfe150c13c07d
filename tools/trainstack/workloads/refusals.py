"""What the API server refuses in the objects that a controller makes, less what the pod rules report."""

from collections.abc import Iterator

from trainstack.documents import dig
from trainstack.kube.manifest import Object
from trainstack.kube.native.objects import check_made
from trainstack.kube.native.resources import is_part_of_a_device
from trainstack.kube.violations import SchemaRule, Violation
from trainstack.trainer.constants import CONTAINER_LISTS
from trainstack.trainer.jobset import children

INVALID_JOBSET = "job/invalid-jobset"
JOB_REFUSED = "The API server refuses the Job, so no pod starts: "


def of_object(made: Object) -> list[Violation]:
    """`made` is of one of Kubernetes' own kinds, and well typed. It may have fields newer than our types."""
    return [each for each in check_made(made) if not has_own_rule(each, made)]


def of_children(spec: Object) -> Iterator[Violation]:
    """Why a JobSet that is admitted starts no pod. `spec` has its defaults. Paths lead into the JobSet."""
    for index, job in enumerate(spec.get("replicatedJobs", ())):
        for each in of_object(children.job_of(job, spec)):
            path = ("spec", "replicatedJobs", index, "template", *each.path)
            yield Violation(INVALID_JOBSET, path, JOB_REFUSED + each.message)
    for path, _, template in children.claim_templates(spec):
        for each in of_object(children.claim_of(template)):
            message = f"The API server refuses the claim, so no pod starts: {each.message}"
            yield Violation(INVALID_JOBSET, (*path, *each.path), message)
    for path, name in children.self_dependencies(spec):
        message = f"'{name}' is not an earlier job, so it waits for itself. Correct the name."
        yield Violation(INVALID_JOBSET, path, message)


def has_own_rule(violation: Violation, checked: Object) -> bool:
    """Whether it is for job/no-image, job/invalid-volume or job/resource-limit to report.

    Those know what a TrainJob or a controller adds to a pod. `checked` is what the path leads into.
    """
    is_conflict = violation.rule == SchemaRule.INCONSISTENT_FIELDS
    match violation.path:
        case (*_, kind, int(), "image") if kind in CONTAINER_LISTS:
            return True
        case (*_, "volumeMounts", int(), "name") | (*_, "volumes", int(), _):
            return is_conflict
        case (*_, kind, int(), "resources", "limits" | "requests", str(name)) if kind in CONTAINER_LISTS:
            return is_conflict or is_part_of_a_device(name, dig(checked, *violation.path))
    return False
