"""Edits to pod specs and containers.

Lists are shared with the runtime, and so with other jobs. Every edit here replaces a list
instead of changing it.
"""

from collections.abc import Iterable
from functools import cache

from trainstack.kube.manifest import Object
from trainstack.kube.merge import with_items


def find(items: Iterable[Object], value: object, key: str = "name") -> Object | None:
    """The first item whose `key` is `value`."""
    for item in items:
        if item.get(key) == value:
            return item
    return None


def position(items: Iterable[Object], name: str) -> int | None:
    """The index of the first item of that name."""
    return next((at for at, item in enumerate(items) if item.get("name") == name), None)


def upsert(owner: Object, field: str, items: Iterable[Object], key: str = "name") -> None:
    """Put each item in `owner[field]`, in place of the one with its key or else at the end."""
    if merged := with_items(owner.get(field, ()), items, key):
        owner[field] = merged


def set_env(container: Object, *variables: Object) -> None:
    """Set variables by name."""
    upsert(container, "env", variables)


def set_mounts(container: Object, *mounts: Object) -> None:
    """Set volume mounts by path."""
    upsert(container, "volumeMounts", mounts, key="mountPath")


def set_volumes(pod: Object, *volumes: Object) -> None:
    """Set volumes by name."""
    upsert(pod, "volumes", volumes)


def env(name: str, value: object) -> Object:
    """A variable with a fixed value."""
    return {"name": name, "value": str(value)}


@cache
def rank_env(name: str) -> Object:
    """A variable that holds the pod's index in its Job."""
    path = "metadata.annotations['batch.kubernetes.io/job-completion-index']"
    return {"name": name, "valueFrom": {"fieldRef": {"fieldPath": path}}}


def command_line(container: Object) -> list[str]:
    """The container's command and then its arguments."""
    return [*container.get("command", ()), *container.get("args", ())]
