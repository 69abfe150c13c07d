"""A cluster's queues, read from the Kueue objects at hand. Those may be of any version, or malformed."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, KeysView
from dataclasses import dataclass
from functools import cache, cached_property

from trainstack.documents import FieldPath, dig
from trainstack.kube.manifest import Manifest, Object, as_list, as_map, maps_in
from trainstack.kube.native.metadata import selects
from trainstack.kube.quantity import try_parse
from trainstack.kueue.configuration.settings import Settings, configurations_in
from trainstack.kueue.constants import GROUP
from trainstack.kueue.flavors import Flavor, ResourceGroup
from trainstack.kueue.namespaces import NAME_LABEL, selects_by
from trainstack.kueue.quotas import Cohorts, Quota, Slot, cohort_of, quotas_of
from trainstack.trainer.constants import CONTAINER_LISTS

_OF_KUBERNETES = ("Namespace", "LimitRange")


@dataclass(frozen=True)
class Need:
    """An object without which a ClusterQueue is inactive."""

    kind: str
    name: str
    path: FieldPath
    """The field of the ClusterQueue that leads to it."""


@dataclass(frozen=True, eq=False, repr=False)
class Queue:
    """A ClusterQueue, with its flavors."""

    manifest: Manifest
    groups: tuple[ResourceGroup, ...]
    absent: tuple[Need, ...]
    """What it needs, and is not at hand."""
    cycle: tuple[str, ...]
    """Its cohorts, if they are their own ancestors."""

    @property
    def name(self) -> str:
        return self.manifest.name

    @property
    def covered(self) -> set[str]:
        return {resource for group in self.groups for resource in group.covered}

    @property
    def places_pods(self) -> bool:
        """Whether every flavor has a topology, so that Kueue admits only what it finds nodes for."""
        flavors = [flavor for group in self.groups for flavor in group.flavors]
        return bool(flavors) and all(flavor.has_topology for flavor in flavors)


@dataclass(frozen=True, eq=False, repr=False)
class Route:
    """One way that a job may go: a LocalQueue, and the ClusterQueue behind it."""

    namespace: str
    """Empty if neither the job nor the LocalQueue names one."""
    local_queue: Manifest
    queue: Queue


class Setup:
    """The Kueue objects among the manifests. With `whole`, the cluster has no other member of a cohort.

    A folder may define one name twice, for different clusters. The more generous definition then counts.
    """

    def __init__(self, manifests: Iterable[Manifest], *, whole: bool) -> None:
        self._whole = whole
        self._objects: dict[str, dict[str, list[Manifest]]] = defaultdict(dict)
        """By kind and name."""
        self._configurations: list[Object] = []
        self.routes = cache(self._routes)
        self.queue = cache(self._queue)
        for manifest in manifests:
            if manifest.group == GROUP or (manifest.kind in _OF_KUBERNETES and not manifest.group):
                self._objects[manifest.kind].setdefault(manifest.name, []).append(manifest)
            self._configurations += (x for x in configurations_in(manifest) if x not in self._configurations)

    def names(self, kind: str) -> KeysView[str]:
        return self._objects[kind].keys()

    @cached_property
    def settings(self) -> list[Settings]:
        """Kueue's configuration. There is none if it is not at hand, and several if the inputs differ."""
        return list(map(Settings, self._configurations))

    @property
    def has_queues(self) -> bool:
        return bool(self._objects["LocalQueue"])

    @cached_property
    def _local(self) -> dict[str, dict[str, list[Manifest]]]:
        """The LocalQueues, by namespace and name."""
        found: dict[str, dict[str, list[Manifest]]] = {}
        for name, queues in self._objects["LocalQueue"].items():
            for queue in queues:
                found.setdefault(queue.namespace, {}).setdefault(name, []).append(queue)
        return found

    @cached_property
    def namespaces(self) -> list[str]:
        """Those that have a LocalQueue."""
        return sorted(filter(None, self._local))

    def local_queues(self, namespace: str) -> dict[str, list[Manifest]]:
        """By name. An object with no namespace, be it the job or the queue, may land in any."""
        if not namespace:
            return self._objects["LocalQueue"]
        return self._local.get("", {}) | self._local.get(namespace, {})

    def cluster_queues(self, namespace: str, local_queue: str) -> set[str]:
        """The names of those that a LocalQueue may point at. Empty if there is no such LocalQueue."""
        return set(map(_target, self.local_queues(namespace).get(local_queue, ())))

    def takes_in(self, selector: Object, namespace: str) -> bool | None:
        """Whether a namespace has the labels that a selector asks for. None if they are not at hand."""
        own = {NAME_LABEL: namespace}
        if known := self.labels_of(namespace):
            return any(selects(selector, labels | own) for labels in known)
        return selects_by(selector, own if namespace else {})

    def labels_of(self, namespace: str) -> list[Object]:
        """Those of each Namespace of this name that is at hand."""
        return [as_map(each.metadata.get("labels")) for each in self._objects["Namespace"].get(namespace, ())]

    def with_default_requests(self, pod: Object, namespace: str) -> Object:
        """A pod's spec with the requests that the LimitRanges of its namespace give to each container."""
        ranges = (x for each in self._objects["LimitRange"].values() for x in each)
        items = [
            x for each in ranges if each.namespace == namespace for x in maps_in(_spec(each).get("limits"))
        ]
        defaults = {
            name: amount
            for item in items
            for field in ("min", "max", "default", "defaultRequest")  # The last that is set counts.
            for name, amount in as_map(item.get(field)).items()
            if item.get("type") == "Container" and try_parse(amount) is not None
        }

        def filled(container: Object) -> Object:
            given = container.get("resources", {})
            return container | {"resources": given | {"requests": defaults | given.get("requests", {})}}

        return pod | {key: list(map(filled, pod[key])) for key in CONTAINER_LISTS if defaults and key in pod}

    def _routes(self, namespace: str, local_queue: str) -> tuple[Route, ...]:
        """Those of a job that names this LocalQueue. None at all, unless every one is at hand."""
        locals_, queues = self.local_queues(namespace).get(local_queue, ()), self._objects["ClusterQueue"]
        if any(_target(each) not in queues for each in locals_):
            return ()
        distinct = {(each.namespace, repr(_spec(each))): each for each in locals_}.values()
        return tuple(
            Route(namespace or local.namespace, local, self.queue(queue))
            for local in distinct
            for queue in _distinct(queues[_target(local)])
        )

    def _queue(self, manifest: Manifest) -> Queue:
        spec = _spec(manifest)
        quotas = quotas_of(spec)
        groups = []
        for group in maps_in(spec.get("resourceGroups")):
            names = (str(each.get("name")) for each in maps_in(group.get("flavors")))
            flavors = (each for name in names for each in self._flavors(manifest, name, quotas))
            groups.append(ResourceGroup(tuple(map(str, as_list(group.get("coveredResources")))), (*flavors,)))
        absent = {(x.kind, x.name): x for x in self._needs(spec) if x.name not in self.names(x.kind)}
        cycle = self._cohorts.cycle(manifest.name) if self._cohorts else ()
        return Queue(manifest, tuple(groups), tuple(absent.values()), cycle)

    def _needs(self, spec: Object) -> Iterator[Need]:
        for index, group in enumerate(maps_in(spec.get("resourceGroups"))):
            for at, flavor in enumerate(maps_in(group.get("flavors"))):
                name, path = str(flavor.get("name")), ("spec", "resourceGroups", index, "flavors", at, "name")
                yield Need("ResourceFlavor", name, path)
                topologies = {_topology(each) for each in self._objects["ResourceFlavor"].get(name, ())}
                if len(topologies) == 1 and "" not in topologies:
                    yield Need("Topology", topologies.pop(), path)
        for at, name in enumerate(as_list(spec.get("admissionChecks"))):
            yield Need("AdmissionCheck", str(name), ("spec", "admissionChecks", at))
        checks = ("admissionChecksStrategy", "admissionChecks")
        for at, check in enumerate(maps_in(dig(spec, *checks))):
            yield Need("AdmissionCheck", str(check.get("name")), ("spec", *checks, at, "name"))

    def _flavors(self, queue: Manifest, name: str, quotas: dict[Slot, Quota]) -> Iterator[Flavor]:
        """One for each definition of the name."""
        own = {slot[1]: quota for slot, quota in quotas.items() if slot[0] == name}
        most = {resource: self._most(queue, (name, resource), quota) for resource, quota in own.items()}
        nominal = {resource: quota.nominal for resource, quota in own.items()}
        definitions = _distinct(self._objects["ResourceFlavor"].get(name, ()))
        for each in definitions:
            yield Flavor(name, most, nominal, _spec(each), self._levels(_topology(each)))
        if not definitions:
            yield Flavor(name, most, nominal)

    def _levels(self, topology: str) -> frozenset[str] | None:
        if topology and topology not in self.names("Topology"):
            return None
        used = map(_spec, self._objects["Topology"].get(topology, ()))
        return frozenset(
            str(level.get("nodeLabel")) for spec in used for level in maps_in(spec.get("levels"))
        )

    @cached_property
    def _cohorts(self) -> Cohorts | None:
        """None unless the members are all known, each by one definition."""
        kinds = ("ClusterQueue", "Cohort")
        members = {
            (kind, name): _distinct(all_) for kind in kinds for name, all_ in self._objects[kind].items()
        }
        if not self._whole or any(len(each) > 1 for each in members.values()):
            return None
        return Cohorts({member: _spec(each[0]) for member, each in members.items()})

    def _most(self, queue: Manifest, slot: Slot, quota: Quota) -> int | None:
        if not cohort_of(_spec(queue)):
            return quota.nominal
        if self._cohorts:
            return self._cohorts.most(queue.name, slot)
        return None if quota.borrowing is None else quota.nominal + quota.borrowing


def _spec(manifest: Manifest) -> Object:
    return as_map(manifest.data.get("spec"))


def _target(local_queue: Manifest) -> str:
    return str(_spec(local_queue).get("clusterQueue", ""))


def _topology(flavor: Manifest) -> str:
    return str(_spec(flavor).get("topologyName") or "")


def _distinct(definitions: Iterable[Manifest]) -> list[Manifest]:
    return list({repr(_spec(each)): each for each in definitions}.values())
