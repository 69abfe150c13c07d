"""The report as GitHub Actions workflow commands, which annotate the lines of a pull request."""

from trainstack.lint.formats.text import gaps
from trainstack.lint.model import Finding, Report

_MESSAGE_ESCAPES = str.maketrans({"%": "%25", "\r": "%0D", "\n": "%0A"})
_PROPERTY_ESCAPES = {**_MESSAGE_ESCAPES, **str.maketrans({":": "%3A", ",": "%2C"})}


def render(report: Report) -> str:
    notices = (f"::notice title=Not checked::{line.translate(_MESSAGE_ESCAPES)}\n" for line in gaps(report))
    return "".join((*map(_command, report.findings), *notices))


def _command(finding: Finding) -> str:
    place = f"file={finding.file.translate(_PROPERTY_ESCAPES)},line={finding.line},col={finding.column}"
    return (
        f"::{finding.severity} {place},title={finding.rule}::{finding.message.translate(_MESSAGE_ESCAPES)}\n"
    )
