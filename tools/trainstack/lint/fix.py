"""`--fix`: applying the rules' repairs to source files, and proving that nothing else changed."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from trainstack.documents import ABSENT, Document, Location, differences, dig, replace_file, scan, spelling
from trainstack.documents.editing import Edit, apply_edits, find_key, line_starts, set_item, set_value
from trainstack.documents.files import can_replace, detect_encoding, read_bytes, remove_drafts
from trainstack.helm.hooks import WEIGHT, parse_weight
from trainstack.helm.templates.mask import masked_yaml
from trainstack.kube import quantity
from trainstack.kube.manifest import Manifest
from trainstack.kube.violations import SchemaRule, Violation
from trainstack.lint.model import Finding, Report

_Fixable = Mapping[Finding, Violation]

_PASSES = 4
"""One repair can uncover another on the same line."""
_MOST_TRIED_SINGLY = 50


@dataclass(frozen=True)
class _Repair:
    edit: Edit
    value: str | None
    was: object
    """The faulty value, as the object has it."""
    findings: list[Finding]
    """Several objects can come from one line, through an alias or a template's loop."""
    waiting: list[Finding]
    """Other faults of the same value, which the next pass repairs."""


@dataclass(frozen=True)
class _FilePlan:
    """The new content of one file, and the findings that it repairs."""

    path: Path
    content: bytes
    repaired: list[Finding]
    waiting: list[Finding]


def apply_fixes(report: Report, fixable: _Fixable, recheck: Callable[[], tuple[Report, _Fixable]]) -> Report:
    """Repair what is safe to, with one atomic write for each file and pass, and report what remains."""
    remove_drafts(map(Path, {*report.files, *(each.file for each in report.findings)}))
    fixed: list[Finding] = []
    for _ in range(_PASSES):
        if not (plans := list(_plans(fixable))):
            break
        for plan in plans:
            replace_file(plan.path, plan.content, same_owner=True)
            fixed += plan.repaired
        report, fixable = recheck()
    return replace(with_fixable(report, {}), fixed=tuple(fixed))


def with_fixable(report: Report, fixable: _Fixable) -> Report:
    """The report in which only what can safely be repaired counts as fixable."""
    safe = {each for plan in _plans(fixable) for each in (*plan.repaired, *plan.waiting)}
    findings = (replace(each, fixable=each in safe) if each.fixable else each for each in report.findings)
    return replace(report, findings=tuple(findings))


def _plans(fixable: _Fixable) -> Iterator[_FilePlan]:
    """The repairs that can safely be made. Nothing is written."""
    by_file: dict[Path, dict[Finding, Violation]] = {}
    for finding, violation in fixable.items():
        by_file.setdefault(Path(finding.file), {})[finding] = violation
    for path in filter(can_replace, by_file):
        raw = read_bytes(path)
        mark, encoding = detect_encoding(raw)
        text = raw[len(mark) :].decode(encoding)
        repairs = _repairs(text, by_file[path])
        if repairs and not _is_sound(text, repairs):
            repairs = [repair for repair in repairs[:_MOST_TRIED_SINGLY] if _is_sound(text, [repair])]
        if repairs:
            content = mark + apply_edits(text, [repair.edit for repair in repairs]).encode(encoding)
            repaired = [each for repair in repairs for each in repair.findings]
            yield _FilePlan(path, content, repaired, [each for repair in repairs for each in repair.waiting])


def _repairs(text: str, violations: _Fixable) -> list[_Repair]:
    """One repair for each value."""
    starts = line_starts(text)
    repairs: dict[int, _Repair] = {}
    for finding, violation in violations.items():
        fix, subject = violation.fix, violation.subject
        assert fix and isinstance(subject, Manifest)
        was = dig(subject.data, *violation.path)
        if fix.text is None and not _means_the_same_in_quotes(was, violation):
            continue
        if edit := _edit(text, starts, finding, violation.path[-1], fix.text):
            repair = repairs.setdefault(edit.end, _Repair(edit, fix.text, was, [], []))
            is_same = repair.edit == edit and all(each.rule == finding.rule for each in repair.findings)
            (repair.findings if is_same else repair.waiting).append(finding)
    return list(repairs.values())


def _means_the_same_in_quotes(number: object, violation: Violation) -> bool:
    """Helm and Kubernetes read some text as a number again, and know fewer spellings than YAML: not 0x10."""
    if violation.path[-1] == WEIGHT:
        return parse_weight(spelling(number)) is not None
    if violation.rule == SchemaRule.INVALID_QUANTITY:
        return quantity.try_parse(spelling(number)) is not None
    return True


def _edit(text: str, starts: list[int], finding: Finding, step: str | int, value: str | None) -> Edit | None:
    if finding.line >= len(starts):
        return None
    if isinstance(step, int):
        return set_item(text, starts[finding.line - 1] + finding.column - 1, value)
    at = find_key(text, starts, Location(finding.file, finding.line, finding.column), step)
    return None if at is None else set_value(text, at, value)


def _is_sound(text: str, repairs: list[_Repair]) -> bool:
    """Whether the edited text reads as the old one, but for the values that were meant to change."""
    edited = apply_edits(text, [repair.edit for repair in repairs])
    allowed = Counter(finding.line for repair in repairs for finding in repair.findings)
    values = {(finding.line, repair.value) for repair in repairs for finding in repair.findings}
    faulty = [repair.was for repair in repairs]
    for old_text, new_text in zip(_readings(text), _readings(edited), strict=True):
        before, after = list(scan(old_text, "")), list(scan(new_text, ""))
        if list(map(type, before)) != list(map(type, after)):
            return False
        changes = [
            (old.locate(each.path).line, each.new if each.old in faulty else ABSENT)
            for old, new in zip(before, after, strict=True)
            if isinstance(old, Document) and isinstance(new, Document)
            for each in differences(old.data, new.data)
        ]
        expected = all(
            isinstance(value, str) and {(line, value), (line, None)} & values for line, value in changes
        )
        if not expected or not Counter(line for line, _ in changes) <= allowed:
            return False
    return True


def _readings(text: str) -> list[str]:
    text = text.replace("\r\n", "\n")
    return [masked_yaml(text, "first"), masked_yaml(text, "last")] if "{{" in text else [text]
