"""Report formats. Each is a module with a function `render(report) -> str`."""

from importlib import import_module

from trainstack.lint.model import Report

FORMATS = ("text", "json", "sarif", "github", "junit")


def format_report(report: Report, name: str = "text") -> str:
    """The report in one of `FORMATS`."""
    text: str = import_module(f"{__name__}.{name}").render(report)
    return text
