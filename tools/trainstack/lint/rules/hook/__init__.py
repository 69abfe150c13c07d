"""`hook/`: Helm hooks that are lost, orphaned, reordered or refused."""

from collections.abc import Iterator

from trainstack.lint.lifecycles import lifecycles
from trainstack.lint.model import Problem, Run, Unchecked
from trainstack.lint.rules.hook import fate, order, spelling

RULES = (*fate.RULES, *order.RULES, *spelling.RULES)


def check(run: Run) -> Iterator[Problem | Unchecked]:
    for lifecycle in run.shared(lifecycles).values():
        yield from spelling.check(lifecycle)
        if lifecycle.hooks:
            yield from fate.check(lifecycle)
            yield from order.check(lifecycle)
        if spelling.REQUIRED.id in run.enabled:
            yield from spelling.check_required(lifecycle)
