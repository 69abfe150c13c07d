"""Linting paths: the function behind `trainstack lint` and the Python API."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from trainstack.documents import TrainstackError, decode, read_text
from trainstack.documents.files import remove_drafts
from trainstack.helm.constants import DEFAULT_KUBE_VERSION
from trainstack.lint.inputs.discovery import STDIN, Found, discover, kustomizations_above
from trainstack.lint.inputs.kustomize import Permission
from trainstack.lint.inputs.plain import STDIN_NAME, add_files, add_stdin, read_crds, read_stdin
from trainstack.lint.model import Batch, Finding, Report, Target
from trainstack.lint.settings import Settings

if TYPE_CHECKING:
    from trainstack.helm.twins import Twins
    from trainstack.lint.fix import FilePlan

# One repair can uncover another on the same line.
_FIX_PASSES = 4


@dataclass(frozen=True, eq=False)
class Inputs:
    """What to lint. `-` among the paths or the values is `stdin`, or the process's if that is None."""

    paths: Sequence[str | Path]
    stdin: bytes | None = None
    bundles: Sequence[Path] = ()
    """The bundles whose runtimes, machine and Trainer version the inputs meet, each in turn."""
    charts: Path | None = None
    """A folder with the upstream charts of the bundles among the paths."""
    values: Sequence[str | Path] = ()
    set_flags: Sequence[tuple[str, str]] = ()
    """Such as `("--set", "a.b=c")`. Like `values`, they go to every chart among the paths."""
    release_name: str | None = None
    namespace: str | None = None
    kube_version: str = DEFAULT_KUBE_VERSION
    api_versions: Sequence[str] = ()
    kustomize_allow: frozenset[Permission] = frozenset()
    check_recipe: Callable[[str], Sequence[Finding]] = lambda file: ()
    """Plans the bundle of a recipe file and returns the findings on it, or raises `TrainstackError`."""


def lint(inputs: Inputs, settings: Settings | None = None, *, fix: bool = False) -> Report:
    """Check the inputs. With `fix`, repair what is safe to, and report what remains.

    Faults in the inputs are findings. `TrainstackError` is raised if the run can't be made at all.
    """
    settings = settings or Settings()
    inputs = _with_stdin(inputs, fix)
    report, plans = _Pass(inputs, settings).run()
    if not fix:
        return _with_fixable(report, {each for plan in plans for each in (*plan.repaired, *plan.waiting)})
    from trainstack.lint.fix import apply_fixes

    remove_drafts(map(Path, {*report.files, *(each.file for each in report.findings)}))
    fixed: list[Finding] = []
    for _ in range(_FIX_PASSES):
        if not plans:
            break
        fixed += apply_fixes(plans)
        report, plans = _Pass(inputs, settings).run()
    return replace(_with_fixable(report, set()), fixed=tuple(fixed))


def _with_fixable(report: Report, fixable: set[Finding]) -> Report:
    """The report in which just these findings count as fixable."""
    findings = (replace(each, fixable=each in fixable) if each.fixable else each for each in report.findings)
    return replace(report, findings=tuple(findings))


def _with_stdin(inputs: Inputs, fix: bool) -> Inputs:
    in_paths, in_values = (STDIN in map(str, names) for names in (inputs.paths, inputs.values))
    if in_paths and in_values:
        raise TrainstackError("stdin can be an input or a values file, not both")
    if in_paths and fix:
        raise TrainstackError("--fix can't change stdin", remedy="Name the file instead.")
    return replace(inputs, stdin=read_stdin()) if (in_paths or in_values) and inputs.stdin is None else inputs


