"""A run of `trainstack lint`: `read` the inputs, then `check` what was read.

Kustomizations, charts and bundles are each like a command of their own: the reader is imported only
if there is one. Loading them all would slow every run on plain files.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from trainstack.documents import Location, TrainstackError, decode, read_text
from trainstack.kube.violations import Violation
from trainstack.lint.engine import evaluate
from trainstack.lint.fix import FilePlan, plan_fixes
from trainstack.lint.inputs.discovery import STDIN, Found, Permission, discover, kustomizations_above
from trainstack.lint.inputs.plain import STDIN_NAME, read_crds, read_files, read_piped
from trainstack.lint.inputs.targets import Targets
from trainstack.lint.model import Finding, Report, Target, Unchecked
from trainstack.lint.placeholders import UNFILLED
from trainstack.lint.reading import Batch, Reading
from trainstack.lint.rules.values import NO_EFFECT
from trainstack.lint.settings import Settings


@dataclass(frozen=True, eq=False)
class LintOptions:
    """What to lint, and how. `-` among the paths or the values is `stdin`."""

    paths: Sequence[str]
    settings: Settings
    bundles: Sequence[Path]
    """The bundles whose runtimes, machine and Trainer version the inputs meet, each in turn."""
    charts: Path | None
    """A folder with the upstream charts of the bundles among the paths."""
    values: Sequence[str]
    set_flags: Sequence[tuple[str, str]]
    """Such as `("--set", "a.b=c")`. Like `values`, they go to every chart among the paths."""
    release_name: str | None
    namespace: str | None
    kube_version: str
    api_versions: tuple[str, ...]
    kustomize_allow: frozenset[Permission]
    stdin: bytes


@dataclass(frozen=True, eq=False)
class Survey:
    """What the paths hold."""

    options: LintOptions
    found: Found
    targets: Targets
    reading: Reading
    """All but the bundles. Those are read as they are checked, so that a fleet needn't fit in memory."""
    only_patches: bool
    """Whether every input is a named patch. Not to reach what it patches is then no failure."""


def read(options: LintOptions) -> Survey:
    """Faults in the inputs become findings. `TrainstackError` is raised if the run can't be made at all."""
    settings = options.settings
    found = discover(options.paths, settings.excludes)
    _refuse_unused(options, found)
    bare = Target.of(settings.trainer_version)._replace(
        complete=settings.complete,
        crds=read_crds(settings.crds),
        kube_version=options.kube_version,
        api_versions=options.api_versions,
    )
    targets = Targets(bare, settings.trainer_version)
    targets.after(options.bundles)  # A wrong path is an error even if nothing goes to it.
    files, only_patches = _files(options, found)
    piped = read_piped(options.stdin, placeholders=True) if found.stdin else Reading()
    reading = Reading.join([Reading(skipped=found.skipped), files, piped, *_charts(options, found, bare)])
    unfilled = (_left_out(where, settings) for where in reading.left_out)
    reading = replace(reading, results=(*reading.results, *unfilled))
    only_patches = only_patches and not (found.charts or found.bundles or found.stdin)
    return Survey(options, found, targets, reading, only_patches)


def check(survey: Survey) -> tuple[Report, list[FilePlan]]:
    """The report, and the repairs that can be made."""
    report, fixable = evaluate(_batches(survey), survey.options.settings)
    report = replace(report, skipped=tuple(map(str, survey.reading.skipped)))
    if not (report.checked or report.errors or survey.only_patches):
        report = replace(report, findings=(*report.findings, _nothing_checked(survey.options.paths, report)))
    return report, list(plan_fixes(fixable))


def _refuse_unused(options: LintOptions, found: Found) -> None:
    if (options.values or options.set_flags) and not found.charts:
        remedy = "A bundle's values are set by `trainstack bundle`." if found.bundles else None
        raise TrainstackError("--values and --set need a chart among the inputs", remedy=remedy)
    if options.charts and not found.bundles:
        remedy = "Name a chart to lint it alone."
        raise TrainstackError("--charts needs a bundle among the inputs", remedy=remedy)


def _files(options: LintOptions, found: Found) -> tuple[Reading, bool]:
    """Also whether they are only patches."""
    if not (kustomizations := kustomizations_above(found.files)):
        return read_files(found.files, editable=True, placeholders=True), False
    from trainstack.lint.inputs.kustomize.reader import BuildReader

    return BuildReader(found.files, options.kustomize_allow).read(kustomizations)


def _charts(options: LintOptions, found: Found, target: Target) -> Iterator[Reading]:
    if not found.charts:
        return
    from trainstack.lint.chart_uses import Given, read_uses

    files = [
        (STDIN_NAME, decode(options.stdin, STDIN_NAME)) if path == STDIN else (path, read_text(Path(path)))
        for path in options.values
    ]
    try_values = options.settings.is_on(NO_EFFECT)
    given = Given(target, files, options.set_flags, options.release_name, options.namespace, try_values)
    for path in found.charts:
        yield from read_uses(path, given, options.settings.uses_of(path))


def _batches(survey: Survey) -> Iterator[Batch]:
    """A bundle is a batch of its own, and the other inputs share one."""
    options, settings = survey.options, survey.options.settings
    if survey.found.bundles:
        from trainstack.lint.inputs.bundles import BundleReader

        reader = BundleReader(options.charts, settings.excludes, try_values=settings.is_on(NO_EFFECT))
        for folder in survey.found.bundles:
            target = survey.targets.before(folder)
            yield Batch(reader.read(folder, target), target, bundle=True)

    def targets_of(file: str) -> list[Target]:
        """The bundles of the flags, else those that the settings give the file, else those of the inputs."""
        folders = options.bundles or settings.bundles_of(file)
        return survey.targets.after(survey.found.bundles if folders is None else folders)

    yield Batch(survey.reading, survey.targets.bare, targets_of=targets_of)


def _left_out(where: Location, settings: Settings) -> Violation | Unchecked:
    if settings.complete:
        return UNFILLED.at(where, (), "This placeholder is not filled in. Lint what envsubst prints.")
    return Unchecked(where, "a placeholder for whole lines, and the fields that they may hold")


def _nothing_checked(paths: Sequence[str], report: Report) -> Finding:
    """This one can't be suppressed or switched off."""
    names = [STDIN_NAME if path == STDIN else path for path in paths] or ["."]
    message = f"Nothing was checked: no Kubernetes objects were found in {', '.join(names)}."
    if report.skipped:
        message += f" Files that are excluded or not manifests: {len(report.skipped)}."
    return Finding("yaml/nothing-checked", "error", names[0], 1, 1, "", f"{message} Check the path.")
