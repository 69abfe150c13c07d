"""`trainstack render`: read TrainJobs, admit them as lint does, and complete each with its ML policy."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from trainstack.bundlefile.machine import Machine
from trainstack.documents import Location, TrainstackError
from trainstack.kube.manifest import Manifest, Object
from trainstack.kube.violations import Violation
from trainstack.lint.engine import Judge
from trainstack.lint.inputs.jobs import is_job, is_trainers, read_jobs
from trainstack.lint.inputs.plain import read_crds
from trainstack.lint.model import Report, Target, Unchecked
from trainstack.lint.reading import batch_of
from trainstack.lint.rules import FAMILIES
from trainstack.lint.rules.admission import missing_runtime
from trainstack.lint.rules.checks import Result, results_of
from trainstack.lint.rules.job import flux
from trainstack.lint.run import Run
from trainstack.lint.settings import Settings
from trainstack.trainer.draft import Draft, RenderError
from trainstack.trainer.join import join
from trainstack.trainer.render import apply_policy, objects
from trainstack.trainer.summary import Summary, summarize
from trainstack.trainer.versions import VERSIONS, Behaviour
from trainstack.workloads.submissions import Submissions

_FAMILIES = ("schema", "admission", "job")
"""These hold for what is rendered, except that the Flux policy corrects what the module `flux` reports."""
_NAME = ("metadata", "name")
_NO_DEADLINE = "Only Trainer enforces activeDeadlineSeconds, so these objects have no deadline."


@dataclass(frozen=True)
class Rendering:
    """The outcome of `render`. If any TrainJob can't be rendered, none is."""

    jobs: tuple[Draft, ...]
    report: Report
    """Why jobs failed, and the `job/` findings of the others."""
    failures: tuple[str, ...] = ()
    """The `Kind/name` of each TrainJob that can't be rendered."""
    machine: Machine = field(default_factory=Machine)
    crd_files: tuple[str, ...] = ()

    @cached_property
    def sources(self) -> frozenset[Path]:
        """The files that were read."""
        return frozenset(Path(file).resolve() for file in (*self.report.files, *self.crd_files))

    def objects(self, *, secrets: bool = True) -> Iterator[Object]:
        """Every job's objects, with new keys on each call. They share parts: copy one to change it."""
        for draft in self.jobs:
            yield from objects(draft, secrets=secrets)

    def summaries(self) -> list[Summary]:
        """Every job in figures."""
        return [summarize(draft, self.machine.gpu_resource) for draft in self.jobs]


def render(
    paths: Sequence[str | Path],
    settings: Settings | None = None,
    *,
    bundle: Path | None = None,
    stdin: bytes | None = None,
) -> Rendering:
    """Render the TrainJobs in files and folders, on runtimes from there or from `bundle`.

    The settings apply as in lint, but for `strict` and `complete`. A job whose refusals they silence is
    rendered. The path `-` is `stdin`, or the process's if that is None. Raises `TrainstackError` for
    input that can't be read, or that holds no TrainJob.
    """
    settings = settings or Settings()
    reading, judge = read_jobs(paths, settings, stdin), Judge(settings)
    target = _target(bundle, settings)
    batch = batch_of(reading, target)
    others = tuple(each for each in batch.manifests if not (is_trainers(each) or each.masked))
    if others:
        batch.notes.append(f"Objects that are not Trainer's are left out, such as {others[0].title}.")
    own = tuple(filter(is_trainers, batch.manifests))
    run = Run(own, target._replace(context=(*target.context, *others)), judge.stands)
    outcome = _Outcome(run)
    batch.notes += outcome.notes
    if not outcome.failures:
        batch.notes += _corrections(run, settings)
    judge.add(batch, [*outcome.results, *_findings(run)])
    jobs = () if outcome.failures else tuple(outcome.drafts)
    failures = tuple(each.title for each in outcome.failures)
    return Rendering(jobs, judge.report(), failures, target.machine, tuple(each.file for each in target.crds))


