"""A run of `trainstack lint`: `read` the inputs, then `check` what was read.

Kustomizations, charts and bundles are each like a command of their own: the reader is imported only
if there is one. Loading them all would slow every run on plain files.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import Any

from trainstack.bundlefile.index import BundleIndex, bundles_in, is_bundle
from trainstack.documents import Location, TrainstackError, decode, dig, parse, read_text
from trainstack.kube.manifest import Manifest
from trainstack.kube.violations import Violation
from trainstack.kueue.configuration.settings import configurations_of
from trainstack.kueue.constants import KUEUE
from trainstack.lint.engine import evaluate
from trainstack.lint.inputs.discovery import STDIN, Permission, discover, kustomizations_above
from trainstack.lint.inputs.plain import STDIN_NAME, read_crds, read_files, read_piped
from trainstack.lint.model import Finding, Report, Target, Unchecked
from trainstack.lint.reading import Batch, Reading
from trainstack.lint.settings import LintSettings
from trainstack.trainer.agent import without_injection
from trainstack.trainer.versions import Behaviour, TrainerVersion


@dataclass(frozen=True, eq=False, repr=False)
class LintOptions:
    """What to lint, and how. `-` among the paths or the values is `stdin`."""

    paths: Sequence[str]
    settings: LintSettings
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


class Linter:
    """Faults in the inputs become findings. `TrainstackError` is raised if the run can't be made at all."""

    def __init__(self, options: LintOptions) -> None:
        self._options = options
        self._settings = settings = options.settings
        self.found = discover(options.paths, settings.excludes)
        if (options.values or options.set_flags) and not self.found.charts:
            remedy = "A bundle's values are set by `trainstack bundle`." if self.found.bundles else None
            raise TrainstackError("--values and --set need a chart among the inputs", remedy=remedy)
        if options.charts and not self.found.bundles:
            remedy = "Name a chart to lint it alone."
            raise TrainstackError("--charts needs a bundle among the inputs", remedy=remedy)
        self._of_every_cluster: dict[str, Any] = {
            "complete": settings.complete,
            "crds": read_crds(settings.crds),
            "kube_version": options.kube_version,
            "api_versions": options.api_versions,
        }
        self._bare = replace(Target.of(settings.trainer_version), **self._of_every_cluster)
        self._targets: dict[Path, Target] = {}
        self._targets_in(options.bundles)  # A wrong path is an error even if nothing goes to it.

    def read(self) -> Reading:
        """All but the bundles. Those are read as they are checked, so that a fleet needn't fit in memory."""
        options, found = self._options, self.found
        if kustomizations := kustomizations_above(found.files):
            from trainstack.lint.inputs.kustomize.reader import BuildReader

            files = BuildReader(found.files, options.kustomize_allow).read(kustomizations)
        else:
            files = read_files(found.files, editable=True, placeholders=True)
        piped = read_piped(options.stdin, placeholders=True) if found.stdin else Reading()
        charts = self._read_charts() if found.charts else ()
        reading = Reading.join([Reading(skipped=found.skipped), files, piped, *charts])
        return replace(reading, results=(*reading.results, *map(self._left_out, reading.left_out)))

    def check(self, reading: Reading) -> tuple[Report, dict[Finding, Violation]]:
        """The report, and the violations that have a fix. The inputs that are not bundles share a batch."""
        found = self.found
        bundles = self._read_bundles() if found.bundles else ()
        others = Batch(reading, self._bare, targets_of=self._targets_of)
        report, fixable = evaluate(chain(bundles, [others]), self._settings)
        report = replace(report, skipped=tuple(map(str, reading.skipped)))
        # If every input is a named patch, not to reach what it patches is no failure.
        patches = reading.patches and found.files == dict.fromkeys(reading.patches, True)
        only_patches = patches and not (found.charts or found.bundles or found.stdin)
        if not (report.checked or report.errors or only_patches):
            report = _with_nothing_checked(report, self._options.paths)
        return report, fixable

    def _read_charts(self) -> Iterator[Reading]:
        from trainstack.lint.chart_uses import Given, read_uses

        flags, try_values = self._options, self._settings.is_on("values/no-effect")
        files = [
            (STDIN_NAME, decode(flags.stdin, STDIN_NAME)) if path == STDIN else (path, read_text(Path(path)))
            for path in flags.values
        ]
        given = Given(self._bare, files, flags.set_flags, flags.release_name, flags.namespace, try_values)
        for path in self.found.charts:
            yield from read_uses(path, given, self._settings.uses_of(path))

    def _read_bundles(self) -> Iterator[Batch]:
        """Each is a batch of its own, on a cluster that lacks its objects."""
        from trainstack.lint.inputs.bundles import BundleReader

        reader = BundleReader(self._options.charts, self._settings)
        for folder in self.found.bundles:
            target = bundle_target(folder, self._settings.trainer_version, with_objects=False)
            target = replace(target, bundle="", **self._of_every_cluster)
            yield Batch(reader.read(folder, target), target, bundle=True)

    def _targets_of(self, file: str) -> list[Target]:
        """The bundles of the flags, else those that the settings give the file, else those of the inputs."""
        folders = self._options.bundles or self._settings.bundles_of(file)
        return self._targets_in(self.found.bundles if folders is None else folders)

    def _targets_in(self, folders: Iterable[Path]) -> list[Target]:
        """The cluster that each bundle makes. A folder is a bundle, or holds a fleet's side by side."""
        targets = []
        for folder in folders:
            for bundle in [folder] if is_bundle(folder) else bundles_in(folder) or [folder]:
                if (real := bundle.resolve()) not in self._targets:
                    target = bundle_target(bundle, self._settings.trainer_version)
                    self._targets[real] = replace(target, **self._of_every_cluster)
                targets.append(self._targets[real])
        return targets

    def _left_out(self, where: Location) -> Violation | Unchecked:
        if self._settings.complete:
            message = "This placeholder is not filled in. Lint what envsubst prints."
            return Violation("yaml/placeholder", (), message, subject=where)
        return Unchecked(where, "a placeholder for whole lines, and the fields that they may hold")


