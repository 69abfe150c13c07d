"""Filters what the rules say by the settings and the suppressions, and makes a report of the rest."""

from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Generic, TypeVar

from trainstack.documents import Location, format_path
from trainstack.kube.manifest import Manifest
from trainstack.kube.violations import Severity, Violation
from trainstack.lint import registry
from trainstack.lint.hiding import Hider
from trainstack.lint.model import Finding, Gap, Report, Target, Unchecked, needs_whole_object
from trainstack.lint.reading import Batch, Reading
from trainstack.lint.rules.checks import Result
from trainstack.lint.rules.yaml import suppressions
from trainstack.lint.settings import LintSettings

Item = TypeVar("Item", bound=Hashable)

_VARIANTS_NAMED = 3


class Sighting(Generic[Item]):
    """A finding or a gap, and where it holds. Dicts serve as ordered sets, and "" stands for none."""

    def __init__(self, item: Item) -> None:
        self.item = item
        self.bundles: dict[str, None] = {}
        self.variants: dict[str, None] = {}

    def circumstances(self, all_bundles: Collection[str]) -> str:
        """Such as "in the build of overlays/prod, against bundle east". Empty if it always holds."""
        parts = []
        if "" not in self.variants:
            named, more = list(self.variants)[:_VARIANTS_NAMED], len(self.variants) - _VARIANTS_NAMED
            parts.append(" and ".join([*named, f"{more} more"] if more > 0 else named))
        if "" not in self.bundles and len(self.bundles) < len(all_bundles):
            noun = "bundle" if len(self.bundles) == 1 else "bundles"
            parts.append(f"against {noun} {', '.join(self.bundles)}")
        return ", ".join(parts)


class Sightings(Generic[Item]):
    """Has once what is found against several bundles, or in several builds of the same source."""

    def __init__(self) -> None:
        self._by_item: dict[Item, Sighting[Item]] = {}
        self._first_at: dict[Hashable, Sighting[Item]] = {}

    def __iter__(self) -> Iterator[Sighting[Item]]:
        return iter({id(each): each for each in self._by_item.values()}.values())

    def add(self, item: Item, nameless: Hashable, bundle: str, variant: str) -> None:
        """`nameless` is the item without its object's name, which differs from one variant to the next."""
        if item not in self._by_item:
            first = self._first_at.setdefault(nameless, new := Sighting(item))
            self._by_item[item] = new if variant in first.variants else first
        sighting = self._by_item[item]
        sighting.bundles[bundle] = None
        sighting.variants[variant] = None


class Judge:
    """Applies the settings and the suppressions, and collects what is left. Dicts serve as ordered sets."""

    def __init__(self, settings: LintSettings) -> None:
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
        self._lists_gaps = True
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
        self._lists_gaps = batch.lists_gaps
        self._checked += len(manifests) + len(reading.recipes)
        self._files.update(dict.fromkeys((*(manifest.file for manifest in manifests), *reading.recipes)))
        self._notes.update(dict.fromkeys((*batch.target.notes, *reading.notes)))
        for result in _by_subject(chain(reading.results, results), set(manifests)):
            self._add_result(result, "", "")

    def add_view(self, target: Target, own: set[Manifest], variant: str, results: Iterable[Result]) -> None:
        """Take what the checks say of one view of the last batch."""
        bundle = target.bundle
        self._bundles.update([bundle] if bundle else [])
        self._notes.update(dict.fromkeys(target.notes))
        for result in _by_subject(results, own):
            self._add_result(result, bundle, variant)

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
            gap, circumstances = each.item, each.circumstances(self._bundles)
            gaps.append(replace(gap, reason=f"{gap.reason} ({circumstances})") if circumstances else gap)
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
            if self._lists_gaps:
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
