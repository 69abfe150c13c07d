"""The order of a container's variables, where some use others."""

import heapq
import re
from collections.abc import Mapping
from graphlib import CycleError, TopologicalSorter
from typing import Any

from trainstack.documents import TrainstackError

ESCAPE_HINT = "For the text itself, write $$(NAME)."


class VariableCycleError(TrainstackError):
    """Each of `names` uses the next, and the last is the first again."""

    def __init__(self, names: list[str]) -> None:
        cause = f"variables use each other in a cycle: {' -> '.join(names)}"
        super().__init__(cause, remedy=f"Write one of the values out. {ESCAPE_HINT}")
        self.names = names


def in_order_of_use(variables: Mapping[str, Any]) -> list[str]:
    """The names as given, except that each waits for those that it uses. An order that works stays as it is.

    Kubernetes expands `$(NAME)` only if NAME comes earlier in the container's list.

    >>> in_order_of_use({"CACHE": "$(WORK)/cache", "WORK": "$(ROOT)/me", "ROOT": "/mnt", "Z": "$$(CACHE)"})
    ['ROOT', 'WORK', 'CACHE', 'Z']
    """
    position = {name: at for at, name in enumerate(variables)}
    sorter: TopologicalSorter[str] = TopologicalSorter()
    for name, value in variables.items():
        sorter.add(name, *(each for each in names_used(value) if each in variables and each != name))
    try:
        sorter.prepare()
    except CycleError as error:
        raise VariableCycleError(error.args[1][::-1]) from None
    ready: list[tuple[int, str]] = []
    ordered = []
    while sorter.is_active():
        for name in sorter.get_ready():
            heapq.heappush(ready, (position[name], name))
        ordered.append(heapq.heappop(ready)[1])
        sorter.done(ordered[-1])
    return ordered


def names_used(value: Any) -> list[str]:
    """`$$` is an escaped `$`, so `$$(NAME)` uses nothing."""
    text = value.get("value") if isinstance(value, dict) else value
    closed = text[: text.rfind(")") + 1] if isinstance(text, str) else ""  # No `$(` is then searched in vain.
    return list(filter(None, re.findall(r"\$\$|\$\(([^)]*)\)", closed))) if closed else []
