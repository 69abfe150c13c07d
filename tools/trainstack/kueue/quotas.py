"""A ClusterQueue's quotas: the most that it can ever hold, and what Kueue's webhook refuses in them.

The most is its own quota, and what it could borrow if all others idled.
Cohorts form a tree. A member keeps what is above its `lendingLimit`, and offers the rest to its parent.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from trainstack.documents import FieldPath, dig
from trainstack.kube.manifest import Object, maps_in
from trainstack.kube.quantity import Quantity, try_parse
from trainstack.kueue.constants import OLDER_API

_LIMITS = ("borrowingLimit", "lendingLimit")

Slot = tuple[str, str]
"""A flavor and a resource."""
Member = tuple[str, str]
"""A kind, ClusterQueue or Cohort, and a name."""


@dataclass(frozen=True)
class Quota:
    """In billionths, as a `Quantity` counts. None is no limit."""

    nominal: int = 0
    borrowing: int | None = None
    lending: int | None = None


def quotas_of(spec: Object) -> dict[Slot, Quota]:
    """A quota that can't be read is left out."""
    quotas = {}
    for group in maps_in(spec.get("resourceGroups")):
        for flavor in maps_in(group.get("flavors")):
            for entry in maps_in(flavor.get("resources")):
                if (nominal := _nanos(entry, "nominalQuota")) is not None:
                    quota = Quota(nominal, _nanos(entry, "borrowingLimit"), _nanos(entry, "lendingLimit"))
                    quotas[str(flavor.get("name")), str(entry.get("name"))] = quota
    return quotas


def usage_of(queue: Object, resource: str) -> int:
    """How much a live ClusterQueue holds now, in billionths."""
    flavors = maps_in(dig(queue, "status", "flavorsReservation"))
    entries = (each for flavor in flavors for each in maps_in(flavor.get("resources")))
    return sum(_nanos(each, "total") or 0 for each in entries if each.get("name") == resource)


def _nanos(entry: Object, field: str) -> int | None:
    amount = try_parse(entry.get(field))
    return None if amount is None else amount.nanos


def cohort_field(api_version: str) -> str:
    """The field in which a ClusterQueue names its cohort."""
    return "cohort" if api_version == OLDER_API else "cohortName"


def cohort_of(spec: Object) -> str:
    """The cohort of a ClusterQueue in any version of the API, or the parent of a Cohort."""
    names = (dig(spec, field) for field in ("cohortName", "cohort", "parentName", "parent"))
    return next((name for name in names if isinstance(name, str)), "")


class Cohorts:
    """All the ClusterQueues and Cohorts of a cluster. A Cohort need not exist as an object."""

    def __init__(self, specs: Mapping[Member, Object]) -> None:
        self._quotas = {member: quotas_of(spec) for member, spec in specs.items()}
        self._parents = {each: ("Cohort", name) for each, spec in specs.items() if (name := cohort_of(spec))}
        self._children: dict[Member, list[Member]] = defaultdict(list)
        for member, parent in self._parents.items():
            self._children[parent].append(member)
        self._holdings: dict[Member, dict[Slot, int]] = {}

    def _line(self, queue: str) -> list[Member]:
        """The queue and its ancestors, each once."""
        line: list[Member] = [("ClusterQueue", queue)]
        while (parent := self._parents.get(line[-1])) and parent not in line:
            line.append(parent)
        return line

    def cycle(self, queue: str) -> tuple[str, ...]:
        """The names of a queue's cohorts, if they form one."""
        line = self._line(queue)
        return tuple(name for _, name in line[1:]) if line[-1] in self._parents else ()

    def most(self, queue: str, slot: Slot) -> int | None:
        """None if its cohorts form a cycle."""
        if self.cycle(queue):
            return None
        line = self._line(queue)
        most = self._holding(line.pop()).get(slot, 0)
        for member in reversed(line):
            held, quota = self._holding(member).get(slot, 0), self._quota(member, slot)
            most += held - self._offer(member, slot, held)
            if quota.borrowing is not None:
                most = min(most, held + quota.borrowing)
        return most

    def _holding(self, top: Member) -> dict[Slot, int]:
        """A member's own quotas, with what its children offer."""
        if top not in self._holdings:
            downwards = [top]
            for member in downwards:
                downwards += self._children.get(member, ())
            for member in reversed(downwards):
                held = {slot: quota.nominal for slot, quota in self._quotas.get(member, {}).items()}
                for child in self._children.get(member, ()):
                    for slot, amount in self._holdings[child].items():
                        held[slot] = held.get(slot, 0) + self._offer(child, slot, amount)
                self._holdings[member] = held
        return self._holdings[top]

    def _offer(self, member: Member, slot: Slot, held: int) -> int:
        limit = self._quota(member, slot).lending
        return held if limit is None else min(held, limit)

    def _quota(self, member: Member, slot: Slot) -> Quota:
        return self._quotas.get(member, {}).get(slot, Quota())


def quota_refusals(data: Object) -> Iterator[tuple[FieldPath, str]]:
    """Each field at fault, and the message."""
    spec = data.get("spec", {})
    resources: set[str] = set()
    flavors: set[str] = set()
    for index, group in enumerate(spec.get("resourceGroups", ())):
        path = ("spec", "resourceGroups", index)
        for at, name in enumerate(group["coveredResources"]):
            if name in resources:
                yield (*path, "coveredResources", at), f"{name} is covered twice. Keep it in one group."
            resources.add(name)
        for at, flavor in enumerate(group["flavors"]):
            if (name := flavor["name"]) in flavors:
                yield (*path, "flavors", at, "name"), f"The flavor '{name}' is in two groups. Join them."
            flavors.add(name)
            pairs = zip(flavor["resources"], group["coveredResources"], strict=False)
            for position, pair in enumerate(pairs):
                for field, message in _quota(data, *pair):
                    yield (*path, "flavors", at, "resources", position, field), message


def _quota(owner: Object, quota: Object, covered: str) -> Iterator[tuple[str, str]]:
    is_queue = owner["kind"] == "ClusterQueue"
    parent = cohort_field(owner["apiVersion"]) if is_queue else "parentName"
    if quota["name"] != covered:
        yield "name", f"coveredResources has {covered} in this position. List them in the same order."
    amounts = {key: try_parse(quota[key]) or Quantity() for key in ("nominalQuota", *_LIMITS) if key in quota}
    for field, amount in amounts.items():
        if amount < Quantity():
            yield field, f"{field} can't be negative."
        elif field in _LIMITS and parent not in owner["spec"]:
            yield field, f"{field} needs a cohort. Set {parent}, or remove the limit."
        elif field == "lendingLimit" and is_queue and amount > amounts["nominalQuota"]:
            yield field, "A queue can't lend more than its nominalQuota. Lower the limit."
