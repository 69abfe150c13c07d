"""`trainstack render`: read TrainJobs, admit them as lint does, and complete each with its ML policy."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from trainstack.documents import Location, TrainstackError
from trainstack.kube.manifest import Manifest
from trainstack.kube.violations import Violation
from trainstack.lint.engine import results_of
from trainstack.lint.inputs.discovery import discover
from trainstack.lint.inputs.plain import read_crds, read_files, read_piped, read_stdin
from trainstack.lint.judge import Judge
from trainstack.lint.model import Report, Target, Unchecked
from trainstack.lint.reading import Batch, Reading
from trainstack.lint.rules.checks import Result
from trainstack.lint.rules.job.flux import is_corrected_by_render
from trainstack.lint.run import Run
from trainstack.lint.runner import bundle_target
from trainstack.lint.settings import LintSettings
from trainstack.trainer.constants import GROUP, RUNTIME_KINDS, TRAIN_JOB
from trainstack.trainer.join import Joined, RenderError
from trainstack.trainer.render import complete
from trainstack.trainer.versions import VERSIONS, Behaviour
from trainstack.workloads.admission import Admission
from trainstack.workloads.model import Stands
from trainstack.workloads.trainjob import TrainerJob

_Outcome = Joined | str | Violation | None
"""A job's objects, or why Trainer leaves it alone, or why it fails. None if the rules say why."""
_FAMILIES = ("schema", "admission", "job")
_NAME = ("metadata", "name")
_NO_DEADLINE = "Only Trainer enforces activeDeadlineSeconds, so these objects have no deadline."
_PIPE = "Pipe `helm template` into `trainstack render -`."


@dataclass(frozen=True)
class Preview:
    """The outcome of `render`. If any TrainJob can't be rendered, none is."""

    jobs: tuple[Joined, ...]
    report: Report
    """Why jobs failed, and the `job/` findings of the others."""
    failures: tuple[str, ...]
    """The `Kind/name` of each TrainJob that can't be rendered."""
    target: Target


def preview(paths: Sequence[str], settings: LintSettings, bundle: Path | None) -> Preview:
    """Render the TrainJobs in files and folders, on runtimes from there or from `bundle`.

    The settings apply as in lint, but for `strict` and `complete`. A job whose refusals they silence is
    rendered. Raises `TrainstackError` for input that can't be read, or that holds no TrainJob.
    """
    reading, judge = _read(paths, settings), Judge(settings)
    target, notes = _target(bundle, settings), list(reading.notes)
    others = tuple(each for each in reading.manifests if not (_is_trainers(each) or each.masked))
    if others:
        notes.append(f"Objects that are not Trainer's are left out, such as {others[0].title}.")
    trainers = tuple(filter(_is_trainers, reading.manifests))
    run = Run(trainers, replace(target, context=(*target.context, *others)))
    outcomes = dict(_outcomes(run, judge.stands))
    joins = tuple(each for each in outcomes.values() if isinstance(each, Joined))
    failures = tuple(x.title for x, outcome in outcomes.items() if not isinstance(outcome, Joined | str))
    results, corrected = _results(run, outcomes, judge.stands)
    notes += filter(None, map(_note, outcomes.values()))
    if not failures and (rules := ", ".join(filter(settings.is_on, sorted(corrected)))):
        notes.append(f"These objects correct what Trainer's own Flux policy gets wrong: {rules}.")
    judge.add(Batch(replace(reading, notes=tuple(notes)), target), results)
    return Preview(() if failures else joins, judge.report(), failures, target)


def _target(bundle: Path | None, settings: LintSettings) -> Target:
    version = settings.trainer_version
    target = bundle_target(bundle, version) if bundle else Target.of(version)
    if not target.trainer.row.can_render:
        oldest = next(each for each in VERSIONS if each.row.can_render)
        cause = f"jobs can't be rendered as Trainer {target.trainer} would"
        raise TrainstackError(cause, Location("--trainer-version"), f"Choose {oldest} or later.")
    return replace(target, crds=read_crds(settings.crds))


