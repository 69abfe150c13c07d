"""What Helm makes of an object's hook annotations."""

import re
from dataclasses import dataclass
from typing import Any

from trainstack.documents import FieldPath, spelling
from trainstack.helm.templates import is_masked
from trainstack.kube.manifest import Manifest

HOOK = "helm.sh/hook"
WEIGHT = "helm.sh/hook-weight"
DELETE_POLICY = "helm.sh/hook-delete-policy"
LOG_POLICY = "helm.sh/hook-output-log-policy"
RESOURCE_POLICY = "helm.sh/resource-policy"
HOOK_KEYS = (HOOK, WEIGHT, DELETE_POLICY, LOG_POLICY)

BEFORE_CREATION, SUCCEEDED, FAILED = POLICIES = ("before-hook-creation", "hook-succeeded", "hook-failed")

_INSTALL = ("pre-install", "post-install")
EARLIER_EVENTS: dict[str, tuple[str, ...]] = {
    "pre-install": (),
    "post-install": ("pre-install",),
    "pre-upgrade": _INSTALL,
    "post-upgrade": (*_INSTALL, "pre-upgrade"),
    "pre-rollback": (*_INSTALL, "pre-upgrade"),
    "post-rollback": (*_INSTALL, "pre-upgrade", "pre-rollback"),
    "pre-delete": _INSTALL,
    "post-delete": (*_INSTALL, "pre-delete"),
    "test": _INSTALL,
}
"""Each event, with those that have always fired before it."""
EVENTS = tuple(EARLIER_EVENTS)
REPEATED_EVENTS = frozenset(("pre-upgrade", "post-upgrade", "pre-rollback", "post-rollback"))
DEPLOY_EVENTS = REPEATED_EVENTS | set(_INSTALL)


@dataclass(frozen=True, eq=False, repr=False)
class Hook:
    """A hook as Helm reads it. Entries that a masked template leaves open are in none of the fields."""

    events: tuple[str, ...]
    unknown_events: tuple[str, ...]
    """With any of these, Helm drops the whole object."""
    policies: tuple[str, ...]
    """The policies in force: the default only if the annotation is absent."""
    unknown_policies: tuple[str, ...]
    weight: int | None
    """None if a template decides it."""
    certain: bool
    """Whether the events and policies are fully known."""


def hook_of(manifest: Manifest) -> Hook | None:
    """The object's hook, or None if it is a plain object."""
    annotations = manifest.annotations
    if HOOK not in annotations or manifest.preinstalled:
        return None
    events = ["test" if event == "test-success" else event for event in entries(annotations[HOOK])]
    policies = entries(annotations.get(DELETE_POLICY, BEFORE_CREATION))
    weight = annotations.get(WEIGHT, "0")
    return Hook(
        tuple(event for event in events if event in EVENTS),
        tuple(event for event in events if event not in EVENTS and not is_masked(event)),
        tuple(policy for policy in policies if policy in POLICIES),
        tuple(policy for policy in policies if policy not in POLICIES and not is_masked(policy)),
        None if is_masked(weight) else parse_weight(spelling(weight)) or 0,
        not any(map(is_masked, (*events, *policies))),
    )


def annotation(key: str) -> FieldPath:
    """The path of an annotation."""
    return ("metadata", "annotations", key)


def entries(value: Any) -> list[str]:
    """The entries of a comma-separated annotation, trimmed and in lower case, as Helm compares them."""
    return [entry.strip().lower() for entry in as_written(value).split(",")]


def as_written(value: Any) -> str:
    """An annotation as the string that its author meant, though it may be a list or a number."""
    if isinstance(value, list):
        return ",".join(map(spelling, value))
    return "" if value is None else spelling(value)


def parse_weight(text: str) -> int | None:
    """The weight, or None if Go's `Atoi` would refuse it."""
    return int(text) if re.fullmatch(r"[-+]?[0-9]{1,18}", text) else None


def is_kept(manifest: Manifest) -> bool:
    """Whether uninstalling leaves this plain object in place."""
    return as_written(manifest.annotations.get(RESOURCE_POLICY)).strip() != ""
