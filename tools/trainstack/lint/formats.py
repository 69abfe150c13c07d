"""The formats of a report."""

import re
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Any
from urllib.parse import quote

from trainstack import __version__
from trainstack.documents import Location, TrainstackError, did_you_mean, dump_json
from trainstack.documents.tables import printable
from trainstack.documents.trees import grouped
from trainstack.lint import registry
from trainstack.lint.model import Finding, Report
from trainstack.lint.rules.job import count_of

_WIDTH = 160
_JSON_KEYS = ("rule", "severity", "file", "line", "column", "path", "object", "message", "fixable")
_SARIF_SCHEMA = "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"
_SARIF_ROOT = "%SRCROOT%"
_MESSAGE_ESCAPES = str.maketrans({"%": "%25", "\r": "%0D", "\n": "%0A"})
_PROPERTY_ESCAPES = {**_MESSAGE_ESCAPES, **str.maketrans({":": "%3A", ",": "%2C"})}
_NOT_XML = "[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]"


def format_report(report: Report, name: str = "text") -> str:
    """The report in one of `FORMATS`."""
    if name not in _FORMATS:
        remedy = did_you_mean(name, _FORMATS, listing="Valid")
        raise TrainstackError(f"there is no format '{name}'", Location("--format"), remedy)
    return _FORMATS[name](report)


