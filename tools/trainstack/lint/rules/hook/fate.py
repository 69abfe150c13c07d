"""What becomes of each hook after it is created: deleted, recreated, left stale or in the way."""

from collections.abc import Iterator

from trainstack.helm.hooks import (
    BEFORE_CREATION,
    DELETE_POLICY,
    FAILED,
    HOOK,
    REPEATED_EVENTS,
    RESOURCE_POLICY,
    SUCCEEDED,
    Hook,
    annotation,
)
from trainstack.helm.lifecycle import Lifecycle
from trainstack.kube.kinds import CRD
from trainstack.kube.manifest import Manifest
from trainstack.kube.violations import Fix, Violation
from trainstack.lint.registry import Rule
from trainstack.lint.rules.checks import check, lifecycles

DELETED = Rule("hook/deleted-on-success")
RECREATED = Rule("hook/recreated")
NEVER_UPDATED = Rule("hook/never-updated")
NEVER_REPLACED = Rule("hook/never-replaced")
BLOCKS_RETRY = Rule("hook/blocks-retry")
CRD_HOOK = Rule("hook/crd")
NAMESPACE = Rule("hook/namespace")
SHADOWS = Rule("hook/shadows-object")

_AT_HOOK, _AT_POLICY = annotation(HOOK), annotation(DELETE_POLICY)
_MAKE_PLAIN = (
    "Remove the hook annotations; if it must wait for a CRD or a webhook, put it in a later release."
)


@check(lifecycles)
def fates(lifecycle: Lifecycle) -> Iterator[Violation]:
    for manifest, hook in lifecycle.hooks.items():
        if not hook.unknown_events:
            if violation := _fate(lifecycle, manifest, hook):
                yield violation
            yield from _shadows(lifecycle, manifest, hook)


def _fate(lifecycle: Lifecycle, manifest: Manifest, hook: Hook) -> Violation | None:
    """The worst thing that happens to a hook, if anything does."""
    title, is_namespace = manifest.title, manifest.kind == "Namespace"
    if manifest.kind == CRD:
        message = (
            "Helm never deletes a CRD that is a hook, whatever its policy: Helm 3 fails when the hook runs"
            f" again, and uninstall leaves {manifest.name} behind."
            " Move it to crds/, or to a release of its own."
        )
        return CRD_HOOK.at(manifest, _AT_HOOK, message)
    lasting = lifecycle.is_lasting(manifest)
    repeats = not REPEATED_EVENTS.isdisjoint(hook.events)
    if lasting and SUCCEEDED in hook.policies:
        return _deleted(lifecycle, manifest, hook)
    if is_namespace and repeats and BEFORE_CREATION in hook.policies:
        message = (
            f"Each time this hook runs again, Helm deletes {title} with everything in it, and exits 0."
            " Remove the hook annotations, or create the namespace with --create-namespace."
        )
        return NAMESPACE.at(manifest, _AT_HOOK, message)
    if not hook.certain or any(hook.unknown_policies) or not hook.policies:
        return None
    if set(hook.policies) == {FAILED}:
        message = (
            f"With only '{FAILED}', nothing removes {title} before the hook runs again: Helm 3 fails because"
            " it exists, and Helm 4 updates it in place, which fails for a changed Job."
            f" Add '{BEFORE_CREATION}'."
        )
        fix = None if is_namespace else Fix(f"{BEFORE_CREATION},{FAILED}")
        return NEVER_REPLACED.at(manifest, _AT_POLICY, message, fix=fix)
    if lasting:
        return _recreated(manifest) if repeats else _never_updated(manifest, hook)
    if lifecycle.is_task(manifest) and set(hook.policies) == {SUCCEEDED} and manifest.name:
        message = (
            f"With only '{SUCCEEDED}', {title} stays after a failure, and the next attempt fails on the"
            f" leftover. Add '{BEFORE_CREATION}'."
        )
        return BLOCKS_RETRY.at(manifest, _AT_POLICY, message, fix=Fix(f"{BEFORE_CREATION},{SUCCEEDED}"))
    return None


def _deleted(lifecycle: Lifecycle, manifest: Manifest, hook: Hook) -> Violation:
    users = [user.title for user in lifecycle.users(manifest) if not lifecycle.is_task(user)]
    message = f"'{SUCCEEDED}' makes Helm delete {manifest.title} right after creating it, and exit 0."
    if users:
        message += f" {users[0]} needs it."
    if RESOURCE_POLICY in manifest.annotations:
        message += f" '{RESOURCE_POLICY}' does not protect a hook."
    message += (
        f" Drop '{SUCCEEDED}' or, better, make it a plain object, in a later release if it needs a CRD."
    )
    kept = dict.fromkeys((BEFORE_CREATION, *(policy for policy in hook.policies if policy != SUCCEEDED)))
    # Recreating a namespace is no safer than deleting it.
    safe = hook.certain and not any(hook.unknown_policies) and manifest.kind != "Namespace"
    return DELETED.at(manifest, _AT_POLICY, message, fix=Fix(",".join(kept)) if safe else None)


def _recreated(manifest: Manifest) -> Violation:
    stated = DELETE_POLICY in manifest.annotations
    policy = f"'{BEFORE_CREATION}'" if stated else f"The default policy, {BEFORE_CREATION},"
    message = (
        f"{policy} makes Helm delete and recreate {manifest.title} each time the hook runs, and uninstall"
        f" leaves it behind. {_MAKE_PLAIN}"
    )
    return RECREATED.at(manifest, _AT_POLICY if stated else _AT_HOOK, message)


def _never_updated(manifest: Manifest, hook: Hook) -> Violation:
    message = (
        f"{manifest.title} is only created at {' and '.join(hook.events)}: upgrades never update it, and"
        f" uninstall leaves it behind. {_MAKE_PLAIN}"
    )
    return NEVER_UPDATED.at(manifest, _AT_HOOK, message)


def _shadows(lifecycle: Lifecycle, manifest: Manifest, hook: Hook) -> Iterator[Violation]:
    # A stand-in that is made and removed while the plain object does not exist is harmless.
    apart = {"post-delete", "pre-install"} if SUCCEEDED in hook.policies else {"post-delete"}
    if apart.issuperset(hook.events) or manifest.kind == CRD:
        return
    for twin in lifecycle.twins(manifest):
        if twin not in lifecycle.hooks:
            effect = "deletes" if SUCCEEDED in hook.policies else "collides with"
            message = (
                f"This hook has the name of the plain {twin.title} at {twin.locate(())},"
                f" so running it {effect} that object. Give the hook another name."
            )
            yield SHADOWS.at(manifest, ("metadata", "name"), message)
