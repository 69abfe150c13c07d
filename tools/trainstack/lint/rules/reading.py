"""What reading the jobs has found: their faults, and what the `admission/` and `job/` rules can't look at."""

from collections.abc import Iterator, Sequence

from trainstack.kube.kinds import group_kind
from trainstack.kube.manifest import Manifest
from trainstack.kube.violations import Violation
from trainstack.lint.model import Unchecked
from trainstack.lint.rules.checks import Claim, Result, check, whole_run
from trainstack.lint.run import Run
from trainstack.trainer import undescribed
from trainstack.workloads.admission import Admission, refused_runtime
from trainstack.workloads.kinds import READERS, read_jobs
from trainstack.workloads.model import Job, Premise


def _every_job(run: Run) -> list[Job]:
    return run.scope.shared(read_jobs)


@check(_every_job)
def faults(job: Job) -> Iterator[Result]:
    yield from job.faults
    # Of a kind without a schema, the `schema/` rules say it.
    if job.unchecked and job.scope.verdict(job.manifest).has_schema:
        yield Unchecked(job.manifest, job.unchecked)


@check(whole_run)
def of_trainer(run: Run) -> Iterator[Result | Claim]:
    admission, version = run.scope.shared(Admission), run.target.trainer
    yield from (Unchecked(manifest, reason) for manifest, reason in admission.unchecked)
    for runtime, users in admission.users.items():
        reasons = list(undescribed.in_runtime(runtime.bare.runtime, version))
        yield from (Unchecked(runtime.manifest, each) for each in reasons)
        for job in users:
            for reason in (*undescribed.in_job(job.joined), *(() if runtime.is_input else reasons)):
                yield Claim(Unchecked(job.manifest, reason), Premise(runtime.refusals))
            if runtime.refusals:
                reason = refused_runtime(runtime.manifest, run.scope)
                yield Claim(Unchecked(job.manifest, reason), Premise(refused=(runtime.refusals,)))
    for job in admission.jobs.values():
        if missing := admission.missing_runtime(job):
            premise = Premise((missing,) if run.target.complete else ())
            yield Claim(Unchecked(job.manifest, missing.message), premise)


@check(whole_run)
def behind_silenced_errors(run: Run) -> Iterator[Claim]:
    """Silencing an error must not make an object seem to pass the rules that the error stopped."""
    for manifest, obstacles, premise in _stopped(run):
        for each in obstacles:
            rules = ", ".join(dict.fromkeys(each.rule for each in obstacles))
            unchecked = Unchecked(manifest, f"the job/ rules can't see its pods, because of {rules}")
            yield Claim(unchecked, Premise((*premise.admitted, each.about(manifest)), premise.refused))


def _stopped(run: Run) -> Iterator[tuple[Manifest, Sequence[Violation], Premise]]:
    """Each object whose pods may not be looked at, the violations in the way, and when that is so."""
    admission = run.scope.shared(Admission)
    for manifest in run.objects:
        if (violations := run.scope.verdict(manifest).violations) and group_kind(manifest) in READERS:
            yield manifest, violations, Premise()
    for runtime in admission.users:
        yield runtime.manifest, runtime.refusals, Premise(refused=(runtime.refusals,))
    for job in (each for each in admission.jobs.values() if each.refusals):
        refused = () if job.lacks_runtime else (job.refusals,)
        yield job.manifest, job.refusals, Premise(job.runtime.refusals, refused)
    yield from ((each.manifest, each.obstacles, each.premise) for each in _every_job(run) if each.obstacles)