def _outcomes(run: Run, stands: Stands) -> Iterator[tuple[Manifest, _Outcome]]:
    admission = run.scope.shared(Admission)
    names: dict[tuple[str, str], Manifest] = {}
    for manifest in filter(_is_job, run.objects):
        job = admission.jobs.get(manifest)
        if job is None or job.lacks_runtime or not job.premise.holds(stands):
            yield manifest, admission.missing_runtime(job) if job else None
        elif job.given.managed_elsewhere and job.scope.trainer.has(Behaviour.LEAVES_MANAGED_JOBS):
            manager = job.given.spec["managedBy"]
            yield manifest, f"{manifest.title} is managed by {manager}, so Trainer makes nothing of it."
        else:
            try:
                yield manifest, _rendered(job, names)
            except RenderError as error:
                yield manifest, error.violation.about(manifest)


def _rendered(job: TrainerJob, names: dict[tuple[str, str], Manifest]) -> Joined:
    """`names` has the jobs before it."""
    if not job.manifest.name:
        message = "The objects refer to each other by the job's name. Set a name in place of generateName."
        raise RenderError(_NAME, message)
    first = names.setdefault((job.given.namespace, job.given.name), job.manifest)
    if first is not job.manifest:
        raise RenderError(_NAME, f"The TrainJob at {first.locate(())} has this name too. Rename one of them.")
    is_complete = not job.obstacles and job.joined.runtime.policy != "flux"
    return job.joined if is_complete else complete(job.joined)


def _note(outcome: _Outcome) -> str | None:
    if isinstance(outcome, Joined) and "activeDeadlineSeconds" in outcome.job.spec:
        return _NO_DEADLINE
    return outcome if isinstance(outcome, str) else None


def _results(run: Run, outcomes: dict[Manifest, _Outcome], stands: Stands) -> tuple[list[Result], set[str]]:
    """What is said of the jobs and the runtimes that they use, and the rules that rendering puts right."""
    results: list[Result] = []
    repeated: set[Result] = set()
    for manifest, outcome in outcomes.items():
        if isinstance(outcome, Joined):
            results += (each.about(manifest) for each in outcome.violations)
        elif isinstance(outcome, Violation):
            # No setting can make up for a missing runtime or JobSet. To lint, the first is only unchecked.
            unchecked = Unchecked(manifest, outcome.message)
            results.append(outcome if stands(outcome) else unchecked)
            repeated.add(unchecked)
    used = {*outcomes, *run.scope.shared(Admission).used}
    corrected = set()
    for each in results_of(_FAMILIES, run, stands):
        if each.subject in used and isinstance(each, Violation) and is_corrected_by_render(each.rule):
            corrected.add(each.rule)
        elif each.subject in used and each not in repeated:
            results.append(each)
    return results, corrected


def _read(paths: Sequence[str], settings: LintSettings) -> Reading:
    """The plain files among the paths. One that is named is read even if the settings exclude it."""
    named = {Path(path) for path in paths if Path(path).is_file()}
    found = discover(paths, lambda path: path not in named and settings.excludes(path))
    if found.bundles:
        raise TrainstackError("this is a bundle", Location(str(found.bundles[0])), "Name it with --bundle.")
    if found.charts:
        raise TrainstackError("this is a Helm chart", Location(str(found.charts[0])), _PIPE)
    reading = read_files(found.files)
    if found.stdin:
        reading = Reading.join([reading, read_piped(read_stdin())])
    for result in reading.results:
        if isinstance(result, Violation) and result.severity == "error":
            subject = result.subject
            where = subject if isinstance(subject, Location) else subject.locate(result.path)
            raise TrainstackError(result.message, where)
    for manifest in reading.manifests:
        if manifest.masked and _is_trainers(manifest):
            raise TrainstackError("this is a Go template", manifest.locate(()), _PIPE)
    if not any(map(_is_job, reading.manifests)):
        remedy = "Name a file that holds one."
        if any(map(settings.excludes, found.skipped)):
            remedy = "The lint settings exclude some of these files. Name them one by one."
        raise TrainstackError(f"no {TRAIN_JOB} in {', '.join(paths)}", remedy=remedy)
    return reading


def _is_trainers(manifest: Manifest) -> bool:
    """By group or by kind, so that a misspelling of either is reported and not passed over."""
    return manifest.group == GROUP or manifest.kind in (TRAIN_JOB, *RUNTIME_KINDS)


def _is_job(manifest: Manifest) -> bool:
    """Whether the object is Trainer's, and not plainly a runtime."""
    return _is_trainers(manifest) and not (manifest.group == GROUP and manifest.kind in RUNTIME_KINDS)
