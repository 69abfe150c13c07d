"""What a workload is read against: the other objects, and what is known of the cluster."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import TypeVar, cast

from trainstack.bundlefile.machine import Machine
from trainstack.documents import dig
from trainstack.kube.manifest import Manifest, Object
from trainstack.kube.openapi.node import Node
from trainstack.kube.schemas import SchemaSet
from trainstack.kube.violations import Verdict
from trainstack.kueue import schemas as kueue
from trainstack.kueue.constants import GROUP as KUEUE_GROUP
from trainstack.kueue.policies import Bindings
from trainstack.trainer.schemas import schema_set
from trainstack.trainer.versions import TrainerVersion

T = TypeVar("T")


@dataclass(frozen=True, eq=False, repr=False)
class Scope:
    """The objects that go to one cluster."""

    objects: tuple[Manifest, ...]
    """Those to check."""
    installed: tuple[Manifest, ...]
    """The objects of the bundle that they are checked against."""
    context: tuple[Manifest, ...]
    """Those, and the other inputs that go to this cluster. They are looked up, not checked."""
    crds: tuple[Manifest, ...]
    trainer: TrainerVersion
    kueue_version: str | None
    machine: Machine
    complete: bool
    """Whether the cluster has no other objects than these."""
    is_bundle: bool
    """Whether the objects are themselves those of a bundle."""
    _verdicts: dict[Manifest, Verdict] = field(default_factory=dict)
    _results: dict[object, object] = field(default_factory=dict)

    @cached_property
    def _schemas(self) -> SchemaSet:
        return schema_set(self.trainer, (crd.data for crd in self.crds))

    @cached_property
    def _kueue_schemas(self) -> SchemaSet:
        return kueue.schema_set(crd.data for crd in self.crds)

    @cached_property
    def bindings(self) -> Bindings:
        """Where the admission policies of the cluster's bundle hold."""
        return Bindings(self.context)

    def schemas_for(self, manifest: Manifest) -> SchemaSet:
        return self._kueue_schemas if manifest.group == KUEUE_GROUP else self._schemas

    def schema_of(self, manifest: Manifest) -> Node | None:
        """That of the whole object, if there is one."""
        return self.schemas_for(manifest).root(manifest.api_version, manifest.kind)

    def verdict(self, manifest: Manifest) -> Verdict:
        """What the API server says of the object."""
        if manifest not in self._verdicts:
            self._verdicts[manifest] = self.schemas_for(manifest).check(manifest.data)
        return self._verdicts[manifest]

    def stored(self, manifest: Manifest) -> Object | None:
        """The object with its defaults, or None unless it is known to pass its schema."""
        verdict = self.verdict(manifest)
        return verdict.data if verdict.has_schema and not verdict.violations else None

    def has_own_crds(self, group: str) -> bool:
        """Whether the inputs replace the built-in schemas of an API group."""
        return any(dig(crd.data, "spec", "group") == group for crd in self.crds)

    def existing(self, kind: str) -> list[Manifest]:
        """The objects of a kind, in the context and among the inputs."""
        return [each for each in (*self.context, *self.objects) if each.kind == kind]

    def shared(self, work: Callable[["Scope"], T]) -> T:
        """The result of `work(self)`, computed once."""
        if work not in self._results:
            self._results[work] = work(self)
        return cast(T, self._results[work])