class _Pass:
    """One reading and checking of the inputs."""

    def __init__(self, inputs: Inputs, settings: Settings) -> None:
        self._inputs = inputs
        self._settings = settings
        self._found: Found = discover(inputs.paths, settings.excludes)
        self._skipped = list(self._found.skipped)
        self._targets: dict[Path, Target] = {}
        self._only_patches = False
        """Whether every input is a named patch. Not to reach what it patches is then no failure."""

    def run(self) -> tuple[Report, list["FilePlan"]]:
        """The report, and the repairs that can be made."""
        from trainstack.lint.engine import evaluate  # It loads every rule, which `--help` doesn't need.

        self._refuse_unused_options()
        report, fixable = evaluate(self._batches(), self._settings)
        report = replace(report, skipped=tuple(map(str, self._skipped)))
        if not (report.checked or report.errors or self._only_patches):
            report = replace(report, findings=(*report.findings, self._nothing_checked(report)))
        if not fixable:
            return report, []
        from trainstack.lint.fix import plan_fixes

        return report, list(plan_fixes(fixable))

    def _refuse_unused_options(self) -> None:
        inputs, found = self._inputs, self._found
        if (inputs.values or inputs.set_flags) and not found.charts:
            remedy = "A bundle's values are set by `trainstack bundle`." if found.bundles else None
            raise TrainstackError("--values and --set need a chart among the inputs", remedy=remedy)
        if inputs.charts and not found.bundles:
            raise TrainstackError(
                "--charts needs a bundle among the inputs", remedy="Name a chart to lint it alone."
            )

    def _batches(self) -> Iterator[Batch]:
        """A bundle is a batch of its own, and the other inputs share one."""
        inputs, found = self._inputs, self._found
        for folder in found.bundles:
            yield self._bundle_batch(folder)
        batch = Batch(target=self._bare_target, targets_of=self._targets_of)
        self._read_bundles(inputs.bundles)  # A wrong path is an error even if nothing goes to it.
        files = found.files
        if kustomizations := kustomizations_above(files):
            from trainstack.lint.inputs.kustomize.reader import add_kustomizations

            rest = add_kustomizations(batch, files, kustomizations, inputs.kustomize_allow)
            self._only_patches = rest.only_patches and not (found.charts or found.bundles or found.stdin)
            self._skipped += rest.skipped
            files = rest.files
        self._skipped += add_files(batch, files, editable=True, placeholders=True)
        if found.stdin:
            add_stdin(batch, inputs.stdin or b"", placeholders=True)
        if found.charts:
            from trainstack.lint.chart_uses import Given, add_charts

            texts = [self._values_file(path) for path in inputs.values]
            given = Given(texts, inputs.set_flags, inputs.release_name, inputs.namespace)
            add_charts(batch, found.charts, given, self._settings)
        if batch.recipes:
            from trainstack.lint.inputs.recipes import add_rest_of_fleets, check_recipes

            read = found.files.keys() - set(self._skipped)
            folders = {Path(each).parent for each in batch.recipes if found.files.get(Path(each)) is False}
            added = add_rest_of_fleets(
                batch, folders, lambda path: path in read or self._settings.excludes(path)
            )
            self._skipped = [each for each in self._skipped if each not in added]
            check_recipes(batch, inputs.check_recipe)
        yield batch

    def _bundle_batch(self, folder: Path) -> Batch:
        from trainstack.helm.loading import list_charts
        from trainstack.lint.inputs.bundles import add_bundle
        from trainstack.lint.inputs.targets import bundle_target
        from trainstack.lint.rules.values import NO_EFFECT

        target = bundle_target(folder, self._settings.trainer_version, with_objects=False)
        batch = Batch(target=self._with_options(target._replace(bundle="")), bundle=True)
        pulled = list_charts(self._inputs.charts) if self._inputs.charts else None
        add_bundle(batch, folder, pulled, self._twins, try_values=self._settings.is_on(NO_EFFECT))
        if (folder / "examples").is_dir():
            add_files(batch, discover([folder / "examples"], self._settings.excludes).files, editable=False)
        return batch

    @cached_property
    def _twins(self) -> "Twins":
        from trainstack.helm.twins import Twins

        return Twins()

    def _targets_of(self, file: str) -> list[Target]:
        """The bundles of the flags, else those that the settings give the file, else those of the inputs."""
        folders = self._inputs.bundles or self._settings.bundles_of(file)
        return self._read_bundles(self._found.bundles if folders is None else folders)

    def _read_bundles(self, folders: Sequence[Path]) -> list[Target]:
        if not folders:
            return []
        from trainstack.lint.inputs.targets import bundle_target, bundles_at

        targets = []
        for folder in (each for named in folders for each in bundles_at(named)):
            if (real := folder.resolve()) not in self._targets:
                self._targets[real] = self._with_options(
                    bundle_target(folder, self._settings.trainer_version)
                )
            targets.append(self._targets[real])
        return targets

    @cached_property
    def _bare_target(self) -> Target:
        """The cluster that no bundle describes."""
        return Target.of(self._settings.trainer_version)._replace(
            complete=self._settings.complete,
            crds=read_crds(self._settings.crds),
            kube_version=self._inputs.kube_version,
            api_versions=tuple(self._inputs.api_versions),
        )

    def _with_options(self, target: Target) -> Target:
        bare = self._bare_target
        return target._replace(
            complete=bare.complete,
            crds=bare.crds,
            kube_version=bare.kube_version,
            api_versions=bare.api_versions,
        )

    def _values_file(self, path: str | Path) -> tuple[str, str]:
        if str(path) == STDIN:
            return STDIN_NAME, decode(self._inputs.stdin or b"", STDIN_NAME)
        return str(path), read_text(Path(path))

    def _nothing_checked(self, report: Report) -> Finding:
        """This one can't be suppressed or switched off."""
        names = [STDIN_NAME if str(path) == STDIN else str(path) for path in self._inputs.paths] or ["."]
        skipped = (
            f" Files that are excluded or not manifests: {len(report.skipped)}." if report.skipped else ""
        )
        message = (
            f"Nothing was checked: no Kubernetes objects were found in {', '.join(names)}.{skipped}"
            " Check the path."
        )
        return Finding("yaml/nothing-checked", "error", names[0], 1, 1, "", message)
