"""One model of a release's life: what exists, and in which order, at install, upgrade and uninstall.

An operation runs its pre- hooks, applies (or deletes) the plain objects, and runs its post- hooks.
The hooks of an event are created one at a time, by weight, then name, then kind. Helm waits for
each Job and Pod, and deletes the `hook-succeeded` hooks once all of the event's have finished.
"""

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import product

from trainstack.documents.trees import grouped
from trainstack.helm.hooks import DEPLOY_EVENTS, EARLIER_EVENTS, SUCCEEDED, Hook, hook_of, is_kept
from trainstack.helm.kinds import RUN_TO_COMPLETION, cluster_scoped, identity, install_rank
from trainstack.helm.references import BINDINGS, ROLES, bound_accounts, mentioned_words, references, selects
from trainstack.helm.templates import is_masked
from trainstack.kube.kinds import CRD, defined_kind, group_kind
from trainstack.kube.manifest import Manifest

_DATA_KINDS = ("ConfigMap", "Secret", "PersistentVolumeClaim")
_SELECTING_KINDS = ("NetworkPolicy", "CiliumNetworkPolicy", "Service")
_PERMISSION_KINDS = (*BINDINGS, *ROLES, "PodSecurityPolicy", "SecurityContextConstraints")
_SUPPORT_KINDS = frozenset(
    (*_DATA_KINDS, *_SELECTING_KINDS, *_PERMISSION_KINDS, "ServiceAccount", "PriorityClass", "RuntimeClass")
)


class Lifecycle:
    """The objects of one release, and what Helm does with each.

    With `loose`, the objects are plain files that may not belong together, so a name means the
    object in the same file if there is one.
    """

    def __init__(self, manifests: Sequence[Manifest], *, loose: bool = False) -> None:
        self.manifests = manifests
        self.hooks: dict[Manifest, Hook] = {each: hook for each in manifests if (hook := hook_of(each))}
        dropped = {each for each, hook in self.hooks.items() if hook.unknown_events}
        self.installed = [each for each in manifests if each not in dropped]
        """The objects that Helm does not drop for an unknown event."""
        self.plain = [each for each in manifests if each not in self.hooks and not each.preinstalled]
        """The objects that the release owns: neither hooks nor from crds/."""
        self.cluster_kinds = cluster_scoped(manifests)
        self._loose = loose
        self._by_name = grouped(((each.kind, each.name), each) for each in self.installed)
        self._crds = grouped((defined_kind(each), each) for each in self.installed if each.kind == CRD)
        bindings = (each for each in self.installed if each.kind in BINDINGS)
        self._bindings = grouped((name, (each, ns)) for each in bindings for name, ns in bound_accounts(each))
        self._selecting = [each for each in self.hooks if each.kind in _SELECTING_KINDS]
        same = grouped(
            ((each.file if loose else "", identity(each, self.cluster_kinds)), each)
            for each in filter(is_comparable, self.installed)
        )
        self._twins = {each: twins for twins in same.values() for each in twins}

    def is_task(self, manifest: Manifest) -> bool:
        """Whether this is a hook that Helm waits for."""
        return manifest in self.hooks and group_kind(manifest) in RUN_TO_COMPLETION

    def is_lasting(self, manifest: Manifest) -> bool:
        """Whether a hook is meant to exist afterwards, unlike a task and what only tasks use."""
        hook = self.hooks[manifest]
        if self.is_task(manifest) or (hook.certain and hook.events and DEPLOY_EVENTS.isdisjoint(hook.events)):
            return False
        tasks = [self.is_task(user) for user in self.users(manifest)]
        # A chart may lend rights, for the length of a task, to an account that its workloads share.
        return not (any(tasks) if manifest.kind in _PERMISSION_KINDS else tasks and all(tasks))

    def users(self, manifest: Manifest) -> list[Manifest]:
        """The workloads and custom resources that rely on a supporting object."""
        return self._users.get(manifest, [])

    def find(self, kind: str, name: str, near: Manifest, namespace: str | None = None) -> list[Manifest]:
        """The objects that `near` means by this name. Those that Helm drops are not among them."""
        wanted = near.namespace if namespace is None else namespace
        found = [
            each
            for each in self._by_name.get((kind, name), ())
            if kind in self.cluster_kinds or _same_namespace(each.namespace, wanted)
        ]
        return self._nearest(found, near)

    def twins(self, manifest: Manifest) -> list[Manifest]:
        """The objects that are the same object to the cluster, in order, this one among them."""
        return self._twins.get(manifest, [])

    def definitions(self, manifest: Manifest) -> list[Manifest]:
        """The release's CRDs for the object's kind."""
        return self._nearest(self._crds.get(group_kind(manifest), []), manifest)

    def bindings(self, account: str, near: Manifest) -> list[Manifest]:
        """The role bindings of the ServiceAccount that `near` runs as."""
        bound = self._bindings.get(account, ())
        return self._nearest([each for each, space in bound if _same_namespace(space, near.namespace)], near)

    def exists_for(self, needed: Manifest, user: Manifest, event: str) -> bool:
        """Whether `needed` exists when the hook `user` runs at `event`. True if that can't be known."""
        hook = self.hooks.get(needed)
        if hook is None:
            gone = event == "post-delete" and not is_kept(needed)
            return needed.preinstalled or not (event == "pre-install" or gone)
        if not hook.certain or (event in hook.events and self.runs_before(needed, user)):
            return True
        survives = needed.kind == CRD or SUCCEEDED not in hook.policies
        return survives and any(earlier in hook.events for earlier in EARLIER_EVENTS[event])

    def runs_before(self, first: Manifest, second: Manifest) -> bool:
        """The order of two hooks of one event. True if that can't be known."""
        one, other = self.hooks[first].weight, self.hooks[second].weight
        if one is None or other is None:
            return True
        if one == other and is_masked(first.name + second.name):
            return True
        return (one, first.name, install_rank(first.kind)) < (other, second.name, install_rank(second.kind))

    def _nearest(self, found: list[Manifest], near: Manifest) -> list[Manifest]:
        return (self._loose and [each for each in found if each.file == near.file]) or found

    @cached_property
    def _users(self) -> dict[Manifest, list[Manifest]]:
        roots = (each for each in self.manifests if each.kind not in _SUPPORT_KINDS)
        return grouped((used, root) for root in roots for used in self._reach(root))

    def _reach(self, root: Manifest) -> set[Manifest]:
        reached: set[Manifest] = set()
        pending = list(self._uses(root))
        if self.is_task(root):  # It also uses what its commands mention, and what selects its pods.
            for word, kind in product(mentioned_words(root), _DATA_KINDS):
                pending += self.find(kind, word, root, namespace="")
            pending += (each for each in self._selecting if selects(each, root))
        while pending:
            if (used := pending.pop()) not in reached:
                reached.add(used)
                pending += self._uses(used)
        return reached

    def _uses(self, user: Manifest) -> Iterator[Manifest]:
        for reference in references(user):
            yield from self.find(reference.kind, reference.name, user)
            if reference.kind == "ServiceAccount":
                yield from self.bindings(reference.name, user)


def is_comparable(manifest: Manifest) -> bool:
    """Which branches of a masked template are taken is unknown, and what is in crds/ is only a seed."""
    return bool(manifest.name) and not manifest.masked and not manifest.preinstalled


def _same_namespace(one: str, other: str) -> bool:
    return one == other or not one or not other or is_masked(one + other)