def _with_nothing_checked(report: Report, paths: Sequence[str]) -> Report:
    """This finding can't be suppressed or switched off."""
    names = [STDIN_NAME if path == STDIN else path for path in paths] or ["."]
    message = f"Nothing was checked: no Kubernetes objects were found in {', '.join(names)}."
    if report.skipped:
        message += f" Files that are excluded or not manifests: {len(report.skipped)}."
    finding = Finding("yaml/nothing-checked", "error", names[0], 1, 1, "", f"{message} Check the path.")
    return replace(report, findings=(*report.findings, finding))


def bundle_target(
    folder: Path, version: TrainerVersion | None = None, *, with_objects: bool = True
) -> Target:
    """The cluster that a bundle makes. `version` overrides the bundle's Trainer version."""
    from trainstack.bundlefile.charts import bundle_objects
    from trainstack.bundlefile.index import read_index

    index = read_index(folder)
    objects = bundle_objects(folder, index).values() if with_objects else ()
    context = tuple(each for release in objects for each in release)
    if version and not version.has(Behaviour.HAS_ENV_INJECTION):
        context = tuple(replace(each, data=without_injection(each.data)) for each in context)
    if with_objects:
        context += tuple(_kueue_configuration(folder, index))
    return replace(Target.of_bundle(index, version), context=context, bundle=str(folder))


def _kueue_configuration(folder: Path, index: BundleIndex) -> Iterator[Manifest]:
    """The one that the bundle gives to Kueue's chart."""
    files = (folder / each.values for each in index.releases if each.values and each.chart_name == KUEUE)
    for values in (document for file in files for document in parse(read_text(file), str(file))):
        from trainstack.recipe.kueue_text import TEXT  # Many bundles have no Kueue.

        for data in configurations_of(dig(values.data, *TEXT)):
            yield Manifest(data, str(folder), lambda path: Location(str(folder)))