def _target(bundle: Path | None, settings: Settings) -> Target:
    target = Target.of(settings.trainer_version)
    if bundle:
        from trainstack.lint.inputs.targets import bundle_target

        target = bundle_target(bundle, settings.trainer_version)
    if not target.trainer.row.can_render:
        oldest = next(each for each in VERSIONS if each.row.can_render)
        cause = f"jobs can't be rendered as Trainer {target.trainer} would"
        raise TrainstackError(cause, Location("--trainer-version"), f"Choose {oldest} or later.")
    return target._replace(crds=read_crds(settings.crds))


class _Outcome:
    """What becomes of each job of a run."""

    def __init__(self, run: Run) -> None:
        self.drafts: list[Draft] = []
        self.failures: list[Manifest] = []
        self.results: list[Result] = []
        self.notes: list[str] = []
        self._run = run
        self._names: dict[tuple[str, str], Manifest] = {}
        submissions = run.scope.shared(Submissions)
        by_manifest = {each.manifest: each for each in submissions.jobs}
        for manifest in filter(is_job, run.objects):
            submission = by_manifest.get(manifest)
            if submission and submission.draft and submission.admitted:
                self._render(manifest, submission.draft)
            else:
                self._fail(manifest, missing_runtime(submissions, submission) if submission else None)

    def _render(self, manifest: Manifest, admitted: Draft) -> None:
        job, version = admitted.job, admitted.version
        if job.managed_elsewhere and version.has(Behaviour.LEAVES_MANAGED_JOBS):
            self.notes.append(
                f"{manifest.title} is managed by {job.spec['managedBy']}, so Trainer makes nothing of it."
            )
            return
        # The rules complete their draft as Trainer's own Flux policy would, so this is a fresh one.
        draft = join(job, admitted.runtime, version)
        try:
            self._claim_name(manifest, draft)
            apply_policy(draft)
        except RenderError as error:
            self._fail(manifest, error.violation.about(manifest))
        self.drafts.append(draft)
        self.results += (violation.about(manifest) for violation in draft.violations)
        if "activeDeadlineSeconds" in job.spec:
            self.notes.append(_NO_DEADLINE)

    def _fail(self, manifest: Manifest, cause: Violation | None) -> None:
        """Without `cause`, the rules give it. No setting can make up for a missing runtime or JobSet."""
        self.failures.append(manifest)
        if cause:
            self.results.append(cause if self._run.stands(cause) else Unchecked(manifest, cause.message))

    def _claim_name(self, manifest: Manifest, draft: Draft) -> None:
        if not manifest.name:
            message = (
                "The objects refer to each other by the job's name. Set a name in place of generateName."
            )
            raise RenderError(_NAME, message)
        first = self._names.setdefault((draft.job.namespace, draft.job.name), manifest)
        if first is not manifest:
            message = f"The TrainJob at {first.locate(())} has this name too. Rename one of them."
            raise RenderError(_NAME, message)


def _findings(run: Run) -> Iterator[Result]:
    """What lint says of the jobs, and of the runtimes that they use."""
    submissions = run.scope.shared(Submissions)
    used = _used(run)
    # To lint a missing runtime is only unchecked. Here it is a failure, which `_Outcome` reports.
    missing = filter(None, (missing_runtime(submissions, each) for each in submissions.jobs))
    reported = {Unchecked(each.subject, each.message) for each in missing}
    modules = (each for name in _FAMILIES for each in FAMILIES[name] if each is not flux)
    return (each for each in results_of(modules, run) if each.subject in used and each not in reported)


def _corrections(run: Run, settings: Settings) -> list[str]:
    """A note that names what lint would report, and rendering corrects."""
    used = _used(run)
    results = results_of([flux], run)
    found = {each.rule for each in results if isinstance(each, Violation) and each.subject in used}
    rules = ", ".join(rule for rule in sorted(found) if settings.is_on(rule))
    return [f"These objects correct what Trainer's own Flux policy gets wrong: {rules}."] if rules else []


def _used(run: Run) -> set[Manifest]:
    runtimes = (each.runtime.manifest for each in run.scope.shared(Submissions).jobs if each.runtime)
    return {*filter(is_job, run.objects), *runtimes}
