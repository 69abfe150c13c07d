"""`yaml/`: input that can't be read as Kubernetes objects. The readers report these as they go."""

from collections.abc import Iterator

from trainstack.documents import Location, TrainstackError, YamlError
from trainstack.lint.model import Problem, Rule, Run, Severity, Unchecked

SYNTAX = Rule("yaml/syntax", "error")
DUPLICATE_KEY = Rule("yaml/duplicate-key", "error")
UNREADABLE = Rule("yaml/unreadable", "error")
NOT_A_MANIFEST = Rule("yaml/not-a-manifest", "error")
NOTHING_CHECKED = Rule("yaml/nothing-checked", "error")
UNKNOWN_SUPPRESSION = Rule("yaml/unknown-suppression", "error")

RULES = (SYNTAX, DUPLICATE_KEY, UNREADABLE, NOT_A_MANIFEST, NOTHING_CHECKED, UNKNOWN_SUPPRESSION)


def check(run: Run) -> Iterator[Problem | Unchecked]:
    """List what reading a template without Helm leaves open."""
    for release in run.releases:
        for manifest in release.manifests:
            if manifest.masked:
                yield Unchecked(manifest, "a Go template that was not rendered: only its hooks were checked")


def fault(error: TrainstackError, where: Location | None = None, *, by_helm: bool = False) -> Problem:
    """The problem that a reading error is. Helm, unlike the API server, lets a duplicate key pass."""
    kind, path = (error.kind, error.path) if isinstance(error, YamlError) else ("", ())
    rule = {"syntax": SYNTAX, "duplicate-key": DUPLICATE_KEY}.get(kind, UNREADABLE)
    severity: Severity = "warning" if by_helm and rule is DUPLICATE_KEY else "error"
    return rule.at(where or error.location or Location(""), path, sentence(error.message), severity=severity)


def sentence(text: str) -> str:
    """The text with a capital and a full stop."""
    return text[:1].upper() + text[1:] + ("" if text.endswith((".", "?")) else ".")
