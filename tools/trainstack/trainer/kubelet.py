"""What the kubelet does to a container's variables and command: it puts in `$(NAME)`, and nothing else.

A value may use the variables above it, and the command all of them. `$$` gives `$`, and a name that is not
defined stays as it is written.
"""

import re

from trainstack.documents import dig
from trainstack.kube.manifest import Object

UNKNOWN = "\ue010"
"""It stands for text that is known only in the pod. These characters are for private use."""
OWN_ADDRESS = "\ue011"
"""Likewise, for the pod's own name or address."""
VARIABLE_NAME = re.compile(r"[A-Z_][A-Z0-9_]*")
"""In `$(...)`, such a word is meant as a variable, and not as a command for a shell."""

_REFERENCE = re.compile(r"\$\$|\$\(([^)]*+)\)")
_OWN_FIELDS = ("status.podIP", "status.podIPs", "metadata.name")
_INJECTED = re.compile(r"^(?:KUBERNETES|AWS|AZURE|OTEL|TPU|MEGASCALE|VC|VK)_|_SERVICE_(?:HOST|PORT)|_PORT_\d")
"""The variables of Services, and those that well-known webhooks add."""
_MOST_PUT_IN = 100_000


class Environment:
    """The variables that a container starts with, but for those of its image."""

    def __init__(self, container: Object, *, is_partial: bool = False) -> None:
        """With `is_partial`, something that we don't see may define more."""
        self.values: dict[str, str] = {}
        self.missing: dict[str, list[str]] = {}
        """For each variable, the names in its `$(...)` that are not defined above it."""
        self._has_sources = bool(container.get("envFrom"))
        self._is_partial = is_partial
        self._room = _MOST_PUT_IN  # Values that each use the last one twice would fill the memory.
        entries = [each for each in container.get("env", ()) if "name" in each]
        self._names = {each["name"] for each in entries}
        for each in entries:
            self.values[each["name"]] = self._value(each)

    def expand(self, text: str) -> str:
        """The text as the container gets it."""
        if "$" not in text:
            return text
        closed, bracket, rest = text.rpartition(")")
        return _REFERENCE.sub(self._replacement, closed + bracket) + rest.replace("$$", "$")

    def undefined(self, text: str) -> list[str]:
        """The names in the text's `$(...)` that stay as they are written."""
        return [name for name in references(text) if name not in self.values and not self._may_exist(name)]

    def _value(self, entry: Object) -> str:
        text = str(entry.get("value") or "")
        self.missing[entry["name"]] = self.undefined(text)
        if entry.get("valueFrom"):
            return OWN_ADDRESS if dig(entry, "valueFrom", "fieldRef", "fieldPath") in _OWN_FIELDS else UNKNOWN
        return self.expand(text)

    def _replacement(self, match: re.Match[str]) -> str:
        name = match[1]
        if name is None:
            return "$"
        if name not in self.values:
            return UNKNOWN if self._may_exist(name) else match[0]
        self._room -= len(self.values[name])
        return self.values[name] if self._room >= 0 else UNKNOWN

    def _may_exist(self, name: str) -> bool:
        if not VARIABLE_NAME.fullmatch(name):
            return self._has_sources and name.isidentifier()
        is_elsewhere = self._is_partial or bool(_INJECTED.search(name))
        return self._has_sources or (is_elsewhere and name not in self._names)


def references(text: str) -> list[str]:
    """What each `$(...)` holds, unless it is escaped."""
    closed, bracket, _ = text.rpartition(")")
    return [name for name in _REFERENCE.findall(closed + bracket) if name]
