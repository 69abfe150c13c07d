"""Runs the checks over what was read, and turns their violations into a report."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path

from trainstack.documents import Location, format_path
from trainstack.kube.manifest import Manifest
from trainstack.kube.violations import Severity, Violation
from trainstack.lint import registry
from trainstack.lint.hiding import Hider
from trainstack.lint.model import Finding, Gap, Report, Target, Unchecked, needs_whole_object
from trainstack.lint.placeholders import find_fields
from trainstack.lint.reading import Batch, Reading
from trainstack.lint.rules import FAMILIES
from trainstack.lint.rules.checks import Result, claims_of
from trainstack.lint.rules.yaml import suppressions
from trainstack.lint.run import Run
from trainstack.lint.settings import Settings
from trainstack.lint.sightings import Sightings
from trainstack.lint.stand_ins import results_with_stand_ins
from trainstack.lint.views import View, views


def evaluate(batches: Iterable[Batch], settings: Settings) -> tuple[Report, dict[Finding, Violation]]:
    """The report on these batches, and the violation behind each finding that has a fix."""
    judge = Judge(settings)
    on = [name for name in FAMILIES if any(map(settings.is_on, registry.select(f"{name}/*")))]
    # What a chart makes of its values is the same on every cluster, and costs runs of helm.
    once = [name for name in on if name == "values"]
    each_view = [name for name in on if name != "values"]
    for batch in batches:
        whole = Run((), batch.target, batch.reading.installations, batch.bundle)
        judge.add(batch, results_of(once, whole, judge.stands))
        templated = batch.reading.templated
        fields = {each: found for each in templated if (found := list(find_fields(each.data)))}
        for view in views(batch):
            objects = tuple(manifest for manifest in view.manifests if not manifest.masked)
            run = Run(objects, view.target, view.installations, batch.bundle, view.neighbours, settings.is_on)
            if fields:
                results = results_with_stand_ins(partial(results_of, each_view), run, judge.stands, fields)
            else:
                results = results_of(each_view, run, judge.stands)
            judge.add_view(view, results)
    return judge.report(), judge.fixable


def results_of(families: Iterable[str], run: Run, stands: Callable[[Violation], bool]) -> Iterator[Result]:
    """What the rules of these families say, less what is beside the point given the refusals that stand."""
    claims = claims_of((module for name in families for module in FAMILIES[name]), run)
    return (each.result for each in claims if each.premise.holds(stands))


class Judge:
    """Applies the settings and the suppressions, and collects what is left. Dicts serve as ordered sets."""

    def __init__(self, settings: Settings) -> None:
        self.fixable: dict[Finding, Violation] = {}
        """The violation behind each finding of the last report that has a fix."""
        self._settings = settings
        self._texts: Mapping[str, str | bytes] = {}
        self._incomplete: set[Manifest] = set()
        self._hider = Hider(Batch(Reading(), Target()))
        self._upstream: dict[object, str] = {}
        self._findings: Sightings[Finding] = Sightings()
        self._gaps: Sightings[Gap] = Sightings()
        self._with_fix: dict[Finding, Violation] = {}
        self._bundles: set[str] = set()
        self._files: dict[str, None] = {}
        self._notes: dict[str, None] = {}
        self._lines: dict[str, list[str]] = {}
        self._checked = 0
        self._suppressed: set[Violation] = set()

    def stands(self, violation: Violation) -> bool:
        """Whether the violation is reported, and as an error."""
        if not self._settings.is_on(violation.rule) or self._severity(violation) != "error":
            return False
        return not self._is_suppressed(violation) and not self._is_uncertain(violation)

    def add(self, batch: Batch, results: Iterable[Result]) -> None:
        """Take what the readers and the checks say of the batch's own objects, and of its files."""
        reading, manifests = batch.reading, batch.reading.manifests
        self._texts, self._incomplete = reading.texts, set(reading.incomplete)
        self._hider, self._upstream = Hider(batch), _upstream_objects(batch)
        self._checked += len(manifests) + len(reading.recipes)
        self._files.update(dict.fromkeys((*(manifest.file for manifest in manifests), *reading.recipes)))
        self._notes.update(dict.fromkeys((*batch.target.notes, *reading.notes)))
        for result in _by_subject(chain(reading.results, results), set(manifests)):
            self._add_result(result, "", "")

    def add_view(self, view: View, results: Iterable[Result]) -> None:
        """Take what the checks say of one view of the last batch."""
        bundle = view.target.bundle
        self._bundles.update([bundle] if bundle else [])
        self._notes.update(dict.fromkeys(view.target.notes))
        for result in _by_subject(results, set(view.manifests)):
            self._add_result(result, bundle, view.variant)

    def report(self) -> Report:
        findings = []
        for sighting in self._findings:
            finding, circumstances = sighting.item, sighting.circumstances(self._bundles)
            message = f"{finding.message} Found {circumstances}." if circumstances else finding.message
            findings.append(replace(finding, message=message, bundles=tuple(filter(None, sighting.bundles))))
            if finding.fixable:
                self.fixable[findings[-1]] = self._with_fix[finding]
        gaps = []
        for each in self._gaps:
            circumstances = each.circumstances(self._bundles)
            gaps.append(
                replace(each.item, reason=f"{each.item.reason} ({circumstances})")
                if circumstances
                else each.item
            )
        return Report(
            findings=tuple(sorted(findings, key=lambda each: (each.file, each.line, each.column, each.rule))),
            checked=self._checked,
            unchecked=tuple(sorted(gaps, key=lambda each: (each.file, each.line))),
            files=tuple(self._files),
            suppressed=len(self._suppressed),
            notes=tuple(self._notes),
            strict=self._settings.strict,
        )

    def _add_result(self, result: Result, bundle: str, variant: str) -> None:
        if isinstance(result, Unchecked):
            gap = self._gap(result)
            self._gaps.add(gap, replace(gap, object=""), bundle, "")
        elif not self._settings.is_on(result.rule) or self._is_uncertain(result):
            return
        elif self._is_suppressed(result):
            self._suppressed.add(result)
        elif result.subject in self._upstream and self._severity(result) == "warning":
            release = self._upstream[result.subject]
            self._notes[f"Warnings about the upstream templates of {release} are left out."] = None
        else:
            finding = self._finding(result)
            # A build takes in the files that it names, excluded or not.
            if not (variant and self._settings.excludes(Path(finding.file))):
                self._findings.add(finding, replace(finding, object=""), bundle, variant)
                self._with_fix.update({finding: result} if finding.fixable else {})

    def _is_uncertain(self, violation: Violation) -> bool:
        return violation.subject in self._incomplete and needs_whole_object(violation)

    def _is_suppressed(self, violation: Violation) -> bool:
        subject, rule, settings = violation.subject, violation.rule, self._settings
        if isinstance(subject, Location):
            return settings.ignores(rule, subject.file, "")
        if any(rule in registry.select(pattern) for pattern in suppressions(subject)):
            return True
        # A field may come from another file than its object, such as a patch.
        files = {subject.file, _where(violation).file} if settings.ignore else ()
        return any(settings.ignores(rule, file, subject.title) for file in files)

    def _severity(self, violation: Violation) -> Severity:
        level = self._settings.levels.get(violation.rule)
        if level == "error" or level == "warning":
            return level
        return violation.severity or registry.page(violation.rule).severity

    def _finding(self, violation: Violation) -> Finding:
        subject, where = violation.subject, _where(violation)
        finding = Finding(
            rule=str(violation.rule),
            severity=self._severity(violation),
            file=where.file,
            line=where.line or 1,
            column=where.column or 1,
            path=format_path(violation.path),
            message=violation.message,
            object=subject.title if isinstance(subject, Manifest) else "",
            fixable=violation.fix is not None and isinstance(subject, Manifest) and subject.editable,
        )
        lines, number = self._lines_of(where.file), where.line or 0
        if self._settings.show_secrets:
            return replace(finding, source="".join(lines[number - 1 : number]).rstrip())
        return self._hider.finding(finding, violation, lines, number)

    def _gap(self, unchecked: Unchecked) -> Gap:
        subject, reason = unchecked.subject, unchecked.reason
        if not self._settings.show_secrets:
            reason = self._hider.reason(reason, subject)
        if isinstance(subject, Manifest):
            where = subject.locate(())
            return Gap(where.file, where.line or 1, subject.title, reason)
        return Gap(subject.file, subject.line or 1, "", reason)

    def _lines_of(self, file: str) -> list[str]:
        if file not in self._lines:
            content = self._texts.get(file, "")
            text = content if isinstance(content, str) else content.decode("utf-8-sig", "replace")
            self._lines[file] = text.split("\n")
        return self._lines[file]


def _where(violation: Violation) -> Location:
    subject = violation.subject
    return subject.locate(violation.anchor or violation.path) if isinstance(subject, Manifest) else subject


def _by_subject(results: Iterable[Result], checked: set[Manifest]) -> Iterator[Result]:
    """Each result once. Taking an object's results together lets its positions be worked out once."""
    groups: dict[object, dict[Result, None]] = {}
    for result in results:
        if isinstance(result.subject, Location) or result.subject in checked:
            groups.setdefault(result.subject, {})[result] = None
    return chain.from_iterable(groups.values())


def _upstream_objects(batch: Batch) -> dict[object, str]:
    releases = batch.reading.installations if batch.bundle else ()
    return {
        each: release.name for release in releases for each in release.manifests if release.is_upstream(each)
    }
