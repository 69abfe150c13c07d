"""Takes secrets out of a log, and leaves the rest fit to read. docs/limits.md says which."""

import base64
from collections.abc import Iterable, Mapping

from trainstack.cluster.live import Live, Unreadable
from trainstack.documents import credentials, dig
from trainstack.documents.secrets import Scrubber
from trainstack.kube.manifest import Object, as_map

_SHORTEST_GUESS = 8
"""In `eos_token_id: 2`, the name only looks like a secret's."""


class Hider:
    def __init__(self, live: Live, namespace: str) -> None:
        self._live, self._namespace = live, namespace
        self._known: set[str] = set()
        self.lacks_some = False
        """Whether a Secret that gave the job variables is gone, or can't be read."""
        self._scrubber = Scrubber(())

    def learn(self, variables: Mapping[str, str], secrets: Mapping[str, Iterable[str]]) -> None:
        """Of one pod: its variables, and the names of its Secrets by their use."""
        found = {value for name, value in variables.items() if _looks_secret(name, value)}
        for use, names in secrets.items():
            values, lacks_some = values_of(self._live, self._namespace, names)
            found |= set(values)
            self.lacks_some |= lacks_some and use == "variables"
        if not found <= self._known:
            self._known |= found
            self._scrubber = Scrubber(self._known)

    def hide(self, line: str) -> str:
        line = self._scrubber.message(line)
        guessed = [(start, end) for start, end in credentials.in_log(line) if end - start >= _SHORTEST_GUESS]
        return credentials.without(
            line, [*guessed, *(credentials.random_words(line) if self.lacks_some else ())]
        )


def _looks_secret(name: str, value: str) -> bool:
    return credentials.is_secret_key(name) or any(credentials.random_words(value))


def values_of(live: Live, namespace: str, secrets: Iterable[str]) -> tuple[list[str], bool]:
    """What these Secrets hold, and whether one is gone or can't be read."""
    found = [data_of(live, namespace, "Secret", name) for name in secrets]
    encoded = (each for data in found for each in (data or {}).values())
    return [base64.b64decode(each or "").decode(errors="replace") for each in encoded], None in found


def data_of(live: Live, namespace: str, kind: str, name: str) -> Object | None:
    """Of a Secret or a ConfigMap. None if it is gone or can't be read."""
    try:
        found = live.get("v1", kind, name, namespace)
    except Unreadable:
        return None
    return as_map(dig(found, "data")) if found else None
