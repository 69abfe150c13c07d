"""The error that stops a command when lint rules refuse its input."""

from collections.abc import Sequence

from trainstack.documents import TrainstackError
from trainstack.lint.model import Finding


class RefusedError(TrainstackError):
    """Lint rules refuse the input. `findings` says why."""

    def __init__(self, summary: str, findings: Sequence[Finding]) -> None:
        lines = "".join(f"\n{describe_finding(each)}" for each in findings)
        super().__init__(f"{summary}:{lines}")
        self.findings = tuple(findings)


def describe_finding(finding: Finding) -> str:
    place = f"{finding.file}:{finding.line}" if finding.line else finding.file
    about = f"{finding.object}: " if finding.object else ""
    return f"{place}: {finding.severity} [{finding.rule}] {about}{finding.message}"
