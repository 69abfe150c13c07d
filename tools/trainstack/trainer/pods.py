"""Edits to pod specs and containers.

Lists are shared with the runtime, and so with other jobs. Every edit here replaces a list
instead of changing it.
"""

from collections.abc import Iterable

from trainstack.documents import dig
from trainstack.kube.manifest import Object, maps_in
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


def mount(pod: Object, container: Object | None, where: Object, source: Object) -> None:
    """Give the pod a volume, and the container its mount `where`, in place of any of that name or path."""
    upsert(pod, "volumes", [{"name": where["name"], **source}])
    if container:
        upsert(container, "volumeMounts", [where], key="mountPath")


def env(name: str, value: object) -> Object:
    """A variable with a fixed value."""
    return {"name": name, "value": str(value)}


def field_env(name: str, path: str) -> Object:
    """A variable that holds a field of the pod."""
    return {"name": name, "valueFrom": {"fieldRef": {"fieldPath": path}}}


def rank_env(name: str) -> Object:
    """A variable that holds the pod's index in its Job."""
    return field_env(name, "metadata.annotations['batch.kubernetes.io/job-completion-index']")


def command_line(container: Object) -> list[str]:
    """The container's command and then its arguments."""
    return [*container.get("command", ()), *container.get("args", ())]


def required_node_terms(pod: Object) -> list[Object]:
    """Those of the node affinity in a pod's spec. A node must meet one of them."""
    required = dig(pod, "affinity", "nodeAffinity", "requiredDuringSchedulingIgnoredDuringExecution")
    return maps_in(dig(required, "nodeSelectorTerms"))
