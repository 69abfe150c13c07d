"""`hook/`: what becomes of each hook, and which objects need another too soon or too late."""

from collections.abc import Iterator
from dataclasses import dataclass

from trainstack.documents import FieldPath
from trainstack.helm import hooks
from trainstack.helm.hooks import BEFORE_CREATION, DELETE_POLICY, FAILED, HOOK, SUCCEEDED, Hook
from trainstack.helm.kinds import RUN_TO_COMPLETION, WORKLOADS
from trainstack.helm.lifecycle import Lifecycle
from trainstack.helm.references import references
from trainstack.helm.templates import is_masked
from trainstack.kube.kinds import CRD, group_kind
from trainstack.kube.manifest import Manifest
from trainstack.kube.violations import Fix, Violation
from trainstack.lint.rules.checks import check, lifecycles

_AT_HOOK, _AT_POLICY = hooks.annotation(HOOK), hooks.annotation(DELETE_POLICY)


@dataclass(frozen=True, eq=False, repr=False)
class _Prerequisite:
    """A field that is satisfied by any one of `candidates`, and what happens without them."""

    path: FieldPath
    candidates: list[Manifest]
    outcome: str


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
        return Violation("hook/crd", _AT_HOOK, message, subject=manifest)
    lasting = lifecycle.is_lasting(manifest)
    repeats = not hooks.REPEATED_EVENTS.isdisjoint(hook.events)
    if lasting and SUCCEEDED in hook.policies:
        return _deleted(lifecycle, manifest, hook)
    if is_namespace and repeats and BEFORE_CREATION in hook.policies:
        message = (
            f"Each time this hook runs again, Helm deletes {title} with everything in it, and exits 0."
            " Remove the hook annotations, or create the namespace with --create-namespace."
        )
        return Violation("hook/namespace", _AT_HOOK, message, subject=manifest)
    if not hook.certain or any(hook.unknown_policies) or not hook.policies:
        return None
    if set(hook.policies) == {FAILED}:
        message = (
            f"With only '{FAILED}', nothing removes {title} before the hook runs again: Helm 3 fails because"
            " it exists, and Helm 4 updates it in place, which fails for a changed Job."
            f" Add '{BEFORE_CREATION}'."
        )
        fix = None if is_namespace else Fix(f"{BEFORE_CREATION},{FAILED}")
        return Violation("hook/never-replaced", _AT_POLICY, message, fix=fix, subject=manifest)
    if lasting:
        return _left_behind(manifest, hook, repeats=repeats)
    if lifecycle.is_task(manifest) and set(hook.policies) == {SUCCEEDED} and manifest.name:
        message = (
            f"With only '{SUCCEEDED}', {title} stays after a failure, and the next attempt fails on the"
            f" leftover. Add '{BEFORE_CREATION}'."
        )
        fix = Fix(f"{BEFORE_CREATION},{SUCCEEDED}")
        return Violation("hook/blocks-retry", _AT_POLICY, message, fix=fix, subject=manifest)
    return None


def _deleted(lifecycle: Lifecycle, manifest: Manifest, hook: Hook) -> Violation:
    users = [user.title for user in lifecycle.users(manifest) if not lifecycle.is_task(user)]
    message = f"'{SUCCEEDED}' makes Helm delete {manifest.title} right after creating it, and exit 0."
    if users:
        message += f" {users[0]} needs it."
    if hooks.RESOURCE_POLICY in manifest.annotations:
        message += f" '{hooks.RESOURCE_POLICY}' does not protect a hook."
    remedy = f"Drop '{SUCCEEDED}' or, better, make it a plain object, in a later release if it needs a CRD."
    kept = dict.fromkeys((BEFORE_CREATION, *(policy for policy in hook.policies if policy != SUCCEEDED)))
    # Recreating a namespace is no safer than deleting it.
    safe = hook.certain and not any(hook.unknown_policies) and manifest.kind != "Namespace"
    fix = Fix(",".join(kept)) if safe else None
    return Violation("hook/deleted-on-success", _AT_POLICY, f"{message} {remedy}", fix=fix, subject=manifest)


def _left_behind(manifest: Manifest, hook: Hook, *, repeats: bool) -> Violation:
    """A lasting hook is either made anew each time or never updated."""
    rest = (
        "and uninstall leaves it behind. Remove the hook annotations; if it must wait for a CRD or a webhook,"
        " put it in a later release."
    )
    if not repeats:
        message = f"{manifest.title} is only created at {' and '.join(hook.events)}: upgrades never update it"
        return Violation("hook/never-updated", _AT_HOOK, f"{message}, {rest}", subject=manifest)
    stated = DELETE_POLICY in manifest.annotations
    policy = f"'{BEFORE_CREATION}'" if stated else f"The default policy, {BEFORE_CREATION},"
    message = f"{policy} makes Helm delete and recreate {manifest.title} each time the hook runs, {rest}"
    return Violation("hook/recreated", _AT_POLICY if stated else _AT_HOOK, message, subject=manifest)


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
            yield Violation("hook/shadows-object", ("metadata", "name"), message, subject=manifest)


