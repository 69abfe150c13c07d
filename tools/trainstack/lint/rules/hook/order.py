"""Objects that need another one before Helm has made it, or after Helm has deleted it."""

from collections.abc import Iterator
from dataclasses import dataclass

from trainstack.documents import FieldPath
from trainstack.helm.hooks import HOOK, SUCCEEDED, WEIGHT
from trainstack.helm.kinds import RUN_TO_COMPLETION, WORKLOADS
from trainstack.helm.lifecycle import Lifecycle
from trainstack.helm.references import references
from trainstack.helm.templates.mask import is_masked
from trainstack.kube.kinds import group_kind
from trainstack.kube.manifest import Manifest
from trainstack.kube.violations import Violation
from trainstack.lint.registry import Rule
from trainstack.lint.rules.checks import check, lifecycles

NEEDS_PLAIN = Rule("hook/needs-plain-object")
NEEDS_LATER = Rule("hook/needs-later-hook")
TOO_LATE = Rule("hook/too-late-for-workload")


@dataclass(frozen=True)
class _Prerequisite:
    """A field that is satisfied by any one of `candidates`, and what happens without them."""

    path: FieldPath
    candidates: list[Manifest]
    outcome: str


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
                yield _Prerequisite(
                    reference.path, found, "its pod never starts and Helm waits until its timeout"
                )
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
        return NEEDS_LATER.at(user, need.path, f"{start}, but {cause}, so {need.outcome}. {remedy}")
    state, other = ("are not created yet", "post-install")
    if event == "post-delete":
        state, other = "are already deleted", "pre-delete"
    remedy = f"Run it at {other}, or give it a copy that is a {event} hook with a lower weight."
    message = f"{start}, when plain objects {state}, so {need.outcome}. {remedy}"
    return NEEDS_PLAIN.at(user, need.path, message)


def _why_not_yet(lifecycle: Lifecycle, needed: Manifest, user: Manifest, event: str) -> tuple[str, str]:
    hook, weight = lifecycle.hooks[needed], lifecycle.hooks[user].weight or 0
    if event not in hook.events:
        deleted = ", and is then deleted" if SUCCEEDED in hook.policies else ""
        return f"that is a hook of {', '.join(hook.events)} only{deleted}", f"Add {event} to its '{HOOK}'."
    remedy = f"Give it '{WEIGHT}: \"{weight - 1}\"' or less."
    if hook.weight == weight:
        return f"both have weight {weight}, and then Helm goes by name before kind", remedy
    return f"that hook runs later (weight {hook.weight} against {weight})", remedy


def _check_workload(lifecycle: Lifecycle, workload: Manifest) -> Iterator[Violation]:
    for reference in references(workload):
        found = lifecycle.find(reference.kind, reference.name, workload) if reference.required else []
        hooks = [lifecycle.hooks.get(each) for each in found]
        if hooks and all(hook and hook.certain and "pre-install" not in hook.events for hook in hooks):
            message = (
                f"{workload.title} can't start without {found[0].title}, a hook that does not run before it."
                " With --wait, and under Argo CD, that hook in turn waits for these pods, so the install"
                " never ends. Make it a plain object."
            )
            yield TOO_LATE.at(workload, reference.path, message)
