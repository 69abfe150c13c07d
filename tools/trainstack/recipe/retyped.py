"""Refuses a name that YAML would respell, as in `nodeSelector: {rack: 007}`, which is rack 7.

No schema gives the types of a chart's values, so they are judged by Kubernetes' names for fields that hold
text. `defaultMode: 0755` and `enabled: yes` mean what they do to Helm.
"""

import re
from collections.abc import Iterator
from typing import Any

from trainstack.documents import FieldPath, dig, format_path
from trainstack.recipe.draft import Draft
from trainstack.recipe.runtime_values import keep_spelling
from trainstack.recipe.values import Source

_HOLDS_NAMES = re.compile(r".*(selector|labels|annotations|pullsecrets|namespaces|env)|values", re.IGNORECASE)
_NAMES = ("name", "namespace", "key", "value")
# `createNamespace: yes` is a switch, so under these only a number is suspect.
_MAY_BE_NAME = re.compile(r".*(name|namespace|secret|account|claim|class)", re.IGNORECASE)


def refuse_retyped(draft: Draft) -> None:
    for setting, _ in draft.claims:
        entry = setting.entry
        for path, value in _scalars(entry.data, ()) if setting.source is not Source.STORED else ():
            written = dig(entry.written, *path)
            if (
                isinstance(written, str)
                and keep_spelling(value, written) is not value
                and _is_name(path, value)
            ):
                kind = "true or false" if isinstance(value, bool) else "a number"
                cause = (
                    f"{draft.name}:{format_path(path)}: YAML reads this as {kind}, so it loses its spelling"
                )
                raise entry.error(cause, *path, remedy="Put it in quotes.")


def _scalars(value: Any, path: FieldPath) -> Iterator[tuple[FieldPath, float]]:
    """The numbers and booleans."""
    if isinstance(value, int | float):
        yield path, value
    elif isinstance(value, dict | list):
        for step, child in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _scalars(child, (*path, step))


def _is_name(path: FieldPath, value: float) -> bool:
    key = str(path[-1])
    if key in _NAMES or (len(path) > 1 and _HOLDS_NAMES.fullmatch(str(path[-2]))):
        return True
    return not isinstance(value, bool) and bool(_MAY_BE_NAME.fullmatch(key))
