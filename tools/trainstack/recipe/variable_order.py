"""Kubernetes expands `$(NAME)` only if NAME comes earlier in the container's list, so users follow it."""

import heapq
import re
from collections.abc import Iterator, Mapping
from graphlib import CycleError, TopologicalSorter
from typing import Any

from trainstack.bundlefile.roles import Role
from trainstack.documents import FieldPath, TrainstackError, dig, format_path
from trainstack.recipe.draft import Draft
from trainstack.recipe.runtime_values import runtimes_of, scopes_of

# `$$` is an escaped `$`, so `$$(NAME)` uses nothing.
_USE = re.compile(r"\$\$|\$\(([^)]*)\)")
_ESCAPE = "For the text itself, write $$(NAME)."


class VariableCycleError(TrainstackError):
    """Each of `names` uses the next, and the last is the first again."""

    def __init__(self, names: list[str]) -> None:
        cause = f"variables use each other in a cycle: {' -> '.join(names)}"
        super().__init__(cause, remedy=f"Write one of the values out. {_ESCAPE}")
        self.names = names


def in_order_of_use(variables: Mapping[str, Any]) -> list[str]:
    """The names as given, except that each waits for those that it uses. An order that works stays as it is.

    >>> in_order_of_use({"CACHE": "$(WORK)/cache", "WORK": "$(ROOT)/me", "ROOT": "/mnt", "Z": "$$(CACHE)"})
    ['ROOT', 'WORK', 'CACHE', 'Z']
    """
    position = {name: at for at, name in enumerate(variables)}
    sorter = TopologicalSorter(
        {
            name: [each for each in _uses(value) if each in variables and each != name]
            for name, value in variables.items()
        }
    )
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


def _uses(value: Any) -> list[str]:
    text = value.get("value") if isinstance(value, dict) else value
    closed = text[: text.rfind(")") + 1] if isinstance(text, str) else ""  # No `$(` is then searched in vain.
    return list(filter(None, _USE.findall(closed)))


def refuse_cycles(draft: Draft) -> None:
    """Refuse variables of a runtime that no order can expand, at the flag or line of one of them."""
    for scopes in _enabled_scopes(draft.values) if draft.role is Role.RUNTIMES else ():
        paths = {
            name: (*scope, "env", name) for scope in scopes for name in dig(draft.values, *scope, "env") or ()
        }
        variables = {name: dig(draft.values, *path) for name, path in paths.items()}
        # Only `envFrom` can give a variable an earlier value.
        has_env_from = any(dig(draft.values, *scope, "pod", "envFrom") for scope in scopes)
        for name, value in variables.items():
            if name in _uses(value) and not has_env_from:
                cause = f"this variable uses itself, a cycle that leaves $({name}) in it as text"
                remedy = f"Write the whole value: it replaces the image's, and a lower layer's. {_ESCAPE}"
                raise _error(draft, paths[name], cause, remedy)
        try:
            in_order_of_use(variables)
        except VariableCycleError as cycle:
            last = max(cycle.names, key=lambda name: draft.settings.index(draft.setter(*paths[name])))
            raise _error(draft, paths[last], cycle.cause, cycle.remedy) from None


def _enabled_scopes(values: Mapping[str, Any]) -> Iterator[list[FieldPath]]:
    """Those of each enabled runtime that has a variable with `$(`."""
    for name, entry in runtimes_of(values).items():
        if isinstance(entry, dict) and entry.get("enabled", "from" in entry):
            scopes = scopes_of(values, name)
            tables = (dig(values, *scope, "env") for scope in scopes)
            if any(_uses(value) for table in tables if isinstance(table, dict) for value in table.values()):
                yield scopes


def _error(draft: Draft, path: FieldPath, cause: str, remedy: str | None) -> TrainstackError:
    return draft.origin(*path).error(f"{draft.name}:{format_path(path)}: {cause}", remedy)