@check(lifecycles)
def needs(lifecycle: Lifecycle) -> Iterator[Violation]:
    for manifest in lifecycle.installed if lifecycle.hooks else ():
        if manifest in lifecycle.hooks:
            yield from _check_hook(lifecycle, manifest)
        elif group_kind(manifest) in WORKLOADS - RUN_TO_COMPLETION:
            yield from _check_workload(lifecycle, manifest)


def _check_hook(lifecycle: Lifecycle, hook: Manifest) -> Iterator[Violation]:
    seen: set[Manifest] = set()
    for need in _needs(lifecycle, hook):
        if not need.candidates or need.candidates[0] in seen:
            continue
        seen.add(need.candidates[0])
        # Across unrendered templates, one expression need not be one name under the same conditions.
        if any(is_masked(each.name) and each.file != hook.file for each in need.candidates):
            continue
        for event in lifecycle.hooks[hook].events:
            if not any(lifecycle.exists_for(each, hook, event) for each in need.candidates):
                yield _unmet(lifecycle, hook, event, need)
                break


def _needs(lifecycle: Lifecycle, hook: Manifest) -> Iterator[_Prerequisite]:
    yield _Prerequisite(("kind",), lifecycle.definitions(hook), "the hook fails with 'no matches for kind'")
    # The release's own namespace exists beforehand, or the release could not be stored.
    if hook.namespace != hook.default_namespace and hook.kind not in lifecycle.cluster_kinds:
        namespaces = lifecycle.find("Namespace", hook.namespace, hook)
        yield _Prerequisite(("metadata", "namespace"), namespaces, "the hook can't be created")
    if lifecycle.is_task(hook):
        for reference in references(hook):
            if reference.required:
                found = lifecycle.find(reference.kind, reference.name, hook)
                outcome = "its pod never starts and Helm waits until its timeout"
                yield _Prerequisite(reference.path, found, outcome)
            if reference.kind == "ServiceAccount":
                yield from _rights(lifecycle, hook, reference.name, reference.path)


def _rights(lifecycle: Lifecycle, task: Manifest, account: str, path: FieldPath) -> Iterator[_Prerequisite]:
    """The bindings and roles that are hooks of this task's events and serve no other task."""
    events = set(lifecycle.hooks[task].events)
    for binding in lifecycle.bindings(account, task):
        roles = [role for ref in references(binding) for role in lifecycle.find(ref.kind, ref.name, binding)]
        for each in (binding, *roles):
            hook = lifecycle.hooks.get(each)
            if hook and events.issubset(hook.events) and lifecycle.users(each) == [task]:
                yield _Prerequisite(path, [each], "it runs without those permissions")


def _unmet(lifecycle: Lifecycle, user: Manifest, event: str, need: _Prerequisite) -> Violation:
    needed = next((each for each in need.candidates if each in lifecycle.hooks), need.candidates[0])
    start = f"{user.title} needs {needed.title} at {event}"
    if needed in lifecycle.hooks:
        cause, remedy = _why_not_yet(lifecycle, needed, user, event)
        message = f"{start}, but {cause}, so {need.outcome}. {remedy}"
        return Violation("hook/needs-later-hook", need.path, message, subject=user)
    state, other = ("are not created yet", "post-install")
    if event == "post-delete":
        state, other = "are already deleted", "pre-delete"
    remedy = f"Run it at {other}, or give it a copy that is a {event} hook with a lower weight."
    message = f"{start}, when plain objects {state}, so {need.outcome}. {remedy}"
    return Violation("hook/needs-plain-object", need.path, message, subject=user)


def _why_not_yet(lifecycle: Lifecycle, needed: Manifest, user: Manifest, event: str) -> tuple[str, str]:
    hook, weight = lifecycle.hooks[needed], lifecycle.hooks[user].weight or 0
    if event not in hook.events:
        deleted = ", and is then deleted" if SUCCEEDED in hook.policies else ""
        return f"that is a hook of {', '.join(hook.events)} only{deleted}", f"Add {event} to its '{HOOK}'."
    remedy = f"Give it '{hooks.WEIGHT}: \"{weight - 1}\"' or less."
    if hook.weight == weight:
        return f"both have weight {weight}, and then Helm goes by name before kind", remedy
    return f"that hook runs later (weight {hook.weight} against {weight})", remedy


def _check_workload(lifecycle: Lifecycle, workload: Manifest) -> Iterator[Violation]:
    for reference in references(workload):
        found = lifecycle.find(reference.kind, reference.name, workload) if reference.required else []
        theirs = map(lifecycle.hooks.get, found)
        if found and all(hook and hook.certain and "pre-install" not in hook.events for hook in theirs):
            message = (
                f"{workload.title} can't start without {found[0].title}, a hook that does not run before it."
                " With --wait, and under Argo CD, that hook in turn waits for these pods, so the install"
                " never ends. Make it a plain object."
            )
            yield Violation("hook/too-late-for-workload", reference.path, message, subject=workload)
