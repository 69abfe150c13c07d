"""Reading text that is YAML only once its `${VAR}` placeholders are filled in."""

import re
from typing import Any

from trainstack.documents import Document, Location, YamlError, scan
from trainstack.lint.placeholders import BRACED

# Braces and commas end a plain scalar in `{name: ${NAME}}`. Characters for private use stand in for them.
_HIDE = str.maketrans("{},", "\ue000\ue001\ue002")
_SHOW = str.maketrans("\ue000\ue001\ue002", "{},")
_WHOLE_LINE = re.compile("^[ \t]*\\$\ue000[^\ue001\n]*\ue001[ \t]*$", re.MULTILINE)


def is_syntax_fault(item: Document | YamlError) -> bool:
    return isinstance(item, YamlError) and item.kind == "syntax"


def scan_unfilled(text: str, file: str) -> tuple[list[Document | YamlError], list[Location]]:
    """What `scan` gives, and the placeholders that stand for whole lines and had to be left out."""
    hidden = BRACED.sub(lambda match: match[0].translate(_HIDE), text)
    items, left_out = list(scan(hidden, file)), []
    if any(map(is_syntax_fault, items)):
        shorter = list(scan(_WHOLE_LINE.sub("", hidden), file))
        if sum(map(is_syntax_fault, shorter)) < sum(map(is_syntax_fault, items)):
            items = shorter
            starts = (each.start() for each in _WHOLE_LINE.finditer(hidden))
            left_out = [Location(file, text.count("\n", 0, start) + 1) for start in starts]
    shown = [each._replace(data=_shown(each.data)) if isinstance(each, Document) else each for each in items]
    return shown, left_out


def _shown(value: Any) -> Any:
    if isinstance(value, dict):
        return {_shown(key): _shown(child) for key, child in value.items()}
    if isinstance(value, list):
        return list(map(_shown, value))
    return value.translate(_SHOW) if isinstance(value, str) else value
