"""The report as JUnit XML: a test case for each finding, each clean file and each thing not checked."""

import re
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from trainstack.lint.formats.text import describe
from trainstack.lint.model import Report

_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def render(report: Report) -> str:
    suite = Element("testsuite", name="trainstack lint")
    for finding in report.findings:
        case = _case(suite, finding.file, f"{finding.rule} at line {finding.line}", line=str(finding.line))
        if finding.severity == "error" or report.strict:
            detail = SubElement(case, "failure", type=finding.rule, message=finding.message)
        else:
            detail = SubElement(case, "system-out")
        detail.text = "\n".join(describe(finding))
    with_findings = {finding.file for finding in report.findings}
    for file in report.files:
        if file not in with_findings:
            _case(suite, file, "no findings")
    for gap in report.unchecked:
        SubElement(_case(suite, gap.file, f"not checked at line {gap.line}"), "skipped", message=gap.reason)
    counts = {"tests": len(suite), "failures": len(suite.findall("*/failure")), "errors": 0}
    totals = {key: str(number) for key, number in counts.items()}
    suite.attrib.update(totals, skipped=str(len(report.unchecked)))
    root = Element("testsuites", totals)
    root.append(suite)
    indent(root)
    return (
        f'<?xml version="1.0" encoding="UTF-8"?>\n{_NOT_XML.sub("?", tostring(root, encoding="unicode"))}\n'
    )


def _case(suite: Element, file: str, name: str, **attributes: str) -> Element:
    return SubElement(suite, "testcase", {"classname": file, "name": name, "file": file, **attributes})
