"""Looking up what the schema of an object's kind says of one field."""

from collections.abc import Iterable

from trainstack.kube import custom
from trainstack.kube.builtin import kubernetes
from trainstack.kube.manifest import Manifest
from trainstack.kube.openapi.node import Node
from trainstack.kueue import schemas as kueue
from trainstack.trainer.schemas import kinds
from trainstack.workloads.scope import Scope


class Schemas:
    """The schemas of a scope. Get them as `scope.shared(Schemas)`."""

    def __init__(self, scope: Scope) -> None:
        self._custom = dict(_custom_kinds(scope))

    def custom_kind(self, manifest: Manifest) -> custom.CustomKind | None:
        return self._custom.get((manifest.api_version, manifest.kind))

    def root(self, manifest: Manifest) -> Node | None:
        """The schema of the whole object, if there is one."""
        if known := self.custom_kind(manifest):
            return None if isinstance(known.node, str) else known.node
        entry = kubernetes.kinds().get(manifest.api_version, {}).get(manifest.kind, {})
        return kubernetes.TYPES.named(entry["type"]) if "type" in entry else None


def _custom_kinds(scope: Scope) -> Iterable[tuple[tuple[str, str], custom.CustomKind]]:
    for api_version, by_name in {**kinds(scope.trainer), **kueue.kinds()}.items():
        yield from (((api_version, kind), known) for kind, known in by_name.items())
    for crd in scope.crds:
        yield from (((api_version, kind), known) for api_version, kind, known in custom.kinds_of(crd.data))
