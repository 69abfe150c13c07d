"""What the rules look at."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

from trainstack.kube.kinds import CRD
from trainstack.kube.manifest import Manifest
from trainstack.lint.model import Installation, Target
from trainstack.workloads.scope import Scope


@dataclass(frozen=True, eq=False, repr=False)
class Run:
    """The objects that go to one cluster, and what is known of it."""

    objects: tuple[Manifest, ...]
    """Every object to check, in input order, without those read from masked templates."""
    target: Target
    installations: tuple[Installation, ...] = ()
    """The same objects in groups, masked ones included. A bundle's come in install order."""
    bundle: bool = False
    """Whether the installations are the releases of one bundle, and so go to one cluster."""
    neighbours: tuple[Manifest, ...] = ()
    """Other inputs that go to this cluster, and are checked in a run of their own."""
    is_on: Callable[[str], bool] = lambda rule: True
    """Whether the settings have a rule on. The engine drops what the others say, so this only saves work."""

    @cached_property
    def scope(self) -> Scope:
        """The objects as workloads are read against them."""
        target = self.target
        known = (*target.context, *target.crds, *self.neighbours, *self.objects)
        return Scope(
            objects=self.objects,
            installed=target.context,
            context=(*target.context, *self.neighbours),
            crds=tuple(each for each in known if each.kind == CRD),
            trainer=target.trainer,
            kueue_version=target.kueue_version,
            machine=target.machine,
            complete=target.complete,
            is_bundle=self.bundle,
        )
