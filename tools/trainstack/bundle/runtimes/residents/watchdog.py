"""The watchdog's flags and rights. docs/watchdog.md says what it does."""

from collections.abc import Iterator

from trainstack.bundle.origins import as_text
from trainstack.bundle.runtimes.fabric import Values
from trainstack.bundle.runtimes.residents import program
from trainstack.bundle.runtimes.residents.program import AS_NOBODY, Program, rule
from trainstack.bundlefile.roles import WATCHDOG
from trainstack.documents import dig
from trainstack.kube.manifest import Object
from trainstack.kueue.constants import GROUP as KUEUE_GROUP
from trainstack.trainer.constants import JOBSET_GROUP

_RULES = (
    rule("", ["pods"], ["list", "watch"]),
    rule(JOBSET_GROUP, ["jobsets"], ["get"]),
    rule(JOBSET_GROUP, ["jobsets/status"], ["patch"]),
)
_KUEUE_RULES = (
    rule(KUEUE_GROUP, ["workloads"], ["list"]),
    rule(KUEUE_GROUP, ["workloads/status"], ["patch"]),
)


def objects(values: Values, namespace: str, has_kueue: bool) -> Iterator[Object]:
    if not dig(values, "watchdog", "enabled"):
        return
    own = values["watchdog"]
    watchdog = Program(
        "watchdog",
        WATCHDOG,
        namespace,
        flags=["--unscheduled-seconds", as_text(own["unscheduledSeconds"])] if has_kueue else [],
        rules=[*_RULES, *(_KUEUE_RULES if has_kueue else ())],
        settings={**own, "resources": values["agent"].get("resources")},
        security=AS_NOBODY,
    )
    yield from program.objects(watchdog, values)
