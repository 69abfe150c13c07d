"""`release/`: releases that Helm refuses or mishandles, alone or as the parts of a bundle."""

from collections.abc import Iterator

from trainstack.lint.lifecycles import lifecycles
from trainstack.lint.model import Problem, Rule, Run, Unchecked
from trainstack.lint.rules.release import single, system

RENDER_FAILED = Rule("release/render-failed", "error")
"""Reported by the reader of charts."""

RULES = (RENDER_FAILED, *single.RULES, *system.RULES)


def check(run: Run) -> Iterator[Problem | Unchecked]:
    models = run.shared(lifecycles)
    for release, lifecycle in models.items():
        yield from single.check(release, lifecycle)
    if run.bundle:
        yield from system.check({release: model for release, model in models.items() if release.by_helm})
