"""A cluster's queues, read from the Kueue objects at hand. Those may be of any version, or malformed."""

from collections import defaultdict
from collections.abc import Iterable, KeysView
from dataclasses import astuple, dataclass
from functools import cached_property, reduce

from trainstack.kube.manifest import Manifest, Object, as_map, maps_in
from trainstack.kueue.constants import GROUP
from trainstack.kueue.quotas import Cohorts, Quota, Slot, cohort_of, quotas_of


@dataclass(frozen=True)
class Ceiling:
    """The most of one resource that a queue can ever admit, in billionths."""

    in_one_flavor: int
    """The pods of one template all get the same flavor."""
    in_all: int
    borrows: bool


@dataclass(frozen=True, eq=False, repr=False)
class Queue:
    """What a ClusterQueue can admit."""

    name: str
    """Empty if this stands for any of several."""
    ceilings: dict[str, Ceiling | None]
    """For each resource that has a quota. None if it borrows from queues that are not at hand."""
    levels: frozenset[str] | None
    """Those of its flavors' topologies. None if a flavor or a topology is not at hand."""
    places_pods: bool
    """Whether every flavor has a topology, so that Kueue admits only what it finds nodes for."""


class Setup:
    """The Kueue objects among the manifests. With `whole`, the cluster has no other member of a cohort.

    A folder may define one name twice, for different clusters. The more generous definition then counts.
    """

    def __init__(self, manifests: Iterable[Manifest], *, whole: bool) -> None:
        self._whole = whole
        self._specs: dict[str, dict[str, list[Object]]] = defaultdict(dict)
        self._targets: dict[str, dict[str, set[str]]] = defaultdict(dict)
        """For each namespace and each of its LocalQueues, the ClusterQueues behind it."""
        self._anywhere: dict[str, set[str]] = {}
        self._queues: dict[tuple[str, str], Queue | None] = {}
        for manifest in manifests:
            if manifest.group == GROUP:
                self._add(manifest, as_map(manifest.data.get("spec")))

    def _add(self, manifest: Manifest, spec: Object) -> None:
        if manifest.kind == "LocalQueue":
            for queues in (self._targets[manifest.namespace], self._anywhere):
                queues.setdefault(manifest.name, set()).add(str(spec.get("clusterQueue", "")))
        elif spec not in (known := self._specs[manifest.kind].setdefault(manifest.name, [])):
            known.append(spec)

    def names(self, kind: str) -> KeysView[str]:
        """Those of a kind that has no namespace."""
        return self._specs[kind].keys()

    @property
    def has_queues(self) -> bool:
        return bool(self._anywhere)

    @cached_property
    def namespaces(self) -> list[str]:
        """Those that have a LocalQueue."""
        return sorted(filter(None, self._targets))

    def local_queues(self, namespace: str) -> Iterable[str]:
        """Their names. An object with no namespace, be it the job or the queue, may land in any."""
        if not namespace:
            return self._anywhere.keys()
        return {*self._targets.get(namespace, ()), *self._targets.get("", ())}

    def cluster_queues(self, namespace: str, local_queue: str) -> set[str]:
        """The names of those that a LocalQueue may point at. Empty if there is no such LocalQueue."""
        places = [self._targets.get(each, {}) for each in (namespace, "")] if namespace else [self._anywhere]
        return next((each[local_queue] for each in places if local_queue in each), set())

    def queue(self, namespace: str, local_queue: str) -> Queue | None:
        """What stands behind a LocalQueue, if that is at hand."""
        key = (namespace, local_queue)
        if key not in self._queues:
            names, specs = self.cluster_queues(*key), self._specs["ClusterQueue"]
            is_known = names and all(name in specs for name in names)
            found = (self._read(name, spec) for name in names for spec in specs[name])
            self._queues[key] = reduce(_either, found) if is_known else None
        return self._queues[key]

    @cached_property
    def _cohorts(self) -> Cohorts | None:
        """None unless the members are all known, each by one definition."""
        kinds = ("ClusterQueue", "Cohort")
        members = {(kind, name): specs for kind in kinds for name, specs in self._specs[kind].items()}
        if not self._whole or any(len(specs) > 1 for specs in members.values()):
            return None
        return Cohorts({member: specs[0] for member, specs in members.items()})

    def _read(self, name: str, spec: Object) -> Queue:
        quotas = quotas_of(spec)
        by_resource: dict[str, list[tuple[int | None, Quota]]] = defaultdict(list)
        for slot, quota in quotas.items():
            by_resource[slot[1]].append((self._most(name, spec, slot, quota), quota))
        ceilings = {resource: _ceiling(flavors) for resource, flavors in by_resource.items()}
        flavors = [self._levels(flavor) for flavor in {flavor for flavor, _ in quotas}]
        known = [levels for levels in flavors if levels is not None]
        levels = frozenset().union(*known) if len(known) == len(flavors) else None
        return Queue(name, ceilings, levels, places_pods=bool(flavors) and all(flavors))

    def _most(self, name: str, spec: Object, slot: Slot, quota: Quota) -> int | None:
        if not cohort_of(spec):
            return quota.nominal
        if self._cohorts:
            return self._cohorts.most(name, slot)
        return None if quota.borrowing is None else quota.nominal + quota.borrowing

    def _levels(self, flavor: str) -> set[str] | None:
        specs, topologies = self._specs["ResourceFlavor"].get(flavor), self._specs["Topology"]
        names = {str(spec["topologyName"]) for spec in specs or () if spec.get("topologyName")}
        if not specs or not names <= topologies.keys():
            return None
        used = (spec for name in names for spec in topologies[name])
        return {str(level.get("nodeLabel")) for spec in used for level in maps_in(spec.get("levels"))}


def _ceiling(flavors: list[tuple[int | None, Quota]]) -> Ceiling | None:
    amounts = [most for most, _ in flavors if most is not None]
    if len(amounts) < len(flavors):
        return None
    return Ceiling(max(amounts), sum(amounts), sum(amounts) > sum(quota.nominal for _, quota in flavors))


def _either(first: Queue, second: Queue) -> Queue:
    """A queue that admits whatever one of the two does."""
    ceilings: dict[str, Ceiling | None] = {}
    for resource in first.ceilings.keys() & second.ceilings.keys():
        one, other = first.ceilings[resource], second.ceilings[resource]
        ceilings[resource] = one and other and Ceiling(*map(max, astuple(one), astuple(other)))
    levels = None if first.levels is None or second.levels is None else first.levels | second.levels
    name = first.name if first.name == second.name else ""
    return Queue(name, ceilings, levels, first.places_pods and second.places_pods)
