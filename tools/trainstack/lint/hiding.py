"""Takes the secrets of lint's inputs out of its findings."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

from trainstack.documents import Location, format_path
from trainstack.documents.secrets import HIDDEN, Scrubber, holds_variables, secrets_in
from trainstack.kube.manifest import Manifest
from trainstack.kube.violations import SchemaRule, Violation
from trainstack.lint.excerpts import excerpt
from trainstack.lint.model import Finding
from trainstack.lint.reading import Batch
from trainstack.trainer.constants import RUNTIME_KINDS

# Helm's and kustomize's errors may print a value anywhere.
_QUOTING_A_PROGRAM = ("release/render-failed", "release/build-failed")


class Hider:
    """A finding may quote its own object, a runtime that the object joins, or a chart's values."""

    def __init__(self, batch: Batch) -> None:
        self._batch = batch
        self._own: dict[Manifest, Scrubber] = {}

    def finding(self, finding: Finding, violation: Violation, lines: Sequence[str], line: int) -> Finding:
        """`lines` are those of its file. It quotes the one of this number, or none for 0."""
        message, path = finding.message, violation.path
        keys_only, is_broken = finding.rule.startswith("values/"), finding.rule == "yaml/syntax"
        source = excerpt(lines, line, path, keys_only=keys_only, is_broken=is_broken)
        # In `{name: A, value:b}`, the value has become a key.
        is_stray = finding.rule == SchemaRule.UNKNOWN_FIELD and any(map(holds_variables, path[:-1]))
        may_be_value = is_stray or any(sign in str(key) for key in path[-1:] for sign in "=: ")
        names = "" if may_be_value else f"{finding.path} {finding.object} {finding.file}"
        for scrubber in self._scrubbers(violation.subject):
            is_foreign = finding.rule in _QUOTING_A_PROGRAM
            message = scrubber.message(message) if is_foreign else scrubber.sentence(message, names)
            source = scrubber.sentence(source, names)
        if may_be_value and message != finding.message:
            path = (*path[:-1], HIDDEN)
        return replace(finding, message=message, path=format_path(path), source=source)

    def reason(self, reason: str, subject: Manifest | Location) -> str:
        """Why something was not checked."""
        for scrubber in self._scrubbers(subject):
            reason = scrubber.sentence(reason, subject.title if isinstance(subject, Manifest) else "")
        return reason

    def _scrubbers(self, subject: Manifest | Location) -> tuple[Scrubber, ...]:
        if isinstance(subject, Location):
            return (self._shared,)
        if subject not in self._own:
            self._own[subject] = Scrubber(secrets_in(subject.data))
        return self._shared, self._own[subject]

    @cached_property
    def _shared(self) -> Scrubber:
        objects = (*self._batch.reading.manifests, *self._batch.target.context)
        runtimes = [each.data for each in objects if each.kind in RUNTIME_KINDS]
        return Scrubber([*self._batch.reading.secrets, *secrets_in(runtimes)])
