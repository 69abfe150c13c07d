"""`admission/`: what the webhooks of Trainer and Kueue refuse, or warn of. Those packages hold the logic."""

from collections.abc import Iterator

from trainstack.kube.violations import Violation
from trainstack.kueue.constants import API
from trainstack.kueue.webhook import quota_refusals
from trainstack.lint.model import Unchecked
from trainstack.lint.rules.checks import Claim, Result, check, whole_run
from trainstack.lint.run import Run
from trainstack.trainer import admission
from trainstack.trainer.constants import REF_PATH
from trainstack.workloads.admission import Admission
from trainstack.workloads.model import Place, Premise
from trainstack.workloads.trainjob import TrainerJob

_DEPRECATED = "is deprecated, and a later release of Trainer will remove it. Move to another runtime."


@check(whole_run)
def of_runtimes(run: Run) -> Iterator[Violation]:
    for runtime in run.scope.shared(Admission).users:
        yield from runtime.refusals
        if admission.is_deprecated(runtime.bare.runtime, run.target.trainer):
            path = ("metadata", "labels", admission.SUPPORT_LABEL)
            yield Place(runtime.manifest, path).violation(
                "admission/deprecated-runtime", f"This runtime {_DEPRECATED}"
            )


@check(whole_run)
def of_jobs(run: Run) -> Iterator[Claim]:
    """The webhook looks at a job only once its runtime exists."""
    classes = {each.name for each in run.scope.existing("PriorityClass")}
    for job in run.scope.shared(Admission).jobs.values():
        for result in () if job.is_runtime else _of_job(job, classes):
            yield Claim(result, Premise(job.runtime.refusals))


def _of_job(job: TrainerJob, priority_classes: set[str]) -> Iterator[Result]:
    scope, runtime = job.scope, job.joined.runtime
    yield from job.refusals
    if scope.complete and (missing := scope.shared(Admission).missing_runtime(job)):
        yield missing
    if admission.is_deprecated(runtime, scope.trainer):
        yield job.at("admission/deprecated-runtime", REF_PATH, f"The runtime '{runtime.name}' {_DEPRECATED}")
    for name in admission.priority_classes(job.joined):
        if name not in priority_classes:
            message = f"Under Volcano the PriorityClass '{name}' must exist first. Add it to the inputs."
            violation = job.at(
                "admission/priority-class", ("spec", "templateSpec", "priorityClassName"), message
            )
            yield violation._replace(anchor=REF_PATH) if scope.complete else Unchecked(job.manifest, message)


@check(whole_run)
def kueue_quotas(run: Run) -> Iterator[Violation]:
    for manifest in run.objects:
        has_quotas = manifest.kind in ("ClusterQueue", "Cohort") and manifest.api_version == API
        if has_quotas and (data := run.scope.stored(manifest)):
            for path, message in quota_refusals(data):
                yield Violation("admission/kueue-quota", path, message, subject=manifest)
