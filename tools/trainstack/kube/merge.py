"""The two ways in which one pod is laid over another.

`strategic_merge` is Kubernetes' patch: an item of a list merges with the old one of its key. `$patch` and
the other directives are not interpreted, as no typed patch can carry one.
`combine` lays a runtime's settings over each other: an item replaces the old one whole, as Trainer's do.
"""

from collections import deque
from collections.abc import Iterable, Mapping
from typing import Any

# Lists that merge, and the field that identifies an item. None: the items are plain values.
_MERGE_KEYS: dict[str, str | None] = {
    "containers": "name",
    "dependsOn": "name",
    "env": "name",
    "ephemeralContainers": "name",
    "finalizers": None,
    "hostAliases": "ip",
    "imagePullSecrets": "name",
    "initContainers": "name",
    "ownerReferences": "uid",
    "ports": "containerPort",
    "replicatedJobs": "name",
    "resourceClaims": "name",
    "schedulingGates": "name",
    "topologySpreadConstraints": "topologyKey",
    "volumeDevices": "devicePath",
    "volumeMounts": "mountPath",
    "volumes": "name",
}

# The same for the lists that `combine` adds to. Any other, such as a command, is replaced whole.
_ADDED_LISTS: dict[str, str | None] = {
    **dict.fromkeys(("add", "envFrom", "tolerations")),  # `add` is that of capabilities
    **dict.fromkeys(
        ("claims", "env", "imagePullSecrets", "initContainers", "resourceClaims", "volumes"), "name"
    ),
    "hostAliases": "ip",
    "volumeMounts": "mountPath",
}


def combine(below: Mapping[str, Any], above: Mapping[str, Any]) -> dict[str, Any]:
    """Maps merge, the lists of a pod add up, and anything else replaces. A null keeps a list or map."""
    combined = dict(below)
    for field, new in above.items():
        old = combined.get(field)
        if new is None and isinstance(old, dict | list):
            continue
        if isinstance(old, dict) and isinstance(new, dict):
            combined[field] = combine(old, new)
        elif isinstance(old, list) and isinstance(new, list) and field in _ADDED_LISTS:
            combined[field] = with_items(old, new, _ADDED_LISTS[field])
        else:
            combined[field] = new
    return combined


def with_items(old: Iterable[Any], new: Iterable[Any], key: str | None) -> list[Any]:
    """Each new item in place of the old one with its `key`, or else at the end."""
    items = list(old)
    if key is None:
        return items + [item for item in new if item not in items]
    return list({item.get(key): item for item in (*items, *new)}.values())


def strategic_merge(original: dict[str, Any], patch: dict[str, Any]) -> dict[str, Any]:
    """`patch` laid over `original`. Neither is changed, and the result shares their untouched parts.

    Maps merge and null removes a key. A list is replaced, unless Kubernetes gives it a merge key.
    """
    merged = dict(original)
    for field, value in patch.items():
        old = merged.get(field)
        if value is None:
            merged.pop(field, None)
        elif isinstance(value, dict):
            merged[field] = strategic_merge(old if isinstance(old, dict) else {}, value)
        elif isinstance(value, list) and isinstance(old, list) and field in _MERGE_KEYS:
            merged[field] = _merge_items(old, value, _MERGE_KEYS[field])
        else:
            merged[field] = value
    return merged


def traced(merged: Any, patch: Any, path: tuple[str | int, ...]) -> tuple[str | int, ...]:
    """The path in `patch` of the field that `merged` has at `path`, as far as the patch has it."""
    steps: list[str | int] = []
    for step in path:
        own: str | int | None = step
        if isinstance(step, int) and (key := _MERGE_KEYS.get(str(steps[-1]))):
            own = next((at for at, item in enumerate(patch) if item.get(key) == merged[step].get(key)), None)
        has_it = own in patch if isinstance(patch, dict) else isinstance(own, int) and own < len(patch)
        if own is None or not has_it:
            break
        steps.append(own)
        merged, patch = merged[step], patch[own]
    return tuple(steps)


def _merge_items(original: list[Any], patch: list[Any], key: str | None) -> list[Any]:
    """The patch's items in the patch's order. An untouched item stays ahead of those it preceded."""

    def identity(item: Any) -> Any:
        return item.get(key) if key else item

    position: dict[Any, int] = {}
    for index, item in enumerate(original):
        position.setdefault(identity(item), index)
    patched: dict[Any, Any] = {}
    for item in patch:
        name = identity(item)
        base = patched.get(name, original[position[name]] if name in position else {})
        patched[name] = strategic_merge(base, item) if key else item

    untouched = deque(item for item in original if identity(item) not in patched)
    merged = []
    for name, item in patched.items():
        while untouched and position[identity(untouched[0])] < position.get(name, -1):
            merged.append(untouched.popleft())
        merged.append(item)
    return [*merged, *untouched]