def describe(finding: Finding) -> Iterator[str]:
    """A finding, then the line that it is about."""
    place = f"{finding.file}:{finding.line}:{finding.column}"
    yield f"{place}: {finding.severity}: {finding.message} [{finding.rule}]"
    if finding.source.strip():
        start = max(finding.column - _WIDTH // 2, 0) if len(finding.source) > _WIDTH else 0
        yield f"{finding.line:>6} | {finding.source[start : start + _WIDTH]}"
        yield f"{'':>6} | {'':>{finding.column - 1 - start}}^"


def gaps(report: Report) -> Iterator[str]:
    """What was not checked, on one line for each reason."""
    by_reason = grouped((gap.reason, gap) for gap in report.unchecked)
    for reason, (first, *rest) in by_reason.items():
        subject = f"{first.object} and {len(rest)} more" if rest and first.object else first.object
        more = f" ({len(rest)} more places)" if rest and not subject else ""
        yield ": ".join(filter(None, (f"{first.file}:{first.line}", subject, reason + more)))


def report_summary(report: Report) -> str:
    """The counts, on one line."""
    extras = {
        "fixed": len(report.fixed),
        "fixable with --fix": sum(finding.fixable for finding in report.findings),
        "suppressed": report.suppressed,
        "not checked": len(report.unchecked),
    }
    parts = [
        f"{count_of(report.checked, 'object')} checked: {count_of(len(report.errors), 'error')}",
        count_of(len(report.warnings), "warning"),
        *(f"{number} {label}" for label, number in extras.items() if number),
        *([f"{count_of(len(report.skipped), 'file')} skipped"] if report.skipped else []),
    ]
    return ", ".join(parts) + "."


def _as_text(report: Report) -> str:
    """For people: each finding with its line, what was not checked, and a summary."""
    lines = [
        *(f"{each.file}:{each.line}: fixed: {each.object} [{each.rule}]" for each in report.fixed),
        *(line for finding in report.findings for line in describe(finding)),
        *(f"not checked: {line}" for line in gaps(report)),
        *(f"note: {note}" for note in report.notes),
        report_summary(report),
    ]
    return "".join(f"{printable(line)}\n" for line in lines)


def _as_json(report: Report) -> str:
    """For programs."""
    fields = {
        "findings": list(map(_json_finding, report.findings)),
        "checked": report.checked,
        "unchecked": list(map(asdict, report.unchecked)),
        "skipped": len(report.skipped),
        "suppressed": report.suppressed,
        "fixed": list(map(_json_finding, report.fixed)),
        "notes": report.notes,
    }
    return dump_json(fields)


def _json_finding(finding: Finding) -> dict[str, Any]:
    bundles = {"bundles": finding.bundles} if finding.bundles else {}
    return {key: getattr(finding, key) for key in _JSON_KEYS} | bundles


def _as_sarif(report: Report) -> str:
    """SARIF 2.1.0, for code scanning."""
    ids = sorted({finding.rule for finding in report.findings})
    notices = [*(f"Not checked: {line}" for line in gaps(report)), *report.notes]
    notifications = [{"level": "note", "message": {"text": text}} for text in notices]
    driver = {"name": "trainstack", "version": __version__, "rules": list(map(_sarif_rule, ids))}
    run = {
        "tool": {"driver": driver},
        "originalUriBaseIds": {_SARIF_ROOT: {"uri": Path.cwd().as_uri().removesuffix("/") + "/"}},
        "columnKind": "unicodeCodePoints",
        "invocations": [{"executionSuccessful": True, "toolExecutionNotifications": notifications}],
        "results": [_sarif_result(finding, ids.index(finding.rule)) for finding in report.findings],
    }
    return dump_json({"$schema": _SARIF_SCHEMA, "version": "2.1.0", "runs": [run]})


def _sarif_rule(rule_id: str) -> dict[str, Any]:
    page = registry.page(rule_id)
    return {
        "id": rule_id,
        "shortDescription": {"text": page.summary},
        "fullDescription": {"text": " ".join(page.text.partition("\n## ")[0].split())},
        "help": {"text": page.text, "markdown": page.text},
        "defaultConfiguration": {"level": page.severity},
    }


def _sarif_result(finding: Finding, rule_index: int) -> dict[str, Any]:
    region = {"startLine": finding.line, "startColumn": finding.column}
    path = Path(finding.file)
    path = path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path
    relative = {"uri": quote(path.as_posix(), errors="surrogateescape"), "uriBaseId": _SARIF_ROOT}
    place = {"artifactLocation": {"uri": path.as_uri()} if path.is_absolute() else relative, "region": region}
    return {
        "ruleId": finding.rule,
        "ruleIndex": rule_index,
        "level": finding.severity,
        "message": {"text": finding.message},
        "locations": [{"physicalLocation": place}],
    }


def _as_github(report: Report) -> str:
    """Workflow commands of GitHub Actions, which annotate the lines of a pull request."""
    commands = []
    for each in report.findings:
        place = f"file={each.file.translate(_PROPERTY_ESCAPES)},line={each.line},col={each.column}"
        commands.append((f"{each.severity} {place},title={each.rule}", each.message))
    commands += (("notice title=Not checked", line) for line in gaps(report))
    return "".join(f"::{command}::{message.translate(_MESSAGE_ESCAPES)}\n" for command, message in commands)


def _as_junit(report: Report) -> str:
    """A test case for each finding, each clean file and each thing not checked."""
    from xml.etree.ElementTree import Element, SubElement, indent, tostring  # It is slow to load.

    suite = Element("testsuite", name="trainstack lint")

    def add_case(file: str, name: str, **attributes: str) -> Element:
        return SubElement(suite, "testcase", {"classname": file, "name": name, "file": file, **attributes})

    for finding in report.findings:
        case = add_case(finding.file, f"{finding.rule} at line {finding.line}", line=str(finding.line))
        if finding.severity == "error" or report.strict:
            detail = SubElement(case, "failure", type=finding.rule, message=finding.message)
        else:
            detail = SubElement(case, "system-out")
        detail.text = "\n".join(describe(finding))
    with_findings = {finding.file for finding in report.findings}
    for file in report.files:
        if file not in with_findings:
            add_case(file, "no findings")
    for gap in report.unchecked:
        SubElement(add_case(gap.file, f"not checked at line {gap.line}"), "skipped", message=gap.reason)
    counts = {"tests": len(suite), "failures": len(suite.findall("*/failure")), "errors": 0}
    totals = {key: str(number) for key, number in counts.items()}
    suite.attrib.update(totals, skipped=str(len(report.unchecked)))
    root = Element("testsuites", totals)
    root.append(suite)
    indent(root)
    text = re.sub(_NOT_XML, "?", tostring(root, encoding="unicode"))
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{text}\n'


_FORMATS = {"text": _as_text, "json": _as_json, "sarif": _as_sarif, "github": _as_github, "junit": _as_junit}
FORMATS = tuple(_FORMATS)
